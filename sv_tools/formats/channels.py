"""Channel names, as CTM files, `reco2file_and_channel` and --channel give them."""

from collections.abc import Iterable


def channel_number(name: str, *, from_zero: bool = False) -> int | None:
    """A or 1 is the first channel, B or 2 the second, and so on; 0 is also the first."""
    if name.isascii() and name.isdigit() and len(name) < 4:
        return int(name) if from_zero else max(int(name) - 1, 0)
    return ord(name.upper()) - ord("A") if len(name) == 1 and name.isascii() and name.isalpha() else None


def counts_from_zero(names: Iterable[str]) -> bool:
    """Where both 0 and 1 occur, 1 is the second channel."""
    return {"0", "1"} <= set(names)


def channel_letter(number: int) -> str:
    return chr(ord("A") + number) if number < 26 else str(number + 1)
