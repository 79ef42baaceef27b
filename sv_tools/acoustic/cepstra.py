"""Mel and linear-prediction cepstra, computed a block at a time."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sv_tools.acoustic.fourier import FilterBank
from sv_tools.arrays import Array, blocks
from sv_tools.errors import InputError

PRE_EMPHASIS = 0.97
_LIFTER = 22
_BLOCK = 816  # frames whose samples stay in the processor's cache
_TINY = np.float32(np.finfo(float).eps)  # what python_speech_features puts in place of zero


@dataclass(frozen=True)
class Analysis:
    frame_length: float  # milliseconds
    frame_shift: float
    num_ceps: int  # not counting energy
    pitch: bool


@dataclass(frozen=True)
class FilterAnalysis(Analysis):
    num_filters: int | None  # None: 24 below 16 kHz, and otherwise 36
    linear: bool  # or on the mel scale
    low_freq: float
    high_freq: float  # if not positive, an offset from half the sample rate


@dataclass(frozen=True)
class PredictionAnalysis(Analysis):
    lpc_order: int | None  # None: 4 more than the rate in kHz


class _Bands(NamedTuple):
    """What an analysis takes from each frame's spectrum, and what it makes of that."""

    weights: Array  # (bands, bins)
    analyse: Callable[[Array], Array]  # powers (bands, frames), which it may change -> (frames, features)


def _fft_length(width: int) -> int:
    return 1 << (width - 1).bit_length()


def _speech_features_library() -> Any:
    """python_speech_features, with its import of scipy's DCT put off until that is called. We take only its
    filter bank and lifter, and scipy's transforms take longer to load than ten recordings do to analyse."""

    def dct(*arguments: Any, **options: Any) -> Any:
        from scipy import fftpack

        return fftpack.dct(*arguments, **options)

    postponed = ModuleType("scipy.fftpack")
    vars(postponed)["dct"] = dct
    is_postponed = sys.modules.setdefault(postponed.__name__, postponed) is postponed
    try:
        import python_speech_features
    finally:
        if is_postponed:
            del sys.modules[postponed.__name__]
    return python_speech_features


