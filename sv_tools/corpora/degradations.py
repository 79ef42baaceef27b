"""What happens to speech between the speaker and the laboratory: real codecs, and simulated channels and
typists.

A condition is one or more steps joined by `+`, each `NAME` or `NAME:VALUE`, as in `noise:15+gsm`.
"""

import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import soundfile
import soxr

from sv_tools.arrays import Array
from sv_tools.errors import InputError

CLEAN, TIDIED = "clean", "tidied"
_FILLERS = re.compile(r"u+h+m*|u+m+|e+r+m?|e+h+m*|a+h+|h+m+|m+h*m+|uh-huh|uh-hum|u?m+-hu?m+|huh-uh|hum-um")
_TAG_OR_FRAGMENT = re.compile(r"\[.*\]|.+-")

# Samples lie between −1 and 1. A step is given them, their rate, its value and a source of chance.
type Change = Callable[[Array, int, float, np.random.Generator], Array]


def _at_rate(samples: Array, rate: int, new_rate: int) -> Array:
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def _through_soundfile(subtype: str, samples: Array, rate: int, *unused: object) -> Array:
    soundfile.write(
        coded := io.BytesIO(), _at_rate(samples, rate, 8000).clip(-1, 1), 8000, subtype, format="WAV"
    )
    coded.seek(0)
    return _at_rate(soundfile.read(coded, dtype="float32")[0], 8000, rate)


