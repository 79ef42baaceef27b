"""The power of windowed frames in frequency bands: by numpy, which loads far sooner than scipy, or in bulk by
compiled code."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sv_tools.arrays import Array, blocks

if TYPE_CHECKING:
    from sv_tools.acoustic.spectra import BandWeights

_BANDS_A_RUN = 12


class FilterBank:
    """weights @ |rfft(frame × window, size)|², for weights (bands, size / 2 + 1).

    Frames are as long as the window, and `step` samples apart. Every band has some weight.
    """

    def __init__(self, weights: Array, window: Array, size: int, step: int) -> None:
        self.weights, self.window = weights.astype(np.float32), window.astype(np.float32)
        self.size, self.step = size, step

    @cached_property
    def _runs(self) -> list[tuple[slice, slice, Array]]:
        """A band covers few bins, so each run of bands multiplies only its own part of the spectrum."""
        runs = []
        for bands in blocks(len(self.weights), _BANDS_A_RUN):
            covered = np.flatnonzero(self.weights[bands].any(axis=0))
            bins = slice(covered[0], covered[-1] + 1)
            runs.append((bands, bins, self.weights[bands, bins].copy()))
        return runs

    @cached_property
    def _sparse(self) -> BandWeights:
        from sv_tools.acoustic.spectra import band_weights

        return band_weights(self.weights)

    def powers(self, signal: Array, bulk: bool) -> Array:
        """(bands, frames), for each whole frame of a signal (samples,) in single precision."""
        if bulk:
            from sv_tools.acoustic.spectra import band_powers, can_transform

            if can_transform(len(self.window), self.size):
                return band_powers(signal, self.step, self.window, self.size, self._sparse)
        frames = sliding_window_view(signal, len(self.window))[:: self.step]
        padded = np.zeros((len(frames), self.size), np.float32)
        np.multiply(frames, self.window * np.float32(self.size), out=padded[:, : len(self.window)])
        # numpy stays in single precision, which is eight times as fast, only if it has to scale the result.
        spectra = np.abs(np.fft.rfft(padded, norm="forward")[:, : max(run[1].stop for run in self._runs)])
        spectra *= spectra
        powers = np.empty((len(self.weights), len(frames)), np.float32)
        for bands, bins, weights in self._runs:
            np.matmul(weights, spectra.T[bins], out=powers[bands])
        return powers
