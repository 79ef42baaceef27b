"""Catching the same recording twice, by content: also when it is re-encoded, trimmed or retyped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from sv_tools.arrays import Array, Arrays, blocks, offsets_of
from sv_tools.tokens.streams import Tokens, hashes_of

_FRAMES_A_STEP = 5
_LEAST_STEPS = 100  # five seconds
_CORRELATION = 0.8
_PHRASE = 5
_LEAST_PHRASES = 10
_SHARED = 0.5


def loudness_sketch(energies: Array) -> Array:
    """How smoothed log energy rises and falls, twenty times a second. Gain and channel hardly change it."""
    if len(energies) < 20 * _FRAMES_A_STEP:
        return np.zeros(0, np.float16)
    floored = np.maximum(energies, np.quantile(energies, 0.98) - 8)
    return np.diff(
        np.convolve(floored, np.hanning(4 * _FRAMES_A_STEP) / 10, "valid")[::_FRAMES_A_STEP]
    ).astype(np.float16)


def phrase_sketches(tokens: Tokens) -> list[Array]:
    """For each side, hashes of its runs of five words."""
    words = hashes_of(tokens.vocabulary)[tokens.ids]
    phrases = np.zeros_like(words)
    for place in range(_PHRASE):
        phrases = phrases * np.uint64(1_000_003) + np.roll(words, -place)
    ends = np.maximum(tokens.offsets[1:] - _PHRASE + 1, 0)
    return [
        np.unique((phrases[start:end] >> np.uint64(32)).astype(np.uint32))
        for start, end in zip(tokens.offsets, ends, strict=False)
    ]


def _best_correlations(sketch: Array, others: Sequence[Array]) -> Array:
    """Each other sketch's highest correlation with this one, at any shift where half of the shorter
    overlaps."""
    sketch, lengths = sketch.astype(np.float32), np.array([len(other) for other in others])
    padded = np.zeros((len(others), lengths.max()), np.float32)
    for row, other in zip(padded, others, strict=True):
        row[: len(other)] = other
    size = scipy.fft.next_fast_len(padded.shape[1] + len(sketch), real=True)
    products = scipy.fft.irfft(scipy.fft.rfft(padded, size) * scipy.fft.rfft(sketch[::-1], size), size)
    # A true copy's product is by far the highest, so only that shift is normalised.
    shifts, best = products.argmax(axis=1) - len(sketch) + 1, np.zeros(len(others))
    for at, (shift, length) in enumerate(zip(shifts.tolist(), lengths.tolist(), strict=True)):
        first, last = max(shift, 0), min(shift + len(sketch), length)
        if last - first >= max(min(length, len(sketch)) / 2, _LEAST_STEPS):
            a, b = padded[at, first:last], sketch[first - shift : last - shift]
            best[at] = a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-9)
    return best


@dataclass(frozen=True)
class Sketches:
    """Sides' `loudness` and `phrases` sketches, end to end, each with their `_sizes`."""

    arrays: Arrays

    @classmethod
    def of(cls, sides: Sequence[Mapping[str, Array]]) -> "Sketches":
        arrays: Arrays = {}
        for kind, dtype in [("loudness", np.float16), ("phrases", np.uint32)]:
            parts = [side.get(kind, np.zeros(0, dtype)) for side in sides]
            arrays |= {
                kind: np.concatenate([np.zeros(0, dtype), *parts]),
                f"{kind}_sizes": np.array([len(part) for part in parts], int),
            }
        return cls(arrays)

    def copies_of(self, sketch: Mapping[str, Array]) -> list[int]:
        """The sides that are the same recording as a sketched one."""
        found = np.zeros(len(self.arrays["phrases_sizes"]), bool)
        if len(phrases := sketch.get("phrases", np.zeros(0))) >= _LEAST_PHRASES:
            sizes = self.arrays["phrases_sizes"]
            shared = np.diff(
                np.searchsorted(np.flatnonzero(np.isin(self.arrays["phrases"], phrases)), offsets_of(sizes))
            )
            found |= shared >= np.maximum(_SHARED * np.minimum(sizes, len(phrases)), _LEAST_PHRASES)
        sizes = self.arrays["loudness_sizes"]
        if len(loudness := sketch.get("loudness", np.zeros(0))) >= _LEAST_STEPS and sizes.any():
            found &= sizes == 0  # where both have audio it decides, since two people may read one text
            others = np.split(self.arrays["loudness"], sizes.cumsum()[:-1])
            order = np.argsort(sizes)[int((sizes == 0).sum()) :]
            for part in blocks(len(order), 64):
                found[order[part]] = (
                    _best_correlations(loudness, [others[at] for at in order[part]]) > _CORRELATION
                )
        return [int(at) for at in np.flatnonzero(found)]
