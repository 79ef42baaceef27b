"""Detection metrics. Tied scores are one operating point, so the order of trials never matters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sv_tools.arrays import Array, blocks


class Cost(NamedTuple):
    miss: float
    false_alarm: float
    prior: float

    @property
    def threshold(self) -> float:
        """Bayes' threshold for natural-log likelihood ratios."""
        return float(np.log(self.false_alarm * (1 - self.prior) / (self.miss * self.prior)))

    def normalised(self, miss: Array | float, false_alarm: Array | float) -> Array:
        a, b = self.miss * self.prior, self.false_alarm * (1 - self.prior)
        return np.asarray((a * miss + b * false_alarm) / min(a, b))


COSTS = {
    "sre10": Cost(1, 1, 0.001),
    "voxceleb": Cost(1, 1, 0.01),
    "sre08": Cost(10, 1, 0.01),
    "voxsrc": Cost(1, 1, 0.05),
}
MAIN_COST = "voxceleb"


def crossing(miss: Array, false_alarm: Array) -> float:
    """The rate, in percent, at which the line through the operating points has equal errors."""
    return 100 * float(np.interp(0, miss - false_alarm, miss))


def _rates(targets: Array, impostors: Array) -> tuple[Array, Array]:
    return np.r_[0, targets.cumsum()] / targets.sum(), 1 - np.r_[0, impostors.cumsum()] / impostors.sum()


def pool_adjacent_violators(targets: Array, impostors: Array) -> tuple[Array, Array]:
    """Merge neighbouring bins until the share of targets rises throughout: the ROC's convex hull."""
    while len(targets) > 1:
        rises = targets[1:] * impostors[:-1] > targets[:-1] * impostors[1:]
        if rises.all():
            break
        starts = np.flatnonzero(np.r_[True, rises])
        targets, impostors = np.add.reduceat(targets, starts), np.add.reduceat(impostors, starts)
    return targets, impostors


@dataclass(frozen=True)
class Detection:
    """Sorted target and non-target scores."""

    targets: Array
    impostors: Array

    @classmethod
    def of(cls, scores: Array, is_target: Array) -> "Detection":
        targets, impostors = scores[is_target], scores[~is_target]
        targets.sort()
        impostors.sort()
        return cls(targets, impostors)

    @cached_property
    def bins(self) -> tuple[Array, Array]:
        """Targets and non-targets below, at and between the distinct scores of the rarer class."""
        rarer = min(self.targets, self.impostors, key=len)
        edges = rarer[np.r_[True, rarer[1:] != rarer[:-1]]]

        def counts(scores: Array) -> Array:
            cuts = np.column_stack([np.searchsorted(scores, edges), np.searchsorted(scores, edges, "right")])
            return np.asarray(np.diff(np.r_[0, cuts.ravel(), len(scores)]))

        targets, impostors = counts(self.targets), counts(self.impostors)
        filled = targets + impostors > 0
        return targets[filled], impostors[filled]

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        """Miss and false-alarm rates at each corner of the ROC."""
        return _rates(*self.bins)

    @cached_property
    def hull(self) -> tuple[Array, Array]:
        return pool_adjacent_violators(*self.bins)

    @property
    def eer(self) -> float:
        return crossing(*self.curve)

    @property
    def hull_eer(self) -> float:
        return crossing(*_rates(*self.hull))

    def min_dcf(self, cost: Cost) -> float:
        return float(cost.normalised(*_rates(*self.hull)).min())

    def errors_at(self, threshold: Array | float) -> tuple[Array, Array]:
        """Miss and false-alarm rates when scores from the threshold up are accepted."""
        miss, rejected = (
            np.searchsorted(scores, threshold) / len(scores) for scores in (self.targets, self.impostors)
        )
        return np.asarray(miss), np.asarray(1 - rejected)

    def actual_dcf(self, cost: Cost) -> float:
        return float(cost.normalised(*self.errors_at(cost.threshold)))

    @property
    def cllr(self) -> float:
        def mean_loss(scores: Array, sign: int) -> float:
            parts = (sign * scores[part] for part in blocks(len(scores), 1 << 15))
            return sum(float((np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))).sum()) for x in parts) / len(
                scores
            )

        return (mean_loss(self.targets, -1) + mean_loss(self.impostors, 1)) / float(np.log(4))

    @property
    def min_cllr(self) -> float:
        shares = [counts / counts.sum() for counts in self.hull]
        total = shares[0] + shares[1]
        return sum(float(own[own > 0] @ np.log2(total[own > 0] / own[own > 0])) for own in shares) / 2

    def summary(self, costs: Mapping[str, Cost] = COSTS) -> dict[str, Any]:
        return {
            "targets": len(self.targets),
            "nontargets": len(self.impostors),
            "eer": self.eer,
            "hull_eer": self.hull_eer,
            "min_dcf": self.min_dcf(COSTS[MAIN_COST]),
            "actual_dcf": self.actual_dcf(COSTS[MAIN_COST]),
            "cllr": self.cllr,
            "min_cllr": self.min_cllr,
            "costs": {
                name: {**cost._asdict(), "min_dcf": self.min_dcf(cost), "actual_dcf": self.actual_dcf(cost)}
                for name, cost in costs.items()
            },
        }
