"""Trial scores, with Z-, T- and S-norm from background cohorts."""

from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array, Arrays, Mapper, blocks, joined, serial
from sv_tools.backend.models import Models
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError
from sv_tools.settings import Scoring

COHORT_SIZE = 2000
_SCORES_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Cohorts:
    models: Array  # which of the models are background speakers', for T-norm
    vectors: Vectors
    background: (
        Array  # rows of `vectors` in order of content hash, so that the first are a random draw, for Z-norm
    )


@dataclass(frozen=True)
class Moments:
    mean: Array
    deviation: Array


def _moments(options: Scoring, scores: Array) -> Moments:
    """Of each row's cohort scores, or of its highest."""
    if scores.shape[1] < 3:
        raise InputError(
            f"--norm={options.norm} needs a cohort of three or more. "
            "Add background sides, or train with --cohort."
        )
    if options.top is not None and (top := min(options.top, max(scores.shape[1] // 2, 3))) < scores.shape[1]:
        scores = np.partition(scores, -top, axis=1)[:, -top:]
    return Moments(scores.mean(axis=1, dtype=float), np.maximum(scores.std(axis=1, dtype=float), 1e-9))


def model_moments(options: Scoring, models: Models, chosen: Array, cohorts: Cohorts) -> Moments | None:
    """For Z-norm: how the chosen models score background sides."""
    if options.norm not in "zs":
        return None
    return _moments(options, models.scores(cohorts.vectors, cohorts.background[:COHORT_SIZE], chosen))


def side_moments(
    options: Scoring, models: Models, cohort: Array, vectors: Vectors, tests: Array
) -> Moments | None:
    """For T-norm: how the cohort's models score the test sides."""
    if options.norm not in "ts":
        return None
    return _moments(options, models.scores(vectors, tests, cohort).T)


def normalisation(*moments: Moments | None) -> tuple[Array | float, Array | float]:
    """(a, b) such that the normalised score is a × score + b: the mean of the standardised scores."""
    given = [m for m in moments if m is not None]
    if not given:
        return 1.0, 0.0
    return np.mean([1 / m.deviation for m in given], axis=0), -np.mean(
        [m.mean / m.deviation for m in given], axis=0
    )


def _at(moments: Moments | None, index: Array) -> Moments | None:
    return moments and Moments(moments.mean[index], moments.deviation[index])


def score_trials(
    options: Scoring,
    models: Models,
    cohorts: Cohorts,
    vectors: Vectors,
    trial_models: Array,
    trial_rows: Array,
    mapper: Mapper = serial,
) -> Array:
    """A score for each (model, row of `vectors`)."""
    tests, test_of_trial = np.unique(trial_rows, return_inverse=True)
    order = np.argsort(trial_models, kind="stable")
    used, starts = np.unique(trial_models[order], return_index=True)
    starts = np.r_[starts, len(order)]

    def of_tests(part: slice) -> Arrays:
        return vars(side_moments(options, models, cohorts.models, vectors, tests[part]))

    by_test = None
    if options.norm in "ts" and len(tests):
        by_test = Moments(
            **joined(mapper(of_tests, blocks(len(tests), _SCORES_AT_ONCE // max(len(cohorts.models), 1))))
        )

    def of_models(part: slice) -> Arrays:
        trials = order[starts[part.start] : starts[part.stop]]
        model = np.searchsorted(used[part], trial_models[trials])
        seen, column = np.unique(test_of_trial[trials], return_inverse=True)
        raw = models.scores(vectors, tests[seen], used[part])[model, column]
        by_model = model_moments(options, models, used[part], cohorts)
        slope, offset = normalisation(_at(by_model, model), _at(by_test, test_of_trial[trials]))
        return {"scores": slope * raw + offset}

    scores = np.zeros(len(order))
    if len(order):
        scores[order] = joined(
            mapper(of_models, blocks(len(used), min(max(_SCORES_AT_ONCE // len(tests), 1), 1024)))
        )["scores"]
    return scores
