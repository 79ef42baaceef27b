"""Channel names, as CTM files, `reco2file_and_channel` and --channel give them."""


def channel_number(name: str) -> int | None:
    """A or 1 is the first channel, B or 2 the second, and so on; 0 is also the first."""
    if name.isascii() and name.isdigit():
        return max(int(name) - 1, 0)
    return ord(name.upper()) - ord("A") if len(name) == 1 and name.isascii() and name.isalpha() else None
