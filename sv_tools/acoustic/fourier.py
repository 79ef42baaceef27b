"""The power of windowed frames in frequency bands: by numpy, which loads far sooner than scipy, or in bulk by
compiled code."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sv_tools.arrays import Array, blocks, offsets_of

_BANDS_A_RUN = 12
_SHORTEST_IN_BULK = 16  # samples: the compiled code's LANES


class BandWeights(NamedTuple):
    """The weights that are not zero, band by band."""

    starts: Array  # (bands + 1,): each band's first entry
    bins: Array  # (entries,)
    weights: Array
    lowest: int  # of the bins
    highest: int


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
        bands, bins = np.nonzero(self.weights)
        starts = offsets_of(np.bincount(bands))
        return BandWeights(starts, bins.copy(), self.weights[bands, bins], int(bins.min()), int(bins.max()))

    def powers(self, signal: Array, bulk: bool) -> Array:
        """(bands, frames), for each whole frame of a signal (samples,) in single precision."""
        if bulk and self.size.bit_count() == 1 and len(self.window) >= _SHORTEST_IN_BULK:
            from sv_tools.acoustic.spectra import band_powers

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
