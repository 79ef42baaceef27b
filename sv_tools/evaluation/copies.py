"""Catching the same recording twice, by content: also when it is re-encoded, trimmed or retyped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from sv_tools.arrays import Array, Arrays, blocks, offsets_of

_STEPS_A_SECOND = 20
_LEAST_STEPS = 5 * _STEPS_A_SECOND
_CORRELATION = 0.8
_LEAST_PHRASES = 10
_SHARED = 0.5
_STRETCH_CORRELATION = 0.88
_LEAST_MOVEMENT = 0.1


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

    def split(self, kind: str) -> list[Array]:
        """Each side's sketch of one kind."""
        return np.split(self.arrays[kind], self.arrays[f"{kind}_sizes"].cumsum()[:-1])

    def copies_of(self, sketch: Mapping[str, Array]) -> list[int]:
        """The sides that are the same recording as a sketched one."""
        found = np.zeros(len(self.arrays["phrases_sizes"]), bool)
        if len(phrases := sketch.get("phrases", np.zeros(0))) >= _LEAST_PHRASES:
            sizes = self.arrays["phrases_sizes"]
            shared = np.diff(
                np.searchsorted(np.flatnonzero(_among(self.arrays["phrases"], phrases)), offsets_of(sizes))
            )
            found |= shared >= np.maximum(_SHARED * np.minimum(sizes, len(phrases)), _LEAST_PHRASES)
        sizes = self.arrays["loudness_sizes"]
        if len(loudness := sketch.get("loudness", np.zeros(0))) >= _LEAST_STEPS and sizes.any():
            found &= sizes == 0  # where both have audio it decides, since two people may read one text
            others = self.split("loudness")
            order = np.argsort(sizes)[int((sizes == 0).sum()) :]
            for part in blocks(len(order), 64):
                found[order[part]] = (
                    _best_correlations(loudness, [others[at] for at in order[part]]) > _CORRELATION
                )
        return [int(at) for at in np.flatnonzero(found)]


def copies_among(sides: Sequence[Mapping[str, Array]], sessions: Sequence[str]) -> list[tuple[int, int]]:
    """The pairs of sketched sides, of different sessions, that are the same recording."""
    # Most transcripts share too few phrases with all the others together to need comparing.
    phrases = np.sort(np.concatenate([side.get("phrases", np.zeros(0, np.uint32)) for side in sides]))
    repeated, pairs = phrases[1:][phrases[1:] == phrases[:-1]], []
    for at, side in enumerate(sides):
        earlier = [other for other in range(at) if sessions[other] != sessions[at]]
        if "digest" in side:
            pairs += [(other, at) for other in earlier if sides[other]["digest"] == side["digest"]]
        elif len(side["loudness"]) or _among(side["phrases"], repeated).sum() >= _LEAST_PHRASES:
            found = Sketches.of([sides[other] for other in earlier]).copies_of(side) if earlier else []
            pairs += [(earlier[place], at) for place in found]
    return pairs


def _among(values: Array, ordered: Array) -> Array:
    """Whether each value is in a sorted array."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values)


def _windows(sketch: Array, hop: int) -> Array:
    return np.lib.stride_tricks.sliding_window_view(sketch.astype(np.float32), _LEAST_STEPS)[::hop].copy()


def _moves(windows: Array) -> Array:
    return np.asarray(np.median(np.abs(windows), axis=1) > _LEAST_MOVEMENT)


def shared_stretch(
    first: Array, second: Array, spans: Sequence[tuple[float, float]] | None = None
) -> tuple[float, float] | None:
    """Where five seconds of two loudness sketches are the same sound: the time in each, in seconds.

    `spans` are the seconds of the first that count.
    """
    if spans is not None:
        times = np.arange(len(first)) / _STEPS_A_SECOND
        first = first * (np.searchsorted(np.ravel(spans), times, "right") % 2)
    if min(len(first), len(second)) < _LEAST_STEPS:
        return None
    hop = _LEAST_STEPS // 4
    stretches, others = _windows(first, hop), _windows(second, 1)
    lengths, other_lengths = (np.sqrt(np.vecdot(rows, rows)).clip(1e-9) for rows in (stretches, others))
    for part in blocks(len(stretches), 64):
        correlations = (stretches[part] / lengths[part, None]) @ others.T
        correlations /= other_lengths
        if correlations.max() <= _STRETCH_CORRELATION:
            continue
        # A few bursts in silence match by chance, so most of a stretch must move. Medians are slow, so only
        # those of the matches are taken.
        matched = np.flatnonzero(correlations.max(axis=0) > _STRETCH_CORRELATION)
        correlations = correlations[:, matched] * np.outer(_moves(stretches[part]), _moves(others[matched]))
        if correlations.max() > _STRETCH_CORRELATION:
            row, column = np.unravel_index(correlations.argmax(), correlations.shape)
            return float((part.start + row) * hop / _STEPS_A_SECOND), float(matched[column] / _STEPS_A_SECOND)
    return None
