"""Trial scores, with Z-, T- and S-norm from background cohorts."""

from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array, blocks
from sv_tools.backend.models import Models
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError

COHORT_SIZE = 2000
_SCORES_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Normalisation:
    kind: str  # none, z, t or s
    top: int | None = None  # use only this many of the highest cohort scores
    eccentricity: float = 0.0  # deviations taken off a score for each unit of it beyond the cohort's mean


@dataclass(frozen=True)
class Cohorts:
    models: Array  # which of the models are background speakers', for T-norm
    vectors: Vectors
    # Rows of `vectors` in order of content hash, so that the first are a random draw, for Z-norm.
    background: Array


@dataclass(frozen=True)
class Moments:
    mean: Array
    deviation: Array


def _moments(norm: Normalisation, scores: Array) -> Moments:
    """Of each row's cohort scores, or of its highest."""
    if scores.shape[1] < 3:
        raise InputError(
            f"{norm.kind.upper()}-norm needs a cohort of three or more. "
            "Add background sides, or train with a cohort."
        )
    if norm.top is not None and (top := min(norm.top, max(scores.shape[1] // 2, 3))) < scores.shape[1]:
        scores = np.partition(scores, -top, axis=1)[:, -top:]
    return Moments(scores.mean(axis=1, dtype=float), np.maximum(scores.std(axis=1, dtype=float), 1e-9))


def _with_eccentricity(norm: Normalisation, moments: Moments, own: Array, cohort: Array) -> Moments:
    """Moments that give (score − μ) / σ − κ (e − ē), for eccentricities e (rows,) and the cohort's mean ē.

    A likelihood ratio asks how near two sides lie, x·y − (x² + y²) / 2, and a kernel has only the first
    term. By that alone, a side with extreme habits matches everyone who leans the same way.
    """
    excess = own - cohort.mean(dtype=float)
    return Moments(moments.mean + moments.deviation * norm.eccentricity * excess, moments.deviation)


def model_moments(norm: Normalisation, models: Models, chosen: Array, cohorts: Cohorts) -> Moments | None:
    """For Z-norm: how the chosen models score background sides."""
    if norm.kind not in ("z", "s"):
        return None
    rows = cohorts.background[:COHORT_SIZE]
    moments = _moments(norm, models.scores(cohorts.vectors, rows, chosen))
    return _with_eccentricity(
        norm, moments, models.eccentricities(chosen), cohorts.vectors.eccentricities[rows]
    )


def side_moments(
    norm: Normalisation, models: Models, cohort: Array, vectors: Vectors, tests: Array
) -> Moments | None:
    """For T-norm: how the cohort's models score the test sides."""
    if norm.kind not in ("t", "s"):
        return None
    moments = _moments(norm, models.scores(vectors, tests, cohort).T)
    return _with_eccentricity(norm, moments, vectors.eccentricities[tests], models.eccentricities(cohort))


def normalisation(*moments: Moments | None) -> tuple[Array | float, Array | float]:
    """(a, b) such that the normalised score is a × score + b: the mean of (score − μ) / σ over the
    moments."""
    given = [m for m in moments if m is not None]
    if not given:
        return 1.0, 0.0
    slope, offset = sum(1 / m.deviation for m in given), -sum(m.mean / m.deviation for m in given)
    return slope / len(given), offset / len(given)


def _at(moments: Moments | None, index: Array) -> Moments | None:
    return moments and Moments(moments.mean[index], moments.deviation[index])


def _test_moments(
    norm: Normalisation, models: Models, cohort: Array, vectors: Vectors, tests: Array
) -> Moments | None:
    parts = [
        moments
        for part in blocks(len(tests), _SCORES_AT_ONCE // max(len(cohort), 1))
        if (moments := side_moments(norm, models, cohort, vectors, tests[part]))
    ]
    if not parts:
        return None
    return Moments(
        np.concatenate([part.mean for part in parts]), np.concatenate([part.deviation for part in parts])
    )


def score_trials(
    norm: Normalisation,
    models: Models,
    cohorts: Cohorts,
    vectors: Vectors,
    trial_models: Array,
    trial_rows: Array,
) -> Array:
    """The normalised score of model `trial_models[i]` on row `trial_rows[i]` of `vectors`, for each trial
    i."""
    tests, test_of_trial = np.unique(trial_rows, return_inverse=True)
    order = np.argsort(trial_models, kind="stable")
    used, starts = np.unique(trial_models[order], return_index=True)
    starts = np.append(starts, len(order))
    by_test = _test_moments(norm, models, cohorts.models, vectors, tests)
    scores = np.zeros(len(order))
    for part in blocks(len(used), int(np.clip(_SCORES_AT_ONCE // max(len(tests), 1), 1, 1024))):
        trials = order[starts[part.start] : starts[part.stop]]
        model = np.searchsorted(used[part], trial_models[trials])
        seen, column = np.unique(test_of_trial[trials], return_inverse=True)
        raw = models.scores(vectors, tests[seen], used[part])[model, column]
        by_model = model_moments(norm, models, used[part], cohorts)
        slope, offset = normalisation(_at(by_model, model), _at(by_test, test_of_trial[trials]))
        scores[trials] = slope * raw + offset
    return scores
