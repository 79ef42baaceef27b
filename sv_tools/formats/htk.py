"""HTK's label files and master label files. Aligners also keep plain text in files named .lab."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.markup import typed_turns
from sv_tools.formats.spans import Span
from sv_tools.formats.turns import Turn, Word

_SECOND = 1e7
_SHORTEST_FILE = 10_000  # a millisecond: smaller numbers at the start of a lone line are words
_FIELD = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*+)\1(?!\S)|(\S+)""")
_TIMED = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s+([0-9]{1,18}(?:\.[0-9]+)?)\s+(\S.*)")
_SCORE = re.compile(r"[-+]?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?")
_PAUSES = ("sil", "sp")
type Lines = list[tuple[int, str]]


@dataclass
class _Label:
    span: Span | None
    levels: list[str]  # the lowest first; a higher one is named only where it begins


def _unescaped(path: Path, number: int, field: str) -> str:
    """HTK writes each byte beyond ASCII as three octal digits."""
    try:
        return re.sub(
            rb"\\([0-3][0-7]{2})|\\(.)", lambda found: found[2] or bytes([int(found[1], 8)]), field.encode()
        ).decode()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}, line {number}: the escapes are not UTF-8. Write the labels as UTF-8."
        ) from error


def _label(path: Path, number: int, line: str, unit: float) -> _Label:
    span = None
    if found := _TIMED.fullmatch(line):
        span, line = (float(found[1]) / unit, float(found[2]) / unit), found[3]
        if span[1] < span[0]:
            raise InputError(f"{path}, line {number}: the label ends before it starts. Correct it.")
    elif found := re.fullmatch(r"\s*(?:0|[0-9]{5,})\s+(\S.*)", line):  # a start with no end
        line = found[1]
    levels: list[str] = []
    may_be_score = False
    for _, quoted, plain in _FIELD.findall(line):
        is_score = may_be_score and _SCORE.fullmatch(plain)
        levels += [] if is_score else [_unescaped(path, number, quoted or plain)]
        may_be_score = not is_score
    return _Label(span, levels)


def _centre(label: str) -> str:
    """`b`, from `a-b+c`, `a-b` or `b+c`."""
    found = re.match(r"[^-+]+-([^-+]+)(?:\+|$)|([^-+]+)\+.", label)
    return (found[1] or found[2]) if found else label


def _words(labels: list[_Label], depth: int) -> list[_Label]:
    """The highest level's labels, each lasting to the last of its phones."""
    words: list[_Label] = []
    for label in labels:
        if len(label.levels) == depth:
            words.append(_Label(label.span, label.levels[-1:]))
        elif words and words[-1].span and label.span and label.levels[0] not in _PAUSES:
            words[-1].span = (words[-1].span[0], label.span[1])
    return words


def _turns(path: Path, lines: Lines, phones: bool) -> list[Turn]:
    lines = lines[: next((place for place, (_, line) in enumerate(lines) if line == "///"), None)]
    timed = [found for _, line in lines if (found := _TIMED.fullmatch(line))]
    if timed and (untimed := [number for number, line in lines if not _TIMED.fullmatch(line)]):
        raise InputError(f"{path}, line {untimed[0]}: expected 'start end label', as on the other lines.")
    in_seconds = any("." in found[2] for found in timed) and float(timed[-1][2]) < 1e5
    labels = [_label(path, number, line, 1 if in_seconds else _SECOND) for number, line in lines]
    if in_seconds and not phones and any(len(label.levels) > 1 for label in labels):
        return [Turn(found[3], span=label.span) for found, label in zip(timed, labels, strict=True)]
    if not phones and (depth := max((len(label.levels) for label in labels), default=0)) > 1:
        labels = _words(labels, depth)
    # Without a sign of contexts, a hyphen belongs to its word.
    in_context = phones or any(re.search(r"\w\+\w", label.levels[0]) for label in labels)
    names = [_centre(label.levels[0]) if in_context else label.levels[0] for label in labels]
    if not timed:
        return [Turn(" ".join(names), words=[Word(name) for name in names])]
    return [Turn.of_word(name, *label.span) for name, label in zip(names, labels, strict=True) if label.span]


def _master_turns(path: Path, lines: Lines, phones: bool) -> list[Turn]:
    turns: list[Turn] = []
    name = None
    entry: Lines = []
    for number, line in lines:
        if name is None:
            if not re.fullmatch(r'"[^"]+"', line):
                raise InputError(
                    f"{path}, line {number}: expected a file name in quotes. "
                    "Labels kept in other files must be written out here."
                )
            name, entry = PurePosixPath(line[1:-1]).stem, []
        elif line == ".":
            for turn in _turns(path, entry, phones):
                turn.file = name
                turns.append(turn)
            name = None
        else:
            entry.append((number, line))
    if name is not None:
        raise InputError(
            f"{path} ends inside the labels of '{texts.shortened(name)}': it is truncated. "
            "Each entry ends with a line of one full stop."
        )
    return turns


def read_turns(path: Path, phones: bool) -> list[Turn]:
    # A master label file holds a whole corpus.
    is_master = path.suffix.lower() == ".mlf"
    typed = texts.read_text(path).splitlines() if is_master else texts.transcript_lines(path)
    numbered = [(number, line.strip()) for number, line in enumerate(typed, 1) if line.strip()]
    lines = [(number, line) for number, line in numbered if not re.match(r"#(\s|$|!MLF!#)", line)]
    if numbered and numbered[0][1] == "#!MLF!#":
        return _master_turns(path, lines, phones)
    ends = [found[2] for _, line in lines if (found := _TIMED.fullmatch(line))]
    has_times = 2 * len(ends) >= len(lines) and any("." in end or int(end) >= _SHORTEST_FILE for end in ends)
    if has_times or path.suffix.lower() == ".rec" or all(len(line.split()) == 1 for _, line in lines):
        return _turns(path, lines, phones)
    return [Turn(line) for _, line in lines] if phones else typed_turns(typed)