def _mel_analysis(settings: FilterAnalysis, rate: int, size: int) -> _Bands:
    library = _speech_features_library()
    high = settings.high_freq if settings.high_freq > 0 else rate / 2 + settings.high_freq
    if not settings.low_freq < high <= rate / 2:
        raise InputError(
            f"The band {settings.low_freq:g}–{high:g} Hz does not fit {rate} Hz audio. "
            "Change its lowest or highest frequency."
        )
    count = settings.num_filters or (24 if rate < 16000 else 36)
    if settings.num_ceps >= count:
        raise InputError(f"{settings.num_ceps} cepstra need more than {count} filters. Ask for more filters.")
    if settings.linear:
        edges = np.linspace(settings.low_freq, high, count + 2) * size / rate
        filters = np.array(
            [np.interp(np.arange(size // 2 + 1), edges[i : i + 3], [0, 1, 0]) for i in range(count)]
        )
    else:
        filters = library.get_filterbanks(count, size, rate, settings.low_freq, high)
    if not filters.any(axis=1).all():
        raise InputError(
            f"{count} filters are too narrow for these frames. Ask for fewer, or for longer frames."
        )
    to_cepstra = np.zeros((count + 1, settings.num_ceps + 1), np.float32)
    to_cepstra[-1, 0] = 1  # the last band is the whole spectrum
    cosines = np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(settings.num_ceps + 1)))
    to_cepstra[:-1, 1:] = library.lifter(np.sqrt(2 / count) * cosines, _LIFTER)[:, 1:]

    def analyse(powers: Array) -> Array:
        powers += _TINY
        return np.asarray(np.log(powers, out=powers).T @ to_cepstra)

    return _Bands(np.vstack([filters, np.ones(size // 2 + 1)]) / size, analyse)


def lp_cepstra(autocorrelation: Array, count: int) -> Array:
    """Cepstra (count × frames) of the all-pole models of autocorrelations (lags 0..p × frames).

    Levinson's recursion gives the predictor a, and then c_n = a_n + Σ_{k<n} (k / n) c_k a_{n−k}.
    """
    order = len(autocorrelation) - 1
    predictor = np.zeros((max(order, count) + 1, autocorrelation.shape[1]))
    error = autocorrelation[0].copy()
    for m in range(1, order + 1):
        reflection = (
            autocorrelation[m] - np.einsum("kt,kt->t", predictor[1:m], autocorrelation[m - 1 : 0 : -1])
        ) / error
        predictor[1:m] -= reflection * predictor[m - 1 : 0 : -1]
        predictor[m] = reflection
        error *= 1 - reflection**2
    cepstra = predictor[: count + 1].copy()
    for n in range(2, count + 1):
        cepstra[n] += np.einsum("k,kt,kt->t", np.arange(1, n) / n, cepstra[1:n], predictor[n - 1 : 0 : -1])
    return cepstra[1:]


def _lp_analysis(order: int, count: int, size: int) -> _Bands:
    bins = np.arange(size // 2 + 1)
    doubled = np.where((bins == 0) | (bins == size // 2), 1, 2)
    to_lags = doubled * np.cos(2 * np.pi * np.outer(np.arange(order + 1), bins) / size) / size

    def analyse(powers: Array) -> Array:
        lags = to_lags @ powers
        lags[0] = lags[0] * (1 + 1e-7) + _TINY  # keeps silent and pure-tone frames solvable
        energy = np.log(np.maximum(powers.sum(axis=0) / size, _TINY))
        return np.column_stack([energy, lp_cepstra(lags, count).T]).astype(np.float32)

    return _Bands(np.eye(len(bins)), analyse)


def _pitch_analysis(rate: int, size: int) -> _Bands:
    """Log pitch and voicing: the peak, between 60 and 400 Hz, of the autocorrelation of the flattened low
    band."""
    pitches = np.geomspace(60, 400, 128)
    frequencies = np.arange(min(2000 * size // rate, size // 2)) * rate / size
    combs = np.cos(2 * np.pi * np.outer(frequencies, 1 / pitches)).astype(np.float32)
    untilt = np.abs(1 - PRE_EMPHASIS * np.exp(-2j * np.pi * np.maximum(frequencies, 200) / rate)) ** -2
    logs = np.log(pitches / 150).astype(np.float32)

    def analyse(powers: Array) -> Array:
        magnitudes = np.sqrt(powers)
        strengths = magnitudes.T @ combs
        best = strengths.argmax(axis=1)
        return np.column_stack(
            [logs[best], strengths[np.arange(len(best)), best] / (magnitudes.sum(axis=0) + _TINY)]
        )

    return _Bands(np.eye(len(frequencies), size // 2 + 1) * untilt[:, None], analyse)


def _side_by_side(first: _Bands, second: _Bands) -> _Bands:
    def analyse(powers: Array) -> Array:
        count = len(first.weights)
        return np.hstack([first.analyse(powers[:count]), second.analyse(powers[count:])])

    return _Bands(np.vstack([first.weights, second.weights]), analyse)


@cache
def _analysis(settings: Analysis, rate: int) -> tuple[FilterBank, Callable[[Array], Array]]:
    width = int(settings.frame_length * rate / 1000 + 0.5)
    if settings.frame_shift > settings.frame_length:
        raise InputError("The frame shift is longer than the frames, which would skip speech. Shorten it.")
    if isinstance(settings, PredictionAnalysis):
        order = settings.lpc_order or rate // 1000 + 4
        size = _fft_length(width + order)  # so that lags do not wrap round
        bands = _lp_analysis(order, settings.num_ceps, size)
    else:
        assert isinstance(settings, FilterAnalysis)
        size = _fft_length(width)
        bands = _mel_analysis(settings, rate, size)
    if settings.pitch:
        bands = _side_by_side(bands, _pitch_analysis(rate, size))
    step = int(rate * settings.frame_shift / 1000 + 0.5)
    return FilterBank(bands.weights, np.hamming(width), size, step), bands.analyse


class Cepstra:
    """Takes one utterance's samples in blocks of any size, and gives frames of [log energy, c1, c2, ...],
    followed on request by log pitch and voicing.

    Mel cepstra equal those of `python_speech_features.mfcc` with a Hamming window, its zero-padded
    last frame included.
    """

    def __init__(self, settings: Analysis, rate: int, bulk: bool = False) -> None:
        self._bank, self._analyse = _analysis(settings, rate)
        self._width, self._step, self._bulk = len(self._bank.window), self._bank.step, bulk
        self._pending: Array = np.zeros(0, np.float32)
        self._previous = np.float32(0)
        self._done = [np.zeros((0, settings.num_ceps + 1 + 2 * settings.pitch), np.float32)]

    def feed(self, samples: Array) -> None:
        for part in blocks(len(samples), _BLOCK * self._step):
            block, kept = samples[part], len(self._pending)
            signal = np.empty(kept + len(block), np.float32)
            signal[:kept] = self._pending
            signal[kept] = -PRE_EMPHASIS * self._previous
            np.multiply(block[:-1], np.float32(-PRE_EMPHASIS), out=signal[kept + 1 :])
            signal[kept:] += block
            self._previous = block[-1]
            self._pending = signal[self._frame(signal) * self._step :]

    def _frame(self, signal: Array) -> int:
        if len(signal) < self._width:
            return 0
        self._done.append(self._analyse(self._bank.powers(signal, self._bulk)))
        return len(self._done[-1])

    def finish(self) -> Array:
        covered = self._width - self._step if len(self._done) > 1 else 0
        if len(self._pending) > covered:
            self._frame(np.pad(self._pending, (0, self._width - len(self._pending))))
        return np.concatenate(self._done)
