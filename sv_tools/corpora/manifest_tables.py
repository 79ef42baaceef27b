"""The rows of a manifest as a spreadsheet, Common Voice or SpeechBrain saves it."""

import csv
import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.formats import texts
from sv_tools.formats.column_names import MANIFEST_COLUMNS
from sv_tools.formats.layouts import is_comment

log = logging.getLogger(__name__)

_ALIASES = {alias: column for column, aliases in MANIFEST_COLUMNS.items() for alias in aliases.split()}
_UNITS = re.compile(r"_?[(\[]?(s|secs?|seconds|ms|samples)[)\]]?$")
type Record = tuple[int, list[str]]


@dataclass
class Row:
    place: str  # for messages: `line 3`
    cells: dict[str, str]  # by the column names above; none is blank
    unit: str = "s"  # of its start and end: `s`, `ms` or `samples`
    words: list[tuple[float, float, str]] | None = None
    recording: str | None = None  # its id, where the manifest has one apart from the file's name
    is_published: bool = False  # not the user's own table, so unknown genders are no slip
    folders: Sequence[str] = field(default=(".",))  # where its files may be, from the manifest's folder


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def column_of(name: str) -> tuple[str, int] | None:
    """The column that a header names, and how loosely: `speaker` beats `spk`, which beats `spk_id`."""
    plain = _plain(name[:100])
    if plain in _ALIASES:
        return _ALIASES[plain], plain not in MANIFEST_COLUMNS
    if (timed := _ALIASES.get(_UNITS.sub("", plain))) in ("start", "end", "duration"):
        return timed, 1
    column = _ALIASES.get(re.sub(r"_?(id|name)$", "", plain))
    return (column, 2) if column else None


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*+"', cell) else cell


def _records(path: Path, lines: list[str], first: int, delimiter: str, width: int) -> list[Record]:
    """In a TSV file a quotation mark may be just text, as Common Voice writes it."""
    reader = csv.reader(
        (f"{line}\n" for line in lines[first:]), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    records: list[Record] = []
    number = first + 1
    try:
        for fields in reader:
            joined = lines[number : first + reader.line_num]
            if joined and all(line.count(delimiter) == width - 1 for line in joined if line):
                raise csv.Error("a quotation runs on over lines that look like rows")
            if delimiter == "\t" and joined and any("\t" in cell for cell in fields):
                raise csv.Error
            records.append((number, fields))
            number = first + reader.line_num + 1
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(f"{path}, line {number}: {error}. Check the quotation marks.") from error
        return [
            (at, list(map(_unquoted, line.split("\t")))) for at, line in enumerate(lines[first:], first + 1)
        ]
    return records


def _is_speechbrain(header: list[str]) -> bool:
    return header[0] == "ID" and {"duration", "wav"} <= set(header)


def _places(path: Path, number: int, header: list[str], records: list[Record]) -> dict[str, int]:
    """Each column's place. Two headers that name it equally well must hold the same values."""
    candidates = defaultdict(list)
    for place, name in enumerate(header):
        if found := column_of(name):
            candidates[found[0]].append((found[1], place))
    places = {}
    for column, ranked in candidates.items():
        best = [place for rank, place in ranked if rank == min(ranked)[0]]
        if _is_speechbrain(header):
            best = [place for _, place in ranked if header[place] in ("wav", "stop")] or best
        if any(
            len({"".join(cells[place : place + 1]).strip() for place in best}) > 1 for _, cells in records
        ):
            raise InputError(
                f"{path}, line {number}: two columns could be the {column}: "
                f"{some(header[place] for place in best)}. "
                "Rename or remove one."
            )
        places[column] = best[0]
    return places


def _unit(path: Path, header: list[str], places: dict[str, int]) -> str:
    names = [_plain(header[places[column]]) for column in ("start", "end", "duration") if column in places]
    units = {
        found[1] if (found := _UNITS.search(name)) and found[1] in ("ms", "samples") else "s"
        for name in names
    }
    if len(units) > 1 and "start" in places:
        raise InputError(f"{path}: the columns {some(names)} have different units. Give all in seconds.")
    return units.pop() if len(units) == 1 else "s"


def _rows(path: Path, number: int, header: list[str], records: list[Record], delimiter: str) -> Iterator[Row]:
    places = _places(path, number, header, records)
    unit, is_common_voice = _unit(path, header, places), "client_id" in header and "path" in header
    commented = []
    for line, fields in records:
        cells = [cell.strip() for cell in fields]
        if not any(cells) or cells == header:
            continue
        named = {
            column: cells[place]
            for column, place in places.items()
            if cells[place : place + 1] not in ([], [""])
        }
        # `#12` numbers an exhibit, and `# a.wav` is a row that was switched off.
        is_data = len(named) > 1 and (
            not is_comment(cells[0]) or 0 not in places.values() or places.get("id") == 0
        )
        if cells[0].startswith("#") and not (is_data and not cells[0].startswith("# ")):
            commented += [line] if len(named) > 1 else []
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: there are more fields than the header has. "
                f"Put quotes round text that holds {delimiter!r}."
            )
        row = Row(f"line {line}", named, unit, is_published=is_common_voice)
        if is_common_voice:
            row.folders = (".", "clips")
        if _is_speechbrain(header):
            row.folders = (".", str(Path.cwd()))
            start, stop = named.get("start", ""), named.get("end", "")
            if "stop" in header and start.isdecimal() and stop.isdecimal() and len(stop) > 3:
                row.unit = "samples"
        yield row
    if commented:
        log.warning("%s: lines that start with # are left out as comments: %s", path, some(commented))


def read_rows(path: Path, text: str) -> list[Row]:
    """The rows below the header, which is the first line that names the columns that are needed."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > texts.LONGEST_LINE:
            raise texts.line_too_long(path, number)
    csv.field_size_limit(texts.LONGEST_LINE)
    for (number, line), delimiter in itertools.product(enumerate(lines[:30], 1), "\t;,|"):
        header = [
            name.strip()
            for name in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        ]
        named = {found[0] for name in header if (found := column_of(name))}
        if ("speaker" in named and named & {"audio", "text", "transcript"}) or (
            len(named) > 1 and named & {"transcript", "marks"}
        ):
            records = _records(path, lines, number, delimiter, len(header))
            return list(_rows(path, number, header, records, delimiter))
    raise InputError(
        f"{path} has no header naming a 'speaker' column and one of 'audio', 'text' or 'transcript'. "
        "Add one, with commas, semicolons or tabs. If this is a transcript, give its folder instead."
    )
