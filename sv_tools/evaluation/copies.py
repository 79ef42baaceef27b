"""Catching the same recording twice, by content: also when it is re-encoded, trimmed or retyped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array, Arrays, blocks, offsets_of

_STEPS_A_SECOND = 20
_LEAST_STEPS = 5 * _STEPS_A_SECOND
_CORRELATION = 0.8
_LEAST_PHRASES = 10
_SHARED = 0.5
_STRETCH_CORRELATION = 0.88
_LEAST_MOVEMENT = 0.1
_ONSET_REACH = 2 * _STEPS_A_SECOND
_MOST_PROBES = 6
_CANDIDATES = 3
_STRANGERS_CORRELATION = 0.85  # stricter, since millions of pairs of strangers may be compared


def _best_correlations(sketch: Array, others: Sequence[Array]) -> Array:
    """Each other sketch's highest correlation with this one, at any shift where half of the shorter
    overlaps."""
    import scipy.fft  # jobs that only make sketches do not wait for it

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
    def of(cls, sides: Sequence[Mapping[str, Array]]) -> Sketches:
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


def _identical(
    sides: Sequence[Mapping[str, Array]], others: Sequence[Mapping[str, Array]]
) -> list[tuple[int, int]]:
    """By a vector's digest, or by a second or more of loudness that is not constant."""

    def content(side: Mapping[str, Array]) -> bytes:
        if "digest" in side:
            return side["digest"].tobytes()
        contour = side["loudness"]
        return contour.tobytes() if len(contour) >= _STEPS_A_SECOND and np.ptp(contour) else b""

    places = {key: at for at, side in enumerate(sides) if (key := content(side))}
    return [(places[key], at) for at, other in enumerate(others) if (key := content(other)) in places]


def _sharing_phrases(sides: Sequence[Array], others: Sequence[Array]) -> list[tuple[int, int]]:
    """The pairs that share half of the phrases of the shorter."""
    from scipy import sparse

    known = np.unique(np.concatenate(others))

    def incidence(sketches: Sequence[Array]) -> sparse.csr_array:
        columns = [np.searchsorted(known, phrases[_among(phrases, known)]) for phrases in sketches]
        starts = offsets_of(np.array([len(row) for row in columns]))
        ones = np.ones(starts[-1], np.int32)
        return sparse.csr_array((ones, np.concatenate(columns), starts), shape=(len(sketches), len(known)))

    holders, pairs = incidence(others).T.tocsr(), list[tuple[int, int]]()
    sizes, other_sizes = (np.array([len(phrases) for phrases in group]) for group in (sides, others))
    for part in blocks(len(sides), 256):
        shared = (incidence(sides[part]) @ holders).tocoo()
        rows, columns = shared.row + part.start, shared.col
        least = np.maximum(_SHARED * np.minimum(sizes[rows], other_sizes[columns]), _LEAST_PHRASES)
        pairs += zip(rows[shared.data >= least].tolist(), columns[shared.data >= least].tolist(), strict=True)
    return pairs


def _onsets(contour: Array) -> Array:
    """The contour around each rise that is the steepest within two seconds, as rows of unit length. These
    places move with the sound, wherever a copy is cut."""
    if len(contour) < _LEAST_STEPS:
        return np.zeros((0, 2 * _ONSET_REACH + 1), np.float32)
    padded = np.pad(contour.astype(np.float32), _ONSET_REACH)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _ONSET_REACH + 1)
    chosen = windows[windows.argmax(axis=1) == _ONSET_REACH]
    return np.asarray(chosen / np.sqrt(np.vecdot(chosen, chosen)).clip(1e-9)[:, None])


def _sounding_alike(sides: Sequence[Array], others: Sequence[Array]) -> list[tuple[int, int]]:
    """Trying every pair at every shift would take days. So a few onsets of each other side nominate the
    sides with the most similar ones, and only those are compared in full."""
    onsets = [_onsets(contour) for contour in sides]
    owners, index = np.repeat(np.arange(len(sides)), list(map(len, onsets))), np.concatenate(onsets)
    pairs = []
    for at, contour in enumerate(others):
        if len(index) and len(probes := _onsets(contour)):
            likeness = probes[:: -(-len(probes) // _MOST_PROBES)] @ index.T
            nearest = likeness.argmax(axis=1)[np.argsort(-likeness.max(axis=1))[:_CANDIDATES]]
            candidates = np.unique(owners[nearest])
            correlations = _best_correlations(contour, [sides[side] for side in candidates])
            pairs += [(int(side), at) for side in candidates[correlations > _STRANGERS_CORRELATION]]
    return pairs


def copies_between(
    sides: Sequence[Mapping[str, Array]], others: Sequence[Mapping[str, Array]]
) -> list[tuple[int, int]]:
    """Pairs (i, j) where the sketched `sides[i]` and `others[j]` are the same recording."""
    if not sides or not others:
        return []
    pairs = _identical(sides, others)
    for kind, find in [("phrases", _sharing_phrases), ("loudness", _sounding_alike)]:
        if kind in sides[0]:
            pairs += find([side[kind] for side in sides], [other[kind] for other in others])
    return sorted(set(pairs))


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
