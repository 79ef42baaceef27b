"""The exception that users see, and helpers for its messages."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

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


def each_checked[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], mapping: Callable[..., Iterable[Any]] = map
) -> Iterator[Result]:
    """The function of each item, by `map` or its like. Faults are raised together, once every item has been
    tried."""

    def attempt(item: Item) -> Result | InputError:
        try:
            return function(item)
        except InputError as error:
            return error

    faults: list[str] = []
    for outcome in mapping(attempt, items):
        if isinstance(outcome, InputError):
            faults += outcome.faults if isinstance(outcome, InputErrors) else [str(outcome)]
        else:
            yield outcome
    if faults:
        raise InputErrors(faults)


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
