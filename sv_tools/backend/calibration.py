"""Fusion and calibration by prior-weighted logistic regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sv_tools.arrays import Array, blocks
from sv_tools.errors import InputError
from sv_tools.threads import in_threads

_BLOCK = 1 << 13  # trials
# Of a system's slope, and again of its offset: 1, u, v, u², uv, n and n².
_IS_AMOUNT_TERM = np.array([False, True, True, True, True, False, False])
_TERMS = 2 * len(_IS_AMOUNT_TERM)
_MOST_ENTRIES = 1 << 27  # of the design matrix: 1 GB
_AMPLE_TRIALS = 6000  # of the rarer class
_PENALTY = 1.0  # on each squared weight, in trials of the rarer class


@dataclass(frozen=True)
class Evidence:
    """Trials × systems. A score is NaN where the model or the test side is empty for that system."""

    scores: Array
    enrolment: Array  # tokens or seconds of speech; 1 where not known
    test: Array
    sides: Array  # of the enrolment; 1 where not known

    def __getitem__(self, index: Any) -> Evidence:
        return Evidence(*(values[index] for values in vars(self).values()))

    def quantities(self) -> Array:
        """(s, u, v, n) × trials × systems."""
        logs = [np.log(np.maximum(amounts, 1e-3)) for amounts in (self.enrolment, self.test, self.sides)]
        return np.stack([self.scores, *logs])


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
        quantities[1:] = quantities[1:].clip(self.low.T[1:, None], self.high.T[1:, None])
        s, u, v, n = (quantities - self.centre.T[:, None]) / self.spread.T[:, None]
        # The amounts' terms are scaled down, so that the penalty holds them back until data demand them.
        amounts = np.stack([np.ones_like(u), u / 4, v / 4, u * u / 8, u * v / 8, n / 2, n * n / 4])
        terms = np.concatenate([amounts * np.nan_to_num(s), amounts * ~np.isnan(s)])
        return terms.transpose(2, 0, 1).reshape(-1, len(s)).T

    def __call__(self, evidence: Evidence) -> Array:
        parts = [self.design(evidence[part]) @ self.weights for part in blocks(len(evidence.scores), _BLOCK)]
        return np.concatenate([np.zeros(0), *parts])


def logistic_regression(
    design: Array, is_target: Array, shares: Array, prior: float, penalty: float
) -> Array:
    """Weights that minimise the prior-weighted cross-entropy of design @ weights as an LLR, by Newton's
    method. Each class's `shares` sum to one."""
    counts = shares * np.where(is_target, prior, 1 - prior)
    sign, shift = np.where(is_target, 1.0, -1.0), np.log(prior / (1 - prior))

    def expansion(weights: Array) -> tuple[float, Array, Array]:
        """The loss, its gradient and its Hessian, in one pass over blocks that stay in the cache."""
        loss, gradient = penalty * float(weights @ weights) / 2, penalty * weights
        hessian = penalty * np.eye(len(weights))
        for part in blocks(len(design), _BLOCK):
            margins = sign[part] * (design[part] @ weights + shift)
            odds = np.exp(-np.abs(margins))
            wrong = np.where(margins > 0, odds, 1) / (1 + odds)
            loss += counts[part] @ (np.log1p(odds) - np.minimum(margins, 0))
            gradient -= (counts[part] * sign[part] * wrong) @ design[part]
            scaled = design[part] * (np.sqrt(counts[part] * odds) / (1 + odds))[:, None]
            hessian += scaled.T @ scaled
        return loss, gradient, hessian

    weights = np.zeros(design.shape[1])
    if len(design) > 10 * _BLOCK:  # a sample gives a start that is a few steps from the end
        weights = logistic_regression(design[::8].copy("F"), is_target[::8], 8 * shares[::8], prior, penalty)
    loss, gradient, hessian = expansion(weights)
    while True:
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-8:
            return np.asarray(weights - step)
        while (tried := expansion(weights - step))[0] > loss:
            step /= 2
        weights, (loss, gradient, hessian) = weights - step, tried


