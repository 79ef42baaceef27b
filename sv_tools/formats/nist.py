"""NIST's STM transcripts and RTTM speaker marks: a line for each turn."""

import re
from collections.abc import Iterator
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.markup import without_styles
from sv_tools.formats.spans import seconds_of
from sv_tools.formats.turns import Turn

_RTTM_TYPES = frozenset(
    """A/P CB EDIT FILLER IP LEXEME NO_RT_METADATA NON-LEX NON-SPEECH NOSCORE SEGMENT SPEAKER SPKR-INFO
    SU""".split()
)
_NO_SPEAKER = ("inter_segment_gap", "excluded_region")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(texts.transcript_lines(path), 1):
        if line.strip() and not line.lstrip().startswith((";;", "#")):
            yield number, line


def _times(path: Path, number: int, fields: list[str], layout: str) -> tuple[float, float]:
    try:
        return seconds_of(fields[3]), seconds_of(fields[4])
    except (IndexError, InputError) as error:
        raise InputError(f"{path}, line {number}: expected '{layout}', with times in seconds.") from error


def read_stm(path: Path) -> list[Turn]:
    """Of `{ alternatives / like these }`, the first is taken."""
    turns = []
    for number, line in _lines(path):
        fields = line.split(None, 5)
        span = _times(path, number, fields, "file channel speaker start end words")
        text = re.sub(r"^<(?:[^<>\s,]*,[^<>]*|[oO]|NA)>", "", "".join(fields[5:]))
        text = re.sub(r"\{([^{}/]*)/[^{}]*\}", r"\1", without_styles(text))
        text = re.sub(r"(?<=[^\s\\]);\S+", "", text)  # word;tag
        if fields[2].lower() not in _NO_SPEAKER and "ignore_time_segment_in_scoring" not in text.lower():
            turns.append(Turn(text.strip(), fields[2], span, line=number, file=fields[0], channel=fields[1]))
    return turns


def read_rttm(path: Path) -> list[Turn]:
    """Turns with no text, from the SPEAKER lines."""
    layout = "SPEAKER file channel start duration <NA> <NA> name <NA> <NA>"
    turns = []
    for number, line in _lines(path):
        fields = line.split()
        if (kind := fields[0].upper()) in _RTTM_TYPES and kind != "SPEAKER":
            continue
        start, duration = _times(path, number, fields, layout)
        if kind != "SPEAKER" or len(fields) < 8 or fields[7] == "<NA>":
            raise InputError(f"{path}, line {number}: expected '{layout}'.")
        # A name with spaces takes several fields, and the confidence follows it.
        name = fields[7:-2] if len(fields) > 10 else fields[7:8]
        span = (start, start + duration)
        turns.append(Turn("", " ".join(name), span, line=number, file=fields[1], channel=fields[2]))
    if not turns:
        raise InputError(f"{path} has no SPEAKER lines. Write it again, or leave it out.")
    return turns
