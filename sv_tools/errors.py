"""The one exception that users see, and helpers for its messages."""

from collections.abc import Iterable


class InputError(Exception):
    """Something that the user can put right. The message names the place and the remedy."""


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
