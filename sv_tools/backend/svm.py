"""One-against-the-background linear SVMs: hinge loss, kernel x·y + 1.

As in liblinear's `-s 3 -B 1`, the bias is the weight of a constant feature and so is regularised:

    minimise  ½ (|w|² + b²) + C Σᵢ max(0, 1 − yᵢ (w·xᵢ + b))
"""

import ctypes
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, offsets_of
from sv_tools.backend.vectors import GRAM_LIMIT, Vectors
from sv_tools.errors import InputError

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
FEW_MODELS = 3
_LIBLINEAR_ENTRIES = 20_000_000  # its copies of the vectors take some 40 bytes an entry
# With no Gram matrix a round costs far more than a larger working set does.
_FIRST_IMPOSTORS, _FIRST_WITHOUT_GRAM = 32, 200
_STEPS_A_POINT = 5000


class Enrolment(NamedTuple):
    """A model's sides, as indices of vectors."""

    rows: Array
    # The speaker's other rows in the background, which must not count against it.
    spared: Array = np.zeros(0, int)


def choose_solver(vectors: Vectors, models: int) -> str:
    """The quickest of "gram", "working-set" and "liblinear" for so many models, among those that fit."""
    count = len(vectors.ids)
    if vectors.has_gram or count <= 1000:
        return "gram"
    if models <= FEW_MODELS:
        too_large = count > GRAM_LIMIT or vectors.matrix.size > _LIBLINEAR_ENTRIES
        return "working-set" if vectors.correction or too_large else "liblinear"
    return "gram" if count <= GRAM_LIMIT and models >= count / 200 else "working-set"


def coefficient_matrix(supports: Sequence[Array], values: Sequence[Array], width: int) -> Matrix:
    """(models, width), sparse: row m holds `values[m]` in the columns `supports[m]`."""
    data = np.concatenate([np.zeros(0), *values])
    columns = np.concatenate([np.zeros(0, int), *supports])
    return sparse.csr_array(
        (data, columns, offsets_of([len(rows) for rows in supports])), shape=(len(supports), width)
    )


def _not_converged(vectors: Vectors, enrolment: Enrolment) -> InputError:
    sides = " ".join(vectors.ids[row] for row in enrolment.rows)
    return InputError(
        f"The SVM for {sides} did not converge. "
        "Scale the vectors, by weighting them or giving them unit length, or lower the SVM's cost."
    )


def _solve_on_gram(
    vectors: Vectors, enrolments: Sequence[Enrolment], background: Array, cost: float
) -> Matrix:
    from sv_tools.backend.smo import solve_on_gram

    outside = np.full(len(vectors.ids), np.inf, np.float32)
    outside[background] = 0
    block = np.empty((1040, 1040), np.float32)  # not a power of two, whose columns would collide in the cache
    supports, betas = [], []
    for enrolment in enrolments:
        rows, beta, barred = enrolment.rows, np.zeros(0), outside.copy()
        barred[enrolment.spared] = np.inf
        if len(rows):
            rows, beta = solve_on_gram(
                vectors.gram, rows, barred, block, cost, TOLERANCE / 2, _FIRST_IMPOSTORS, _STEPS_A_POINT
            )
            if not len(rows):
                raise _not_converged(vectors, enrolment)
        supports.append(rows)
        betas.append(beta)
    return coefficient_matrix(supports, betas, len(vectors.ids))


def _solve_in_rounds(
    vectors: Vectors, enrolments: Sequence[Enrolment], background: Array, cost: float
) -> Matrix:
    """With no Gram matrix, each round checks the margins of all unfinished models by one product."""
    from sv_tools.backend.smo import smo, violators

    width = len(vectors.ids)
    place = np.full(width, -1)
    place[background] = np.arange(len(background))
    supports = [enrolment.rows for enrolment in enrolments]
    betas = [np.ones(len(rows)) for rows in supports]
    pending, first = [index for index, rows in enumerate(supports) if len(rows)], True
    population = vectors.take(background)
    while pending:
        coefficients = coefficient_matrix([supports[i] for i in pending], [betas[i] for i in pending], width)
        unfinished = []
        for index, scores in zip(pending, vectors.similarities(coefficients, population), strict=True):
            enrolled, support, beta = len(enrolments[index].rows), supports[index], betas[index]
            inside = place[np.concatenate([support, enrolments[index].spared])]
            scores[inside[inside >= 0]] = -np.inf
            least = -np.inf if first else TOLERANCE - 1 - beta.sum()
            added = violators(scores, least, max(_FIRST_WITHOUT_GRAM, len(support)))
            if not len(added):
                continue
            rows = np.concatenate([support, background[added]])
            beta = np.concatenate([np.zeros(enrolled) if first else beta, np.zeros(len(added))])
            labels = np.where(np.arange(len(rows)) < enrolled, 1.0, -1.0)
            kernel = vectors.take(rows).gram
            if not smo(kernel, labels, beta, cost, TOLERANCE / 2, _STEPS_A_POINT * len(rows)):
                raise _not_converged(vectors, enrolments[index])
            kept = (beta != 0) | (labels > 0)
            supports[index], betas[index] = rows[kept], beta[kept]
            unfinished.append(index)
        pending, first = unfinished, False
    return coefficient_matrix(supports, betas, width)


def solve(vectors: Vectors, enrolments: Sequence[Enrolment], background: Array, cost: float) -> Matrix:
    """(models, sides), sparse: each model's coefficients β, with which it scores x as Σᵢ βᵢ (k(xᵢ, x) + 1).

    `background` holds the impostors' indices among the vectors, and `cost` is C.

    A model is solved on its nearest impostors. All margins are then checked, and the violators join the
    working set until there are none.
    """
    if vectors.has_gram:
        return _solve_on_gram(vectors, enrolments, background, float(cost))
    return _solve_in_rounds(vectors, enrolments, background, float(cost))


def solve_with_liblinear(
    vectors: Vectors, enrolment: Enrolment, background: Array, cost: float
) -> tuple[Array, float] | None:
    """One model's weights w (dimensions,) and bias b, or None if liblinear did not converge."""
    from liblinear import liblinear, liblinearutil

    is_same_speaker = np.isin(background, np.concatenate([enrolment.rows, enrolment.spared]))
    rows = np.concatenate([enrolment.rows, background[~is_same_speaker]])
    labels = np.where(np.arange(len(rows)) < len(enrolment.rows), 1.0, -1.0)
    problem = liblinear.problem(labels, sparse.csr_matrix(vectors.matrix[rows], dtype=float))
    parameters = liblinear.parameter(f"-s 3 -c {cost} -B 1 -e {TOLERANCE}")
    said: list[bytes] = []
    parameters.print_func = liblinear.PRINT_STRING_FUN(said.append)  # -q would hide non-convergence too
    ctypes.CDLL(None).srand(1)  # liblinear shuffles with C's rand()
    model = liblinearutil.train(problem, parameters)
    liblinear.liblinear.set_print_string_function(liblinear.ctypes_print_null)
    if b"max number of iterations" in b"".join(said):
        log.warning("liblinear did not converge; solving by working sets.")
        return None
    weights = np.ctypeslib.as_array(model.w, (model.nr_feature + 1,)) * model.label[0]
    return weights[:-1].astype(np.float32), float(weights[-1])