def _training_trials(evidence: Evidence, is_target: Array) -> Array:
    scored = ~np.isnan(evidence.scores).all(axis=1)
    most = _MOST_ENTRIES // (_TERMS * evidence.scores.shape[1])
    rarer, commoner = sorted(
        (np.flatnonzero(scored & in_class) for in_class in (is_target, ~is_target)), key=len
    )
    if len(rarer) < 2:
        raise InputError(
            "Calibration needs target and non-target trials in the other folds. "
            "Add speakers with several sessions."
        )

    def thinned(trials: Array, count: int) -> Array:
        """In order of score, so that the order of lines does not matter."""
        if len(trials) <= count:
            return trials
        order = np.argsort(np.nansum(evidence.scores[trials], axis=1))
        return np.asarray(trials[order[np.linspace(0, len(trials) - 1, count).astype(int)]])

    rarer = thinned(rarer, most // 2)
    return np.concatenate([rarer, thinned(commoner, most - len(rarer))])


def _shares(sides: Array, is_target: Array) -> Array:
    """Each trial's share of its class, with both classes given the same mix of enrolment sizes.

    Speakers with many sides have both the large models and most of the target trials. That is no evidence.
    """
    cells = 2 * sides.astype(int) + is_target
    counts = np.bincount(cells, minlength=2 * int(sides.max()) + 2).reshape(-1, 2)
    if not (mix := counts.min(axis=1, keepdims=True)).any():
        return _shares(np.ones_like(sides), is_target)
    return np.asarray((mix / mix.sum() / np.maximum(counts, 1)).ravel()[cells])


def _unfitted(evidence: Evidence, shares: Array) -> Calibrator:
    """With the centre, spread and range of each system's quantities."""
    ranges = []
    for system in range(evidence.scores.shape[1]):
        values, weights = evidence[:, system].quantities(), shares
        if not (seen := ~np.isnan(values[0]) & (shares > 0)).all():
            values, weights = (
                (values[:, seen], shares[seen]) if seen.any() else (np.zeros((4, 1)), np.ones(1))
            )
        centre = values @ weights / weights.sum()
        spread = np.sqrt((values - centre[:, None]) ** 2 @ weights / weights.sum()).clip(
            [1e-12, 0.5, 0.5, 0.5]
        )
        ranges.append([centre, spread, values.min(axis=1), values.max(axis=1)])
    centre, spread, low, high = np.moveaxis(np.array(ranges), 1, 0)
    return Calibrator(centre, spread, low, high, np.zeros(_TERMS * len(ranges)))


def fit_calibrator(evidence: Evidence, is_target: Array, prior: float) -> Calibrator:
    """The calibrator that minimises the cross-entropy of these trials, weighted to the target prior."""
    trials = _training_trials(evidence, is_target)
    evidence, is_target = evidence[trials], is_target[trials]
    shares, rarer = _shares(evidence.sides[:, 0], is_target), np.bincount(is_target).min()
    unfitted = _unfitted(evidence, shares)
    # How much someone says is partly a trait of theirs, so a few dozen speakers overfit the terms in u and v.
    damping = np.clip(rarer / _AMPLE_TRIALS, 0.25, 1)
    scales = np.tile(np.where(_IS_AMOUNT_TERM, damping, 1), 2 * evidence.scores.shape[1])
    design = np.empty((len(trials), len(scales)), order="F")
    for part in blocks(len(design), _BLOCK):
        np.multiply(unfitted.design(evidence[part]), scales, out=design[part])
    penalty = _PENALTY * min(prior, 1 - prior) / rarer
    return replace(unfitted, weights=scales * logistic_regression(design, is_target, shares, prior, penalty))


def cross_calibrated(evidence: Evidence, is_target: Array, folds: Array, prior: float) -> Array:
    """Each trial's log-likelihood ratio, by a calibrator that saw only the other folds' trials."""
    ratios = np.empty(len(folds))

    def calibrate(fold: int) -> None:
        in_fold = folds == fold
        ratios[in_fold] = fit_calibrator(evidence[~in_fold], is_target[~in_fold], prior)(evidence[in_fold])

    in_threads(calibrate, np.unique(folds).tolist())
    return ratios
