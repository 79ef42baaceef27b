"""The power of overlapping frames in frequency bands, in bulk.

Cutting, windowing, a library FFT, squaring and filtering are five passes, and most of a front end's time.
Here each vector instruction carries one step of several frames' transforms, from window to band, in under
half that time. It costs numba's start-up, so small jobs use numpy instead.

Even and odd samples are the two parts of a complex transform of half the length. Each of its points lies in
`work` as the real parts of _LANES frames, and then their imaginary parts. Unsigned indices spare numba its
check for negative ones.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import Array, aligned_empty
from sv_tools.jit import compiled

_LANES = np.uint64(136)  # not a power of two, whose rows would collide in the cache
_POINT = 2 * int(_LANES)
_NEAR = 16  # points that fit the fastest cache


class _Plan(NamedTuple):
    """For a transform of N real samples, as N / 2 complex points."""

    places: Array  # (N,): each sample's place in `work`, in bit-reversed order
    pairs: Array  # (butterflies,): first places for a stage of radix 2, where N / 2 is no power of four
    quads: Array  # (butterflies, 4): the places of each butterfly of radix 4
    twiddles: Array  # (butterflies, 6): cos and sin for its second, third and fourth point
    cosines: Array  # (N / 2 + 1,): of 2πk / N
    sines: Array


@compiled
def _transpose(signal: Array, start: int, columns: Array) -> None:
    """Fill `columns` (step, lanes and a few) from `start` on, so that one sample of all frames is a row."""
    step, last = np.uint64(len(columns)), np.uint64(len(signal) - 1)
    for column in range(0, columns.shape[1], 4):
        first = np.uint64(start + column * len(columns))
        for sample in range(step):
            for offset in range(np.uint64(4)):
                value = signal[min(first + offset * step + sample, last)]
                columns[sample, np.uint64(column) + offset] = value


@compiled
def _transform(columns: Array, window: Array, plan: _Plan, work: Array) -> None:
    for at in range(len(plan.places)):
        place = plan.places[at]
        if at < len(window):
            row, later, weight = np.uint64(at % len(columns)), np.uint64(at // len(columns)), window[at]
            for lane in range(_LANES):
                work[place + lane] = columns[row, later + lane] * weight
        else:
            for lane in range(_LANES):
                work[place + lane] = 0
    for a in plan.pairs:
        b = a + np.uint64(_POINT)
        for lane in range(np.uint64(_POINT)):
            work[a + lane], work[b + lane] = work[a + lane] + work[b + lane], work[a + lane] - work[b + lane]
    quads, twiddles = plan.quads, plan.twiddles
    for at in range(len(quads)):
        a, b, c, d = quads[at, 0], quads[at, 1], quads[at, 2], quads[at, 3]
        b_cos, b_sin, c_cos, c_sin = twiddles[at, 0], twiddles[at, 1], twiddles[at, 2], twiddles[at, 3]
        d_cos, d_sin = twiddles[at, 4], twiddles[at, 5]
        for real in range(_LANES):
            imaginary = real + _LANES
            a_re, a_im = work[a + real], work[a + imaginary]
            b_re, b_im = work[b + real], work[b + imaginary]
            c_re, c_im = work[c + real], work[c + imaginary]
            d_re, d_im = work[d + real], work[d + imaginary]
            b_re, b_im = b_re * b_cos + b_im * b_sin, b_im * b_cos - b_re * b_sin
            c_re, c_im = c_re * c_cos + c_im * c_sin, c_im * c_cos - c_re * c_sin
            d_re, d_im = d_re * d_cos + d_im * d_sin, d_im * d_cos - d_re * d_sin
            a_re, a_im, b_re, b_im = a_re + b_re, a_im + b_im, a_re - b_re, a_im - b_im
            c_re, c_im, d_re, d_im = c_re + d_re, c_im + d_im, c_re - d_re, c_im - d_im
            work[a + real], work[a + imaginary] = a_re + c_re, a_im + c_im
            work[b + real], work[b + imaginary] = b_re + d_im, b_im - d_re
            work[c + real], work[c + imaginary] = a_re - c_re, a_im - c_im
            work[d + real], work[d + imaginary] = b_re - d_im, b_im + d_re


@compiled
def _add_to_bands(
    work: Array, plan: _Plan, bins: Array, bands: Array, weights: Array, powers: Array, first_frame: int
) -> None:
    """Bin k of the real transform comes from the complex points k and N / 2 − k. Its power is kept in `work`,
    behind the last point."""
    half, first = len(plan.places) // 2, np.uint64(first_frame)
    power = np.uint64(half * _POINT)
    for entry in range(len(bins)):
        k = bins[entry]
        if entry == 0 or k != bins[entry - 1]:
            a, b = np.uint64(_POINT * (k & (half - 1))), np.uint64(_POINT * ((half - k) & (half - 1)))
            cosine, sine = plan.cosines[k], plan.sines[k]
            for lane in range(_LANES):
                x, y = work[a + lane], work[a + _LANES + lane]
                u, v = work[b + lane], work[b + _LANES + lane]
                real = x + u + (y + v) * cosine + (u - x) * sine
                imaginary = y - v + (u - x) * cosine - (y + v) * sine
                work[power + lane] = real * real + imaginary * imaginary
        band, weight = np.uint64(bands[entry]), weights[entry] * np.float32(0.25)
        for lane in range(_LANES):
            powers[band, first + lane] += weight * work[power + lane]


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
    # The early stages are done for each run of neighbouring points, and the late ones for each set of distant
    # points, while those are in the cache.
    near = _NEAR >> stages % 2
    butterflies.sort(key=lambda quad: (0, quad[0] // near) if quad[1] < near else (1, quad[0] % near))
    points, spans = np.array(butterflies).T[:, :, None]
    turns = 2 * np.pi * (points % spans) / (4 * spans) * [2, 1, 3]
    angles = 2 * np.pi * np.arange(half + 1) / size
    return _Plan(
        places=(reversal[:, None] * _POINT + [0, int(_LANES)]).ravel().astype(np.uint64),
        pairs=(np.arange(0, half if stages % 2 else 0, 2) * _POINT).astype(np.uint64),
        quads=((points + spans * np.arange(4)) * _POINT).astype(np.uint64),
        twiddles=np.stack([np.cos(turns), np.sin(turns)], axis=-1).reshape(-1, 6).astype(np.float32),
        cosines=np.cos(angles).astype(np.float32),
        sines=np.sin(angles).astype(np.float32),
    )


def band_powers(
    signal: Array, step: int, window: Array, size: int, bins: Array, bands: Array, weights: Array, count: int
) -> Array:
    """(count, frames): for each band, Σ weight × |rfft(frame × window, size)[bin]|² over its entries.

    `bins`, `bands` and `weights` are (entries,), in the order of the bins. Frames of the signal (samples,)
    are as long as the window, and `step` samples apart. `size` is a power of two, from 8.
    """
    frames, lanes, plan = (len(signal) - len(window)) // step + 1, int(_LANES), _plan(size)
    powers = aligned_empty(count * lanes * -(-frames // lanes)).reshape(count, -1)
    powers[:] = 0
    columns = np.empty((step, lanes + 4 * -(-((len(window) - 1) // step) // 4)), np.float32)
    work = aligned_empty((size + 1) * lanes)
    for first in range(0, frames, lanes):
        _transpose(signal, first * step, columns)
        _transform(columns, window, plan, work)
        _add_to_bands(work, plan, bins, bands, weights, powers, first)
    return powers[:, :frames]
