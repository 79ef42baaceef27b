"""How large and how small a likelihood ratio the validation data can support."""

import numpy as np

from sv_tools.arrays import Array
from sv_tools.evaluation.metrics import Detection

_MARGIN = 0.7  # nats
_LEAST_BOUND = 0.2  # so that the ratios of a useless system keep their order too


def ratio_bounds(detection: Detection, target_speakers: int, impostor_pairs: int) -> tuple[float, float]:
    """Empirical lower and upper bounds, as natural logarithms.

    A ratio is supported while deciding at that threshold would still beat ignoring the evidence, even had
    one more speaker, or one more pair of speakers, misled entirely. Speakers are counted, not trials,
    because one speaker's trials are not independent.
    """
    steps = np.arange(0, 25, 0.01)
    limits = []
    for thresholds in (-steps, steps):
        miss, false_alarm = detection.errors_at(thresholds)
        miss = miss + (1 - miss) / (target_speakers + 1)
        false_alarm = false_alarm + (1 - false_alarm) / (impostor_pairs + 1)
        useful = miss + np.exp(thresholds) * false_alarm <= np.minimum(1, np.exp(thresholds))
        limits.append(float(thresholds[max(int(np.argmin(useful)) - 1, 0)]))
    return limits[0], limits[1]


def supporting_pairs(speakers: int, pairs_tried: int) -> int:
    """The pairs of different speakers that a bound may count on.

    They are those that ten folds of two genders give, and at least one a speaker. Fewer folds try more
    pairs, but of the same people, so they support no more.
    """
    in_ten_folds = speakers * (speakers - 20) // 40
    return max(speakers, min(in_ten_folds, pairs_tried))


def squeezed(ratios: Array, low: float, high: float) -> Array:
    """Log ratios brought within their bounds, in the same order.

    Beyond a knee k just inside a bound, k + t becomes k + m t / (m + t), where m is the margin to the bound.
    """
    result = ratios.copy()
    for sign, bound in [(1, max(high, _LEAST_BOUND)), (-1, max(-low, _LEAST_BOUND))]:
        margin = min(_MARGIN, bound / 2)
        knee = bound - margin
        beyond = sign * ratios > knee
        excess = sign * ratios[beyond] - knee
        result[beyond] = sign * (knee + margin * excess / (margin + excess))
    return result
