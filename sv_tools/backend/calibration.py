"""Fusion and calibration by prior-weighted logistic regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sv_tools.arrays import Array, blocks
from sv_tools.errors import InputError

_MOST_OF_A_CLASS = 50_000  # more trials than this no longer change the fit
_AMPLE_TRIALS = 6000  # of the rarer class
_PENALTY = 1.0  # on each squared weight, in trials of the rarer class


@dataclass(frozen=True)
class Evidence:
    """Trials × systems. A score is NaN where the model or the test side is empty for that system."""

    scores: Array
    enrolment: Array  # tokens or seconds of speech; 1 where not known
    test: Array
    sides: Array  # of the enrolment; 1 where not known

    def __getitem__(self, index: Any) -> "Evidence":
        return Evidence(*(values[index] for values in vars(self).values()))

    def quantities(self) -> Array:
        logs = [np.log(np.maximum(amounts, 1e-3)) for amounts in (self.enrolment, self.test, self.sides)]
        return np.stack([self.scores, *logs], axis=-1)


@dataclass(frozen=True)
class Calibrator:
    """LLR = Σ over the systems that have a score of (a s + b), in nats.

    Each system's a and b are quadratic in u, its log amount of enrolment, and in n, the log number of
    enrolment sides, and linear in v, its log amount of test speech. Amounts beyond those seen in training
    count as the nearest seen.
    """

    centre: Array  # systems × (s, u, v, n)
    spread: Array
    low: Array
    high: Array
    weights: Array  # systems × (a, b) × terms, flattened

    def design(self, evidence: Evidence) -> Array:
        quantities = evidence.quantities()
        quantities[..., 1:] = quantities[..., 1:].clip(self.low[:, 1:], self.high[:, 1:])
        s, u, v, n = np.moveaxis((quantities - self.centre) / self.spread, -1, 0)
        # The amounts' terms are scaled down, so that the penalty holds them back until data demand them.
        amounts = np.stack([np.ones_like(u), u / 4, v / 4, u * u / 8, u * v / 8, n / 2, n * n / 4], axis=-1)
        terms = np.concatenate([amounts * s[..., None], amounts], axis=-1)
        terms[np.isnan(s)] = 0
        return terms.reshape(len(terms), -1)

    def __call__(self, evidence: Evidence) -> Array:
        parts = [self.design(evidence[part]) @ self.weights for part in blocks(len(evidence.scores), 1 << 15)]
        return np.concatenate([np.zeros(0), *parts])


def logistic_regression(design: Array, is_target: Array, prior: float, penalty: float) -> Array:
    """Weights that minimise the prior-weighted cross-entropy of design @ weights as an LLR, by Newton's
    method."""
    counts = np.where(is_target, prior / is_target.sum(), (1 - prior) / (~is_target).sum())
    sign, shift = np.where(is_target, 1.0, -1.0), np.log(prior / (1 - prior))

    def loss(weights: Array) -> tuple[float, Array]:
        losses = np.logaddexp(0, -sign * (design @ weights + shift))
        return float(counts @ losses + penalty * weights @ weights / 2), -np.expm1(-losses)

    weights = np.zeros(design.shape[1])
    value, wrong = loss(weights)
    while True:
        gradient = penalty * weights - (counts * sign * wrong) @ design
        scaled = design * np.sqrt(counts * wrong * (1 - wrong))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + penalty * np.eye(len(weights)), gradient)
        if gradient @ step < 1e-12:
            return np.asarray(weights - step)
        while (tried := loss(weights - step))[0] > value:
            step /= 2
        weights, (value, wrong) = weights - step, tried


def fit_calibrator(evidence: Evidence, is_target: Array, prior: float) -> Calibrator:
    present = ~np.isnan(evidence.scores)
    chosen = []
    for wanted in (True, False):
        trials = np.flatnonzero((is_target == wanted) & present.any(axis=1))
        if len(trials) < 2:
            raise InputError(
                "Calibration needs target and non-target trials in the other folds. "
                "Add speakers with several sessions."
            )
        # Thinned in order of score, so that the order of lines does not matter.
        if len(trials) > _MOST_OF_A_CLASS:
            order = np.argsort(np.nansum(evidence.scores[trials], axis=1))
            trials = trials[order[np.linspace(0, len(trials) - 1, _MOST_OF_A_CLASS).astype(int)]]
        chosen.append(trials)
    rarer, trials = min(map(len, chosen)), np.concatenate(chosen)
    evidence, is_target = evidence[trials], is_target[trials]
    balance = np.where(is_target, 1 / len(chosen[0]), 1 / len(chosen[1]))
    summaries = []
    for system, values in enumerate(np.moveaxis(evidence.quantities(), 1, 0)):
        seen = present[trials, system]
        values, shares = (values[seen], balance[seen]) if seen.any() else (np.zeros((1, 4)), np.ones(1))
        centre = np.average(values, axis=0, weights=shares)
        spread = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=shares))
        summaries.append(
            [centre, np.maximum(spread, [1e-12, 0.5, 0.5, 0.5]), values.min(axis=0), values.max(axis=0)]
        )
    centre, spread, low, high = np.moveaxis(np.array(summaries), 1, 0)
    design = Calibrator(centre, spread, low, high, np.zeros(0)).design(evidence)
    # How much someone says is partly a trait of theirs, so a few dozen speakers overfit the terms in u and v.
    damping = np.clip(rarer / _AMPLE_TRIALS, 0.25, 1)
    scales = np.resize([1, *[damping] * 4, 1, 1], design.shape[1])
    weights = logistic_regression(design * scales, is_target, prior, _PENALTY * min(prior, 1 - prior) / rarer)
    return Calibrator(centre, spread, low, high, weights * scales)
