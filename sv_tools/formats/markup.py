"""Telling what was said from how it was typed: numbering, time stamps, speaker labels and styles.

Two transcripts from one tool share their mark-up, which would pass for a shared habit of speech. Some of it
is known on sight, such as `[00:05.000 --> 00:09.500]`. A leading `12`, `5:30` or `Honor:` may be speech, and
is mark-up only where the rest of the transcript follows the same pattern.
"""

import html
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sv_tools.formats.spans import seconds_of
from sv_tools.formats.speaker_labels import NAME, names_on_their_own_lines, take_labels
from sv_tools.formats.turns import Turn

# Text without a match has no mark-up. Polars takes this pattern too, and passes over a clean corpus.
SIGN_OF_MARKUP = "|".join(
    [
        r"[：\t→\x1b\xa0]|[^s]>|\]:|[0-9]:[0-9]|[0-9]\.[0-9]+s? ?[\])]",
        r"&#?[a-zA-Z0-9]+;|<[^/]|</s[^>]|\{\\|\[[_0-9]",
        r"WEBVTT|[Ss]peaker[ _-]?(?:[0-9]|[A-Z](?:[^a-z]|$))|SPEAKER|[Ss]pk|SPK|(?:Page|PAGE|Line|LINE) "
        r"[0-9]",
        # How a line may open: with a label, a number, or a name and a dash.
        r"(?:^|</s>) *(?:(?:[^ :]+ +){0,7}[^ :]*:|Q[.) ]|[\[({][A-Z]|[^ ]*[0-9])",
        r"(?:^|</s>) *[A-Z][^ ]*(?: [A-Z0-9][^ ]*)? [-–—] ",
    ]
)
# Names on lines of their own, each above a few words. Only a name that recurs proves it.
SIGN_OF_NAMES = r"^(?:[A-Z][^ ]*(?: [A-Z][^ ]*){0,2} </s> [^<]+ </s> ){2}[A-Z]"

_CLOCK = r"\d{1,3}(?::\d{1,2}){1,3}(?:[.,]\d{1,9})?"
_PRECISE_CLOCK = r"\d{1,3}:\d\d(?:(?::\d\d){1,2}(?:[.,]\d{1,9})?|[.,]\d{1,9})"
_DECIMAL = r"\d{1,6}\.\d{1,9} ?s?"
_TIME = rf"(?:{_CLOCK}|{_DECIMAL}|\d{{1,9}}s?)"
_OPEN, _CLOSE = r"[\[({<#]", r"[\])}>#]"
_CUE_SETTINGS = r"(?: +(?:align|line|position|region|size|vertical):\S+)*"
_STAMP = re.compile(
    rf"(?:{_OPEN} ?)?(?<![\d:.]){_TIME} {{0,3}}(?:--?>|→) {{0,3}}{_TIME}(?: ?{_CLOSE})?{_CUE_SETTINGS}"
    rf"|{_OPEN} ?(?:{_CLOCK}|{_DECIMAL})(?: ?[-–—,] ?{_TIME})?(?: ?[AaPp][Mm])? ?{_CLOSE}"
    rf"|(?<![\w:.]){_PRECISE_CLOCK}(?: ?[-–—,\t ] ?{_PRECISE_CLOCK})?(?![\w]|:\d)"
)
_LEADING_TIME = re.compile(
    rf"(?:{_CLOCK}(?: ?[-–—] ?{_CLOCK})?|{_DECIMAL}[-–\s]{{1,3}}{_DECIMAL})(?=[\s|]|:(?!\d)|$)"
)
_NAME_AND_TIME = re.compile(
    rf"(?P<name>{NAME}|\[{NAME}\])[\s,|-]{{1,8}}(?P<time>{_STAMP.pattern}|{_CLOCK})"
    r"(?P<colon> *:)?(?P<rest>\s.*|)"
)
_DATE = re.compile(r"^([\[(]?)\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:,? |T)(?=\d{1,2}:\d\d)")
_NUMBER = re.compile(r"(?:Line |LINE |[\[(#])?(\d{1,6})(?:[\]).:|]+(?!\d)|(?=\s|$))\s*")
_PAGE = re.compile(r"(?:Page|PAGE) \d+(?: (?:of|OF) \d+)?|WEBVTT\b.*")
_STYLE = re.compile(
    r"(?i)</?(?:[biup]|c|em|strong|font|span|div|br|lang|ruby|rt)(?:[.\s][^<>]{0,200})?/?>|</(?!s>)\w{1,20}>"
    r"|<(?!v\b)\w{1,20} [\w:-]{1,20}=[^<>]{0,200}>|(?<=\s)\[\d{1,4}\]$"
    r"|\{\\[^{}]{0,200}\}|<\|[^<>]{0,40}\|>|\[_[A-Z]+_\d*\]|\x1b\[[\d;]*m"
)
_STRETCH_MARK = re.compile(r"(?i)(?<!\S)</?s>(?!\S)")
_MOST_COUNTERS = 3
_SIGN = re.compile(SIGN_OF_MARKUP)


