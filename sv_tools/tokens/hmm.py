"""Monophone GMM-HMMs, and decoding with a fully connected null-grammar loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sv_tools.acoustic.features import SideFeatures
from sv_tools.acoustic.gmm import Gmm, with_squares
from sv_tools.arrays import Array, blocks
from sv_tools.tokens.viterbi import advance_loop, trace_loop

SILENCE = "sil"
_BLOCK = 256
_GENDER_FRAMES = 600


class Alignment(NamedTuple):
    """The phones on a path, in order."""

    phones: Array  # (n,): indices into the model's phones
    first_frames: Array  # (n, states): where each state is entered


class TimedPhones(NamedTuple):
    """A side's phones, in order. Each field is (n,), and times are in seconds."""

    phones: Array  # indices into the recogniser's phones
    starts: Array
    durations: Array


@dataclass(frozen=True)
class Hmm:
    """Left-to-right phones. State `place × len(phones) + phone` has mixture `gmm[state]`."""

    phones: list[str]
    gmm: Gmm
    self_loops: Array  # (phones × states,): each state's probability of staying

    @property
    def states(self) -> int:
        """In each phone."""
        return len(self.self_loops) // len(self.phones)

    @cached_property
    def transitions(self) -> tuple[Array, Array]:
        """Log probabilities of staying in and of leaving each state."""
        return np.log(self.self_loops).astype(np.float32), np.log1p(-self.self_loops).astype(np.float32)

    @cached_property
    def _linear(self) -> Array:
        return np.ascontiguousarray(self.gmm.linear.transpose(2, 1, 0)).reshape(self.gmm.linear.shape[-1], -1)

    def gaussian_scores(self, frames: Array) -> Array:
        """(T, Gaussians, phones × states): log(weight × density) of frames (T, D)."""
        scores = with_squares(frames) @ self._linear
        return np.asarray(scores.reshape(len(frames), -1, len(self.self_loops)))

    def decode(self, frames: Array, penalty: float) -> Alignment:
        """The path through frames (T, D) with the greatest log likelihood, less `penalty` for each phone.

        It is empty if the frames are too few for one phone. Memory is a few numbers a frame.
        """
        shape = (self.states, len(self.phones))
        length = len(frames) if len(frames) >= self.states else 0
        exits = np.zeros((length, self.states + 1), np.int32)
        scores, entered = np.full(shape, -1e30, np.float32), np.zeros((self.states, *shape), np.int32)
        stay, leave = (values.reshape(shape) for values in self.transitions)
        for part in blocks(len(exits), _BLOCK):
            likelihoods = self.gaussian_scores(frames[part]).reshape(part.stop - part.start, -1, *shape)
            advance_loop(likelihoods, stay, leave, float(penalty), scores, entered, part.start, exits)
        path = trace_loop(exits)
        return Alignment(phones=path[:, 0], first_frames=path[:, 1:])


@dataclass(frozen=True)
class Recogniser:
    variants: Mapping[str, Hmm]  # "any", and "f" and "m" where there were speakers enough
    penalty: float

    @property
    def phones(self) -> list[str]:
        return self.variants["any"].phones

    def _choose(self, side: SideFeatures, gender: str | None) -> Hmm:
        if gender and gender in self.variants:
            return self.variants[gender]
        if len(self.variants) == 1 or not side.seconds:
            return self.variants["any"]
        speech = side.speech_frames()
        sample = speech[:: len(speech) // _GENDER_FRAMES + 1]
        return max(
            [self.variants["f"], self.variants["m"]],
            key=lambda hmm: float(hmm.gaussian_scores(sample).max(axis=(1, 2)).sum()),
        )

    def recognise(
        self, side: SideFeatures, gender: str | None = None, penalty: float | None = None
    ) -> TimedPhones:
        """A side with no speech has no phones. With no `gender`, the likelier gender's model is used."""
        hmm = self._choose(side, gender)
        phones, starts, durations = [], [], []
        for utterance in side.utterances:
            frames = utterance.frames if side.seconds else utterance.frames[:0]
            path = hmm.decode(frames, self.penalty if penalty is None else penalty)
            first_frames = path.first_frames[:, 0]
            phones.append(path.phones)
            starts.append((utterance.start + first_frames * side.shift).round(3))
            durations.append((np.diff(first_frames, append=len(frames)) * side.shift).round(3))
        return TimedPhones(np.concatenate(phones), np.concatenate(starts), np.concatenate(durations))