def _through_ffmpeg(
    codec: str,
    container: str,
    codec_rate: int | None,
    samples: Array,
    rate: int,
    kilobits: float,
    *unused: object,
) -> Array:
    import av

    codec_rate = codec_rate or rate
    whole_numbers = (_at_rate(samples, rate, codec_rate) * 32767).clip(-32768, 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(whole_numbers[None], format="s16", layout="mono")
    frame.sample_rate, frame.pts = codec_rate, 0
    try:
        with av.open(coded := io.BytesIO(), "w", format=container) as output:
            stream = output.add_stream(codec, rate=codec_rate, layout="mono")
            assert isinstance(stream, av.AudioStream)
            stream.codec_context.bit_rate = round(1000 * kilobits)
            output.mux([*stream.encode(frame), *stream.encode(None)])
    except av.FFmpegError as error:
        raise InputError(
            f"The codec {codec} does not work at {kilobits:g} kbit/s and {codec_rate} Hz. Choose another "
            "bit rate."
        ) from error
    coded.seek(0)
    with av.open(coded, "r", format=container) as source:
        frames = list(source.decode(audio=0))
    decoded = np.concatenate([part.to_ndarray()[0] for part in frames])
    scale = 32768 if decoded.dtype == np.int16 else 1
    return _at_rate(decoded.astype(np.float32) / scale, frames[0].sample_rate, rate)


def _filtered(kind: str, samples: Array, rate: int, hertz: float, *unused: object) -> Array:
    from scipy import signal

    if hertz >= rate / 2:
        raise InputError(f"{kind}:{hertz:g} lies beyond the band of {rate} Hz audio. Lower it.")
    return np.asarray(signal.sosfilt(signal.butter(10, hertz, kind, fs=rate, output="sos"), samples))


def _noisy(slope: float, samples: Array, rate: int, decibels: float, rng: np.random.Generator) -> Array:
    """Noise whose power falls as frequency to the power −slope, `decibels` below the recording's."""
    import scipy.fft

    size = scipy.fft.next_fast_len(len(samples), real=True)
    frequencies = np.maximum(scipy.fft.rfftfreq(size, 1 / rate), 100)
    spectrum = scipy.fft.rfft(rng.standard_normal(size, np.float32)) * frequencies ** (-slope / 2)
    noise = scipy.fft.irfft(spectrum, size)[: len(samples)]
    return np.asarray(samples + noise * samples.std() / noise.std() * 10 ** (-decibels / 20))


def _reverberant(samples: Array, rate: int, seconds: float, rng: np.random.Generator) -> Array:
    """A new room each time: the direct sound, and a tail of like energy that falls by 60 dB in `seconds`."""
    from scipy import signal

    times = np.arange(round(seconds * rate)) / rate
    response = rng.standard_normal(len(times)) * 10 ** (-3 * times / seconds) * (times > 0.003)
    response *= rng.uniform(0.5, 1.4) / np.linalg.norm(response)
    response[0] = 1
    return np.asarray(signal.oaconvolve(samples, response / np.linalg.norm(response))[: len(samples)])


@dataclass(frozen=True)
class _Kind:
    change: Change
    default: float = math.nan  # none for a step that takes no value
    low: float = 0
    high: float = 0


_KINDS = {
    "gsm": _Kind(partial(_through_soundfile, "GSM610")),
    "mulaw": _Kind(partial(_through_soundfile, "ULAW")),
    "alaw": _Kind(partial(_through_soundfile, "ALAW")),
    "g722": _Kind(partial(_through_ffmpeg, "g722", "wav", 16000), 64, 64, 64),
    "g723": _Kind(partial(_through_ffmpeg, "g723_1", "g723_1", 8000), 6.3, 6.3, 6.3),
    "g726": _Kind(partial(_through_ffmpeg, "g726", "wav", 8000), 24, 16, 40),
    "opus": _Kind(partial(_through_ffmpeg, "libopus", "ogg", 48000), 8, 6, 256),
    "mp3": _Kind(partial(_through_ffmpeg, "libmp3lame", "mp3", None), 16, 8, 320),
    "aac": _Kind(partial(_through_ffmpeg, "aac", "mp4", None), 16, 8, 320),
    "lowpass": _Kind(partial(_filtered, "lowpass"), 3400, 500, 20000),
    "highpass": _Kind(partial(_filtered, "highpass"), 300, 20, 2000),
    "noise": _Kind(partial(_noisy, 0), 10, -10, 60),
    "pink": _Kind(partial(_noisy, 1), 10, -10, 60),
    "reverb": _Kind(_reverberant, 0.5, 0.05, 5),
}
NAMES = (CLEAN, *_KINDS, TIDIED)


@dataclass(frozen=True)
class Condition:
    name: str
    audio_steps: Sequence[tuple[Change, float]]
    tidies: bool

    @classmethod
    def parse(cls, text: str) -> Condition:
        name, steps = text.lower(), []
        for step in name.split("+"):
            kind_name, has_value, typed = step.partition(":")
            if kind_name not in NAMES:
                raise InputError(f"There is no condition '{kind_name}'. Choose from: {', '.join(NAMES)}.")
            kind = _KINDS.get(kind_name)
            if has_value and (kind is None or kind.low == kind.high):
                raise InputError(f"The condition {kind_name} takes no value. Remove ':{typed}'.")
            if kind is None:
                continue
            if has_value and not (
                re.fullmatch(r"-?\d*\.?\d+", typed) and kind.low <= float(typed) <= kind.high
            ):
                raise InputError(
                    f"'{step}' needs a number from {kind.low:g} to {kind.high:g} after the colon."
                )
            steps.append((kind.change, float(typed) if has_value else kind.default))
        return cls(name, steps, TIDIED in name.split("+"))

    def degrade(self, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        """As many samples as were given, so that segments and word times still hold."""
        length = len(samples)
        for change, value in self.audio_steps if samples.any() else []:
            samples = change(samples, rate, value, rng).astype(np.float32)[:length]
            samples = np.pad(samples, (0, length - len(samples))) / max(float(np.abs(samples).max()), 1)
        return samples


def kept_by_typist(words: Sequence[str]) -> list[bool]:
    """Which words a simulated typist keeps: no English fillers, tags, broken-off words or repeats."""
    plain = [word.casefold().strip('.,;:!?"') for word in words]
    return [
        not (_FILLERS.fullmatch(word) or _TAG_OR_FRAGMENT.fullmatch(word) or word == following)
        for word, following in zip(plain, [*plain[1:], None], strict=False)
    ]
