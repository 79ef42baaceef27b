"""Praat's TextGrid files, long and short.

As Praat's manual defines them, both forms are one series of numbers, strings and flags, and all else is
comment. Libraries that search for the long form's keywords lose labels, or take a truncated file for a whole
one.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import texts
from sv_tools.formats.spans import Span
from sv_tools.formats.tiers import Tier

MOST_BYTES = 128 * texts.MEGABYTE
_VALUE = re.compile(
    r'"(?P<string>[^"]*+(?:""[^"]*+)*+)"|(?<![^\s=])(?P<number>[-+]?\.?\d[\d.eE+-]*+)(?!\S)|![^\n]*+|(?P<open>")'
)


class _Values:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self.found: Iterator[re.Match[str]] = (found for found in _VALUE.finditer(text) if found.lastgroup)

    def fail(self, found: re.Match[str], expected: str) -> InputError:
        line = self.text.count("\n", 0, found.start()) + 1
        return InputError(f"{self.path}, line {line}: expected {expected}. Save it again from Praat.")

    def _next(self) -> re.Match[str]:
        if (found := next(self.found, None)) is None or found.lastgroup == "open":
            raise InputError(
                f"{self.path} holds less than it declares: it is truncated. Copy it, or save it, again."
            )
        return found

    def string(self) -> str:
        if (found := self._next())["string"] is None:
            raise self.fail(found, "a label in quotes")
        return found["string"].replace('""', '"')

    def number(self) -> float:
        found = self._next()
        try:
            return float(found["number"] or "")
        except ValueError as error:
            raise self.fail(found, "a number") from error

    def count(self) -> int:
        if not (text := (found := self._next())["number"] or "").isdecimal() or len(text) > 9:
            raise self.fail(found, "a count")
        return int(text)


def _decoded(path: Path) -> str:
    content = texts.read_bytes(path, MOST_BYTES)
    # Praat saves any text beyond ASCII as UTF-16, with this mark.
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)) else "utf-8-sig"
    if not content.startswith(b"ooBinaryFile"):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError as error:
            raise texts.not_utf8(path) from error
        if re.search(r'"ooTextFile[^"]*"[^"]*"TextGrid"', text[:500]):
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path} is not a TextGrid in text form. Save it from Praat as a text file.")


def read_tiers(path: Path) -> list[Tier]:
    """The interval tiers."""
    values = _Values(path, _decoded(path))
    values.string(), values.string(), values.number(), values.number()
    tiers = []
    for _ in range(values.count()):
        has_intervals, name = values.string() == "IntervalTier", values.string()
        values.number(), values.number()
        labels: list[tuple[Span | None, str]] = []
        for _ in range(values.count()):
            start = values.number()
            end = values.number() if has_intervals else start
            if label := values.string().strip():
                labels.append(((start, end), label))
        if has_intervals:
            tiers.append(Tier(name, labels))
    if extra := next(values.found, None):
        raise values.fail(extra, "the end, since all that the file declares has been read")
    return tiers
