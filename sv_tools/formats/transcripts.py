"""Where a data directory keeps its words. Planning asks this, so nothing heavy is imported here."""

from pathlib import Path


def transcript_name(data: Path, timed: bool) -> str | None:
    """The file of a data directory that word systems read, if it has one."""
    return next((name for name in ["text", "words.ctm"][timed:] if (data / name).exists()), None)