def without_styles(text: str) -> str:
    """Without HTML's and subtitles' style tags, and recognisers' control tokens and colours."""
    if "<" in text or "{" in text or "[" in text:
        text = _STYLE.sub(lambda tag: " " if re.match(r"(?i)</?(br|p|div)|<\||\[", tag[0]) else "", text)
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def without_stamps(text: str) -> str:
    """Without the time stamps that are known on sight. `[inaudible 00:01:02]` stays a tag."""
    stripped, count = _STAMP.subn(" ", text)
    return re.sub(r" {1,3}\]", "]", stripped).strip() if count else text


def _take_numbering(lines: list[Turn]) -> None:
    """Remove leading numbers that count lines, cues or turns."""
    numbered = [(place, found) for place, line in enumerate(lines) if (found := _NUMBER.match(line.text))]
    # A line of digits alone, such as a spoken PIN, is speech.
    numbered = [(place, found) for place, found in numbered if not re.fullmatch(r"\d+( \d+)+", found.string)]
    values = [int(found[1]) for _, found in numbered]
    steps = Counter(after - before for before, after in itertools.pairwise(values))
    step = max((1, 5, 10), key=lambda size: steps[size])
    counts_lines = steps[step] >= max(len(values) / 2, 1 if len(values) == len(lines) and step == 1 else 3)
    for index, (place, found) in enumerate(numbered):
        in_sequence = (
            values[index] - step in values[max(index - 3, 0) : index]
            or values[index] + step in values[index + 1 : index + 4]
        )
        rest = found.string[found.end() :]
        following = rest or (lines[place + 1].text if place + 1 < len(lines) else "")
        opens_cue = "-->" in following and _STAMP.match(following)
        if opens_cue or (counts_lines and (in_sequence or not rest or len(values) == len(lines))):
            lines[place].text = rest


def _bracket_headings(lines: list[Turn]) -> None:
    """Rewrite `Anna (0:05): words`, and `Anna 0:05` above its words, as `[0:05] Anna: words`."""
    timed = [line for line in lines if re.search(r"\d:\d", line.text)]
    headings = [(line, found) for line in timed if (found := _NAME_AND_TIME.fullmatch(line.text))]
    ending_in_time = sum(bool(re.search(r"\d:\d\d[\d.,:-]*\W?$", line.text[-30:])) for line in timed)
    alone = [line for line, found in headings if not found["rest"]]
    are_names = len(alone) >= 0.8 * ending_in_time and (len(alone) > 1 or alone == lines[:1])
    names = {found["name"] for _, found in headings}
    most_lines = len(headings) > len(lines) / 2 and len(names) < len(headings) / 1.5
    for line, found in headings:
        name = found["name"]
        is_name = most_lines or (
            name.strip("[")[0].isupper() and (found["colon"] or (are_names and not found["rest"]))
        )
        if is_name:
            time = found["time"] if _STAMP.fullmatch(found["time"]) else f"[{found['time']}]"
            line.text = f"{time} {name}: {found['rest']}"


def _bracket_leading_times(lines: list[Turn]) -> None:
    """Rewrite a leading `0:05` as `[0:05]`, where such times rise through the transcript."""
    leading = [(line, found) for line in lines if (found := _LEADING_TIME.match(line.text))]
    starts = [_times(found[0])[0] for _, found in leading]
    rising = sum(after >= before for before, after in itertools.pairwise(starts))
    regular = rising >= max(0.8 * (len(starts) - 1), 1 if 2 * len(starts) >= len(lines) else 3)
    for line, found in leading:
        if regular or re.match(r"00?:|0\.0+\s", found[0]):
            times = re.findall(rf"{_CLOCK}|{_DECIMAL}", found[0])
            line.text = f"[{' - '.join(times)}]{line.text[found.end() :]}"


