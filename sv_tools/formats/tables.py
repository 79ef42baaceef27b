"""The one reader of text tables.

Fields may be separated by spaces or tabs, or by commas or semicolons as a spreadsheet saves them.
Empty rows, comments (`#`, `;;`), a byte-order mark, any line ends, and a header with titles above it
are passed over. Every row keeps its line number, for messages.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.layouts import Layout, comment_in, is_comment, is_row, layout_of, places_in, split
from sv_tools.formats.texts import read_text as read_text

_BLOCK = texts.LONGEST_LINE
_NUMBERS = ("start", "end", "duration")  # whose digits may be grouped by spaces
_CELL_END = "\x1f"


def _blocks(path: Path, layout: Layout) -> Iterator[tuple[int, str]]:
    """(first line number, text) for blocks of whole lines, so that memory stays bounded."""
    try:
        with path.open(encoding="utf-8-sig") as table:
            for _ in range(layout.skipped):
                table.readline()
            first = layout.skipped + 1
            while block := table.read(_BLOCK) + table.readline(texts.LONGEST_LINE + 2):
                if "\0" in block:
                    raise texts.not_utf8(path)
                if len(block) - block.rfind("\n", 0, -1) > texts.LONGEST_LINE + 2:
                    raise texts.line_too_long(path, first + block.count("\n", 0, -1))
                yield first, block
                first += block.count("\n")
    except UnicodeDecodeError as error:
        raise texts.not_utf8(path) from error


def _replaced(block: str, pattern: str, by: str) -> str:
    """Polars' patterns run many times faster than Python's."""
    return str(pl.Series([block]).str.replace_all(pattern, by).item())


def _spaced(block: str) -> bytes:
    """The block with each line's fields separated by one space."""
    block = block.replace("\t", " ").replace("\u00a0", " ")
    blank = np.frombuffer(encoded := block.encode(), np.uint8) <= ord(" ")
    if not (blank[:1].any() or (blank[1:] & blank[:-1]).any()):
        return encoded
    return _replaced(block, r"(?m)^ +| +$|( ) +", "$1").encode()


def _celled(path: Path, block: str, layout: Layout) -> str:
    """The block with `_CELL_END` between its cells. Only under a header does an empty cell keep a place."""
    assert layout.delimiter is not None
    if '"' in block or layout.delimiter == " ":
        try:
            rows = [split(line, layout.delimiter) if is_row(line) else [] for line in block.split("\n")]
        except csv.Error as error:
            raise InputError(f"{path}: {error}. Check the quotation marks.") from error
        block = "\n".join(map(_CELL_END.join, rows))
    else:
        if ";;" in block and not (layout.delimiter == ";" and layout.header):
            block = _replaced(block, r"(?m)^ *;;.*$", "")
        block = block.replace(layout.delimiter, _CELL_END)
        if any(space in block for space in " \t\u00a0"):
            block = _replaced(block, r"(?m)[ \t\u00a0]*(^|\x1f|$)[ \t\u00a0]*", "$1")
    return block if layout.header else _replaced(block, r"(?m)^\x1f+|\x1f+$|(\x1f)\x1f+", "$1")


def _refuse_long(path: Path, rows: pl.DataFrame, columns: Iterable[str]) -> None:
    for column in columns:
        fields = rows[column]
        if fields.null_count() < len(fields) and (fields.str.len_bytes() > texts.LONGEST_ID).any():
            long = rows.filter(pl.col(column).str.len_chars() > texts.LONGEST_ID).select("line", field=column)
            refuse(path, long, f"the field '{{field}}' has over {texts.LONGEST_ID:,} characters. Shorten it.")


def field_blocks(path: Path, layout: Layout, width: int) -> Iterator[pl.DataFrame]:
    """Blocks of rows with columns `line`, `0`, `1`, ...: `width` text fields, null where a row has none."""
    schema = {str(index): pl.String for index in range(width)}
    yield pl.DataFrame(schema={"line": pl.UInt32, **schema})
    separator = " " if layout.delimiter is None else _CELL_END
    for first, block in _blocks(path, layout):
        body = _spaced(block) if layout.delimiter is None else _celled(path, block, layout).encode()
        # The added first row fixes the width, whatever the file's own first row holds.
        frame = pl.read_csv(
            separator.join(schema).encode() + b"\n" + body,
            separator=separator,
            quote_char=None,
            infer_schema=False,
            truncate_ragged_lines=True,
            row_index_name="line",
            row_index_offset=first,
        )
        if frame["0"].null_count():
            frame = frame.filter(pl.any_horizontal(pl.col(*schema).is_not_null()))
        # One character is sought many times sooner than two.
        if "#" in block or (";" in block and ";;" in block) or block.startswith("sep="):
            frame = frame.filter(~comment_in("0"))
        _refuse_long(path, frame, schema)
        yield frame


def named_blocks(path: Path, names: Sequence[str], *, more: bool = False) -> Iterator[pl.DataFrame]:
    """Blocks of rows with `line` and the named fields. Others need a header, unless there may be `more`."""
    layout = layout_of(path, names)
    places = places_in(path, layout.header, names) if layout.header else range(len(names))
    width = max(len(layout.header), len(names))
    wrong = pl.any_horizontal(
        pl.col(str(place)).is_null()
        | (pl.col(str(place)).str.contains(r"\s") if layout.delimiter and name not in _NUMBERS else False)
        for place, name in zip(places, names, strict=True)
    )
    for block in field_blocks(path, layout, width + 1):
        refuse(
            path,
            block.filter(wrong if more else wrong | pl.col(str(width)).is_not_null()),
            f"expected the {len(names)} fields '{' '.join(names)}'. Ids hold no spaces.",
        )
        yield block.select(
            "line", *(pl.col(str(place)).alias(name) for place, name in zip(places, names, strict=True))
        )


