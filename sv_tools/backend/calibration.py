"""Fusion and calibration by prior-weighted logistic regression."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from sv_tools.arrays import Array, blocks
from sv_tools.errors import InputError
from sv_tools.threads import in_threads

_BLOCK = 1 << 13  # trials
_SAMPLE = 1 << 15  # trials that give Newton's method its start
# Of a system's slope, and again of its offset: 1, u, v, u², uv, n and n².
_IS_AMOUNT_TERM = np.array([False, True, True, True, True, False, False])
_TERMS = 2 * len(_IS_AMOUNT_TERM)
_QUANTITY_SCALES = np.array([1, 1 / 4, 1 / 4, 1 / 2])  # of s, u, v and n
_LAST_STEP = 1e-8  # twice the loss that it saves
_MOST_ENTRIES = 1 << 27  # of the design matrices in memory at once: 1 GB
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
        return Evidence(self.scores[index], self.enrolment[index], self.test[index], self.sides[index])

    def quantities(self) -> Array:
        """Systems × (s, u, v, n) × trials: the score, and the logarithms of the three amounts."""
        logs = [np.log(np.maximum(amounts.T, 1e-3)) for amounts in (self.enrolment, self.test, self.sides)]
        return np.stack([self.scores.T, *logs], axis=1)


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

    def design(self, quantities: Array) -> Array:
        """(trials, weights): what each weight multiplies, for quantities as `Evidence` gives them."""
        systems, _, count = quantities.shape
        terms = np.empty((systems, 2, len(_IS_AMOUNT_TERM), count))
        for system, part in product(range(systems), blocks(count, _BLOCK)):
            values = quantities[system, :, part].copy()
            values[1:].clip(self.low[system, 1:, None], self.high[system, 1:, None], out=values[1:])
            values -= self.centre[system, :, None]
            # The amounts' terms are scaled down, so that the penalty holds them back until data demand them.
            values *= (_QUANTITY_SCALES / self.spread[system])[:, None]
            s, u, v, n = values
            slope_terms, offset_terms = terms[system, :, :, part]
            np.stack([np.ones_like(u), u, v, 2 * u * u, 2 * u * v, n, n * n], out=offset_terms)
            np.multiply(offset_terms, s, out=slope_terms)
            terms[system, :, :, part][:, :, np.isnan(s)] = 0
        return terms.reshape(len(self.weights), count).T

    def __call__(self, evidence: Evidence) -> Array:
        parts = blocks(len(evidence.scores), _BLOCK)
        ratios = [self.design(evidence[part].quantities()) @ self.weights for part in parts]
        return np.concatenate([np.zeros(0), *ratios])


def logistic_regression(
    design: Array, is_target: Array, shares: Array, prior: float, penalty: Array | float
) -> Array:
    """Weights w that minimise the prior-weighted cross-entropy of design @ w as an LLR, plus ½ Σ penalty w²,
    by Newton's method. `design` is (trials, weights), and each class's `shares` sum to one."""
    counts = shares * np.where(is_target, prior, 1 - prior)
    sign, shift = np.where(is_target, 1.0, -1.0), np.log(prior / (1 - prior))

    def expansion(weights: Array) -> tuple[float, Array, Array]:
        """The loss, its gradient and its Hessian, in one pass over blocks that stay in the cache."""
        gradient, hessian = penalty * weights, penalty * np.eye(len(weights))
        loss = float(gradient @ weights) / 2
        for part in blocks(len(design), _BLOCK):
            # Unlike `@`, np.dot lets other threads run while it makes a small result.
            terms = design[part].T.copy()
            margins = sign[part] * (np.dot(weights, terms) + shift)
            odds = np.exp(-np.abs(margins))
            wrong = np.where(margins > 0, odds, 1) / (1 + odds)
            loss += np.dot(counts[part], np.log1p(odds) - np.minimum(margins, 0))
            gradient -= np.dot(terms, counts[part] * sign[part] * wrong)
            terms *= np.sqrt(counts[part] * odds) / (1 + odds)
            hessian += np.dot(terms, terms.T)
        return loss, gradient, hessian

    weights = np.zeros(design.shape[1])
    if len(design) > 3 * _SAMPLE:
        # Drawn by their shares, the rare targets are half of a sample, whose fit is two steps from the end.
        draws = np.diff(np.floor(np.cumsum(shares) * _SAMPLE / 2), prepend=0)
        drawn = np.flatnonzero(draws)
        sample = design.T.take(drawn, axis=1).T
        weights = logistic_regression(sample, is_target[drawn], draws[drawn] * 2 / _SAMPLE, prior, penalty)
    loss, gradient, hessian = expansion(weights)
    while True:
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _LAST_STEP:
            return np.asarray(weights - step)
        while (tried := expansion(weights - step))[0] > loss:
            step /= 2
        weights, (loss, gradient, hessian) = weights - step, tried


def _training_trials(evidence: Evidence, is_target: Array, allowed: Array) -> Array:
    scored = allowed & ~np.isnan(evidence.scores).all(axis=1)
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


def _unfitted(quantities: Array, shares: Array) -> Calibrator:
    """With the centre, spread and range of each system's quantities."""
    ranges = []
    for values in quantities:
        weights = shares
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


def _fitted(quantities: Array, sides: Array, is_target: Array, prior: float) -> Calibrator:
    """`quantities` are as `Evidence` gives them; `sides`, of the enrolment, and `is_target` are (trials,)."""
    shares, rarer = _shares(sides, is_target), np.bincount(is_target).min()
    unfitted = _unfitted(quantities, shares)
    # How much someone says is partly a trait of theirs, so a few dozen speakers overfit the terms in u and v.
    damping = np.clip(rarer / _AMPLE_TRIALS, 0.25, 1)
    strictness = np.tile(np.where(_IS_AMOUNT_TERM, damping**-2, 1), 2 * len(quantities))
    penalty = strictness * _PENALTY * min(prior, 1 - prior) / rarer
    weights = logistic_regression(unfitted.design(quantities), is_target, shares, prior, penalty)
    return replace(unfitted, weights=weights)


def fit_calibrator(evidence: Evidence, is_target: Array, prior: float) -> Calibrator:
    """The calibrator that minimises the cross-entropy of these trials, weighted to the target prior."""
    trials = _training_trials(evidence, is_target, np.ones(len(is_target), bool))
    return _fitted(evidence[trials].quantities(), evidence.sides[trials, 0], is_target[trials], prior)


def cross_calibrated(evidence: Evidence, is_target: Array, folds: Array, prior: float) -> Array:
    """Each trial's log-likelihood ratio, by a calibrator that saw only the other folds' trials."""
    quantities, ratios = evidence.quantities(), np.empty(len(folds))

    def calibrate(fold: int) -> None:
        others = _training_trials(evidence, is_target, folds != fold)
        sides = evidence.sides[:, 0].take(others)
        calibrator = _fitted(quantities.take(others, axis=2), sides, is_target[others], prior)
        tested = np.flatnonzero(folds == fold)
        ratios[tested] = calibrator(evidence[tested])

    designs_at_once = _MOST_ENTRIES // (_TERMS * evidence.scores.size)
    in_threads(calibrate, np.unique(folds).tolist(), designs_at_once)
    return ratios