def _times(stamp: str) -> list[float]:
    """A stamp's start, and its end if it has one. A fourth field counts video frames."""
    stamp = re.sub(r"-(\d)#", r".\1", stamp)  # tenths, as f4transkript writes them
    found = re.findall(
        r"\d+(?::\d+)+(?:\.\d+|,\d+(?![\d:]))?|\d+(?:\.\d+)?", re.sub(r" [a-z]+:\S+", "", stamp)
    )
    return [seconds_of(":".join(time.split(":")[:3])) for time in found[:2]]


def _split_at_stamps(line: Turn) -> list[Turn | list[float]]:
    """The line's text and its stamps' times, in order. A stamp within a sentence does not divide it."""
    pieces: list[Turn | list[float]] = []
    done = 0
    for found in _STAMP.finditer(line.text):
        if re.fullmatch(r"\([\d.]+\)", found[0]):  # the length of a pause
            continue
        before, after = line.text[done : found.start()], line.text[found.end() : found.end() + 80]
        opens = not re.search(r"\w", before) or "->" in found[0] or re.match(rf"\W*{NAME}\]?:", after)
        if opens or not after.strip():
            pieces += [replace(line, text=before), _times(found[0])]
            done = found.end()
    return [*pieces, replace(line, text=line.text[done:])]


def _take_stamps(lines: list[Turn]) -> list[Turn]:
    """The lines without stamps, each with the span between the stamps that enclose it."""
    turns: list[Turn] = []
    waiting: list[Turn] = []  # for the stamp that ends them
    start, end, stamped = 0.0, math.inf, False
    for line in lines:
        if not re.search(r"\d[:.]\d|->|→", line.text):
            line.span = (start, end)
            waiting.append(line)
            turns.append(line)
            continue
        for piece in _split_at_stamps(line):
            if isinstance(piece, Turn):
                piece.text, piece.span = without_stamps(piece.text).lstrip(":|-– \t").rstrip(), (start, end)
                waiting.append(piece)
                turns.append(piece)
            elif piece[0] > start or len(piece) > 1 or not stamped:
                for turn in waiting if math.isinf(end) else []:
                    turn.span = (start, piece[0])
                waiting, stamped = [], True
                start, end = [*piece, math.inf][:2]
    for turn in turns:
        if not stamped or turn.span is None or turn.span[1] <= turn.span[0]:
            turn.span = None
    return [turn for turn in turns if turn.text]


def _take_counters(lines: list[Turn]) -> list[Turn]:
    """Remove what opens nearly every line in one form with changing digits: `L12:`, `[3m05s]`, `utt-007`."""
    for _ in range(_MOST_COUNTERS):
        openings = [line.text.split(None, 1)[0] for line in lines]
        forms = [re.sub(r"\d+", "0", opening) for opening in openings]
        form = max(set(forms), key=Counter(forms).__getitem__, default="")
        matching = {opening for opening, its_form in zip(openings, forms, strict=True) if its_form == form}
        is_speaker = re.search(r"(?i)sp(ea)?k|^\W*[sp]0", form)
        if len(matching) < max(3, 0.8 * len(lines)) or form.strip(".,") == "0" or is_speaker:
            break
        for line, opening, its_form in zip(lines, openings, forms, strict=True):
            line.text = line.text[len(opening) :].strip() if its_form == form else line.text
        lines = [line for line in lines if line.text]
    return lines


def typed_turns(lines: Sequence[str]) -> list[Turn]:
    """What was said in one transcript's lines, a turn for each line or each part of one before `</s>`."""
    turns = [
        Turn(text, line=number)
        for number, line in enumerate(lines, 1)
        for part in (_STRETCH_MARK.split(line) if "<" in line else [line])
        if (text := part.strip())
    ]
    if not names_on_their_own_lines(turns) and not _SIGN.search(" </s> ".join(turn.text for turn in turns)):
        return turns
    for turn in turns:
        turn.text = without_styles(turn.text).replace("\u00a0", " ").strip()
    turns = [turn for turn in turns if turn.text and not _PAGE.fullmatch(turn.text)]
    _take_numbering(turns)
    turns = [turn for turn in turns if turn.text]
    for turn in turns:
        turn.text = _DATE.sub(r"\1", turn.text)
    _bracket_headings(turns)
    _bracket_leading_times(turns)
    return take_labels(_take_counters(_take_stamps(turns)))
