"""Two simple anonymisers, for trying an audit on. Both keep the length, the words and their times."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from sv_tools.arrays import Array, blocks

_HOP_SECONDS = 0.016  # frames are twice as long
_SEARCH_SECONDS = 0.008  # either way, which spans a period of the lowest voices
_FRAMES_AT_ONCE = 512


def _window(hop: int) -> Array:
    """(2 hop,): a Hann window, whose copies a hop apart sum to 1."""
    return (np.sin(np.pi * np.arange(2 * hop) / (2 * hop)) ** 2).astype(np.float32)


def _overlap_added(frames: Array) -> Array:
    """(frames, 2 hop) -> ((frames - 1) hop,), from the middle of the first frame to that of the last."""
    hop = frames.shape[1] // 2
    return np.asarray(frames[:-1, hop:] + frames[1:, :hop]).ravel()


def _predictors(correlations: Array) -> Array:
    """Levinson's recursion: (frames, order + 1) autocorrelations -> the same shape of A(z), with a₀ = 1."""
    predictors, error = np.zeros_like(correlations), correlations[:, 0] * (1 + 1e-6) + 1e-20
    predictors[:, 0] = 1
    for order in range(1, correlations.shape[1]):
        reflection = -np.vecdot(predictors[:, :order], correlations[:, order:0:-1]) / error
        predictors[:, 1 : order + 1] += reflection[:, None] * predictors[:, order - 1 :: -1]
        error *= 1 - reflection**2
    return predictors


def _with_moved_poles(predictors: Array, coefficient: float) -> Array:
    """(frames, order + 1): each complex root r exp(±iφ) of A(z) goes to r exp(±iφ^α)."""
    count, order = len(predictors), predictors.shape[1] - 1
    companions = np.tile(np.eye(order, k=-1), (count, 1, 1))
    companions[:, 0] = -predictors[:, 1:]
    poles = np.linalg.eigvals(companions)
    angles = np.angle(poles)
    angles = np.sign(angles) * np.minimum(np.abs(angles) ** coefficient, np.pi)
    poles = np.where(poles.imag == 0, poles, np.abs(poles) * np.exp(1j * angles))
    moved = np.zeros(predictors.shape, complex)
    moved[:, 0] = 1
    for pole in poles.T:
        moved[:, 1:] -= pole[:, None] * moved[:, :-1]
    return moved.real


def mcadams(samples: Array, rate: int, coefficient: float) -> Array:
    """(samples,) -> (samples,): a formant at φ radians a sample moves to φ^α, where α is the coefficient.

    Each frame is filtered by A(z) / A'(z), its linear predictor over the one with moved poles, and keeps its
    energy. The pitch stays.
    """
    hop, order = round(_HOP_SECONDS * rate), min(rate // 1000 + 4, 20)
    window, size = np.sqrt(_window(hop)), fft.next_fast_len(4 * hop, real=True)
    frames = sliding_window_view(np.pad(samples, (hop, 2 * hop)), 2 * hop)[::hop]
    changed = np.empty(frames.shape, np.float32)
    for part in blocks(len(frames), _FRAMES_AT_ONCE):
        windowed = frames[part] * window.astype(float)
        spectra = fft.rfft(windowed, size)
        predictors = _predictors(fft.irfft(np.abs(spectra) ** 2, size)[:, : order + 1])
        response = fft.rfft(predictors, size) / fft.rfft(_with_moved_poles(predictors, coefficient), size)
        filtered = fft.irfft(spectra * response, size)[:, : 2 * hop]
        gains = np.sqrt(np.vecdot(windowed, windowed) / (np.vecdot(filtered, filtered) + 1e-30))
        changed[part] = filtered * gains[:, None] * window
    return _overlap_added(changed)[: len(samples)]


def shift_pitch(samples: Array, rate: int, semitones: float) -> Array:
    """(samples,) -> (samples,): every frequency, of pitch and formants alike, times 2^(semitones / 12).

    The speech is stretched by that factor and then resampled to its old length. Stretching overlaps frames,
    each taken from near its place where it best continues the one before (WSOLA).
    """
    factor, hop, reach = 2 ** (semitones / 12), round(_HOP_SECONDS * rate), round(_SEARCH_SECONDS * rate)
    places = (np.arange(int(len(samples) * factor / hop) + 3) * hop / factor).round().astype(int) + reach
    padded = np.pad(samples.astype(np.float32), (hop + reach, places[-1] - len(samples) + 3 * hop + reach))
    starts = [places[0]]
    for place in places[1:]:
        continuation = padded[starts[-1] + hop : starts[-1] + 3 * hop]
        likeness = np.correlate(padded[place - reach : place + reach + 2 * hop], continuation)
        starts.append(place - reach + likeness.argmax())
    stretched = _overlap_added(sliding_window_view(padded, 2 * hop)[starts] * _window(hop))
    return np.asarray(soxr.resample(stretched, rate * factor, rate)[: len(samples)])
