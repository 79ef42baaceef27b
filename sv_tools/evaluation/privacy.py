"""How much an attacker's scores disclose: linkability, and ZEBRA's two measures."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import exprel

from sv_tools.evaluation.metrics import Detection

_TARGETS_A_BIN, _MOST_BINS = 10, 100  # as in VoicePrivacy's evaluation
_TAG_LIMITS = {"0": 0, "A": 1, "B": 2, "C": 4, "D": 5, "E": 6, "F": np.inf}


def linkability(detection: Detection) -> float:
    """Gomez-Barrero et al.'s D_sys at even prior odds, from 0 to 1: Σ t max(0, (t − n) / (t + n)), over
    equally wide bins of scores that hold the shares t of the targets and n of the non-targets.

    Unlike the other measures, it sees targets that differ from non-targets only in their spread.
    """
    classes = (detection.targets, detection.impostors)
    span = min(scores[0] for scores in classes), max(scores[-1] for scores in classes)
    count = int(np.clip(len(detection.targets) // _TARGETS_A_BIN, 2, _MOST_BINS))
    targets, impostors = (
        np.histogram(scores.astype(float), count, span)[0] / len(scores) for scores in classes
    )
    linking = targets > impostors
    targets, impostors = targets[linking], impostors[linking]
    return float(targets @ ((targets - impostors) / (targets + impostors)))


def expected_disclosure(detection: Detection) -> float:
    """ZEBRA's D_ECE in bits, from 0 to 1 / (2 ln 2): by how much the best rising calibration of the scores
    lowers the cross-entropy, averaged over all priors.

    The integral comes to (1 − Σ t n ln(t / n) / (t − n)) / (2 ln 2), over the edges of the ROC's convex hull,
    which hold the shares t of the targets and n of the non-targets.
    """
    targets, impostors = (counts / counts.sum() for counts in detection.hull)
    mixed = (targets > 0) & (impostors > 0)
    hidden = (targets[mixed] / exprel(np.log(targets[mixed] / impostors[mixed]))).sum()
    return max(float(1 - hidden), 0.0) / float(2 * np.log(2))


def worst_case_disclosure(detection: Detection) -> float:
    """ZEBRA's largest |log₁₀ LR| of any trial, under the best rising calibration.

    By Laplace's rule of succession, a target and a non-target are added beyond each end of the scores. That
    keeps the ratios finite, and so the number of trials limits them.
    """
    if len(detection.hull[0]) == 1:  # the scores say nothing, and only the added trials would
        return 0.0
    targets, impostors = detection.bins
    totals = np.r_[2, targets + impostors, 2]
    shares = isotonic_regression(np.r_[1, targets, 1] / totals, weights=totals).x[1:-1]
    return float(np.abs(np.log10(shares / (1 - shares) * impostors.sum() / targets.sum())).max())


def disclosure_tag(worst_case: float) -> str:
    """ZEBRA's category, from 0 for no disclosure to F for odds of over a million to one."""
    return next(tag for tag, limit in _TAG_LIMITS.items() if worst_case <= limit)
