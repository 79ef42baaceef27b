"""Intervals by resampling speakers, whose trials are not independent of one another."""

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, blocks
from sv_tools.evaluation.metrics import COSTS, MAIN_COST, Detection, crossing

MEASURES = ("eer", "min_dcf", "cllr")
_BINS = 1000


class SpeakerBootstrap:
    """Draws speakers with replacement. A trial then counts once for each draw of its one speaker, or
    for each pair of draws of its two. Every system meets the same draws, so comparisons are paired."""

    def __init__(self, model_speakers: Array, test_speakers: Array, is_target: Array, resamples: int) -> None:
        count = int(max(model_speakers.max(), test_speakers.max())) + 1
        pairs, self._pair = np.unique(
            model_speakers.astype(np.int64) * count + test_speakers, return_inverse=True
        )
        present, members = np.unique([pairs // count, pairs % count], return_inverse=True)
        self._first, self._second = members.reshape(2, -1)
        chances = np.full(len(present), 1 / len(present))
        self._draws = (
            np.random.default_rng(0).multinomial(len(present), chances, resamples).T.astype(np.float32)
        )
        self._is_target = is_target

    def samples(self, scores: Array, detection: Detection) -> Array:
        """Resamples × MEASURES, NaN where a resample lacks a class. Thresholds are 1,000 quantiles of the
        targets."""
        targets = detection.targets
        quantiles = targets[np.linspace(0, len(targets) - 1, min(len(targets), _BINS)).astype(int)]
        edges = np.unique(np.r_[quantiles, np.nextafter(quantiles, np.inf)])
        width = len(edges) + 2  # a row of each class's tally holds its summed Cllr loss
        base = np.where(self._is_target, 0, width)
        losses = np.logaddexp(0, np.where(self._is_target, -scores, scores)) / np.log(2)
        rows = np.r_[base + np.searchsorted(edges, scores, "right"), base + width - 1]
        values = np.r_[np.ones(len(scores)), losses].astype(np.float32)
        tally = sparse.csc_array(
            (values, (rows, np.tile(self._pair, 2))), shape=(2 * width, len(self._first))
        )
        totals = np.zeros((2 * width, self._draws.shape[1]))
        for part in blocks(len(self._first), 1 << 14):
            first, second = self._first[part], self._second[part]
            totals += tally[:, part] @ (
                self._draws[first] * np.where((first == second)[:, None], 1, self._draws[second])
            )
        results = np.full((totals.shape[1], len(MEASURES)), np.nan)
        for result, total in zip(results, totals.T.reshape(-1, 2, width), strict=True):
            sizes = total[:, :-1].sum(axis=1)
            if sizes.all():
                miss, rejected = np.pad(total[:, :-1].cumsum(axis=1), ((0, 0), (1, 0))) / sizes[:, None]
                result[:] = (
                    crossing(miss, 1 - rejected),
                    COSTS[MAIN_COST].normalised(miss, 1 - rejected).min(),
                    (total[:, -1] / sizes).mean(),
                )
        return results


def intervals(samples: Array) -> dict[str, list[float]]:
    """The middle 95% of each measure's samples."""
    samples = samples[~np.isnan(samples[:, 0])]
    return (
        dict(zip(MEASURES, np.percentile(samples, [2.5, 97.5], axis=0).T.tolist(), strict=True))
        if len(samples)
        else {}
    )


def p_value(differences: Array) -> float:
    """Two-sided: how often the resampled difference lies on the rarer side of zero."""
    differences = differences[~np.isnan(differences)]
    return min(
        1.0,
        2 * (min(int((differences <= 0).sum()), int((differences >= 0).sum())) + 1) / (len(differences) + 1),
    )
