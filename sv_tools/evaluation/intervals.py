"""Intervals by resampling speakers, whose trials are not independent of one another."""

import itertools
from typing import Literal

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, blocks
from sv_tools.evaluation.metrics import COSTS, MAIN_COST, Detection, cllr_losses
from sv_tools.evaluation.trials import TrialSpeakers

MEASURES: tuple[Literal["eer", "min_dcf", "cllr"], ...] = ("eer", "min_dcf", "cllr")
_QUANTILES = 1000
_PAIRS_AT_ONCE = 1 << 14


def draw_speakers(speakers: TrialSpeakers, resamples: int) -> Array:
    """(speakers, resamples): how often each is drawn, when the n who have trials are drawn n times with
    replacement. The seed is fixed."""
    has_trials = np.zeros(max(speakers.model.max(), speakers.test.max()) + 1, bool)
    has_trials[speakers.model] = True
    has_trials[speakers.test] = True
    count = int(has_trials.sum())
    draws = np.zeros((len(has_trials), resamples), np.float32)
    draws[has_trials] = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), resamples).T
    return draws


class SpeakerBootstrap:
    """Measures on resampled trials. With speaker i drawn dᵢ times, a trial between i and j counts dᵢ dⱼ
    times, and one of i alone dᵢ times. Every system meets the same draws, so comparisons are paired."""

    def __init__(self, speakers: TrialSpeakers, is_target: Array, draws: Array) -> None:
        """`draws` is (speakers, resamples), from `draw_speakers`."""
        pairs, self._pair_of_trial = np.unique(
            speakers.model.astype(np.int64) * len(draws) + speakers.test, return_inverse=True
        )
        self._model_speakers, self._test_speakers = np.divmod(pairs, len(draws))
        self._is_target, self._draws = is_target, draws

    def _repeats(self, pairs: slice) -> Array:
        """(pairs, resamples): how often the trials of each pair of speakers count."""
        models, tests = self._model_speakers[pairs], self._test_speakers[pairs]
        repeats = self._draws[tests]
        repeats[models == tests] = 1
        repeats *= self._draws[models]
        return np.asarray(repeats)

    def samples(self, scores: Array, detection: Detection) -> Array:
        """(resamples, MEASURES), with NaN where a resample lacks a class.

        `scores` is (trials,), and `detection` holds the same scores sorted. Thresholds lie at, and just
        above, 1,000 quantiles of the targets.
        """
        targets = detection.targets
        quantiles = targets[np.linspace(0, len(targets) - 1, min(len(targets), _QUANTILES)).astype(int)]
        edges = np.unique(np.concatenate([quantiles, np.nextafter(quantiles, np.inf)]))
        # Bin 0 stays empty, so that the cumulative counts begin with a threshold that rejects nothing.
        bins, pairs, resamples = len(edges) + 2, len(self._model_speakers), self._draws.shape[1]
        class_of_trial = np.where(self._is_target, 0, 1)
        rows = 2 * (np.searchsorted(edges, scores, "right") + 1) + class_of_trial
        pair_counts = sparse.csc_array(
            (np.ones(len(scores), np.float32), (rows, self._pair_of_trial)), shape=(2 * bins, pairs)
        )
        pair_losses = np.bincount(
            class_of_trial * pairs + self._pair_of_trial,
            cllr_losses(np.where(self._is_target, scores, -scores)),
            minlength=2 * pairs,
        ).reshape(2, pairs)

        counts, losses = np.zeros((bins, 2, resamples)), np.zeros((2, resamples))
        for block in blocks(pairs, _PAIRS_AT_ONCE):
            repeats = self._repeats(block)
            counts += (pair_counts[:, block] @ repeats).reshape(counts.shape)
            losses += pair_losses[:, block].astype(np.float32) @ repeats
        for lower, upper in itertools.pairwise(counts):  # several times as fast as cumsum along this axis
            upper += lower
        totals = np.where(counts[-1] > 0, counts[-1], np.nan)
        counts /= totals
        miss, false_alarm = counts[:, 0], 1 - counts[:, 1]
        min_dcf = COSTS[MAIN_COST].normalised(miss, false_alarm).min(axis=0)
        return np.column_stack([_crossings(miss, false_alarm), min_dcf, (losses / totals).mean(axis=0)])


def _crossings(miss: Array, false_alarm: Array) -> Array:
    """(resamples,): EERs in percent, from rates that are (thresholds, resamples)."""
    columns = np.arange(miss.shape[1])
    after = np.argmax(miss >= false_alarm, axis=0)
    low, high = miss[after - 1, columns], miss[after, columns]
    shortfall, excess = false_alarm[after - 1, columns] - low, high - false_alarm[after, columns]
    return np.asarray(100 * (low + (high - low) * shortfall / (shortfall + excess)))


def mean_of_samples(samples: Array, weights: Array) -> Array:
    """(sizes, resamples, measures) -> (resamples, measures): Σₛ wₛ xₛ / Σₛ wₛ over the sizes that are not
    NaN in a resample, and NaN if all are."""
    present = np.tensordot(weights, ~np.isnan(samples), axes=1)
    summed = np.tensordot(weights, np.nan_to_num(samples), axes=1)
    return np.asarray(summed / np.where(present > 0, present, np.nan))


def intervals(samples: Array) -> dict[str, list[float]]:
    """Measure -> the 2.5th and 97.5th percentiles of its samples, which are (resamples, MEASURES)."""
    samples = samples[~np.isnan(samples).any(axis=1)]
    if not len(samples):
        return {}
    return {
        measure: np.percentile(column, [2.5, 97.5]).tolist()
        for measure, column in zip(MEASURES, samples.T, strict=True)
    }


def p_value(differences: Array) -> float:
    """Two-sided: 2 (k + 1) / (n + 1), where k of the n resampled differences lie on the rarer side of 0."""
    differences = differences[~np.isnan(differences)]
    rarer = min(int((differences <= 0).sum()), int((differences >= 0).sum()))
    return min(1.0, 2 * (rarer + 1) / (len(differences) + 1))
