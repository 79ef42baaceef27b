"""Power spectra of windowed frames: by numpy, which loads far sooner than scipy, or in bulk by compiled
code."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sv_tools.arrays import Array


def frame_spectra(signal: Array, step: int, window: Array, size: int, bins: int, bulk: bool) -> Array:
    """(frames, bins): the lowest bins of |rfft(frame × window, size)|², for each whole frame of a signal in
    single precision. Frames are as long as the window, and `step` samples apart."""
    if bulk and size.bit_count() == 1:
        from sv_tools.acoustic.spectra import power_spectra

        return power_spectra(signal, step, window, size, bins)
    frames = sliding_window_view(signal, len(window))[::step]
    padded = np.zeros((len(frames), size), np.float32)
    np.multiply(frames, window * np.float32(size), out=padded[:, : len(window)])
    # numpy stays in single precision, which is eight times as fast, only if it has to scale the result.
    magnitudes: Array = np.abs(np.fft.rfft(padded, norm="forward")[:, :bins])
    magnitudes *= magnitudes
    return magnitudes
