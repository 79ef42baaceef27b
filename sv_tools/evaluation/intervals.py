"""Intervals by resampling speakers, whose trials are not independent of one another."""

from typing import Literal

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, blocks
from sv_tools.evaluation.metrics import COSTS, MAIN_COST, Detection, cllr_losses, crossing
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

    def _totals(self, rows: Array, values: Array, pairs: Array, height: int) -> Array:
        """(resamples, height): the values summed by row, each counted as often as its pair of speakers."""
        tally = sparse.csc_array((values, (rows, pairs)), shape=(height, len(self._model_speakers)))
        totals = np.zeros((self._draws.shape[1], height))
        for block in blocks(len(self._model_speakers), _PAIRS_AT_ONCE):
            models, tests = self._model_speakers[block], self._test_speakers[block]
            repeats = self._draws[tests]
            repeats[models == tests] = 1
            repeats *= self._draws[models]
            totals += (tally[:, block] @ repeats).T
        return totals

    def samples(self, scores: Array, detection: Detection) -> Array:
        """(resamples, MEASURES), with NaN where a resample lacks a class.

        `scores` is (trials,), and `detection` holds the same scores sorted. Thresholds lie at, and just
        above, 1,000 quantiles of the targets.
        """
        targets = detection.targets
        quantiles = targets[np.linspace(0, len(targets) - 1, min(len(targets), _QUANTILES)).astype(int)]
        edges = np.unique(np.concatenate([quantiles, np.nextafter(quantiles, np.inf)]))
        # Each class has a row for each bin of scores, and then one for its summed Cllr loss.
        bins = len(edges) + 1
        first_row = np.where(self._is_target, 0, bins + 1)
        losses = cllr_losses(np.where(self._is_target, scores, -scores))
        totals = self._totals(
            rows=np.concatenate([first_row + np.searchsorted(edges, scores, "right"), first_row + bins]),
            values=np.concatenate([np.ones(len(scores)), losses], dtype=np.float32),
            pairs=np.tile(self._pair_of_trial, 2),
            height=2 * (bins + 1),
        ).reshape(-1, 2, bins + 1)
        results = np.full((len(totals), len(MEASURES)), np.nan)
        below = np.zeros((2, bins + 1))  # by class: the trials under each threshold
        for result, total in zip(results, totals, strict=True):
            np.cumsum(total[:, :bins], axis=1, out=below[:, 1:])
            target_count, impostor_count = below[:, -1]
            if target_count and impostor_count:
                miss, false_alarm = below[0] / target_count, 1 - below[1] / impostor_count
                result[:] = (
                    crossing(miss, false_alarm),
                    COSTS[MAIN_COST].normalised(miss, false_alarm).min(),
                    (total[0, bins] / target_count + total[1, bins] / impostor_count) / 2,
                )
        return results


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
