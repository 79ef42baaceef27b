"""Detection metrics as f(y_true, y_score). Both arrays are (trials,), and higher scores favour a target."""

from typing import Any

import numpy as np
from scipy import sparse

from sv_tools.api.inputs import ArrayError, numbers, trial_labels
from sv_tools.arrays import Array
from sv_tools.evaluation.metrics import COSTS, MAIN_COST, Cost, Detection

_MAIN = COSTS[MAIN_COST]


def _detection(y_true: Any, y_score: Any) -> Detection:
    scores = numbers(y_score, "y_score", np.float64)
    if sparse.issparse(scores) or scores.shape[1:] not in [(), (1,)]:
        raise ArrayError(f"y_score has the shape {scores.shape}, but must be dense, with one score a trial.")
    return Detection.of(scores.ravel(), trial_labels(y_true, "y_true", len(scores))[1])


def _cost(miss: float, false_alarm: float, prior: float) -> Cost:
    if not (0 < miss < np.inf and 0 < false_alarm < np.inf and 0 < prior < 1):
        raise ArrayError("The costs must be positive, and the prior must lie between 0 and 1.")
    return Cost(miss, false_alarm, prior)


def eer(y_true: Any, y_score: Any, *, hull: bool = False) -> float:
    """The percentage at which P_miss = P_fa: between corners of the ROC, or on its convex hull."""
    detection = _detection(y_true, y_score)
    return detection.hull_eer if hull else detection.eer


def min_dcf(
    y_true: Any,
    y_score: Any,
    *,
    prior: float = _MAIN.prior,
    miss_cost: float = _MAIN.miss,
    false_alarm_cost: float = _MAIN.false_alarm,
) -> float:
    """C_miss π P_miss + C_fa (1 − π) P_fa at the best threshold, over that of the better fixed decision."""
    return _detection(y_true, y_score).min_dcf(_cost(miss_cost, false_alarm_cost, prior))


def actual_dcf(
    y_true: Any,
    y_score: Any,
    *,
    prior: float = _MAIN.prior,
    miss_cost: float = _MAIN.miss,
    false_alarm_cost: float = _MAIN.false_alarm,
) -> float:
    """As `min_dcf`, at Bayes' threshold for natural-log likelihood ratios."""
    return _detection(y_true, y_score).actual_dcf(_cost(miss_cost, false_alarm_cost, prior))


def cllr(y_true: Any, y_score: Any) -> float:
    """½ (mean over targets of log₂(1 + exp(−s)) + mean over non-targets of log₂(1 + exp(s))), for natural-log
    likelihood ratios s."""
    return _detection(y_true, y_score).cllr


def min_cllr(y_true: Any, y_score: Any) -> float:
    """Cllr after the best rising map of the scores."""
    return _detection(y_true, y_score).min_cllr


def det_curve(y_true: Any, y_score: Any) -> tuple[Array, Array, Array]:
    """False-alarm rates, miss rates and thresholds, each (distinct scores + 1,). Rates are fractions, when
    scores from the threshold upward are accepted. The last threshold is infinite."""
    detection = _detection(y_true, y_score)
    thresholds = np.append(np.union1d(detection.targets, detection.impostors), np.inf)
    miss, false_alarm = detection.errors_at(thresholds)
    return false_alarm, miss, thresholds
