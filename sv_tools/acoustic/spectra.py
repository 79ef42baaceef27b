"""The power of overlapping frames in frequency bands, in bulk.

Cutting, windowing, a library FFT, squaring and filtering are five passes, and most of a front end's time.
Here each vector instruction carries one step of LANES frames' transforms, from window to band, within the
fastest cache. It costs numba's start-up, so small jobs use numpy instead.

Even and odd samples are the two parts of a complex transform of half the length. Each of its points lies in
`work` as the real parts of the frames, and then their imaginary parts.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import Array, aligned_empty, offsets_of
from sv_tools.jit import compiled, inlined
from sv_tools.lanes import LANES, load, store, transpose

_POINT = 2 * LANES


class BandWeights(NamedTuple):
    """The weights that are not zero, band by band."""

    starts: Array  # (bands + 1,): each band's first entry
    bins: Array  # (entries,)
    weights: Array
    lowest: int  # of the bins
    highest: int


def band_weights(weights: Array) -> BandWeights:
    """From weights (bands, bins)."""
    bands, bins = np.nonzero(weights)
    starts = offsets_of(np.bincount(bands))
    return BandWeights(starts, bins.copy(), weights[bands, bins], int(bins.min()), int(bins.max()))


class _Plan(NamedTuple):
    """For a transform of N real samples, as N / 2 complex points."""

    places: Array  # (N,): each sample's place in `work`, in bit-reversed order
    pairs: Array  # (butterflies,): first places for a stage of radix 2, where N / 2 is no power of four
    quads: Array  # (butterflies, 4): the places of each butterfly of radix 4
    twiddles: Array  # (butterflies, 6): cos and sin for its second, third and fourth point
    cosines: Array  # (N / 2 + 1,): of 2πk / N
    sines: Array


@inlined
def _window_frames(signal: Array, start: int, step: int, window: Array, plan: _Plan, work: Array) -> None:
    """Put LANES windowed frames into `work`, padded with zeros."""
    tile = work[len(plan.places) * LANES :]
    for sample in range(0, len(window), LANES):
        first = min(sample, len(window) - LANES)
        transpose(signal, (start + first, step), tile, (0, LANES))
        for row in range(LANES):
            at = np.uint64(first + row)
            store(work, plan.places[at], load(tile, row * LANES) * window[at])
    for padding in range(len(window), len(plan.places)):
        store(work, plan.places[padding], 0)


@inlined
def _transform(plan: _Plan, work: Array) -> None:
    for a in plan.pairs:
        for part in (a, a + LANES):
            x, y = load(work, part), load(work, part + _POINT)
            store(work, part, x + y)
            store(work, part + _POINT, x - y)
    quads, twiddles = plan.quads, plan.twiddles
    for at in range(len(quads)):
        a, b, c, d = quads[at, 0], quads[at, 1], quads[at, 2], quads[at, 3]
        b_cos, b_sin, c_cos, c_sin = twiddles[at, 0], twiddles[at, 1], twiddles[at, 2], twiddles[at, 3]
        d_cos, d_sin = twiddles[at, 4], twiddles[at, 5]
        a_re, a_im = load(work, a), load(work, a + LANES)
        b_re, b_im = load(work, b), load(work, b + LANES)
        c_re, c_im = load(work, c), load(work, c + LANES)
        d_re, d_im = load(work, d), load(work, d + LANES)
        b_re, b_im = b_re * b_cos + b_im * b_sin, b_im * b_cos - b_re * b_sin
        c_re, c_im = c_re * c_cos + c_im * c_sin, c_im * c_cos - c_re * c_sin
        d_re, d_im = d_re * d_cos + d_im * d_sin, d_im * d_cos - d_re * d_sin
        a_re, a_im, b_re, b_im = a_re + b_re, a_im + b_im, a_re - b_re, a_im - b_im
        c_re, c_im, d_re, d_im = c_re + d_re, c_im + d_im, c_re - d_re, c_im - d_im
        store(work, a, a_re + c_re)
        store(work, a + LANES, a_im + c_im)
        store(work, b, b_re + d_im)
        store(work, b + LANES, b_im - d_re)
        store(work, c, a_re - c_re)
        store(work, c + LANES, a_im - c_im)
        store(work, d, b_re - d_im)
        store(work, d + LANES, b_im + d_re)


@inlined
def _bin_powers(plan: _Plan, work: Array, lowest: int, highest: int, spectrum: Array) -> None:
    """Twice bin k of the real transform comes from the complex points k and N / 2 − k."""
    half = len(plan.places) // 2
    for k in range(lowest, highest + 1):
        a, b = _POINT * (k & (half - 1)), _POINT * ((half - k) & (half - 1))
        cosine, sine = plan.cosines[k], plan.sines[k]
        x, y, u, v = load(work, a), load(work, a + LANES), load(work, b), load(work, b + LANES)
        real = x + u + (y + v) * cosine + (u - x) * sine
        imaginary = y - v + (u - x) * cosine - (y + v) * sine
        store(spectrum, k * LANES, (real * real + imaginary * imaginary) * np.float32(0.25))


@inlined
def _sum_bands(spectrum: Array, bands: BandWeights, first_frame: int, powers: Array) -> None:
    for band in range(len(powers)):
        first = bands.starts[band]
        total = load(spectrum, bands.bins[first] * LANES) * bands.weights[first]
        for entry in range(np.uint64(first + 1), np.uint64(bands.starts[band + 1])):
            total = total + load(spectrum, bands.bins[entry] * LANES) * bands.weights[entry]
        store(powers, band * powers.shape[1] + first_frame, total)


@compiled
def _fill_powers(
    signal: Array, step: int, window: Array, bands: BandWeights, plan: _Plan, work: Array, powers: Array
) -> None:
    """Behind the last point in `work` is room for a tile of samples, and later for the spectrum."""
    frames, spectrum = powers.shape[1], work[len(plan.places) * LANES :]
    for frame in range(0, frames, LANES):
        first = min(frame, frames - LANES)
        _window_frames(signal, first * step, step, window, plan, work)
        _transform(plan, work)
        _bin_powers(plan, work, bands.lowest, bands.highest, spectrum)
        _sum_bands(spectrum, bands, first, powers)


@cache
def _plan(size: int) -> _Plan:
    half, reversal = size // 2, np.zeros(1, np.int64)
    while len(reversal) < half:
        reversal = np.concatenate([2 * reversal, 2 * reversal + 1])
    stages = half.bit_length() - 1
    butterflies = [
        (point, 1 << stage)
        for stage in range(stages % 2, stages, 2)
        for point in range(half)
        if not point & (3 << stage)
    ]
    points, spans = np.array(butterflies).T[:, :, None]
    turns = 2 * np.pi * (points % spans) / (4 * spans) * [2, 1, 3]
    angles = 2 * np.pi * np.arange(half + 1) / size
    return _Plan(
        places=(reversal[:, None] * _POINT + [0, LANES]).ravel(),
        pairs=np.arange(0, half if stages % 2 else 0, 2) * _POINT,
        quads=(points + spans * np.arange(4)) * _POINT,
        twiddles=np.stack([np.cos(turns), np.sin(turns)], axis=-1).reshape(-1, 6).astype(np.float32),
        cosines=np.cos(angles).astype(np.float32),
        sines=np.sin(angles).astype(np.float32),
    )


def can_transform(width: int, size: int) -> bool:
    """For frames of `width` samples, padded to `size`."""
    return width >= LANES and size.bit_count() == 1


def band_powers(signal: Array, step: int, window: Array, size: int, bands: BandWeights) -> Array:
    """(bands, frames): Σ weight × |rfft(frame × window, size)[bin]|² over each band's bins.

    Frames of the signal (samples,) are as long as the window, and `step` samples apart.
    """
    frames = (len(signal) - len(window)) // step + 1
    if frames < LANES:
        signal = np.concatenate([signal, np.zeros(LANES * step, np.float32)])
    powers = np.empty((len(bands.starts) - 1, max(frames, LANES)), np.float32)
    work = aligned_empty((size + max(size // 2 + 1, LANES)) * LANES)
    _fill_powers(np.ascontiguousarray(signal), step, window, bands, _plan(size), work, powers)
    return powers[:, :frames]
