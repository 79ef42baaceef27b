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
from sv_tools.memory import memory_limit

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
FEW_MODELS = 3
_LIBLINEAR_ENTRIES = 20_000_000  # its copies of the vectors take some 40 bytes an entry
# With no Gram matrix a round costs far more than a larger working set does.
_FIRST_IMPOSTORS, _FIRST_WITHOUT_GRAM = 32, 400
_STEPS_A_POINT = 5000
_COARSE_GRAM_BYTES = 7.2e9  # 60,000 sides


class Enrolment(NamedTuple):
    """A model's sides, as indices of vectors."""

    rows: Array
    # The speaker's other rows in the background, which must not count against it.
    spared: Array = np.zeros(0, int)


def choose_solver(vectors: Vectors, models: int) -> str:
    """The quickest of "gram", "coarse-gram", "working-set" and "liblinear" for so many models, among those
    that fit."""
    count = len(vectors.ids)
    if vectors.has_gram or count <= 1000:
        return "gram"
    if models <= FEW_MODELS:
        too_large = count > GRAM_LIMIT or vectors.matrix.size > _LIBLINEAR_ENTRIES
        return "working-set" if vectors.correction or too_large else "liblinear"
    if count <= GRAM_LIMIT:
        return "gram" if models >= count / 200 else "working-set"
    has_room = 2 * count**2 <= min(_COARSE_GRAM_BYTES, memory_limit() / 2.5)
    return "coarse-gram" if has_room and models >= count / 20 else "working-set"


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


class _WorkingSet:
    """One model's enrolment rows, then the impostors that have been in its way, and their β."""

    def __init__(self, vectors: Vectors, enrolment: Enrolment) -> None:
        self._vectors, self.enrolment = vectors, enrolment
        self.restart()

    def restart(self) -> None:
        self.rows, self.beta, self.rounds = self.enrolment.rows, np.ones(len(self.enrolment.rows)), 0

    def margin(self, tolerance: float) -> float:
        """The score, before the bias Σβ, above which an impostor is in the way. At first, any may be."""
        return tolerance - 1 - self.beta.sum() if self.rounds else -np.inf

    def add(self, impostors: Array) -> None:
        self.rows = np.concatenate([self.rows, impostors])
        self.beta = np.concatenate([self.beta * bool(self.rounds), np.zeros(len(impostors))])

    def solve(self, kernel: Array, cost: float, tolerance: float) -> None:
        from sv_tools.backend.smo import smo

        if not smo(
            kernel, len(self.enrolment.rows), self.beta, cost, tolerance, _STEPS_A_POINT * len(self.rows)
        ):
            raise _not_converged(self._vectors, self.enrolment)
        self.rounds += 1

    def drop_idle_impostors(self) -> None:
        kept = (self.beta != 0) | (np.arange(len(self.rows)) < len(self.enrolment.rows))
        self.rows, self.beta = self.rows[kept], self.beta[kept]


def _highest(scores: Array, least: float, most: int) -> Array:
    """The indices, in rising order, of the `most` highest scores above `least`, and of any that tie."""
    found = (scores > least).nonzero()[0]
    if len(found) <= most:
        return found
    candidates = scores[found]
    return np.asarray(found[candidates >= np.partition(candidates, -most)[-most]])


def _coefficients(models: Sequence[_WorkingSet], width: int) -> Matrix:
    return coefficient_matrix([model.rows for model in models], [model.beta for model in models], width)


def _solve_on_gram(
    gram: Array, unit: float, models: Sequence[_WorkingSet], background: Array, cost: float
) -> None:
    """The kernel is unit × gram, which is far larger than the cache. So models are solved in turn, and each
    row is fetched once into a small block."""
    from sv_tools.backend.smo import extend_block
    from sv_tools.backend.sparse_products import add_dense_rows, mirror

    barred = np.full((1, len(gram)), -np.inf, np.float32)
    fewest = max(_FIRST_IMPOSTORS, len(gram) // 200)  # a round costs more where rows are longer
    barred[0, background] = 0
    block = np.empty((1040, 1040), np.float32)  # not a power of two, whose columns would collide in the cache
    for model in models:
        known = 0
        while True:
            (used,) = model.beta.nonzero()
            (scores,) = add_dense_rows(
                np.array([0, len(used)]), model.rows[used], unit * model.beta[used], gram, barred.copy()
            )
            scores[model.rows] = scores[model.enrolment.spared] = -np.inf
            added = _highest(scores, model.margin(TOLERANCE / 2), max(fewest, len(used)))
            if model.rounds > 1 and not len(added):
                break
            model.add(added)
            if len(model.rows) > len(block):
                block, known = np.empty((2 * len(model.rows),) * 2, np.float32), 0
            extend_block(gram, unit, model.rows, known, block)
            mirror(block, known, len(model.rows))
            known = len(model.rows)
            # The first working set is only a guess, so it is solved roughly.
            model.solve(block, cost, TOLERANCE / 2 * (1 if model.rounds else 100))
        model.drop_idle_impostors()


def _solve_in_rounds(vectors: Vectors, models: Sequence[_WorkingSet], background: Array, cost: float) -> None:
    """With no Gram matrix, each round checks the margins of all unfinished models by one product."""
    vectors = vectors.parted if len(models) > FEW_MODELS else vectors
    place = np.full(len(vectors.ids), -1)
    place[background] = np.arange(len(background))
    population = vectors.take(background)
    while models:
        unfinished = []
        all_scores = vectors.similarities(_coefficients(models, len(place)), population)
        for model, scores in zip(models, all_scores, strict=True):
            inside = place[np.concatenate([model.rows, model.enrolment.spared])]
            scores[inside[inside >= 0]] = -np.inf
            if not (violators := int((scores > model.margin(TOLERANCE)).sum())):
                continue
            # Those that are nearly in the way come too, which often saves a round.
            count = min(2 * violators + _FIRST_IMPOSTORS, max(_FIRST_WITHOUT_GRAM, len(model.rows)))
            model.add(background[_highest(scores, -np.inf, count)])
            model.solve(vectors.take(model.rows).gram, cost, TOLERANCE / 2)
            model.drop_idle_impostors()
            unfinished.append(model)
        models = unfinished


def solve(
    vectors: Vectors, enrolments: Sequence[Enrolment], background: Array, cost: float, coarse: bool = False
) -> Matrix:
    """(models, sides), sparse: each model's coefficients β, with which it scores x as Σᵢ βᵢ (k(xᵢ, x) + 1).

    `background` holds the impostors' indices among the vectors, and `cost` is C.

    A model is solved on its nearest impostors. All margins are then checked, and the violators join the
    working set until there are none. With `coarse`, the kernel is rounded to 16 bits, except for models whose
    margins that would move by more than the tolerance.
    """
    models = [_WorkingSet(vectors, enrolment) for enrolment in enrolments]
    left = [model for model in models if len(model.rows)]
    if vectors.has_gram:
        _solve_on_gram(vectors.gram, 1.0, left, background, float(cost))
        left = []
    elif coarse:
        entries, unit = vectors.coarse_gram
        _solve_on_gram(entries, unit, left, background, float(cost))
        # Rounding moves a margin by about unit ‖β‖ / √12.
        left = [model for model in left if unit * np.linalg.norm(model.beta) > 2 * TOLERANCE]
        for model in left:
            model.restart()
    if left:
        _solve_in_rounds(vectors, left, background, float(cost))
    return _coefficients(models, len(vectors.ids))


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
