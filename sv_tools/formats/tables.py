"""The one reader of text tables.

Fields may be separated by spaces or tabs, or by commas or semicolons as a spreadsheet saves them.
Empty rows, comments (`#`, `;;`), a byte-order mark, any line ends, and a header with titles above it
are passed over. Every row keeps its line number, for messages.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.errors import InputError
from sv_tools.formats.texts import not_utf8
from sv_tools.formats.texts import read_text as read_text

_BLOCK = 1 << 22
_COMMENTS = ("#", ";;")
# A row that consists of these words alone is a header.
_HEADER_WORDS = frozenset(
    """audio begin channel command conf confidence conversation dur duration end enrol enroll enrollment
    enrolment file filename fold gender key label llr model name path phone phones pronunciation reco
    recording score segment session sex side sides speaker spk start target target_type targettype term test
    text token topic transcript trial type utt utterance wav word words""".split()
)


def _is_header(fields: Sequence[str]) -> bool:
    names = [re.sub(r"[ _-]?id$", "", field.strip().lower()) for field in fields if field.strip()]
    # NIST's keys have many more columns.
    is_nist = {"modelid", "segmentid"} <= {field.lower() for field in fields}
    return is_nist or (len(names) > 1 and all(name in _HEADER_WORDS for name in names))


def _is_row(line: str) -> bool:
    return bool(line.strip(' \t\n,;"')) and not line.lstrip().startswith(_COMMENTS)


def _delimiter(lines: Sequence[str]) -> str | None:
    """The spreadsheet delimiter, if one ends the first field of most rows."""
    ends = [
        found[1] if (found := re.match(r'\s*(?:"[^"]*"|[^\s,;]*) ?([,;])', line)) else None for line in lines
    ]
    return next((mark for mark in ";," if 2 * ends.count(mark) > len(ends)), None)


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _layout(head: Sequence[str]) -> tuple[str | None, list[str], int]:
    """The delimiter, the header's fields, and how many lines come before the data."""
    rows = [(number, line) for number, line in enumerate(head, 1) if _is_row(line)]
    for (number, line), delimiter in itertools.product(rows[:5], [None, ",", ";"]):
        if _is_header(fields := _split(line.replace(" ", "_") if "\t" in line else line, delimiter)):
            return delimiter, [field.lower() for field in fields if field], number
    return _delimiter([line for _, line in rows]), [], 0


def _spaced(block: str, delimiter: str | None) -> bytes:
    """The block with each line's fields separated by one space."""
    if delimiter is not None:
        lines = [" ".join(_split(line, delimiter)) if _is_row(line) else "" for line in block.split("\n")]
        block = "\n".join(lines)
    block = block.replace("\t", " ").replace("\u00a0", " ")
    blank = np.frombuffer(encoded := block.encode(), np.uint8) <= ord(" ")
    if not (blank[:1].any() or (blank[1:] & blank[:-1]).any()):
        return encoded
    return str(pl.Series([block]).str.replace_all(r"(?m)^ +| +$|( ) +", "$1").item()).encode()


