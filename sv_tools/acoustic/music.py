"""Finding music and tones, which are loud enough to pass for speech.

A voice's harmonics glide, so the fine structure of its spectrum is new every tenth of a second. Notes and
tones hold theirs. Dense music holds less, but unlike speech it has no dips between syllables.
"""

from functools import cache

import numpy as np

from sv_tools.acoustic.fourier import FilterBank
from sv_tools.arrays import Array, Arrays, blocks, joined, runs

FRAME_SECONDS = 0.064
_BINS = slice(8, 168)  # 125 to 2,600 Hz
_GROUP = 8  # bins whose mean is the spectrum's envelope
_WINDOW = 31  # frames: two seconds
# Frames apart, the correlation at which music begins, and that at which it goes on. A room's echo holds a
# voice briefly, so more is asked of quick notes than of long ones.
_QUICK_NOTES, _QUICK_BEGINS, _QUICK_GOES_ON = (1, 2), 0.48, 0.25
_LONG_NOTES, _LONG_BEGINS, _LONG_GOES_ON = (4, 5, 6), 0.2, 0.08
_DENSE_BEGINS, _DENSE_SWING = 0.13, 0.5  # the swing is a deviation of log energy
_TONE_BINS, _TONE_SHARE = 10, 0.995
_MEDIAN_FRAMES = 128
_BLOCK = 272  # frames
_MARGIN = 6  # frames


def _window_means(values: Array) -> Array:
    sums = np.concatenate([np.zeros(_WINDOW // 2 + 1), values, np.zeros(_WINDOW // 2)]).cumsum()
    return np.asarray((sums[_WINDOW:] - sums[:-_WINDOW]) / _WINDOW)


def _widened(flags: Array, margin: int) -> Array:
    return np.asarray(np.convolve(flags, np.ones(2 * margin + 1))[margin:][: len(flags)] > 0)


def _held(fine: Array, squares: Array, lags: tuple[int, ...]) -> Array:
    """The mean over lags of Σ f_t·f_{t−lag} / Σ f_t·f_t round each frame, for fine structure frames ×
    bins."""
    products = np.zeros(len(fine))
    for lag in lags:
        products[lag:] += np.vecdot(fine[lag:], fine[:-lag]) / len(lags)
    return np.asarray(_window_means(products) / squares)


@cache
def _filter_bank(rate: int) -> FilterBank:
    """A band for each bin, tilted so that hum does not outweigh the voice."""
    width = round(rate * FRAME_SECONDS)
    bins = np.arange(width // 2 + 1)[_BINS]
    bins = bins[: len(bins) // _GROUP * _GROUP]
    weights = np.zeros((len(bins), width // 2 + 1))
    weights[np.arange(len(bins)), bins] = np.square(bins / 100)
    return FilterBank(weights, np.hanning(width), width, width)


class MusicDetector:
    """Takes a recording's samples in blocks of any size."""

    def __init__(self, rate: int, bulk: bool = False) -> None:
        self._bank, self._bulk = _filter_bank(rate), bulk
        self._width = self._bank.size
        self._pending: Array = np.zeros(0, np.float32)
        self._measured: list[Arrays] = []

    def feed(self, samples: Array) -> None:
        signal = np.concatenate([self._pending, samples]) if len(self._pending) else samples
        count = len(signal) // self._width
        self._pending = signal[count * self._width :]
        for part in blocks(count * self._width, _BLOCK * self._width):
            self._measured.append(self._measure(signal[part]))

    def _measure(self, signal: Array) -> Arrays:
        power = self._bank.powers(signal, self._bulk)  # bins × frames
        groups = np.sqrt(np.sqrt(power)).reshape(-1, _GROUP, power.shape[1])
        groups -= groups.sum(axis=1, keepdims=True) / _GROUP
        energy = power.sum(axis=0) + 1
        # A tone or two lie in a few bins. Most frames of speech spread too evenly to need sorting.
        is_tone = np.einsum("bf,bf->f", power, power) > 1.4 / _TONE_BINS * energy**2
        strongest = np.sort(power.T[is_tone], axis=1)[:, -_TONE_BINS:]
        is_tone[is_tone] = strongest.sum(axis=1) > _TONE_SHARE * energy[is_tone]
        return {
            "fine structure": np.ascontiguousarray(groups.reshape(power.shape).T),
            "log energy": np.log(energy),
            "is tone": is_tone,
        }

    def finish(self) -> Array:
        """Whether each frame of FRAME_SECONDS is music or a tone."""
        if not self._measured:
            return np.zeros(0, bool)
        measured = joined(self._measured)
        fine, log_energy = measured["fine structure"], measured["log energy"].astype(float)
        # A whine that lies behind the whole recording is noise, and leaves the voice a voice.
        sample = np.sort(fine[:: len(fine) // _MEDIAN_FRAMES + 1].T)
        fine -= sample[:, sample.shape[1] // 2]
        squares = np.maximum(_window_means(np.vecdot(fine, fine)), 1e-9)
        quick, long = _held(fine, squares, _QUICK_NOTES), _held(fine, squares, _LONG_NOTES)
        inside = _window_means(np.ones(len(fine)))
        variance = _window_means(log_energy**2) / inside - (_window_means(log_energy) / inside) ** 2
        is_dense = (long > _DENSE_BEGINS) & (variance < _DENSE_SWING**2)
        sure = (quick > _QUICK_BEGINS) | (long > _LONG_BEGINS) | is_dense
        music = np.zeros(len(fine), bool)
        for start, end in zip(*runs(sure | (quick > _QUICK_GOES_ON) | (long > _LONG_GOES_ON)), strict=True):
            # One drawn-out vowel is held too, but not for a second.
            music[start:end] = sure[start:end].sum() >= _WINDOW // 2
        return _widened(music, _MARGIN) | _widened(measured["is tone"], 1)


def music_frames(is_music: Array, start: float, count: int, shift: float = 0.01) -> Array | None:
    """A detector's result for `count` frames, `shift` seconds apart from `start`; None if there is no
    music."""
    if not is_music.any():
        return None
    places = ((start + shift * np.arange(1, count + 1)) / FRAME_SECONDS).astype(int)
    return np.asarray(is_music[places.clip(max=len(is_music) - 1)])
