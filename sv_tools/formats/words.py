"""Words as they are counted, whatever a transcript's case, punctuation or Unicode form."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import polars as pl

from sv_tools.errors import InputError
from sv_tools.formats import tables

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
# A tag such as [laughter]; a character of a script written without spaces; or a word, with its inner
# apostrophes and hyphens, and the single hyphen that ends a broken-off word.
_WORD = rf"\[[\w-]+\]|</?[\w-]+>|[{_UNSPACED}]\p{{M}}*|{_LETTERS}(?:['-]{_LETTERS})*(?:-$)?"
_SAME = str.maketrans(
    {"’": "'", "‘": "'", "ʼ": "'", "‐": "-", "\u200c": None, "\u200d": None, "\u00ad": None}
)


@lru_cache(1 << 17)
def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).translate(_SAME)


def words_of(typed: Iterable[str]) -> pl.Series:
    """For each run of characters between spaces, the list of words in it."""
    return pl.Series("token", [fold(item) for item in typed], pl.String).str.extract_all(_WORD)


def read_word_list(path: Path) -> list[str]:
    if not (listed := {word for words in words_of(tables.read_items(path)).to_list() for word in words}):
        raise InputError(f"{path} lists no words. Add them, or drop the option that names it.")
    return sorted(listed)


def read_lexicon(path: Path) -> dict[str, list[str]]:
    """Each word's first pronunciation. Stress digits, as in CMUdict, make separate phones."""
    table = tables.read_keyed_lines(path, "word", "phones", repeats=True)
    tables.refuse(path, table.filter(phones=""), "'{word}' has no phones. Add them after the word.")
    lexicon: dict[str, list[str]] = {}
    for _, word, phones in table.iter_rows():
        lexicon.setdefault(fold(word), phones.partition(" #")[0].split())
    return lexicon
