"""Monophone GMM-HMMs, and decoding with a fully connected null-grammar loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sv_tools.acoustic.features import FRAME_SECONDS, SideFeatures
from sv_tools.acoustic.gmm import Gmm, with_squares
from sv_tools.arrays import Array, Arrays, blocks, joined
from sv_tools.tokens.viterbi import advance_loop, trace_loop

SILENCE = "sil"
_BLOCK = 256
_GENDER_FRAMES = 600


@dataclass(frozen=True)
class Hmm:
    """Left-to-right phones. State `place × len(phones) + phone` has mixture `gmm[state]`."""

    phones: list[str]
    gmm: Gmm
    loops: Array  # each state's probability of staying

    @property
    def states(self) -> int:
        return len(self.loops) // len(self.phones)

    @cached_property
    def transitions(self) -> tuple[Array, Array]:
        """Log probabilities of staying in and of leaving each state."""
        return np.log(self.loops).astype(np.float32), np.log1p(-self.loops).astype(np.float32)

    @cached_property
    def _linear(self) -> Array:
        return np.ascontiguousarray(self.gmm.linear.transpose(2, 1, 0)).reshape(self.gmm.linear.shape[-1], -1)

    def gaussian_scores(self, frames: Array) -> Array:
        """Frames × Gaussians × states."""
        return np.asarray((with_squares(frames) @ self._linear).reshape(len(frames), -1, len(self.loops)))

    def decode(self, frames: Array, penalty: float) -> Array:
        """The best path's phones, each as [phone, the first frame of each state]. Memory is a few numbers
        a frame."""
        shape = (self.states, len(self.phones))
        exits = np.zeros((len(frames) if len(frames) >= self.states else 0, self.states + 1), np.int32)
        scores, entered = np.full(shape, -1e30, np.float32), np.zeros((self.states, *shape), np.int32)
        stay, leave = (values.reshape(shape) for values in self.transitions)
        for part in blocks(len(exits), _BLOCK):
            likelihoods = self.gaussian_scores(frames[part]).reshape(part.stop - part.start, -1, *shape)
            advance_loop(likelihoods, stay, leave, float(penalty), scores, entered, part.start, exits)
        return trace_loop(exits)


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
    ) -> Arrays:
        """A side's phone `ids`, `starts` and `durations`, and their number as `sizes`. A side with no
        speech has none."""
        hmm, parts = self._choose(side, gender), []
        for utterance in side.utterances:
            frames = utterance.frames if side.seconds else utterance.frames[:0]
            path = hmm.decode(frames, self.penalty if penalty is None else penalty)
            starts = (utterance.start + path[:, 1] * FRAME_SECONDS).round(3)
            durations = (np.diff(path[:, 1], append=len(frames)) * FRAME_SECONDS).round(3)
            parts.append({"ids": path[:, 0], "starts": starts, "durations": durations})
        return joined(parts) | {"sizes": np.array([sum(len(part["ids"]) for part in parts)])}
