"""Word's .docx files, through python-docx. Tracked changes count as accepted."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.markup import typed_turns
from sv_tools.formats.turns import Turn

MOST_UNPACKED_BYTES = 256 * texts.MEGABYTE  # pictures included
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CHARACTERS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_NOT_TEXT = (f"{_W}pPr", f"{_W}del", f"{_W}moveFrom", f"{_W}txbxContent")
_COLUMN_NAMES = re.compile(
    r"(?i)(?:(?:#|no\.?|line|start|end|time\w*|speaker|name|who|text|speech|content|dialogue|utterance|words"
    r"|transcript\w*)\s*){2,}"
)


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MOST_UNPACKED_BYTES:
            raise texts.too_large(path, MOST_UNPACKED_BYTES)
        parts = [member for member in members if member.filename.endswith((".xml", ".rels"))]
        if sum(member.file_size for member in parts) > texts.MOST_STRUCTURED_BYTES:
            raise texts.too_large(path, texts.MOST_STRUCTURED_BYTES)
        for member in parts:
            with archive.open(member) as part:
                texts.check_xml(path, part.read(member.file_size))


def _text(element: Any) -> str:
    if element.tag == f"{_W}t":
        return str(element.text or "")
    if element.tag in _CHARACTERS:
        return _CHARACTERS[element.tag]
    return "".join(_text(child) for child in element if child.tag not in _NOT_TEXT)


def _lines(element: Any, titles: set[str]) -> list[str]:
    """A paragraph is a line, and so is a table's row, with tabs between its cells."""
    if element.tag == f"{_W}p":
        lines = _text(element).splitlines()
        # A heading that ends in a colon or a time may be a speaker's label.
        return (
            [] if element.style in titles and not re.search(r":(\d\d)?\W*$", "".join(lines)[-9:]) else lines
        )
    if element.tag == f"{_W}tr":
        cells = [" ".join(_lines(cell, titles)).strip() for cell in element.iterchildren(f"{_W}tc")]
        row = "\t".join(filter(None, cells))
        return [] if _COLUMN_NAMES.fullmatch(row[:200]) else [row]
    return [line for child in element for line in _lines(child, titles)]


def read_turns(path: Path) -> list[Turn]:
    import docx
    from docx.opc.exceptions import OpcError
    from docx.oxml.exceptions import XmlchemyError

    try:
        _check_archive(path)
        document = docx.Document(str(path))
        titles = {
            style.style_id
            for style in document.styles
            if re.match(r"Title|Subtitle|Heading 1", style.name or "")
        }
        lines = _lines(document.element.body, titles)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OpcError, XmlchemyError),
        *(AttributeError, KeyError, SyntaxError, ValueError),
    ) as error:
        raise InputError(
            f"{path} is not a whole Word document ({texts.shortened(error)}). "
            "Save it as .docx with no password, or as text."
        ) from error
    if sum(map(len, lines)) > texts.MOST_TRANSCRIPT_BYTES:
        raise texts.too_large(path, texts.MOST_TRANSCRIPT_BYTES)
    return typed_turns(lines)
