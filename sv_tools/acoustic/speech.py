"""Speech and crosstalk detection from frame energies (natural logarithms, on the 16-bit scale)."""

import numpy as np

from sv_tools.arrays import Array, runs

_DECIBEL = np.log(10) / 10
_DIGITAL_SILENCE = 0.0  # below the rounding noise of 16-bit audio
_LOUD_FRAMES = 200
_BRIDGE_SECONDS, _MARGIN_SECONDS = 0.3, 0.05


def _levels(energy: Array) -> tuple[float, float] | None:
    """The levels of background and of loud speech, or None where nothing stands out from the background."""
    audible = np.sort(energy[energy > _DIGITAL_SILENCE])
    if len(audible) < 10:
        return None
    floor, peak = audible[len(audible) // 20], audible[-1 - min(len(audible) // 50, _LOUD_FRAMES)]
    return (float(floor), float(peak)) if peak - floor > 5 * _DECIBEL else None


def detect_speech(energy: Array, threshold: float) -> Array:
    """Frames that lie `threshold` of the way from background to loud speech, and within 50 dB of the
    latter."""
    levels = _levels(energy)
    if levels is None:
        return np.zeros(len(energy), bool)
    floor, peak = levels
    return np.asarray(
        energy > max(floor + threshold * (peak - floor), peak - 50 * _DECIBEL, _DIGITAL_SILENCE)
    )


def detect_crosstalk(near: Array, other: Array) -> Array:
    """Frames in which the call's other channel is speaking and is 6 dB louder, over a tenth of a second."""
    length = min(len(near), len(other))
    crosstalk = np.zeros(len(near), bool)
    levels, other_levels = _levels(near), _levels(other)
    if length > 10 and levels and other_levels:
        # Lines differ in gain, but a channel that is 12 dB down throughout holds only echo.
        gain = float(np.clip(other_levels[1] - levels[1], -6 * _DECIBEL, 6 * _DECIBEL))
        lead = np.convolve(other[:length] - near[:length] - gain, np.full(11, 1 / 11), "same")
        crosstalk[:length] = (lead > 6 * _DECIBEL) & detect_speech(other, 0.4)[:length]
    return crosstalk


def speech_marks(speech: Array, shift: float) -> tuple[Array, Array]:
    """First and last-plus-one frames of stretches of speech, joined across gaps as short as a stop
    closure. Frames are `shift` seconds apart."""
    bridge, margin = round(_BRIDGE_SECONDS / shift), round(_MARGIN_SECONDS / shift)
    starts, ends = runs(speech)
    if not len(starts):
        return starts, ends
    apart = starts[1:] - ends[:-1] > bridge
    starts, ends = starts[np.r_[True, apart]], ends[np.r_[apart, True]]
    return np.maximum(starts - margin, 0), np.minimum(ends + margin, len(speech))
