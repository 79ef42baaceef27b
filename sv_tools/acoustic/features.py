"""From one side's cepstra to its features: deltas, speech detection and normalisation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sv_tools.acoustic.speech import detect_speech, speech_marks
from sv_tools.arrays import Array, digest, offsets_of

FRAME_SECONDS = 0.01  # from one frame to the next, unless a front end says otherwise


@dataclass(frozen=True)
class FeatureLayout:
    """What a frame holds, which frames are kept, and how they are normalised."""

    frame_shift: float  # milliseconds
    num_ceps: int
    energy: bool
    deltas: int
    pitch: bool
    speech: str  # drop the frames without it, mark them, or take all
    speech_threshold: float
    normalise: str  # mean-variance, mean or none


@dataclass
class Utterance:
    start: float  # seconds into the recording
    frames: Array
    speech: Array | None = None  # which frames are speech; None if all are
    music: Array | None = None  # before speech detection, which frames are music or tones


@dataclass
class SideFeatures:
    utterances: list[Utterance]
    digest: int  # of the content: it orders sides, so that no result depends on their names
    shift: float = FRAME_SECONDS

    def speech_frames(self) -> Array:
        parts = [
            u.frames if u.speech is None else u.frames[u.speech] for u in self.utterances if len(u.frames)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros((0, 0), np.float32)])

    def speech_spans(self) -> Array:
        """Where there is speech: spans × (start, end), in seconds."""
        spans = []
        for utterance in self.utterances:
            speech = np.ones(len(utterance.frames), bool) if utterance.speech is None else utterance.speech
            spans.append(utterance.start + self.shift * np.column_stack(speech_marks(speech, self.shift)))
        return np.concatenate(spans)

    @property
    def seconds(self) -> float:
        return self.shift * sum(
            len(u.frames) if u.speech is None else int(u.speech.sum()) for u in self.utterances
        )


def frames_digest(frames: Iterable[Array]) -> int:
    return digest(*(np.ascontiguousarray(part[::7]).tobytes() for part in frames))


def deltas(frames: Array, shift: float = FRAME_SECONDS) -> Array:
    """Slopes per 10 ms, for frames T × D that are `shift` seconds apart, with the edges repeated.

    d_t = (x_{t+1} − x_{t−1} + 2 (x_{t+2} − x_{t−2})) / 10 for frames 10 ms apart. From 20 ms apart only the
    nearest neighbours count, since a wider span blurs what tells speakers apart.
    """
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    if shift >= 2 * FRAME_SECONDS:
        return np.asarray((padded[3:-1] - padded[1:-3]) * (FRAME_SECONDS / shift / 2))
    slopes: Array = padded[4:] - padded[:-4]
    slopes *= 2
    slopes += padded[3:-1]
    slopes -= padded[1:-3]
    slopes *= 0.1 * (FRAME_SECONDS / shift)
    return slopes


def _with_deltas(settings: FeatureLayout, cepstra: Array) -> Array:
    first, shift = 0 if settings.energy else 1, settings.frame_shift / 1000
    parts = [np.ascontiguousarray(cepstra[:, first : settings.num_ceps + 1])]
    for _ in range(settings.deltas):
        parts.append(deltas(parts[-1], shift))
    if settings.pitch:
        slopes = deltas(cepstra[:, -2:], shift)
        slopes[:, 0] = np.tanh(10 * slopes[:, 0])  # octave errors would swamp true movements
        parts += [cepstra[:, -2:], slopes]
    return np.hstack(parts)


def side_features(settings: FeatureLayout, cepstra: Sequence[Utterance], content: int) -> SideFeatures:
    """Features from raw cepstra, whose `speech` marks the frames that are free of crosstalk."""
    energy = np.concatenate([u.frames[:, 0] for u in cepstra])
    # Music is given the energy of digital silence, so that it does not set the level of speech either.
    energy[
        np.concatenate([np.zeros(len(u.frames), bool) if u.music is None else u.music for u in cepstra])
    ] = -np.inf
    speech = (
        np.ones(len(energy), bool)
        if settings.speech == "all"
        else detect_speech(energy, settings.speech_threshold)
    )
    speech &= np.concatenate(
        [np.ones(len(u.frames), bool) if u.speech is None else u.speech for u in cepstra]
    )
    parts = [_with_deltas(settings, u.frames) for u in cepstra]
    frames = parts[0] if len(parts) == 1 else np.concatenate(parts)
    cuts = offsets_of([len(u.frames) for u in cepstra])
    spoken = frames if speech.all() else frames.compress(speech, axis=0)
    if settings.speech != "mark":
        frames, cuts = spoken, offsets_of(speech)[cuts]
    if settings.normalise != "none" and len(spoken):
        share = np.full(len(spoken), 1 / len(spoken), np.float32)
        cepstral = np.arange(frames.shape[1]) < frames.shape[1] - 4 * settings.pitch
        mean = share @ spoken * cepstral
        frames -= mean
        if settings.normalise == "mean-variance":
            centred = spoken if spoken is frames else spoken - mean
            frames *= np.where(cepstral, 1 / np.sqrt(np.maximum(share @ (centred * centred), 1e-10)), 1)
    marks = np.split(speech, cuts[1:-1]) if settings.speech == "mark" else [None] * len(cepstra)
    pieces = zip(cepstra, np.split(frames, cuts[1:-1]), marks, strict=True)
    utterances = [Utterance(raw.start, kept, marked) for raw, kept, marked in pieces]
    return SideFeatures(utterances, content, settings.frame_shift / 1000)
