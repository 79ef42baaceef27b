"""How large and how small a likelihood ratio the validation data can support."""

import numpy as np

from sv_tools.evaluation.metrics import Detection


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
