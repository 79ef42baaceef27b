"""Which columns of a trial list or score file hold the model, the test side, and the label or score."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.formats.column_names import TRIAL_COLUMNS
from sv_tools.formats.layouts import Layout, layout_of
from sv_tools.formats.texts import shortened

LABELS = dict.fromkeys("target tgt true 1 1.0 same genuine yes".split(), True) | dict.fromkeys(
    """nontarget non-target non_target known_nontarget unknown_nontarget imp impostor imposter false 0 0.0
    different no""".split(),
    False,
)
_UNMISTAKABLE = ("score", "llr", "label", "targettype", "target_type", "trial_status")
_MOST_COLUMNS = 200
type Test = Callable[[str], bool]


@dataclass(frozen=True)
class Columns:
    layout: Layout
    model: int
    side: int
    value: int
    width: int  # the most fields that a row may have
    channel: int | None = None  # NIST names a test by its segment and its channel
    spare_label: int | None = None  # some tools copy the label beside the score
    conditions: dict[str, int] = field(default_factory=dict)  # the other columns, by name


def _is_label(text: str) -> bool:
    return text.lower() in LABELS


def _is_number(text: str) -> bool:
    return re.fullmatch(r"(?i)[-+−]?(?:[\d.,][\d.,\s]*(?:e[-+]?\d+)?|nan|inf)", text) is not None


def _is_channel(text: str) -> bool:
    return text.lower() in ("a", "b")


def _is_header(names: Sequence[str], delimiter: str | None) -> bool:
    """Between spaces, `score` may be a word of a title, so there it must come last."""
    has_value = any(name in _UNMISTAKABLE for name in (names if delimiter else names[-1:]))
    has_ids = all(set(TRIAL_COLUMNS[role].split()) & set(names) for role in ("model", "side"))
    is_title = (
        delimiter is None and len(names) > 4 and not set(names[:2]) & set(TRIAL_COLUMNS["model"].split())
    )
    return len(names) > 2 and (has_ids or has_value) and not is_title and not any(map(_is_number, names))


def _share(layout: Layout, place: int, test: Test) -> float:
    """Of the first rows, those whose field at this place passes."""
    return sum(len(row) > place and test(row[place]) for row in layout.sample) / max(len(layout.sample), 1)


def _from_header(path: Path, layout: Layout, value: str) -> Columns:
    header, places = layout.header, {}
    for role in ("model", "side", value):
        if found := [name for name in TRIAL_COLUMNS[role].split() if name in header]:
            places[role] = header.index(found[0])
    other_value = TRIAL_COLUMNS["score" if value == "target" else "target"].split()
    spare = [
        place
        for place, name in enumerate(header)
        if name and name not in other_value and place not in places.values()
    ]
    unnamed = [role for role in ("model", "side", value) if role not in places]
    if unnamed and len(spare) != len(unnamed):
        raise InputError(
            f"{path}: the header has no column for the {unnamed[0]}, "
            f"among {some(map(shortened, filter(None, header)), 12)}. "
            f"Name one '{'label' if unnamed[0] == 'target' else unnamed[0]}'."
        )
    places |= zip(unnamed, spare, strict=False)
    channel = None
    if header[places["side"]] == "segment":
        named = [header.index(name) for name in ("side", "channel") if name in header]
        channel = next(
            (place for place in named if header[place] == "side" or _share(layout, place, _is_channel) == 1),
            None,
        )
    conditions = {name: place for place, name in enumerate(header) if name and place != places[value]}
    return Columns(
        layout, places["model"], places["side"], places[value], len(header), channel, None, conditions
    )


def _key_columns(path: Path, layout: Layout, width: int) -> Columns:
    def numbered(first: int) -> dict[str, int]:
        return {f"c{place - first + 1}": place for place in range(first, width)}

    first, third, fourth = (_share(layout, place, _is_label) for place in (0, 2, 3))
    if fourth > 0.5 and _share(layout, 2, _is_channel) == 1:  # SRE 2008 to 2012
        return Columns(layout, 0, 1, 3, width, 2, None, numbered(4))
    if fourth > max(third, first, 0.5):  # a score file that also holds the labels
        return Columns(layout, 0, 1, 3, width, conditions=numbered(4))
    if first == third > 0 and _share(layout, 2, lambda text: text in ("0", "1")) == 1:
        raise InputError(
            f"{path}: both the first and the last column could be the label. "
            "Add a header such as 'model side label'."
        )
    model, side, label = (1, 2, 0) if first > third else (0, 1, 2)
    return Columns(layout, model, side, label, width, conditions=numbered(3))


def _score_columns(path: Path, layout: Layout, width: int) -> Columns:
    # SRE 2008 and 2010 give conditions and the sex first, and a decision before the score.
    if width in (4, 5, 8, 9) and _share(layout, width - 1, _is_number) > 0.5:
        channel = width - 2 if width == 4 else width - 3
        if _share(layout, channel, _is_channel) == 1:
            return Columns(layout, channel - 2, channel - 1, width - 1, width, channel)
    if width == 4 and _share(layout, 2, _is_label) == 1:  # SpeechBrain
        if _share(layout, 3, _is_label) < 1:
            return Columns(layout, 0, 1, 3, 4, spare_label=2)
        if _share(layout, 2, _is_number) == _share(layout, 3, _is_number) == 1:
            raise InputError(f"{path}: either of the last two columns could be the score. Add a header.")
    first, third = (_share(layout, place, _is_number) for place in (0, 2))
    # Where both are numbers, a fraction marks the score: ids are whole.
    fractions = [_share(layout, place, lambda text: "." in text or "," in text) > 0 for place in (0, 2)]
    if first > third or (first == third and fractions == [True, False]):
        return Columns(layout, 1, 2, 0, 4, spare_label=3)
    return Columns(layout, 0, 1, 2, 4, spare_label=3)


def columns_of(path: Path, value: str) -> Columns:
    """`value` is `target` or `score`."""
    layout = layout_of(path, ("model", "side", value), _is_header)
    widths = sorted(map(len, layout.sample))
    width = len(layout.header) or max(widths[(len(widths) - 1) // 2] if widths else 0, 3)
    if width > _MOST_COLUMNS:
        raise InputError(
            f"{path} has over {_MOST_COLUMNS} columns. It needs one 'model side {value}' line a trial."
        )
    if layout.header:
        return _from_header(path, layout, value)
    return (_key_columns if value == "target" else _score_columns)(path, layout, width)
