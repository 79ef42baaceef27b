"""How a text table is laid out, judged from its first lines: delimiter, header and order of columns."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sv_tools.errors import InputError, some
from sv_tools.formats.column_names import HEADER_WORDS, TABLE_COLUMNS
from sv_tools.formats.texts import LONGEST_LINE, shortened

# `#12` is an id, and `#N/A` is a spreadsheet's failed cell.
_COMMENT = r"^(?:#(?:[^0-9]|$)|;;|sep=.?$)"
_FAILED_CELL = r"^#(?:N/A|[A-Z/0]+[!?])"
_ID_TABLES = ("utt2spk", "side2spk", "background", "../utt2spk")
_LONGEST_HEADER = 2000  # characters
_MOST_TITLES, _SAMPLE = 10, 200  # lines
type HeaderTest = Callable[[Sequence[str], str | None], bool]


@dataclass(frozen=True)
class Layout:
    delimiter: str | None = None  # None: any run of spaces and tabs
    header: Sequence[str] = ()  # as `column_name` gives them; pandas' index column has an empty name
    skipped: int = 0  # the lines before the data
    sample: Sequence[Sequence[str]] = ()  # the first rows' fields


def is_comment(text: str) -> bool:
    return bool(re.match(_COMMENT, text)) and not re.match(_FAILED_CELL, text)


def comment_in(column: str) -> pl.Expr:
    """`is_comment`, for a frame's rows."""
    return (pl.col(column).str.contains(_COMMENT) & ~pl.col(column).str.contains(_FAILED_CELL)).fill_null(
        False
    )


def is_row(line: str) -> bool:
    return bool(line.strip(' \t\n,;"')) and not is_comment(line.lstrip())


def split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    if '"' not in line and delimiter != " ":
        return [field.strip() for field in line.split(delimiter)]
    csv.field_size_limit(LONGEST_LINE)
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def column_name(field: str) -> str:
    """`speaker`, for `Speaker ID`."""
    plain = re.sub(r"[\s-]+", "_", field.strip().lower())
    return "" if plain.startswith("unnamed:") else re.sub(r"(?<=.)_?id$", "", plain)


def places_in(path: Path, header: Sequence[str], names: Sequence[str]) -> list[int]:
    """Each wanted column's place. Those that the header does not name take the spare places, in order."""
    if (places := _named_places(header, names)) is not None:
        return places
    raise InputError(
        f"{path}: it is not clear which of the columns {some(map(shortened, filter(None, header)), 12)} are "
        f"'{' '.join(names)}'. Name them so, or remove the others."
    )


def _named_places(header: Sequence[str], names: Sequence[str], spares: bool = True) -> list[int] | None:
    places = {name: header.index(name) for name in names if name in header}
    if "side" in places and "segment" in header:  # NIST's side is a channel
        places["side"] = header.index("segment")
    for name in names:
        free = [
            alias
            for alias in TABLE_COLUMNS.get(name, "").split()
            if alias in header and header.index(alias) not in places.values()
        ]
        if name not in places and free:
            places[name] = header.index(free[0])
    spare = [place for place, name in enumerate(header) if name and place not in places.values()]
    unnamed = [name for name in names if name not in places]
    if unnamed and not (spares and len(spare) == len(unnamed)):
        return None
    places |= zip(unnamed, spare, strict=False)
    return [places[name] for name in names]


def ids_hold(path: Path, mark: str) -> bool:
    """Whether the ids of this data directory or protocol hold the mark, as Kaldi's may."""
    for table in (path.parent / name for name in _ID_TABLES):
        if table.is_file():
            layout = layout_of(table, ("side", "speaker"))
            return layout.delimiter is None and any(mark in "".join(row) for row in layout.sample)
    return False


def _delimiter(path: Path, lines: Sequence[str], width: int | None) -> str | None:
    """The spreadsheet's delimiter, if one ends the first field of most rows."""
    ends = [
        found[1] if (found := re.match(r'\s*(?:"[^"]*"|[^\s,;]*) ?([,;])', line)) else None for line in lines
    ]
    mark = next((mark for mark in ";," if 2 * ends.count(mark) > len(ends)), None)
    if mark is None:
        is_quoted = lines and all(re.match(r'\s*"[^"]*"(\s|$)', line) for line in lines)
        return ("\t" if "\t" in lines[0] else " ") if is_quoted else None
    if any(re.search(rf'(^|\s){mark}|^\S*{mark}(\s|$)|^\s*"', line) for line in lines if width):
        return mark
    if width is None:  # `Lee,K-1 yes` may be an id and a word, or an id and two
        return None if ids_hold(path, mark) else mark
    is_spaced = path.suffix.lower() != ".csv" and all(len(line.split()) == width for line in lines)
    return None if is_spaced else mark


def _sample(lines: Sequence[str], delimiter: str | None) -> list[list[str]]:
    return [split(line, delimiter) for line in lines]


def layout_of(
    path: Path, names: Sequence[str], is_header: HeaderTest | None = None, *, free_text: bool = False
) -> Layout:
    """`names` are the table's columns; with `free_text`, the last runs to the line's end."""
    with path.open(encoding="utf-8-sig", errors="replace") as table:
        head = table.read(1 << 16).replace("\0", "").split("\n")
    head = head[:-1] if len(head) > 1 and sum(map(len, head)) + len(head) > 1 << 16 else head
    rows = [(number, line) for number, line in enumerate(head[:_SAMPLE], 1) if is_row(line)]
    for place, (number, line) in enumerate(rows[:_MOST_TITLES]):
        if len(line) > _LONGEST_HEADER:
            break
        below = [later for _, later in rows[place + 1 :]]
        for delimiter in ("\t", ";", ",", " " if '"' in line else None):
            if delimiter and delimiter not in line:
                continue
            if len(set(fields := split(line, delimiter))) == 1:
                continue  # `side side` is a side that is its own speaker: no header names all columns alike
            header = [column_name(field) for field in fields]
            named = list(filter(None, header))
            # A transcript's words may well include `text` and `file`, but its line opens with an id.
            may_have_others = not free_text or (
                delimiter in ("\t", ";", ",") and re.fullmatch(r"[a-z]*(_[a-z]+)?", header[0])
            )
            if len(named) > 1 and (
                all(name in HEADER_WORDS for name in named)
                or (is_header and is_header(header, delimiter))
                or (may_have_others and _named_places(header, names, spares=False))
            ):
                if delimiter == "\t" and below and not any("\t" in later for later in below):
                    delimiter = None
                sample = _sample(below, delimiter)
                # R's write.table numbers the rows, and has no name for that column.
                is_numbered = (
                    sample and len(sample[0]) == len(header) + 1 and sample[0][0] == "1" and not free_text
                )
                return Layout(delimiter, [""] * bool(is_numbered) + header, number, sample)
    lines = [line for _, line in rows]
    delimiter = _delimiter(path, lines, None if free_text else len(names))
    return Layout(delimiter, sample=[list(filter(None, row)) for row in _sample(lines, delimiter)])
