"""Counting terms. A term is known by a 64-bit hash of its parts, so sides need no shared vocabulary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sv_tools.arrays import Array, Arrays, digest, offsets_of
from sv_tools.tokens.patterns import BINNED, Pattern
from sv_tools.tokens.streams import END, OTHER, START, Tokens, hash_of, hashes_of

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FAMILY_SHIFT = np.uint64(56)  # a key's top byte is its family, so sorted keys keep families together
_MARK = -1


def hashed_list(words: Sequence[str]) -> list[int]:
    """A list of words in the form that is stored: it can be tested for a word, but not read."""
    return sorted(hashes_of(words).tolist())


def masked(tokens: Tokens, dropped: frozenset[int], kept: frozenset[int] | None) -> Tokens:
    """With words replaced by <other>, which keeps their neighbours apart. `name's` goes with `name`.

    The lists hold hashes.
    """

    def hidden(word: str) -> bool:
        folded = word.casefold()
        forms = {folded, folded.removesuffix("'s"), *folded.removesuffix("'s").split("-")}
        return not dropped.isdisjoint(map(hash_of, forms)) or (
            kept is not None and hash_of(folded) not in kept
        )

    return replace(tokens, vocabulary=[OTHER if hidden(word) else word for word in tokens.vocabulary])


class Spelling:
    """A vocabulary and the two marks, as text and as hashes."""

    def __init__(self, vocabulary: list[str]) -> None:
        self.texts = [*vocabulary, START, END]
        self.hashes = hashes_of(self.texts)


class _Marked:
    """Tokens with a start and an end mark round each stretch."""

    def __init__(self, tokens: Tokens, spelling: Spelling) -> None:
        self.tokens, self.spelling = tokens, spelling
        stretch = np.cumsum(tokens.opens) - 1
        sizes = np.bincount(stretch) + 2
        self.positions = np.arange(len(stretch)) + 2 * stretch + 1
        self.stretch = np.repeat(np.arange(len(sizes)), sizes)
        self.side = tokens.side_of_token[tokens.opens][self.stretch]
        words = np.full(len(self.stretch), len(tokens.vocabulary))
        words[sizes.cumsum() - 1] += 1
        words[self.positions] = tokens.ids
        self._values = {"word": words}

    def values(self, name: str) -> Array:
        if name not in self._values:
            self._values[name] = np.full(len(self.stretch), _MARK)
            self._values[name][self.positions] = BINNED[name].bins(self.tokens)
        return self._values[name]

    def terms(self, family: int, pattern: Pattern) -> tuple[Array, Array]:
        """Each place where the pattern fits inside a stretch, and the key of the term there."""
        offsets = [0, *(offset for _, offset in pattern)]
        places = np.arange(-min(offsets), len(self.stretch) - max(offsets))
        places = places[self.stretch[places + min(offsets)] == self.stretch[places + max(offsets)]]
        for name, offset in pattern:
            if name in BINNED:
                places = places[self.values(name)[places + offset] != _MARK]
        keys = np.zeros(len(places), np.uint64)
        for name, offset in pattern:
            values = self.values(name)[places + offset]
            keys += (
                self.spelling.hashes[values] if name == "word" else values.astype(np.uint64) + np.uint64(1)
            )
            keys *= _MIXER
            keys ^= keys >> np.uint64(29)
        return places, (keys >> np.uint64(8)) | (np.uint64(family) << _FAMILY_SHIFT)

    def describe(self, pattern: Pattern, place: int) -> str:
        words = []
        for offset in range(min(o for _, o in pattern), max(o for _, o in pattern) + 1):
            values = [(name, int(self.values(name)[place + offset])) for name, at in pattern if at == offset]
            spelt = [self.spelling.texts[value] for name, value in values if name == "word"]
            notes = ", ".join(BINNED[name].describe(value) for name, value in values if name in BINNED)
            words.append(" ".join(spelt or ["_"]) + (f" ({notes})" if notes else ""))
        return " ".join(words)


def families_of(keys: Array) -> Array:
    return (keys >> _FAMILY_SHIFT).astype(np.uint8)


def count_terms(patterns: Sequence[Pattern], tokens: Tokens) -> Arrays:
    """A CSR matrix of counts (`data`, `indices`, `indptr`), its columns' sorted `keys`, and each side's
    `amounts` and `digests`."""
    spelling = Spelling(tokens.vocabulary)
    marked = _Marked(tokens, spelling)
    vocabulary, cells, width = [], [], 0
    for family, pattern in enumerate(patterns):
        places, keys = marked.terms(family, pattern)
        distinct, columns = np.unique(keys, return_inverse=True)
        vocabulary.append(distinct)
        cells.append((marked.side[places] << 32) | (columns + width))
        width += len(distinct)
    entries, counts = np.unique(np.concatenate(cells), return_counts=True)
    words = spelling.hashes[tokens.ids] + tokens.opens
    content = [words] if tokens.durations is None else [words, tokens.durations.round(4)]
    digests = [digest(*(part[a:b].tobytes() for part in content)) for a, b in pairwise(tokens.offsets)]
    return {
        "keys": np.concatenate(vocabulary),
        "data": counts.astype(np.float32),
        "indices": (entries & 0xFFFFFFFF).astype(np.int32),
        "indptr": offsets_of(np.bincount(entries >> 32, minlength=len(tokens.sides))).astype(np.int32),
        "amounts": np.diff(tokens.offsets).astype(float),
        "digests": np.array(digests, np.int64),
    }


@dataclass(frozen=True)
class Occurrences:
    key: int
    term: str
    tokens: list[int]  # where it occurs, as indices of the side's tokens


def find_terms(
    patterns: Sequence[Pattern], tokens: Tokens, wanted: Array | None = None
) -> Iterator[Occurrences]:
    """One side's terms in words, or only those with the wanted keys."""
    # A corpus's vocabulary is far larger than one side's.
    used, ids = np.unique(tokens.ids, return_inverse=True)
    tokens = replace(tokens, vocabulary=[tokens.vocabulary[at] for at in used], ids=ids)
    marked = _Marked(tokens, Spelling(tokens.vocabulary))
    for family, pattern in enumerate(patterns):
        places, keys = marked.terms(family, pattern)
        found: dict[int, list[int]] = {}
        for index in np.flatnonzero(np.isin(keys, keys if wanted is None else wanted)):
            found.setdefault(int(keys[index]), []).append(int(places[index]))
        for key, at_places in found.items():
            closing = marked.values("word")[at_places] == len(tokens.vocabulary) + 1
            nearest = np.searchsorted(marked.positions, at_places) - closing
            yield Occurrences(key, marked.describe(pattern, at_places[0]), nearest.tolist())