def header_of(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as table:
        return _layout(list(itertools.islice(table, 50)))[1]


def _blocks(path: Path) -> Iterator[tuple[int, str, str | None]]:
    """(first line number, text, delimiter) for blocks of whole lines, so that memory stays bounded."""
    try:
        with path.open(encoding="utf-8-sig") as table:
            first, delimiter = 0, None
            while block := table.read(_BLOCK) + table.readline():
                if "\0" in block:
                    raise not_utf8(path)
                if first == 0:
                    delimiter, _, skipped = _layout(block[: 1 << 16].split("\n")[:50])
                    block = "".join(block.split("\n", skipped)[skipped:])
                    first = skipped + 1
                yield first, block, delimiter
                first += block.count("\n")
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    except csv.Error as error:
        raise InputError(f"{path}: {error}. Check the quotation marks.") from error


def field_blocks(path: Path, width: int) -> Iterator[pl.DataFrame]:
    """Blocks of rows with columns `line`, `0`, `1`, ...: `width` text fields, null where a row is short."""
    schema = {str(index): pl.String for index in range(width)}
    yield pl.DataFrame(schema={"line": pl.UInt32, **schema})
    for first, block, delimiter in _blocks(path):
        # The added first row fixes the width, whatever the file's own first row holds.
        text = " ".join(schema).encode() + b"\n" + _spaced(block, delimiter)
        frame = pl.read_csv(
            text,
            separator=" ",
            quote_char=None,
            infer_schema=False,
            truncate_ragged_lines=True,
            row_index_name="line",
            row_index_offset=first,
        )
        start = pl.col("0")
        yield frame.filter(start.is_not_null() & ~start.str.starts_with("#") & ~start.str.starts_with(";;"))


def refuse(path: Path, faulty: pl.DataFrame, problem: str) -> None:
    """Stop if there are faulty rows. `problem` may name the first one's columns, as `{column}`."""
    if faulty.height:
        row = faulty.sort("line").row(0, named=True)
        more = f" ({faulty.height - 1} more lines are like it.)" if faulty.height > 1 else ""
        raise InputError(f"{path}, line {row['line']}: {problem.format(**row)}{more}")


def with_numbers(path: Path, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """The columns as finite numbers. A decimal comma is read as a point."""
    for column in columns:
        numbers = frame[column].cast(pl.Float64, strict=False)
        if numbers.null_count():
            numbers = (
                frame[column]
                .str.replace(",", ".", literal=True)
                .str.replace("−", "-", literal=True)
                .cast(pl.Float64, strict=False)
            )
        faulty = frame.filter(~numbers.is_finite().fill_null(False))
        refuse(
            path, faulty, f"the {column} '{{{column}}}' is not a finite number. Correct or remove the line."
        )
        frame = frame.with_columns(numbers)
    return frame


def named_fields(path: Path, block: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """A block of `field_blocks` whose rows must hold exactly the named fields."""
    wrong = pl.col(str(len(names) - 1)).is_null() | pl.col(str(len(names))).is_not_null()
    refuse(
        path,
        block.filter(wrong),
        f"expected the {len(names)} fields '{' '.join(names)}'. Ids hold no spaces.",
    )
    return block.select("line", *(pl.col(str(index)).alias(name) for index, name in enumerate(names)))


def read_table(path: Path, *names: str) -> pl.DataFrame:
    """A table with exactly these fields, in which the first names each row."""
    frame = named_fields(path, pl.concat(field_blocks(path, len(names) + 1)), names)
    return keyed(path, frame, names)


def keyed_line_blocks(path: Path, key: str, rest: str) -> Iterator[pl.DataFrame]:
    """Blocks of rows with `line`, a key, and the rest of the line, which may be empty."""
    yield pl.DataFrame(schema={"line": pl.UInt32, key: pl.String, rest: pl.String})
    for first, block, delimiter in _blocks(path):
        text = block if delimiter is None else _spaced(block, delimiter).decode()
        lines = pl.Series("text", text.split("\n")).to_frame().with_row_index("line", first)
        parts = pl.col("text").str.strip_chars().str.replace(r"\s+", " ").str.splitn(" ", 2)
        frame = lines.select("line", parts.struct.rename_fields([key, rest])).unnest("text")
        yield frame.filter(~pl.col(key).str.contains("^(#|;;|$)")).with_columns(pl.col(rest).fill_null(""))


def read_keyed_lines(path: Path, key: str, rest: str, *, repeats: bool = False) -> pl.DataFrame:
    frame = pl.concat(keyed_line_blocks(path, key, rest))
    return frame if repeats else keyed(path, frame, (key, rest))


def keyed(path: Path, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """One row for each value of the first name. Repeated rows must agree."""
    key = names[0]
    if frame[key].n_unique() < frame.height:
        frame = frame.unique(list(names), keep="first", maintain_order=True)
        problem = f"the {key} '{{{key}}}' is also on an earlier line, with another value. Keep one."
        refuse(path, frame.filter(~pl.col(key).is_first_distinct()), problem)
    return frame


def read_map(path: Path, key: str, value: str) -> dict[str, str]:
    return dict(read_table(path, key, value).select(key, value).iter_rows())


def read_items(path: Path) -> list[str]:
    """Every field of a plain list."""
    return [
        item
        for line in io.StringIO(read_text(path))
        if _is_row(line)
        for item in re.findall(r'[^\s,;"]+', line)
    ]


def table_text(rows: Iterable[Sequence[object]] | Mapping[str, object]) -> str:
    """Rows as Kaldi writes them: sorted, with one space between fields."""
    listed = rows.items() if isinstance(rows, Mapping) else rows
    return "".join(sorted(" ".join(map(str, row)) + "\n" for row in listed))


def frame_text(frame: pl.DataFrame, decimals: int | None = None) -> str:
    return frame.write_csv(separator=" ", include_header=False, quote_style="never", float_precision=decimals)
