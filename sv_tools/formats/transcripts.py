"""Where a data directory keeps its words. Planning asks this, so nothing heavy is imported here."""

from pathlib import Path


def transcript_name(data: Path, timed: bool) -> str | None:
    """The file of a data directory that word systems read, if it has one."""
    names = ["words.ctm"] if timed else ["text", "words.ctm"]
    return next((name for name in names if (data / name).exists()), None)