def refuse(path: Path, faulty: pl.DataFrame, problem: str) -> None:
    """Stop if there are faulty rows. `problem` may name the first one's columns, as `{column}`."""
    if faulty.height:
        row = {name: texts.shortened(value) for name, value in faulty.sort("line").row(0, named=True).items()}
        more = f" ({faulty.height - 1} more lines are like it.)" if faulty.height > 1 else ""
        raise InputError(f"{path}, line {row['line']}: {problem.format(**row)}{more}")


def _as_typed(path: Path, frame: pl.DataFrame, column: str) -> pl.Series:
    """Numbers with a decimal comma, a true minus sign, or digits in groups of three."""
    text = frame[column].str.replace("−", "-", literal=True)
    grouped = text.str.contains(r"^[-+]?\d{1,3}(?:[\s'’]\d{3})+(?:[.,]\d*)?$")
    text = text.str.replace_all(r"[\s'’]", "").zip_with(grouped, text)
    for group, point in (",.", ".,"):
        both = text.str.contains(rf"^[-+]?\d{{1,3}}(?:[{group}]\d{{3}})+[{point}]\d+$")
        text = text.str.replace_all(group, "", literal=True).zip_with(both, text)
    if text.str.contains(".", literal=True).any() and text.str.contains(",", literal=True).any():
        # Where both marks occur, one that may group digits is unclear if the other surely does not.
        for group, point in (",.", ".,"):
            unclear = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}[{group}]\d{{3}}$")
            if (text.str.contains(group, literal=True) == unclear).all():
                refuse(
                    path,
                    frame.filter(unclear),
                    f"the {column} '{{{column}}}' may be in thousands, "
                    f"since others have a decimal '{point}'. "
                    "Save the numbers with no thousands separator.",
                )
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def with_numbers(path: Path, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """The columns as finite numbers."""
    for column in columns:
        numbers = frame[column].cast(pl.Float64, strict=False)
        if numbers.null_count():
            numbers = _as_typed(path, frame, column)
        faulty = frame.filter(~numbers.is_finite().fill_null(False))
        refuse(
            path, faulty, f"the {column} '{{{column}}}' is not a finite number. Correct or remove the line."
        )
        frame = frame.with_columns(numbers)
    return frame


def read_table(path: Path, *names: str) -> pl.DataFrame:
    """A table with these fields, in which the first names each row."""
    return keyed(path, pl.concat(named_blocks(path, names)), names)


def _key_and_rest(path: Path, layout: Layout, first: int, block: str, places: Sequence[int]) -> list[str]:
    """A delimited block's lines as `key rest`. A last column may hold the delimiter with no quotes."""
    lines = []
    for number, line in enumerate(_celled(path, block, layout).split("\n"), first):
        cells = line.split(_CELL_END) if line.strip(_CELL_END) and not is_comment(line) else [""]
        if cells == [""]:
            lines.append("")
            continue
        last = places[1] + 1 >= len(layout.header)
        key = "".join(cells[places[0] : places[0] + 1])
        if len(key.split()) != 1 or (not last and any(cells[len(layout.header) :])):
            raise InputError(
                f"{path}, line {number}: expected an id with no spaces, "
                f"and no more fields than the header has. "
                f"Put quotes round text that holds {layout.delimiter!r}."
            )
        lines.append(" ".join([key, *cells[places[1] : None if last else places[1] + 1]]))
    return lines


def keyed_line_blocks(path: Path, key: str, rest: str) -> Iterator[pl.DataFrame]:
    """Blocks of rows with `line`, a key, and the rest of the line, which may be empty."""
    yield pl.DataFrame(schema={"line": pl.UInt32, key: pl.String, rest: pl.String})
    layout = layout_of(path, (key, rest), free_text=True)
    places = places_in(path, layout.header, (key, rest)) if layout.header else [0, 1]
    if layout.delimiter is None and layout.header and (places, len(layout.header)) != ([0, 1], 2):
        raise InputError(
            f"{path}: spaces alone do not show where the {rest} begins and ends among the header's columns. "
            f"Separate them by tabs, or keep just '{key} {rest}'."
        )
    for first, block in _blocks(path, layout):
        text = (
            block.split("\n")
            if layout.delimiter is None
            else _key_and_rest(path, layout, first, block, places)
        )
        lines = pl.Series("text", text).to_frame().with_row_index("line", first)
        parts = pl.col("text").str.strip_chars().str.replace(r"\s+", " ").str.splitn(" ", 2)
        frame = lines.select("line", parts.struct.rename_fields([key, rest])).unnest("text")
        frame = frame.filter(pl.col(key) != "", ~comment_in(key))
        _refuse_long(path, frame, [key])
        yield frame.with_columns(pl.col(rest).fill_null(""))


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
    """Every field of a plain list. A comment may also follow the items on a line."""
    lines = [
        re.split(r'[\s,;"]#', line, maxsplit=1)[0] for line in texts.transcript_lines(path) if is_row(line)
    ]
    return [item for line in lines for item in re.findall(r'[^\s,;"]+', line)]


def table_text(rows: Iterable[Sequence[object]] | Mapping[str, object]) -> str:
    """Rows as Kaldi writes them: sorted, with one space between fields."""
    listed = rows.items() if isinstance(rows, Mapping) else rows
    return "".join(sorted(" ".join(map(str, row)) + "\n" for row in listed))


def frame_text(frame: pl.DataFrame, decimals: int | None = None) -> str:
    return frame.write_csv(separator=" ", include_header=False, quote_style="never", float_precision=decimals)
