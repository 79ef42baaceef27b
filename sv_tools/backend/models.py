"""Linear speaker models, and the trainers that make them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, reciprocal
from sv_tools.backend import svm
from sv_tools.backend.nap import Projection
from sv_tools.backend.products import combine
from sv_tools.backend.svm import Enrolment
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError


@dataclass(frozen=True)
class Models:
    """score(m, x) = Σ_i coefficients[m, i] k(support[i], x) + bias[m]."""

    coefficients: Matrix
    bias: Array
    support: Vectors

    def scores(self, tests: Vectors, rows: Array | None = None, models: Array | None = None) -> Array:
        chosen = slice(None) if models is None else models
        return np.asarray(
            self.support.similarities(self.coefficients[chosen], tests, rows)
            + self.bias[chosen, None].astype(np.float32)
        )

    def eccentricities(self, models: Array) -> Array:
        """(models,): the mean over each one's enrolment sides, weighted by their coefficients."""
        enrolled = sparse.csr_array(self.coefficients[models]).maximum(0)
        return np.asarray(enrolled @ self.support.eccentricities * reciprocal(enrolled.sum(axis=1)))

    @classmethod
    def of_weights(cls, weights: Matrix, bias: Array) -> Models:
        count = weights.shape[0]
        support = Vectors(
            [str(index) for index in range(count)], weights, np.ones(count), np.zeros(count, np.int64)
        )
        return cls(sparse.eye_array(count, format="csr"), bias, support)


def _by_liblinear(
    vectors: Vectors, enrolments: Sequence[Enrolment], background: Array, cost: float
) -> Models | None:
    if vectors.correction:
        raise InputError("liblinear cannot take a projection in factored form. Choose another solver.")
    weights = np.zeros((len(enrolments), vectors.matrix.shape[1]), np.float32)
    bias = np.zeros(len(enrolments))
    for index, enrolment in enumerate(enrolments):
        if len(enrolment.rows):
            solved = svm.solve_with_liblinear(vectors, enrolment, background, cost)
            if solved is None:
                return None
            weights[index], bias[index] = solved
    return Models.of_weights(weights, bias)


def train_svms(
    vectors: Vectors,
    enrolments: Sequence[Enrolment],
    background: Array,
    cost: float,
    solver: str | None = None,
) -> Models:
    """For each enrolment, the w and b that minimise (‖w‖² + b²) / 2 + cost Σ_i max(0, 1 − y_i (w·x_i + b)).

    Enrolment rows that are also in the background count for the speaker and not against.
    """
    solver = solver or svm.choose_solver(vectors, len(enrolments))
    if solver == "liblinear" and (models := _by_liblinear(vectors, enrolments, background, cost)):
        return models
    if solver == "gram":
        _ = vectors.gram
    coefficients = svm.solve(vectors, enrolments, background, cost, coarse=solver == "coarse-gram")
    return Models(coefficients, coefficients.sum(axis=1), vectors)


def _pooling(enrolments: Sequence[Array], width: int) -> Matrix:
    return svm.coefficient_matrix(enrolments, [np.ones(len(rows)) for rows in enrolments], width)


def train_means(vectors: Vectors, enrolments: Sequence[Enrolment]) -> Models:
    """w = Σ_i x_i / ‖Σ_i x_i‖ over each enrolment: with unit-length tests, cosine scoring."""

    def squared_length(rows: Array) -> float:
        if len(rows) < 2:
            return float(vectors.lengths[rows].sum())
        return float(
            (vectors.gram[np.ix_(rows, rows)] if vectors.has_gram else vectors.take(rows).gram).sum()
        )

    members = [enrolment.rows for enrolment in enrolments]
    scales = reciprocal(np.sqrt(np.maximum([squared_length(rows) for rows in members], 0)))
    values = [np.full(len(rows), scale) for rows, scale in zip(members, scales, strict=True)]
    return Models(svm.coefficient_matrix(members, values, len(vectors.ids)), np.zeros(len(members)), vectors)


def train_llrs(
    tallies: Vectors, enrolments: Sequence[Enrolment], background: Array, smoothing: float
) -> Models:
    """Eq. 7 of the 2004 paper, with p(d | speaker) smoothed to (1 − s) p̂(d | speaker) + s p(d | background).

    A term that the speaker never used then has the weight log s. Test probabilities sum to one, so that
    becomes the bias and the weights stay sparse.
    """
    population = (_pooling([background], len(tallies.ids)) @ tallies.matrix).toarray()[0]
    pooled = _pooling([enrolment.rows for enrolment in enrolments], len(tallies.ids)) @ tallies.matrix
    probabilities = pooled.data * np.repeat(reciprocal(pooled.sum(axis=1)), np.diff(pooled.indptr))
    ratio = probabilities * (reciprocal(population) * population.sum())[pooled.indices]
    pooled.data = np.log1p(ratio * (1 - smoothing) / smoothing)
    return Models.of_weights(pooled.astype(np.float32), np.full(len(enrolments), np.log(smoothing)))


def linear_weights(models: Models, index: int, projection: Projection | None) -> tuple[Array, float]:
    """(w, c) such that a model's score is scale(x) (w·x + c) + bias, for x before projection."""
    coefficients, correction = models.coefficients[[index]], models.support.correction
    if correction is None or projection is None:
        return combine(coefficients, models.support.matrix)[0], 0.0
    coefficients = sparse.csr_array(coefficients.multiply(correction.scale[None]))
    removed, constant = projection.linear_form((coefficients @ correction.left)[0])
    return combine(coefficients, models.support.matrix)[0] - removed, -constant
