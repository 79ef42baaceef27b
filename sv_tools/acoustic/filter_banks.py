"""Log mel filter banks as Kaldi's compute-fbank-feats gives them, with its default settings and no dither.

Neural speaker models are trained on these, so they are followed in every detail: a frame loses its mean,
is pre-emphasised by itself, windowed and padded to a power of two, and its power is summed by triangles
that are straight on the mel scale.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from sv_tools.acoustic.cepstra import PRE_EMPHASIS
from sv_tools.acoustic.features import FRAME_SECONDS
from sv_tools.arrays import Array

_WINDOW_SECONDS = 0.025
_LOWEST_HERTZ = 20
_POVEY_POWER = 0.85
_FLOOR = np.finfo(np.float32).eps


def _mel(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))


@dataclass(frozen=True)
class FilterBank:
    rate: int
    bands: int
    window: str  # povey or hamming

    @property
    def width(self) -> int:
        """Samples in a frame."""
        return int(self.rate * _WINDOW_SECONDS)

    @property
    def step(self) -> int:
        """Samples from one frame to the next."""
        return round(self.rate * FRAME_SECONDS)

    @property
    def _fft_length(self) -> int:
        return 1 << (self.width - 1).bit_length()

    @cached_property
    def _taper(self) -> Array:
        if self.window == "hamming":
            return np.hamming(self.width).astype(np.float32)
        return np.asarray(np.hanning(self.width) ** _POVEY_POWER, np.float32)

    @cached_property
    def _triangles(self) -> Array:
        """Bins × bands."""
        edges = np.linspace(_mel(_LOWEST_HERTZ), _mel(self.rate / 2), self.bands + 2)
        bins = _mel(scipy.fft.rfftfreq(self._fft_length, 1 / self.rate))
        triangles = [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(self.bands)]
        return np.column_stack(triangles).astype(np.float32)

    def frames(self, signal: Array) -> Array:
        """A view of a signal's whole frames: frames × `width`."""
        return sliding_window_view(signal, self.width)[:: self.step]

    def log_energies(self, frames: Array) -> Array:
        """log(|rfft(window × emphasised frame)|² · triangles): frames × bands, from frames × `width` samples
        on the 16-bit scale."""
        centred = frames - frames.mean(axis=1, keepdims=True)
        centred[:, 1:] -= np.float32(PRE_EMPHASIS) * centred[:, :-1]
        centred[:, 0] *= np.float32(1 - PRE_EMPHASIS)
        centred *= self._taper
        power = np.abs(scipy.fft.rfft(centred, self._fft_length)) ** 2
        return np.asarray(np.log(np.maximum(power @ self._triangles, _FLOOR)))
