"""Whole files as text, JSON or XML, within the limits that `docs/formats.md` states.

Each limit lies far above what ten hours of speech need, and is checked before anything is built from the
file.
"""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any
from xml.parsers import expat

from sv_tools.errors import InputError

MEGABYTE = 1 << 20
MOST_TRANSCRIPT_BYTES = 16 * MEGABYTE
MOST_STRUCTURED_BYTES = 64 * MEGABYTE  # JSON and XML
MOST_TABLE_BYTES = 1024 * MEGABYTE  # manifests, lexicons and other tables that are read whole
LONGEST_LINE = 4_000_000
LONGEST_ID = 1000
MOST_LINES = 1_000_000
DEEPEST_NESTING = 100
MOST_ELEMENTS = 3_000_000


def shortened(value: object, most: int = 200) -> str:
    """A value from a file, as a message may quote it."""
    text = str(value)
    return text if len(text) <= most else f"{text[:most]}..."


def not_utf8(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or convert it with iconv.")


def too_large(path: Path, most: int) -> InputError:
    return InputError(
        f"{path} holds more than the {most // MEGABYTE} MB that a file of its kind may. Divide it."
    )


def line_too_long(path: Path, number: int) -> InputError:
    return InputError(f"{path}, line {number}: the line has over {LONGEST_LINE:,} characters. Divide it.")


def read_bytes(path: Path, most: int) -> bytes:
    """The file's content, unpacked if its name ends in `.gz`."""
    if path.stat().st_size > most:
        raise too_large(path, most)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            # Measured first, so that a small file cannot unpack to fill the memory.
            if isinstance(file, gzip.GzipFile):
                if file.seek(most + 1) > most:
                    raise too_large(path, most)
                file.rewind()
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy it again.") from error


def read_text(path: Path, most: int = MOST_TABLE_BYTES) -> str:
    """With every line end as a newline."""
    try:
        text = read_bytes(path, most).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    if "\0" in text:
        raise not_utf8(path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def transcript_lines(path: Path) -> list[str]:
    text = read_text(path, MOST_TRANSCRIPT_BYTES)
    if text.count("\n") > MOST_LINES:
        raise InputError(f"{path} has over {MOST_LINES:,} lines. Divide it.")
    lines = text.replace("\u00a0", " ").splitlines()
    for number, line in enumerate(lines, 1):
        if len(line) > LONGEST_LINE:
            raise line_too_long(path, number)
    return lines


def parse_json(path: Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(
            f"{path} is nested far too deeply for its kind. Check that it is the right file."
        ) from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: the JSON is damaged or truncated ({error.msg}). "
            "Write it again."
        ) from error
    except ValueError as error:
        raise InputError(f"{path} holds a number with too many digits. Write it again.") from error


def check_xml(path: Path, content: bytes) -> None:
    """Stop unless the XML is whole and within the limits. Entities could expand without bound."""
    depth = elements = 0

    def enter(*_: object) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > DEEPEST_NESTING or elements > MOST_ELEMENTS:
            raise InputError(
                f"{path} is nested over {DEEPEST_NESTING} deep, or has over {MOST_ELEMENTS:,} elements. "
                "Divide it, or save it as text."
            )

    def leave(_: str) -> None:
        nonlocal depth
        depth -= 1

    def declare(*_: object) -> None:
        raise InputError(f"{path} declares XML entities, which are not read. Save it again without them.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = enter, leave, declare
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not whole XML ({shortened(error)}). Save it again.") from error
