"""Applying a saved fusion, once the new trials are seen to behave like those that it learnt from."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.arrays import Array
from sv_tools.backend.calibration import Evidence
from sv_tools.errors import InputError, some
from sv_tools.evaluation.bounds import squeezed
from sv_tools.formats import store
from sv_tools.formats.calibrators import read_calibrator
from sv_tools.formats.trials import Scores
from sv_tools.stages.common.fusion import enrolment_sizes, evidence_of

log = logging.getLogger(__name__)

_LEVELS = np.linspace(0, 1, 101)
_TOLERANCE = 0.12  # of the largest gap between two distribution functions, beyond chance
_CHANCE = 1.2  # over the root of the number of independent trials
_MOST_TARGETS = 0.55  # where their share is not known; balanced lists have a half
type Quantiles = Mapping[str, Sequence[Sequence[float]]]  # enrolment size -> of the targets, and of the rest


def _by_size(evidence: Evidence) -> dict[int, Array]:
    """Enrolment size -> its trials that have a score."""
    sizes = np.where(np.isnan(evidence.scores).all(axis=1), 0, evidence.sides[:, 0]).astype(int)
    return {int(size): sizes == size for size in np.unique(sizes) if size}


def ratio_quantiles(evidence: Evidence, ratios: Array, is_target: Array) -> Quantiles:
    return {
        str(size): [
            np.quantile(ratios[chosen & in_class], _LEVELS).tolist() for in_class in (is_target, ~is_target)
        ]
        for size, chosen in _by_size(evidence).items()
        if 0 < is_target[chosen].sum() < chosen.sum()
    }


def _misfit(quantiles: Quantiles, evidence: Evidence, ratios: Array, target_shares: Array) -> float:
    """Kolmogorov's distance from the ratios to the nearest mixture of the learnt target and non-target
    ratios."""
    by_size = _by_size(evidence)
    scored = np.sort(ratios[np.any(list(by_size.values()), axis=0)])
    points = np.unique(np.quantile(scored, _LEVELS, method="nearest"))
    targets, others = np.zeros((2, len(points)))
    for size, chosen in by_size.items():
        learnt = quantiles[min(quantiles, key=lambda known: abs(np.log(int(known) / size)))]
        targets += np.interp(points, learnt[0], _LEVELS) * chosen.sum() / len(scored)
        others += np.interp(points, learnt[1], _LEVELS) * chosen.sum() / len(scored)
    expected = np.outer(target_shares, targets) + np.outer(1 - target_shares, others)
    below, up_to = (np.searchsorted(scored, points, side) / len(scored) for side in ("left", "right"))
    return float(np.maximum(expected - below, up_to - expected).max(axis=1).min())


def _mismatch(
    path: Path,
    quantiles: Quantiles,
    evidence: Evidence,
    ratios: Array,
    trials: pl.DataFrame,
    targets: int | None,
) -> str:
    """How the scores differ from those that the fusion learnt from; empty if they do not."""
    if not _by_size(evidence) or not quantiles:
        return ""
    shares = np.linspace(0, _MOST_TARGETS, 23) if targets is None else np.array([targets / len(ratios)])
    independent = max(trials["model"].n_unique(), trials["side"].n_unique())
    misfit, allowed = (
        _misfit(quantiles, evidence, ratios, shares),
        _TOLERANCE + _CHANCE / np.sqrt(independent),
    )
    if misfit <= allowed:
        return ""
    return (
        f"These scores are not distributed like those that {path} learnt from ({100 * misfit:.1f}% of them "
        f"are out of place, and {100 * allowed:.1f}% may be), so its ratios would mislead. The data or the "
        "systems differ."
    )


def apply_saved_fusion(
    path: Path, systems: Sequence[Scores], targets: int | None, allow_mismatch: bool
) -> tuple[Array, dict[str, bool]]:
    """Log-likelihood ratios for the first file's trials, and for their record, whether they are `calibrated`
    and whether they are `mismatched`.

    `targets` is the number of target trials, if the scores' record gives it.
    """
    record = store.read_record(path, "fusion")
    names, given = record.details["systems"], {system.path.stem: system for system in systems}
    if len(names) != len(systems):
        raise InputError(
            f"{path} combines {len(names)} systems ({some(names)}), and {len(systems)} are given. "
            "Give the same systems."
        )
    ordered = [given[name] for name in names] if sorted(given) == sorted(names) else systems
    calibrator = read_calibrator(path, record)
    for system, (_, enrolment, test, sides) in zip(ordered, calibrator.low < calibrator.high, strict=True):
        if ((enrolment or test) and not system.amounts) or (sides and not enrolment_sizes(systems)):
            raise InputError(
                f"{system.path} lacks its record of the amounts of speech, which the fusion uses. "
                f"Copy .{system.path.name}.json with it, or score again."
            )
    evidence = evidence_of(ordered, systems[0].frame)
    ratios = calibrator(evidence)
    if "quantiles" not in record.details:
        log.warning(
            "%s is from an earlier release, and lacks the checks and bounds for new data. Its ratios are not "
            "shown as calibrated. Run train-fusion again.",
            path,
        )
        return ratios, {"calibrated": False}
    if mismatch := _mismatch(path, record.details["quantiles"], evidence, ratios, systems[0].frame, targets):
        if not allow_mismatch:
            raise InputError(
                f"{mismatch} Run train-fusion on trials like these, or calibrate by folds with --protocol."
            )
        log.warning("%s Cllr and actDCF measure the harm.", mismatch)
    return squeezed(ratios, *record.details["bounds"]), {"calibrated": True, "mismatched": bool(mismatch)}
