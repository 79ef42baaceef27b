"""Detection metrics. Tied scores are one operating point, so the order of trials never matters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import Array, blocks

_SCORES_AT_ONCE = 1 << 15


class Cost(NamedTuple):
    miss: float
    false_alarm: float
    prior: float  # of a target

    @property
    def threshold(self) -> float:
        """Bayes' threshold for natural-log likelihood ratios: log(C_fa (1 − π) / (C_miss π))."""
        return float(np.log(self.false_alarm * (1 - self.prior) / (self.miss * self.prior)))

    def normalised(self, miss: Array | float, false_alarm: Array | float) -> Array:
        """The DCF, C_miss π P_miss + C_fa (1 − π) P_fa, over that of the better fixed decision. The result
        has the rates' shape."""
        miss_weight, false_alarm_weight = self.miss * self.prior, self.false_alarm * (1 - self.prior)
        cost = miss_weight * miss + false_alarm_weight * false_alarm
        return np.asarray(cost / min(miss_weight, false_alarm_weight))


COSTS = {
    "sre10": Cost(1, 1, 0.001),
    "voxceleb": Cost(1, 1, 0.01),
    "sre08": Cost(10, 1, 0.01),
    "voxsrc": Cost(1, 1, 0.05),
}
MAIN_COST = "voxceleb"


def crossing(miss: Array, false_alarm: Array) -> float:
    """The rate, in percent, at which the line through the operating points has equal errors. Both arrays are
    (points,), in order of rising threshold."""
    return 100 * float(np.interp(0, miss - false_alarm, miss))


def cllr_losses(support: Array) -> Array:
    """log₂(1 + exp(−x)) for each x, a natural-log likelihood ratio in favour of the true answer."""
    return np.asarray((np.maximum(-support, 0) + np.log1p(np.exp(-np.abs(support)))) / np.log(2))


def _rates(targets: Array, impostors: Array) -> tuple[Array, Array]:
    miss = np.concatenate([[0], targets.cumsum()]) / targets.sum()
    rejected = np.concatenate([[0], impostors.cumsum()]) / impostors.sum()
    return miss, 1 - rejected


@dataclass(frozen=True)
class Detection:
    """Sorted target and non-target scores."""

    targets: Array
    impostors: Array

    @classmethod
    def of(cls, scores: Array, is_target: Array) -> Detection:
        """Both arrays are (trials,), and both classes must occur."""
        targets, impostors = scores[is_target], scores[~is_target]
        targets.sort()
        impostors.sort()
        return cls(targets, impostors)

    @cached_property
    def bins(self) -> tuple[Array, Array]:
        """Counts of targets and of non-targets below, at and between the distinct scores of the rarer class.
        Both are (bins,), and no bin is empty."""
        edges = np.unique(min(self.targets, self.impostors, key=len))

        def counts(scores: Array) -> Array:
            cuts = np.column_stack([np.searchsorted(scores, edges), np.searchsorted(scores, edges, "right")])
            return np.asarray(np.diff(cuts.ravel(), prepend=0, append=len(scores)))

        targets, impostors = counts(self.targets), counts(self.impostors)
        filled = targets + impostors > 0
        return targets[filled], impostors[filled]

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        """Miss and false-alarm rates at each corner of the ROC. Both are (bins + 1,)."""
        return _rates(*self.bins)

    @cached_property
    def hull(self) -> tuple[Array, Array]:
        """The bins, merged until the share of targets rises throughout: the edges of the ROC's convex
        hull."""
        from scipy.optimize import isotonic_regression  # slow to import, and `verify` does not need it

        targets, impostors = self.bins
        totals = targets + impostors
        starts = isotonic_regression(targets / totals, weights=totals).blocks[:-1]
        return np.add.reduceat(targets, starts), np.add.reduceat(impostors, starts)

    @property
    def eer(self) -> float:
        """The percentage at which P_miss = P_fa, interpolated between corners of the ROC."""
        return crossing(*self.curve)

    @property
    def hull_eer(self) -> float:
        """The same, on the ROC's convex hull."""
        return crossing(*_rates(*self.hull))

    def min_dcf(self, cost: Cost) -> float:
        """The normalised DCF at the best threshold."""
        return float(cost.normalised(*_rates(*self.hull)).min())

    def errors_at(self, threshold: Array | float) -> tuple[Array, Array]:
        """Miss and false-alarm rates, in the threshold's shape, when scores from it upward are accepted."""
        miss = np.searchsorted(self.targets, threshold) / len(self.targets)
        rejected = np.searchsorted(self.impostors, threshold) / len(self.impostors)
        return np.asarray(miss), np.asarray(1 - rejected)

    def actual_dcf(self, cost: Cost) -> float:
        """The normalised DCF at Bayes' threshold."""
        return float(cost.normalised(*self.errors_at(cost.threshold)))

    @property
    def cllr(self) -> float:
        """½ (mean over targets of log₂(1 + exp(−s)) + mean over non-targets of log₂(1 + exp(s)))."""

        def mean_loss(scores: Array, sign: int) -> float:
            parts = blocks(len(scores), _SCORES_AT_ONCE)
            return sum(float(cllr_losses(sign * scores[part]).sum()) for part in parts) / len(scores)

        return (mean_loss(self.targets, 1) + mean_loss(self.impostors, -1)) / 2

    @property
    def min_cllr(self) -> float:
        """Cllr after the best rising map of scores: ½ Σ (t log₂((t + n) / t) + n log₂((t + n) / n)) over the
        hull's edges, which hold the shares t of the targets and n of the non-targets."""
        targets, impostors = (counts / counts.sum() for counts in self.hull)
        both = targets + impostors

        def loss(shares: Array) -> float:
            held = shares > 0
            return float(shares[held] @ np.log2(both[held] / shares[held]))

        return (loss(targets) + loss(impostors)) / 2
