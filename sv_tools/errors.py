"""The exception that users see, and helpers for its messages."""

from collections.abc import Callable, Iterable, Iterator

_MOST_FAULTS = 1000


class InputError(Exception):
    """Something that the user can put right. The message names the place and the remedy."""


class InputErrors(InputError):
    """Several faults that were found in one pass, so that one round of corrections is enough."""

    def __init__(self, faults: Iterable[str]) -> None:
        self.faults = list(dict.fromkeys(faults))
        lines = self.faults[:_MOST_FAULTS]
        if len(self.faults) > _MOST_FAULTS:
            lines.append(f"There are {len(self.faults) - _MOST_FAULTS} more.")
        super().__init__("\nError: ".join(lines))


def each_checked[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The function of each item. Faults are raised together, once every item has been tried."""
    faults: list[str] = []
    for item in items:
        try:
            result = function(item)
        except InputError as error:
            faults += error.faults if isinstance(error, InputErrors) else [str(error)]
        else:
            yield result
    if faults:
        raise InputErrors(faults)


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
