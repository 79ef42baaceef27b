"""Diagonal Gaussian mixtures: for channel classes, HMM states and supervectors."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sv_tools.arrays import Array, Arrays, Mapper, blocks, serial, summed

_BLOCK = 1024
_SHARD = 65536
_NEGLIGIBLE = -30.0  # log posteriors are cut here, since denormal numbers are slow
_MIN_FRAMES = 5.0  # a Gaussian with less keeps its mean and variance


def with_squares(frames: Array) -> Array:
    """[x, x², 1]: a diagonal Gaussian's log density is linear in these, and they are its statistics."""
    width = frames.shape[1]
    expanded = np.empty((len(frames), 2 * width + 1), np.float32)
    expanded[:, :width] = frames
    np.multiply(frames, frames, out=expanded[:, width:-1])
    expanded[:, -1] = 1
    return expanded


@dataclass(frozen=True)
class Gmm:
    """One mixture (weights C, means C × D), or a stack of mixtures along a leading axis."""

    weights: Array
    means: Array
    variances: Array

    def __getitem__(self, index: int | Array) -> "Gmm":
        return Gmm(self.weights[index], self.means[index], self.variances[index])

    def arrays(self) -> Arrays:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @cached_property
    def linear(self) -> Array:
        """Coefficients on `with_squares` that give log(weight × density)."""
        precisions = 1 / self.variances
        spread = (self.means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=-1)
        constant = np.log(self.weights) - spread / 2
        return np.concatenate(
            [self.means * precisions, -precisions / 2, constant[..., None]], axis=-1
        ).astype(np.float32)

    def _unnormalised(self, expanded: Array) -> tuple[Array, Array]:
        joint = self.linear @ expanded.T
        best = joint.max(axis=0)
        joint -= best
        np.maximum(joint, np.float32(_NEGLIGIBLE), out=joint)
        return np.exp(joint, out=joint), best

    def log_likelihood(self, frames: Array) -> float:
        parts = (self._unnormalised(with_squares(frames[part])) for part in blocks(len(frames), _BLOCK))
        return sum(float((best + np.log(joint.sum(axis=0))).sum(dtype=float)) for joint, best in parts)

    def statistics(self, frames: Array, squares: bool = True) -> Array:
        """Each Gaussian's posterior-weighted sum of [x, x², 1], or of [x, 1]."""
        width = self.means.shape[-1]
        total = np.zeros((len(self.weights), (2 if squares else 1) * width + 1))
        for part in blocks(len(frames), _BLOCK):
            expanded = with_squares(frames[part])
            joint, _ = self._unnormalised(expanded)
            if not squares:
                expanded[:, width] = 1
            total += joint @ (expanded[:, : total.shape[1]] / joint.sum(axis=0)[:, None])
        return total

    def updated(self, statistics: Array, floor: Array) -> "Gmm":
        """The maximum-likelihood step of EM, with variances kept above `floor`."""
        width, counts = self.means.shape[-1], statistics[..., -1:]
        moments = statistics / np.maximum(counts, _MIN_FRAMES)
        means = np.where(counts >= _MIN_FRAMES, moments[..., :width], self.means)
        variances = np.where(counts >= _MIN_FRAMES, moments[..., width:-1] - means**2, self.variances)
        weights = counts[..., 0] + 0.01
        return Gmm(weights / weights.sum(axis=-1, keepdims=True), means, np.maximum(variances, floor))

    def split(self, size: int, rng: np.random.Generator) -> "Gmm":
        """Halve the heaviest Gaussians, to make `size` of them or at most twice as many."""
        count = self.weights.shape[-1]
        order = np.argsort(-self.weights, axis=-1, kind="stable")
        added = min(size - count, count)
        weights = np.take_along_axis(self.weights, order, -1)
        means, variances = (np.take_along_axis(a, order[..., None], -2) for a in (self.means, self.variances))
        weights[..., :added] /= 2
        shift = 0.2 * np.sqrt(variances[..., :added, :]) * rng.choice([-1, 1], means[..., :added, :].shape)
        means[..., :added, :] += shift
        return Gmm(
            np.concatenate([weights, weights[..., :added]], axis=-1),
            np.concatenate([means, means[..., :added, :] - 2 * shift], axis=-2),
            np.concatenate([variances, variances[..., :added, :]], axis=-2),
        )


def single_gaussian(frames: Array) -> Gmm:
    variances = np.maximum(frames.var(axis=0, dtype=float), 1e-8)
    return Gmm(np.ones(1), frames.mean(axis=0, dtype=float)[None], variances[None])


def variance_floor(overall: Gmm) -> Array:
    return np.asarray(0.01 * overall.variances[0])


def train_gmm(frames: Array, size: int, seed: int = 0, mapper: Mapper = serial) -> Gmm:
    """EM from one Gaussian, doubling up to `size`. Small mixtures see only as many frames as they need."""

    def accumulate(current: Gmm, sample: Array, part: slice) -> Arrays:
        return {"statistics": current.statistics(sample[part])}

    gmm, rng = single_gaussian(frames), np.random.default_rng(seed)
    floor = variance_floor(gmm)
    while len(gmm.weights) < size:
        gmm = gmm.split(size, rng)
        last = len(gmm.weights) == size
        sample = frames if last else frames[:: max(len(frames) // (1000 * len(gmm.weights)), 1)]
        for _ in range(6 if last else 4):
            parts = mapper(partial(accumulate, gmm, sample), blocks(len(sample), _SHARD))
            gmm = gmm.updated(summed(parts)["statistics"], floor)
    return gmm
