"""Measures of what a recording went through: its codec, noise, room and band.

No measure knows a particular codec. Each is a plain statistic of one band of the short-time spectrum, in
frames of one loudness, and any processing moves some of them away from the values that speech has.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from sv_tools.acoustic.features import FRAME_SECONDS
from sv_tools.acoustic.speech import detect_speech
from sv_tools.arrays import Array, Arrays, blocks, joined

# In bins of 31.25 Hz. Those above a recording's band are not used.
_EDGES = np.array([2, 8, 16, 28, 44, 64, 84, 104, 116, 128, 160, 200, 232, 256])
_VOICE_EDGES = np.unique(np.geomspace(4, 120, 36).round().astype(int))
_WINDOW_SECONDS = 0.032
_ROUNDING_NOISE = 4.0  # in a bin, of 16-bit audio
_DIGITAL_SILENCE = 7.0  # log energy
_TURN_FRAMES = 100  # the halves take turns, so that both hear the whole recording
_STRETCH_FRAMES = 200
_LEAST_FRAMES = 100

SPECTRUM = "the shape of the spectrum (a band limit, or another microphone)"
PAUSES = "the sound of the pauses (noise, hum, music or noise reduction)"
DETAIL = "the fine detail of the speech (a codec, or distortion)"
MOVEMENT = "how sounds start and fade (a room's echo, or a codec)"


def _band_means(values: Array, edges: Array) -> Array:
    return np.asarray(
        np.add.reduceat(values[:, : edges[-1]], edges[:-1], axis=1) / np.diff(edges).astype(np.float32)
    )


def _change(values: Array, lag: int, axis: int = 0) -> Array:
    return np.asarray(values - np.roll(values, lag, axis))


@dataclass(frozen=True)
class ChannelMeasures:
    halves: dict[str, Array]  # by what they describe; 2 × measures, one row for each half of the frames
    stretches: Array  # stretches of two seconds of speech × bands: each one's mean log spectrum
    seconds: float  # of speech


class ChannelMeter:
    """Takes one side's samples in blocks of any size."""

    def __init__(self, rate: int) -> None:
        self._window = np.hanning(round(rate * _WINDOW_SECONDS)).astype(np.float32)
        self._step = round(rate * FRAME_SECONDS)
        self._edges = _EDGES[len(self._window) // 2 >= _EDGES]
        self._voice_edges = _VOICE_EDGES[self._edges[-1] >= _VOICE_EDGES]
        self._pending: Array = np.zeros(0, np.float32)
        self._measured: list[Arrays] = []

    def feed(self, samples: Array) -> None:
        signal = np.concatenate([self._pending, samples])
        count = max((len(signal) - 1 - len(self._window)) // self._step + 1, 0)
        self._pending = signal[count * self._step :]
        if count:
            emphasised = signal[1:] - np.float32(0.97) * signal[:-1]
            frames = sliding_window_view(emphasised, len(self._window))[:: self._step]
            self._measured += [self._measure(frames[part]) for part in blocks(count, 1024)]

    def _measure(self, frames: Array) -> Arrays:
        """Each is frames × bands."""
        power = np.abs(scipy.fft.rfft(frames * self._window)) ** 2 + np.float32(_ROUNDING_NOISE)
        logs = np.log(power)
        levels = np.log(_band_means(power, self._edges))
        return {
            "energy": np.log(power.sum(axis=1) - _ROUNDING_NOISE * power.shape[1] * 0.99),
            "level": levels,
            "flatness": _band_means(logs, self._edges) - levels,
            "ripple": _band_means(np.abs(_change(logs, 1, axis=1)), self._edges),
            "wide ripple": _band_means(np.abs(_change(logs, 6, axis=1)), self._edges),
            "flutter": _band_means(np.abs(_change(logs, 2)), self._edges),
            "voice": np.log(_band_means(power, self._voice_edges)),
        }

    def finish(self, music: Array | None = None) -> ChannelMeasures | None:
        """None if there is under a second of speech in either half. `music` marks frames to leave out."""
        if not self._measured:
            return None
        frames = joined(self._measured)
        heard = frames["energy"] > _DIGITAL_SILENCE
        if music is not None:
            heard &= ~music[: len(heard)]
        frames = {name: values[heard] for name, values in frames.items()}
        energy = frames["energy"]
        speech = detect_speech(energy, 0.2)
        in_first_half = np.cumsum(speech) // _TURN_FRAMES % 2 == 0
        if min(speech[in_first_half].sum(), speech[~in_first_half].sum()) < _LEAST_FRAMES:
            return None
        frames["rise"] = _change(frames["level"], 3)
        frames["jitter"] = np.abs(_change(_change(frames["level"], 1), -1))
        first, second = (
            _summary(
                {name: values[half] for name, values in frames.items()},
                speech[half],
                np.quantile(energy, 0.95),
            )
            for half in (in_first_half, ~in_first_half)
        )
        halves = {aspect: np.array([first[aspect], second[aspect]]) for aspect in first}
        voice = frames["voice"][speech]
        voice = voice[: len(voice) // _STRETCH_FRAMES * _STRETCH_FRAMES]
        stretches = voice.reshape(-1, _STRETCH_FRAMES, voice.shape[1]).mean(axis=1, dtype=float)
        return ChannelMeasures(
            halves, stretches - stretches.mean(axis=1, keepdims=True), FRAME_SECONDS * speech.sum()
        )

    @property
    def frame_count(self) -> int:
        return sum(len(part["energy"]) for part in self._measured)


def _summary(frames: Arrays, speech: Array, loud_energy: float) -> Arrays:
    """Aspect -> its measures: means over the pauses and over soft, middling and loud speech, and
    quantiles."""
    energy = frames["energy"]
    soft, loud = np.quantile(energy[speech], [1 / 3, 2 / 3])
    pauses = energy <= np.quantile(energy, 0.1)
    kinds_of_speech = [speech & (energy <= soft), (energy >= soft) & (energy <= loud), energy >= loud]
    *lower_levels, top_level = np.quantile(frames["level"], [0.03, 0.15, 0.4, 0.7, 0.95], axis=0)
    levels = [frames["level"] - top_level]
    detail = [frames[name] for name in ("flatness", "ripple", "wide ripple", "flutter", "jitter")]
    movement = [np.abs(frames["rise"]), np.abs(_change(frames["rise"], 1, axis=1))]
    steepest = np.log(np.abs(np.quantile(frames["rise"][speech], [0.03, 0.97], axis=0)) + 0.01)

    def means(measures: list[Array], kinds: list[Array]) -> list[Array]:
        return [measure[kind].mean(axis=0) for kind in kinds for measure in measures]

    return {
        SPECTRUM: np.concatenate([top_level - loud_energy, *means(levels, kinds_of_speech)]),
        PAUSES: np.concatenate([*(lower_levels - top_level), *means(levels + detail + movement, [pauses])]),
        DETAIL: np.concatenate(means(detail, kinds_of_speech)),
        MOVEMENT: np.concatenate([*steepest, *means(movement, kinds_of_speech)]),
    }
