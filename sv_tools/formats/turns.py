"""What every transcript reader gives: turns of speech, with whatever the file says of speaker and time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sv_tools.errors import InputError

Span = tuple[float, float]  # seconds; an infinite end is the recording's


class Word(NamedTuple):
    text: str
    start: float | None = None
    duration: float | None = None


@dataclass(slots=True)
class Turn:
    """A line, cue, interval or word of one speaker."""

    text: str
    speaker: str | None = None
    span: Span | None = None
    words: list[Word] = field(default_factory=list)  # only where the file times single words
    line: int = 0  # counted from 1, where the format has lines
    file: str | None = None  # the recording, in formats that can hold several
    channel: str = "1"
    new_voice: bool = False  # the file marks a change of speaker here, and gives no name


def speakers_of(turns: Iterable[Turn]) -> list[str]:
    """In the order in which they first speak."""
    return list(dict.fromkeys(turn.speaker for turn in turns if turn.speaker is not None))


def seconds_of(text: str) -> float:
    """From seconds, minutes:seconds or hours:minutes:seconds, with a decimal point or comma."""
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or not all(map(math.isfinite, parts)):
        raise InputError(f"'{text}' is not a time. Give seconds, or minutes:seconds.")
    return float(sum(part * 60**place for place, part in enumerate(reversed(parts))))
