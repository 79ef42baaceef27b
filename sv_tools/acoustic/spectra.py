"""Power spectra of overlapping frames, in bulk.

Cutting, windowing, a library FFT and squaring are four passes, and most of a front end's time. Here each
vector instruction carries one step of several frames' transforms, from window to power, in half that time.
It costs numba's start-up, so small jobs use numpy instead.
"""

from functools import cache

import numpy as np

from sv_tools.arrays import Array
from sv_tools.jit import compiled

_LANES = 136  # not a power of two, whose rows would collide in the cache
_NEAR = 16  # points that fit the fastest cache


@compiled
def _power(
    signal: Array,
    step: int,
    window: Array,
    reversal: Array,
    butterflies: Array,
    cosines: Array,
    sines: Array,
    columns: Array,
    work: Array,
    out: Array,
) -> None:
    """Even and odd samples are the two parts of a complex transform of half the length.

    A point of `work` is its real lanes, then its imaginary ones. `columns` (step, lanes and a few) takes the
    signal a column a step, so that one sample of all frames lies in a row. Unsigned indices spare numba its
    check for negative ones.
    """
    half, count, imaginary = len(reversal), out.shape[1], np.uint64(_LANES)
    for first in range(0, count, _LANES):
        lanes = np.uint64(min(_LANES, count - first))
        for column in range(columns.shape[1]):
            start = (first + column) * step
            length: int = max(min(step, len(signal) - start), 0)
            for sample in range(np.uint64(length)):
                columns[sample, np.uint64(column)] = signal[np.uint64(start) + sample]
        for at in range(2 * half):
            place = np.uint64((2 * reversal[at >> 1] + (at & 1)) * _LANES)
            if at < len(window):
                row, later, weight = np.uint64(at % step), np.uint64(at // step), window[at]
                for lane in range(lanes):
                    work[place + lane] = columns[row, later + lane] * weight
            else:
                for lane in range(lanes):
                    work[place + lane] = 0
        for number in range(len(butterflies)):
            a, b, turn = butterflies[number, 0], butterflies[number, 1], butterflies[number, 2]
            cosine, sine = cosines[turn], sines[turn]
            for lane in range(lanes):
                x, y = work[a + lane], work[a + imaginary + lane]
                u, v = work[b + lane], work[b + imaginary + lane]
                u, v = u * cosine + v * sine, v * cosine - u * sine
                work[a + lane], work[a + imaginary + lane] = x + u, y + v
                work[b + lane], work[b + imaginary + lane] = x - u, y - v
        for k in range(len(out)):
            a, b = np.uint64(2 * _LANES * (k % half)), np.uint64(2 * _LANES * ((half - k) % half))
            cosine, sine = cosines[k], sines[k]
            for lane in range(lanes):
                x, y = work[a + lane], work[a + imaginary + lane]
                u, v = work[b + lane], work[b + imaginary + lane]
                real = x + u + (y + v) * cosine + (u - x) * sine
                other = y - v + (u - x) * cosine - (y + v) * sine
                out[k, np.uint64(first) + lane] = (real * real + other * other) * np.float32(0.25)


def _butterflies(half: int) -> Array:
    """Rows of two points' places in `work` and their angle's number. The early stages are done for each run
    of neighbouring points, and the late ones for each set of distant points, while those are in the cache."""
    spans = [1 << stage for stage in range(half.bit_length() - 1)]
    pairs = [(point, span) for span in spans for point in range(half) if not point & span]
    pairs.sort(key=lambda pair: (0, pair[0] // _NEAR) if pair[1] < _NEAR else (1, pair[0] % _NEAR))
    return np.array(
        [
            (2 * _LANES * point, 2 * _LANES * (point + span), point % span * half // span)
            for point, span in pairs
        ],
        np.uint64,
    )


@cache
def _tables(size: int) -> tuple[Array, Array, Array, Array]:
    """The bit-reversed order of size / 2 points, their butterflies, and cos and sin of 2πk / size for k up to
    size / 2."""
    reversal = np.zeros(1, np.int64)
    while len(reversal) < size // 2:
        reversal = np.concatenate([2 * reversal, 2 * reversal + 1])
    angles = 2 * np.pi * np.arange(size // 2 + 1) / size
    return (
        reversal,
        _butterflies(size // 2),
        np.cos(angles).astype(np.float32),
        np.sin(angles).astype(np.float32),
    )


def _aligned(length: int) -> Array:
    """An empty array that begins on a cache line. Vectors that straddle two take half as long again."""
    spare = np.empty(length + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:length]


def power_spectra(signal: Array, step: int, window: Array, size: int, bins: int) -> Array:
    """(frames, bins): the lowest bins of |rfft(frame × window, size)|² for each whole frame of a signal
    (samples,).

    Frames are as long as the window, and `step` samples apart. `size` is a power of two.
    """
    frames = max((len(signal) - len(window)) // step + 1, 0)
    power = _aligned(bins * frames).reshape(bins, frames)
    columns = np.empty((step, _LANES + (len(window) - 1) // step), np.float32)
    _power(signal, step, window, *_tables(size), columns, _aligned(size * _LANES), power)
    return power.T
