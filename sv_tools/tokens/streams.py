"""Token streams: words or phones, with or without times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sv_tools.arrays import Array, digest, offsets_of

START, END, OTHER = "<s>", "</s>", "<other>"
STRETCH_PAUSE = 0.5  # seconds without a token that end a stretch, where nothing else marks stretches


@dataclass(frozen=True)
class Tokens:
    """Many sides' tokens, end to end. A stretch is an utterance, or speech between long silences."""

    sides: list[str]
    offsets: Array  # where each side's tokens begin, and the total
    vocabulary: list[str]
    ids: Array
    opens: Array  # whether a token begins a stretch
    starts: Array | None = None  # seconds
    durations: Array | None = None

    @property
    def side_of_token(self) -> Array:
        return np.repeat(np.arange(len(self.sides)), np.diff(self.offsets))

    def _at(self, tokens: Array | slice, sides: list[str], offsets: Array) -> Tokens:
        starts, durations = (
            None if times is None else times[tokens] for times in (self.starts, self.durations)
        )
        return Tokens(
            sides, offsets, self.vocabulary, self.ids[tokens], self.opens[tokens], starts, durations
        )

    def part(self, sides: slice) -> Tokens:
        offsets = self.offsets[sides.start : sides.stop + 1]
        return self._at(slice(offsets[0], offsets[-1]), self.sides[sides], offsets - offsets[0])

    def keep(self, kept: Array) -> Tokens:
        """Only these tokens. A stretch that loses its first token begins at its next."""
        stretch = np.cumsum(self.opens)[kept]
        remaining = self._at(kept, self.sides, offsets_of(kept)[self.offsets])
        return replace(remaining, opens=np.diff(stretch, prepend=-1) > 0)

    def among(self, labels: Sequence[str]) -> Array:
        """Whether each token is one of these, in any letter case."""
        wanted = {label.casefold() for label in labels}
        return np.asarray(np.array([word.casefold() in wanted for word in self.vocabulary], bool)[self.ids])

    def pauses(self) -> Array:
        """Seconds from each token's end to the next token; infinite after a side's last."""
        assert self.starts is not None and self.durations is not None
        gaps = np.append(self.starts[1:], np.inf)[: len(self.starts)] - self.starts - self.durations
        gaps[self.offsets[1:][np.diff(self.offsets) > 0] - 1] = np.inf
        return np.asarray(gaps.round(4))

    def without_stretches(self) -> Tokens:
        """Each side as one stretch."""
        return replace(self, opens=np.diff(self.side_of_token, prepend=-1) > 0)

    def opened_at_pauses(self, longest: float = STRETCH_PAUSE) -> Tokens:
        return replace(self, opens=self.opens | np.roll(self.pauses() > longest, 1))


@lru_cache(1 << 17)
def hash_of(word: str) -> int:
    return digest(word.encode())


def hashes_of(words: Sequence[str]) -> Array:
    return np.array(list(map(hash_of, words)), np.uint64)
