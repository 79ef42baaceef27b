"""A transcript's phrases, by which its copies are known."""

from itertools import pairwise

import numpy as np

from sv_tools.arrays import Array
from sv_tools.tokens.streams import Tokens, hashes_of

PHRASE_WORDS = 5


def phrases_in_order(words: Array) -> Array:
    """A 32-bit hash of each run of five words, from the words' hashes."""
    phrases = np.zeros(max(len(words) - PHRASE_WORDS + 1, 0), np.uint64)
    for place in range(PHRASE_WORDS):
        phrases = phrases * np.uint64(1_000_003) + words[place : place + len(phrases)]
    return (phrases >> np.uint64(32)).astype(np.uint32)


def phrase_sketches(tokens: Tokens) -> list[Array]:
    """For each side, its distinct phrases, sorted."""
    phrases = phrases_in_order(hashes_of(tokens.vocabulary)[tokens.ids])
    sketches = []
    for start, end in pairwise(tokens.offsets.tolist()):
        ordered = np.sort(phrases[start : max(end - PHRASE_WORDS + 1, start)])
        sketches.append(ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]])
    return sketches
