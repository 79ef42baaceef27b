"""SRT, WebVTT and SBV subtitles, through webvtt-py."""

import itertools
import re
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.markup import without_stamps, without_styles
from sv_tools.formats.spans import Span
from sv_tools.formats.speaker_labels import take_labels
from sv_tools.formats.turns import Turn

_TIMES = re.compile(r"[\d:.,]+ *--> *\d+:\d+[:.,][\d:.,]+")
type Cue = tuple[Span, list[str]]


def _cues(path: Path) -> list[Cue]:
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    form = path.suffix.lower()[1:]
    lines = [line.rstrip() for line in texts.transcript_lines(path)]
    while lines and not lines[0]:
        lines.pop(0)
    if not lines:
        return []
    try:
        document = webvtt.from_buffer(lines, format=form)
    except (MalformedFileError, MalformedCaptionError) as error:
        raise InputError(
            f"{path} is not in the {form.upper()} format ({texts.shortened(error)}). "
            "Export it again, or rename it to .txt if it is plain text."
        ) from error
    # A cue with no text loses nothing. Any other block that the parser passed over may hold words.
    broken = [issue.line for issue in document.parse_issues if "without text" not in issue.message]
    # The parser takes an SRT cue with damaged times for more text of the cue before it.
    broken += [
        number
        for number, (line, following) in enumerate(itertools.pairwise(lines), 1)
        if line.isdecimal() and re.match(r"\d\d:\d\d:", following) and not _TIMES.match(following)
    ]
    if broken:
        raise InputError(
            f"{path}, line {min(broken)}: this is not a whole cue. "
            "Correct its times, or remove the empty line above it."
        )
    return [
        ((cue.start_in_milliseconds / 1000, cue.end_in_milliseconds / 1000), list(cue.lines))
        for cue in document.captions
    ]


def _without_repeats(cues: list[Cue]) -> list[Cue]:
    """Rolling captions show each line again in the next cue, and karaoke shows it once for each word."""
    plain = [[" ".join(without_stamps(without_styles(line)).split()) for line in lines] for _, lines in cues]
    plain = [list(filter(None, lines)) for lines in plain]
    repeated = [0] * len(cues)
    for place in range(1, len(cues)):
        before, lines = plain[place - 1], plain[place]
        sizes = range(min(len(before), len(lines), 4), 0, -1)
        repeated[place] = next((size for size in sizes if before[-size:] == lines[:size]), 0)
    rolls = sum(map(bool, repeated)) > len(cues) / 2 and any(
        len(lines) > 1 or "<" in "".join(lines) for _, lines in cues
    )
    kept: list[Cue] = []
    for (span, _), lines, size in zip(cues, plain, repeated, strict=True):
        if rolls and size and size == len(lines):
            kept[-1] = ((kept[-1][0][0], max(kept[-1][0][1], span[1])), kept[-1][1])
        else:
            kept.append((span, lines[size:] if rolls else lines))
    return kept


def read_turns(path: Path) -> list[Turn]:
    turns = [
        # A dash before a cue's later line is how subtitlers show a second speaker.
        Turn(line, span=span, new_voice=place > 0 and re.match(r"[-–] ?\w", line) is not None)
        for span, lines in _without_repeats(_cues(path))
        for place, line in enumerate(lines)
    ]
    return take_labels(turns)
