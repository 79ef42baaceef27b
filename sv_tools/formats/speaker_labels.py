"""Speaker labels typed into a transcript's lines: `Anna:`, `[SPEAKER_00]`, `<v Anna>`, `Q.`"""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace

from sv_tools.formats.turns import Turn

_NAME_WORD = r"[^\W\d_][\w'’.@\u0300-\u036f\u0900-\u0dff-]{0,30}"
NAME = rf"{_NAME_WORD}(?:,? (?:{_NAME_WORD}|#?\d{{1,4}})){{0,4}}(?: \([^\W\d][^()]{{0,30}}\))?"
_NUMBERED = r"(?:[Ss]peaker|SPEAKER|[Ss]pk|SPK)(?:[ _-]?\d{1,4}|[ _][A-Z]\b)"
_BULLET = r"(?:>>+|[-–—•*_#>]{1,3})? {0,3}"
_COLON = r"[*_]{0,2} ?(?::(?![:\d/])[*_]{0,2}(?=\s|$|[A-Z\[])|：)"
# A label that nothing else looks like.
_CERTAIN = re.compile(
    r"<v(?:\.\S+)? ([^<>]{1,80})>"
    rf"|\[([^\[\]:]{{1,60}})\]:(?!:)|[\[(<]({_NUMBERED})[\])>]:?|\b({_NUMBERED}){_COLON}"
    rf"|^({_NUMBERED})$|\b(SPEAKER_\d+)\b"
)
_WITH_COLON = re.compile(rf"{_BULLET}[(<]?({NAME})[)>]?(?:{_COLON}|\t)")
# These are labels only in a transcript where most lines have one.
_WITHOUT_COLON = re.compile(
    rf"[\[({{<]({NAME})[\])}}>] (?=\S)|({NAME})(?: [-–—] |>>? |(?<!\d):(?![:/]))|({_NUMBERED}) "
)
_ALONE = re.compile(rf"({NAME})(?<!\.)")
_QUESTION_OR_ANSWER = re.compile(r"([QA])(?:[.)]\s|\s\s)")
_NEW_VOICE = re.compile(r"^>>|\[SPEAKER_TURN\]")
_PARTICLES = frozenset("al bin da de del della den der di du la le van von".split())
_EVENTS = re.compile(
    r"(?i)laugh|noise|music|applause|inaudible|cough|silence|pause|sigh|crosstalk|unk|vocal|breath"
)
# What a heading above the first turn may state.
_HEADING_FIELDS = frozenset(
    """attendees audio case date duration file filename kind language length location participants place
    present recorded recording reference source speakers subject time title topic transcribed transcriber
    transcript typist""".split()
)


@dataclass(frozen=True)
class _Label:
    name: str
    end: int  # where the words begin
    certain: bool = False

    @property
    def capitalised(self) -> bool:
        words = self.name.partition(" (")[0].split()
        return (
            "," not in self.name
            and self.name[0].isupper()
            and all(not word[0].islower() or word in _PARTICLES for word in words)
        )


def _label(found: re.Match[str] | None, *, certain: bool = False) -> _Label | None:
    if found is None or not (name := " ".join(next(filter(None, found.groups())).split())):
        return None
    return _Label(name, found.end(), certain)


def _candidate(text: str) -> _Label | None:
    opening = text[:160]
    if found := _CERTAIN.match(opening, len(opening) - len(opening.lstrip(">-–*_ "))):
        return _label(found, certain=True)
    return _label(_WITH_COLON.match(opening)) if re.search(r"[:：\t]", opening) else None


def names_on_their_own_lines(lines: list[Turn]) -> list[_Label | None]:
    """The labels of a transcript that opens with a name, and in which a few names alternate with speech."""
    if not lines or not lines[0].text[0].isupper() or not _ALONE.fullmatch(lines[0].text):
        return []
    labels = [_label(_ALONE.fullmatch(line.text), certain=True) for line in lines]
    counts = Counter(label.name for label in labels if label and label.capitalised)
    labels = [label if label and counts[label.name] > 1 else None for label in labels]
    count = sum(label is not None for label in labels)
    adjacent = any(label and after for label, after in itertools.pairwise(labels))
    is_regular = labels[0] and not labels[-1] and not adjacent and count >= max(3, len(lines) / 4)
    return labels if is_regular else []


