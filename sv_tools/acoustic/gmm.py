"""Diagonal Gaussian mixtures: for channel classes, HMM states and supervectors.

p(x) = Σ_c w_c N(x; μ_c, diag σ²_c),   with C Gaussians in D dimensions; T counts frames
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sv_tools.arrays import Array, Arrays, blocks

_BLOCK = 1024
_NEGLIGIBLE = -30.0  # log posteriors are cut here, since denormal numbers are slow
_MIN_FRAMES = 5.0  # a Gaussian with less keeps its mean and variance
_FRAMES_A_GAUSSIAN = 300
_PASSES, _FINAL_PASSES = 4, 6


def with_squares(frames: Array) -> Array:
    """(T, D) -> (T, 2D + 1): [x, x², 1]. A diagonal Gaussian's log density is linear in these, and they are
    its statistics."""
    width = frames.shape[1]
    expanded = np.empty((len(frames), 2 * width + 1), np.float32)
    expanded[:, :width] = frames
    np.multiply(frames, frames, out=expanded[:, width:-1])
    expanded[:, -1] = 1
    return expanded


@dataclass(frozen=True)
class Gmm:
    """One mixture, or a stack of mixtures along a further, leading axis."""

    weights: Array  # (C,)
    means: Array  # (C, D)
    variances: Array  # (C, D)
    sharpness: float = 1.0  # a frame's posteriors are raised to this power, and normalised

    def __getitem__(self, index: int | Array) -> Gmm:
        return Gmm(self.weights[index], self.means[index], self.variances[index])

    def arrays(self) -> Arrays:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @cached_property
    def linear(self) -> Array:
        """(C, 2D + 1): the coefficients on `with_squares` that give log(weight × density).

        They are [μ / σ², −1 / 2σ², log w − ½ Σ (μ² / σ² + log 2πσ²)].
        """
        precisions = 1 / self.variances
        spread = (self.means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=-1)
        constant = np.log(self.weights) - spread / 2
        return np.concatenate(
            [self.means * precisions, -precisions / 2, constant[..., None]], axis=-1
        ).astype(np.float32)

    def _unnormalised(self, expanded: Array) -> tuple[Array, Array]:
        """Each frame's joint densities over its highest, (C, T), and the log of that highest, (T,)."""
        joint = (self.linear * np.float32(self.sharpness)) @ expanded.T
        best = joint.max(axis=0)
        joint -= best
        np.maximum(joint, np.full_like(best, _NEGLIGIBLE), out=joint)  # twice as fast as with a scalar
        return np.exp(joint, out=joint), best

    def log_likelihood(self, frames: Array) -> float:
        """Σₜ log p(xₜ), for frames (T, D)."""
        total = 0.0
        for part in blocks(len(frames), _BLOCK):
            joint, best = self._unnormalised(with_squares(frames[part]))
            total += float((best + np.log(joint.sum(axis=0))).sum(dtype=float))
        return total

    def statistics(self, frames: Array, squares: bool = True) -> Array:
        """(C, 2D + 1): Σₜ p(c | xₜ) [xₜ, xₜ², 1], for frames (T, D). Without squares it is (C, D + 1)."""
        width = self.means.shape[-1]
        total = np.zeros((len(self.weights), (2 if squares else 1) * width + 1))
        for part in blocks(len(frames), _BLOCK):
            expanded = with_squares(frames[part])
            joint, _ = self._unnormalised(expanded)
            if not squares:
                expanded[:, width] = 1
            total += joint @ (expanded[:, : total.shape[1]] * (1 / joint.sum(axis=0))[:, None])
        return total

    def updated(self, statistics: Array, floor: Array) -> Gmm:
        """The maximum-likelihood step of EM: w ∝ n, μ = Σx / n and σ² = max(Σx² / n − μ², floor).

        `statistics` is (C, 2D + 1), or a stack of those, and holds [Σx, Σx², n]. `floor` is (D,) or (C, D).
        """
        width, counts = self.means.shape[-1], statistics[..., -1:]
        moments = statistics / np.maximum(counts, _MIN_FRAMES)
        means = np.where(counts >= _MIN_FRAMES, moments[..., :width], self.means)
        variances = np.where(counts >= _MIN_FRAMES, moments[..., width:-1] - means**2, self.variances)
        weights = counts[..., 0] + 0.01
        return Gmm(weights / weights.sum(axis=-1, keepdims=True), means, np.maximum(variances, floor))

    def split(self, size: int, rng: np.random.Generator) -> Gmm:
        """Halve the heaviest Gaussians, to make `size` of them or at most twice as many.

        The halves' means are μ ± 0.2 σ, with a random sign in each dimension.
        """
        count = self.weights.shape[-1]
        order = np.argsort(-self.weights, axis=-1, kind="stable")
        added = min(size - count, count)
        weights = np.take_along_axis(self.weights, order, -1)
        means = np.take_along_axis(self.means, order[..., None], -2)
        variances = np.take_along_axis(self.variances, order[..., None], -2)
        weights[..., :added] /= 2
        shift = 0.2 * np.sqrt(variances[..., :added, :]) * rng.choice([-1, 1], means[..., :added, :].shape)
        means[..., :added, :] += shift
        return Gmm(
            np.concatenate([weights, weights[..., :added]], axis=-1),
            np.concatenate([means, means[..., :added, :] - 2 * shift], axis=-2),
            np.concatenate([variances, variances[..., :added, :]], axis=-2),
        )


def single_gaussian(frames: Array) -> Gmm:
    """The mean and variance of frames (T, D), as a mixture of one."""
    variances = np.maximum(frames.var(axis=0, dtype=float), 1e-8)
    return Gmm(np.ones(1), frames.mean(axis=0, dtype=float)[None], variances[None])


def variance_floor(overall: Gmm) -> Array:
    """(D,): a hundredth of the variance of all frames, given as a `single_gaussian`."""
    return np.asarray(0.01 * overall.variances[0])


def train_gmm(frames: Array, size: int, seed: int = 0) -> Gmm:
    """EM on frames (T, D) from one Gaussian, doubling up to `size`. The smaller mixtures on the way see only
    as many frames as they need."""
    gmm, rng = single_gaussian(frames), np.random.default_rng(seed)
    floor = variance_floor(gmm)
    while len(gmm.weights) < size:
        gmm = gmm.split(size, rng)
        if len(gmm.weights) == size:
            sample, passes = frames, _FINAL_PASSES
        else:
            stride = max(len(frames) // (_FRAMES_A_GAUSSIAN * len(gmm.weights)), 1)
            sample, passes = frames[::stride], _PASSES
        for _ in range(passes):
            gmm = gmm.updated(gmm.statistics(sample), floor)
    return gmm
