"""A side's neural embedding: the mean of a network's outputs over short chunks of its speech.

The side is read twice. The first pass finds the speech, whose level is known only at the end. The second
gives the network one chunk at a time. So memory holds a few minutes of samples, whatever the side's length,
and a few bytes for each frame.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sv_tools.acoustic.cepstra import PRE_EMPHASIS
from sv_tools.acoustic.features import FRAME_SECONDS
from sv_tools.acoustic.filter_banks import FilterBank
from sv_tools.acoustic.music import MusicDetector, music_frames
from sv_tools.acoustic.speech import detect_speech
from sv_tools.arrays import Array, blocks

_STRETCH_FRAMES = 12_000  # held at once
_CHUNK_FRAMES = 600
_LEAST_FRAMES = 30  # a network's pooled deviations need several frames after its strides
_SPEECH_THRESHOLD = 0.1  # low, since a network learns from weak sounds too


@dataclass(frozen=True)
class Embedding:
    vector: Array
    seconds: float  # of speech


def _stretches(samples: Iterable[Array], bank: FilterBank) -> Iterator[Array]:
    """The samples of each _STRETCH_FRAMES whole frames, whatever the size of the blocks that they come in."""
    advance = _STRETCH_FRAMES * bank.step
    length = advance + bank.width - bank.step
    waiting, count = [np.zeros(0, np.float32)], 0
    for block in samples:
        waiting.append(block)
        count += len(block)
        if count >= length:
            signal = np.concatenate(waiting)
            while len(signal) >= length:
                yield signal[:length]
                signal = signal[advance:]
            waiting, count = [signal], len(signal)
    if count >= bank.width:
        yield np.concatenate(waiting)


def speech_frames(samples: Iterable[Array], bank: FilterBank) -> Array:
    """Whether each frame is speech: loud enough for this side, and neither music nor a tone."""
    energies = [np.zeros(0, np.float32)]
    for stretch in _stretches(samples, bank):
        emphasised = np.zeros_like(stretch)
        emphasised[1:] = stretch[1:] - np.float32(PRE_EMPHASIS) * stretch[:-1]
        frames, detector = bank.frames(emphasised), MusicDetector(bank.rate)
        energies.append(np.log(np.vecdot(frames, frames) + np.float32(1e-10)))
        detector.feed(stretch)
        if (music := music_frames(detector.finish(), 0, len(frames))) is not None:
            energies[-1][music] = -np.inf
    return detect_speech(np.concatenate(energies), _SPEECH_THRESHOLD)


def _speech_features(samples: Iterable[Array], bank: FilterBank, speech: Array) -> Iterator[Array]:
    for number, stretch in enumerate(_stretches(samples, bank)):
        frames = bank.frames(stretch)
        chosen = np.flatnonzero(speech[number * _STRETCH_FRAMES :][: len(frames)])
        for part in blocks(len(chosen), 256):
            yield bank.log_energies(frames[chosen[part]])


def _chunks(features: Iterable[Array], frames: int) -> Iterator[Array]:
    """Equal shares of `frames` frames, as few as hold at most _CHUNK_FRAMES each."""
    count = -(-frames // _CHUNK_FRAMES)
    sizes = np.diff(np.arange(count + 1) * frames // count).tolist()
    waiting = None
    for block in features:
        waiting = block if waiting is None else np.concatenate([waiting, block])
        while sizes and len(waiting) >= sizes[-1]:
            chunk, waiting = np.split(waiting, [sizes.pop()])
            yield chunk


def side_embedding(
    read: Callable[[], Iterable[Array]], bank: FilterBank, network: Callable[[Array], Array]
) -> Embedding | None:
    """e = mean over chunks of network(chunk − its mean frame), or None where there is no speech.

    `read` gives the side's samples in blocks, at the bank's rate and on the 16-bit scale, each time that it
    is called. `network` takes frames × bands to one vector.
    """
    speech = speech_frames(read(), bank)
    if (frames := int(speech.sum())) < _LEAST_FRAMES:
        return None
    total, count = np.zeros(1), 0
    for chunk in _chunks(_speech_features(read(), bank, speech), frames):
        total, count = total + network(chunk - chunk.mean(axis=0)), count + 1
    return Embedding((total / count).astype(np.float32), FRAME_SECONDS * frames) if count else None