def _candidates(lines: list[Turn]) -> list[_Label | None]:
    """What could be a label at the start of each line."""
    if alone := names_on_their_own_lines(lines):
        return alone
    found = [_candidate(line.text) for line in lines]
    if any(line.text.startswith("Q") for line in lines):
        examined = [_label(_QUESTION_OR_ANSWER.match(line.text), certain=True) for line in lines]
        if {label.name for label in examined if label} == {"Q", "A"}:
            found = [label or other for label, other in zip(found, examined, strict=True)]
    if len(lines) > 1 and not all(found) and any(_WITHOUT_COLON.match(line.text) for line in lines[:3]):
        bare = [_label(_WITHOUT_COLON.match(line.text[:160])) for line in lines]
        bare = [label if label and not _EVENTS.search(label.name) else None for label in bare]
        bare = [label if label and (label.capitalised or " " not in label.name) else None for label in bare]
        names = [label.name for label in bare if label]
        if len(names) >= 0.8 * len(lines) and len(set(names)) <= max(2, len(names) / 2):
            return [label or other for label, other in zip(bare, found, strict=True)]
    return found


def _names(lines: list[Turn], labels: list[_Label | None]) -> set[str]:
    """The candidates that name speakers. `The question is: why?` has the form of a label, and is not one."""
    found = [label for label in labels if label]
    counts = Counter(label.name for label in found)
    after_a_sentence = Counter(
        label.name
        for label, before in zip(labels[1:], lines, strict=False)
        if label and before.text[-1] in '.?!…"”])'
    )
    in_style = Counter(label.capitalised for label in found)

    def proves_labelling(label: _Label) -> bool:
        count, first = counts[label.name], label is labels[0]
        most_lines = 2 * in_style[label.capitalised] > len(lines)
        if label.capitalised:
            return first or most_lines or count > 2 or after_a_sentence[label.name] > 1
        if " " in label.name:
            return count > 1 and (first or most_lines)
        return most_lines or (first and count > 1)

    proven = [label for label in found if label.certain or proves_labelling(label)]
    names = {label.name for label in proven}
    # Someone who speaks only once is labelled in the same style as the others.
    if any(not label.certain for label in proven) or names == {"Q", "A"}:
        names |= {label.name for label in found if label.capitalised}
    if any(label.name.islower() and not label.certain for label in proven):
        names |= {label.name for label in found if " " not in label.name}
    return names


def _split_at_labels(lines: list[Turn], names: set[str]) -> list[Turn]:
    """Lines divided where a label stands within one, as when turns were run together in a paragraph."""
    within = [line.text for line in lines if ": " in line.text[1:].partition(":")[2]]
    if names and within:
        recurring = Counter(re.findall(r"(?<=\s)([A-Z][\w.-]{0,30}): ", " ".join(within)))
        opening = re.findall(r"(?<=[.?!] )([A-Z][a-z]{2,30}): ", within[0]) if len(lines) == 1 else []
        last_words = {name.split()[-1] for name in names}
        names |= {name for name, count in recurring.items() if count > 1 or name in opening} - last_words
    # Bounded, since every name is tried at every word.
    known = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))[:200]))
    boundary = re.compile(rf"{_CERTAIN.pattern}|(?<!\S)(?:{known}):\s" if names else _CERTAIN.pattern)
    pieces = []
    for line in lines:
        label = _candidate(line.text) if names else None
        starts = [found.start() for found in boundary.finditer(line.text, label.end if label else 1)]
        for start, end in zip([0, *starts], [*starts, None], strict=True):
            if text := line.text[start:end].strip():
                pieces.append(replace(line, text=text) if starts else line)
    return pieces


def take_labels(lines: list[Turn]) -> list[Turn]:
    """The lines without labels. A label holds until the next, and `Date: ...` above the first is dropped."""
    labels = _candidates(lines)
    names = _names(lines, labels) if any(labels) else set()
    if names or any(re.search(r"\]:|<v|(?i:speaker|spk)", line.text) for line in lines):
        lines = _split_at_labels(lines, names)
        labels = _candidates(lines)
    # A mark on every line is a bullet, and tells no voices apart.
    marks_voices = not all(line.text.startswith(">>") for line in lines)
    spellings: dict[str, str] = {}
    turns: list[Turn] = []
    speaker = None
    for line, label in zip(lines, labels, strict=True):
        if label and (label.certain or label.name in names):
            if speaker is None and label.name.split()[0].lower() in _HEADING_FIELDS:
                continue
            speaker = spellings.setdefault(label.name.casefold(), label.name)
            line.text, line.new_voice = line.text[label.end :].strip(), False
        elif marks_voices and _NEW_VOICE.search(line.text):
            line.new_voice = bool(turns) or not line.text.startswith(">>")
        line.text, line.speaker = line.text.replace("[SPEAKER_TURN]", " "), speaker
        if line.text:
            turns.append(line)
    return turns
