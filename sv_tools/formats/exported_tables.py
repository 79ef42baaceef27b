"""Tables as CSV and LaTeX, in which ids and labels stay text."""

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.evaluation.tables import NOT_MEASURED, Table, exported_tables
from sv_tools.formats import store

_WRITER = "export-tables"
_NUMBER = r"[-+−]?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?"
_FIGURE = re.compile(f"{_NUMBER}%?")
_INTERVAL = re.compile(f"({_NUMBER}) to ({_NUMBER})")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# What spreadsheets, pandas or R take for a date, a truth value or a missing value, though it starts a word.
_SPECIAL_WORD = re.compile(rf"(?i:{_MONTH}\W*\d[\W\d]*|true|false|n/?a|nan|null|inf|infinity)|None|T|F")
_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # the default text font has no straight double quote
    "[": "{[}",  # at the start of a row, this and * would be read as part of the \\ before
    "*": "{*}",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}


def _survives_reading(text: str) -> bool:
    """Whether programs that guess a cell's type will show this text as it is."""
    if not text or re.fullmatch("0|[1-9][0-9]{0,10}", text):
        return True
    if text[0].isalpha():
        return not _SPECIAL_WORD.fullmatch(text.strip())
    # Such as "95% interval" and "(speakers)", but not "1e5", "2 May", "3 pm" or "0xface".
    has_word = re.search(r"[^\W\d_]{3}", re.sub(f"{_MONTH}|0x[0-9a-f]+", "", text.lower()))
    return bool(has_word) and (text[0].isdigit() or text[0] == "(")


def _csv_text(text: str) -> str:
    """Quotes alone stop neither a formula nor a conversion. A leading apostrophe stops both."""
    marked = text if _survives_reading(text) else f"'{text}"
    return '"' + marked.replace('"', '""') + '"'


def _csv_value(cell: str) -> str:
    if cell in ("", NOT_MEASURED):
        return ""
    return cell.replace("−", "-").removeprefix("+") if _FIGURE.fullmatch(cell) else _csv_text(cell)


def csv_text(table: Table) -> str:
    """A header and a line for each row. A column of intervals becomes two columns of numbers."""
    columns = []
    for at, (heading, *cells) in enumerate(zip(*table.rows, strict=True)):
        intervals = [_INTERVAL.fullmatch(cell) for cell in cells]
        others = {cell for cell, interval in zip(cells, intervals, strict=True) if not interval}
        if at < table.labels:
            columns.append([_csv_text(cell) for cell in (heading, *cells)])
        elif any(intervals) and others <= {"", NOT_MEASURED}:
            for group, end in [(1, "low"), (2, "high")]:
                ends = [_csv_value(interval[group]) if interval else "" for interval in intervals]
                columns.append([_csv_text(f"{heading} {end}"), *ends])
        else:
            columns.append([_csv_text(heading), *map(_csv_value, cells)])
    text = "".join(",".join(row) + "\n" for row in zip(*columns, strict=True))
    return text if text.isascii() else f"\ufeff{text}"  # Excel reads UTF-8 only after a byte-order mark


def _latex_text(text: str) -> str:
    visible = "".join(character if character.isprintable() else " " for character in text)
    escaped = "".join(
        _LATEX_ESCAPES.get(character, character) for character in unicodedata.normalize("NFC", visible)
    )
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # doubled, they would be set as a dash or a quote


def _latex_value(cell: str) -> str:
    is_numeric = _FIGURE.fullmatch(cell) or _INTERVAL.fullmatch(cell)
    return _latex_text(cell.replace("-", "−") if is_numeric else cell)


def latex_text(table: Table) -> str:
    """A `tabular` that needs no package, with the title in a comment."""
    header, *rows = table.rows
    cells = [list(map(_latex_text, header))]
    cells += [
        [*map(_latex_text, row[: table.labels]), *map(_latex_value, row[table.labels :])] for row in rows
    ]
    head, *body = (" & ".join(row) + r" \\" for row in cells)
    alignment = "".join("l" if at < table.labels else "r" for at in range(len(header)))
    lines = [
        f"% {_latex_text(table.title)}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        head,
        r"\hline",
    ]
    return "\n".join([*lines, *body, r"\hline", r"\end{tabular}", ""])


def _listed_table(title: str, rows: list[list[object]], labels: int) -> Table:
    if not isinstance(title, str) or not isinstance(labels, int) or len({len(row) for row in rows}) != 1:
        raise ValueError(title)
    return Table(title, [["" if cell is None else str(cell) for cell in row] for row in rows], labels)


def read_tables(source: Path) -> list[Table]:
    """From an audit.json or a results.json, or the folder that holds one."""
    candidates = [source / "audit.json", source / "results.json"] if source.is_dir() else [source]
    path = next(filter(Path.exists, candidates), None)
    if path is None:
        state = "holds neither results.json nor audit.json" if source.is_dir() else "does not exist"
        raise InputError(f"{source} {state}. Give the folder of a finished experiment or audit.")
    try:
        content = json.loads(path.read_bytes())
        if isinstance(listed := content.get("tables"), list):
            return [_listed_table(table["title"], table["rows"], table["labels"]) for table in listed]
        return exported_tables(content)
    except (AttributeError, KeyError, StopIteration, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole results.json or audit.json. Give one, or run its recipe again."
        ) from error


def _file_stems(tables: Sequence[Table]) -> list[str]:
    """Each title's words, up to any remark in brackets."""
    stems: list[str] = []
    for table in tables:
        words = re.findall("[a-z0-9]+", table.title.partition(" (")[0].lower())
        stem = first = "-".join(words)[:80] or "table"
        number = 1
        while stem in stems:
            number += 1
            stem = f"{first}-{number}"
        stems.append(stem)
    return stems


def write_tables(tables: Sequence[Table], folder: Path) -> list[Path]:
    """Write NAME.csv and NAME.tex for each table, in place of an earlier export. Other files are kept."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} exists and is not a folder. Choose another output.")
    texts = {
        folder / f"{stem}.{suffix}": as_text(table)
        for stem, table in zip(_file_stems(tables), tables, strict=True)
        for suffix, as_text in [("csv", csv_text), ("tex", latex_text)]
    }
    for path in texts:
        store.check_writable(path, [], folder=False)
        store.check_replaceable(path, "table", _WRITER)
    for path, text in texts.items():
        with store.scratch_beside(path) as scratch:
            (scratch / "new").write_bytes(text.encode(errors="replace"))
            record = store.Record("table", _WRITER, {}, store.fingerprint(text), {}, [], [], {})
            store.commit(scratch / "new", path, record)
    for path in {*folder.glob("*.csv"), *folder.glob("*.tex")} - texts.keys():
        if (earlier := store.find_record(path)) and earlier.stage == _WRITER:
            store.remove(path)
    return list(texts)
