"""Power spectra of overlapping frames, in bulk.

Cutting, windowing, a library FFT and squaring are four passes, and most of a front end's time. Here each
vector instruction carries one step of several frames' transforms, from window to power, in half that time.
It costs numba's start-up, so small jobs use scipy instead.
"""

from functools import cache

import numpy as np

from sv_tools.arrays import Array
from sv_tools.jit import compiled

_LANES = 128


@compiled
def _butterflies(work: Array, first: int, second: int, cosine: float, sine: float, lanes: int) -> None:
    # A point is its real lanes, then its imaginary ones. Unsigned indices spare numba its check for negative
    # ones.
    a, b, imaginary = np.uint64(first * 2 * _LANES), np.uint64(second * 2 * _LANES), np.uint64(_LANES)
    for lane in range(np.uint64(lanes)):
        x, y = work[a + lane], work[a + imaginary + lane]
        u, v = work[b + lane], work[b + imaginary + lane]
        u, v = u * cosine + v * sine, v * cosine - u * sine
        work[a + lane], work[a + imaginary + lane] = x + u, y + v
        work[b + lane], work[b + imaginary + lane] = x - u, y - v


@compiled
def _power(
    signal: Array, step: int, window: Array, reversal: Array, cosines: Array, sines: Array, out: Array
) -> None:
    """Even and odd samples are the two parts of a complex transform of half the length."""
    half, count = len(reversal), out.shape[1]
    work = np.zeros(half * 2 * _LANES, np.float32)
    rows = work.reshape(2 * half, _LANES)
    for first in range(0, count, _LANES):
        lanes = min(_LANES, count - first)
        for sample in range(2 * half):
            row = rows[2 * reversal[sample >> 1] + (sample & 1)]
            if sample < len(window):
                weight, place = window[sample], np.uint64(first * step + sample)
                for lane in range(np.uint64(lanes)):
                    row[lane] = signal[place + lane * np.uint64(step)] * weight
            else:
                row[:] = 0
        span = 1
        while span < half:
            for start in range(0, half, 2 * span):
                for k in range(span):
                    turn = k * (half // span)
                    _butterflies(work, start + k, start + k + span, cosines[turn], sines[turn], lanes)
            span *= 2
        for k in range(half + 1):
            a, b = 2 * (k % half), 2 * ((half - k) % half)
            x, y, u, v, power = rows[a], rows[a + 1], rows[b], rows[b + 1], out[k, first:]
            cosine, sine = cosines[k], sines[k]
            for lane in range(np.uint64(lanes)):
                odd_real, odd_imaginary = y[lane] + v[lane], u[lane] - x[lane]
                real = x[lane] + u[lane] + odd_real * cosine + odd_imaginary * sine
                imaginary = y[lane] - v[lane] + odd_imaginary * cosine - odd_real * sine
                power[lane] = (real * real + imaginary * imaginary) * np.float32(0.25)


@cache
def _tables(size: int) -> tuple[Array, Array, Array]:
    """The bit-reversed order of size / 2 points, and cos and sin of 2πk / size for k up to size / 2."""
    reversal = np.zeros(1, np.int64)
    while len(reversal) < size // 2:
        reversal = np.concatenate([2 * reversal, 2 * reversal + 1])
    angles = 2 * np.pi * np.arange(size // 2 + 1) / size
    return reversal, np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def power_spectra(signal: Array, step: int, window: Array, size: int) -> Array:
    """(frames, size / 2 + 1): |rfft(frame × window, size)|² for each whole frame of a signal (samples,).

    Frames are as long as the window, and `step` samples apart. `size` is a power of two.
    """
    frames = max((len(signal) - len(window)) // step + 1, 0)
    power = np.empty((size // 2 + 1, frames), np.float32)
    reversal, cosines, sines = _tables(size)
    _power(signal, step, window, reversal, cosines, sines, power)
    return power.T
