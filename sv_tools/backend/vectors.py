"""Sides as vectors, and inner products between them.

A projection is never applied to the rows. It is carried beside them as a low-rank correction,

    k(x, y) = scale(x) scale(y) (x·y − left(x)·right(y)),

so sparse rows stay sparse and one Gram matrix serves before and after NAP.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, blocks, joined
from sv_tools.backend import products
from sv_tools.errors import InputError, some
from sv_tools.memory import require_memory

GRAM_LIMIT = 16000  # sides: 1 GB
_SMALL_GRAM = 2000


@dataclass(frozen=True)
class Correction:
    left: Array
    right: Array
    scale: Array
    eccentricity: Array  # (rows,): how much of each lies in the leading directions of a speaker subspace

    def __getitem__(self, rows: Any) -> Correction:
        return Correction(self.left[rows], self.right[rows], self.scale[rows], self.eccentricity[rows])


@dataclass(frozen=True)
class Terms:
    """What the columns of sparse vectors count."""

    keys: Array  # sorted 64-bit hashes
    families: Array  # each term's n-gram order or pattern, numbered from 0


@dataclass(frozen=True, eq=False)
class Vectors:
    ids: list[str]
    matrix: Matrix  # float32, a row a side
    amounts: Array  # tokens, or seconds of speech; 0 marks an empty side
    digests: Array  # of each side's content
    terms: Terms | None = None
    correction: Correction | None = None
    _grams: dict[str, Array] = field(default_factory=dict, repr=False)  # shared by all views of one matrix

    @cached_property
    def index(self) -> dict[str, int]:
        return {side: row for row, side in enumerate(self.ids)}

    def rows(self, sides: Iterable[str], listed_in: object = "the list") -> Array:
        sides = list(sides)
        if missing := [side for side in sides if side not in self.index]:
            raise InputError(
                f"{listed_in} names sides with no vector: {some(missing)}. "
                "Use the data that it was made from."
            )
        return np.array([self.index[side] for side in sides], dtype=np.int64)

    def usable(self, rows: Array) -> Array:
        """The rows that are not empty, in an order that depends on their content and not on their names."""
        rows = rows[self.amounts[rows] > 0]
        return np.asarray(rows[np.argsort(self.digests[rows], kind="stable")])

    def mean_of(self, rows: Array) -> Array:
        """The rows' mean, before any projection."""
        return np.asarray(
            (np.bincount(rows, minlength=len(self.ids)) / len(rows)).astype(np.float32) @ self.matrix
        )

    def with_matrix(self, matrix: Matrix, terms: Terms | None = None) -> Vectors:
        return replace(self, matrix=matrix, terms=terms, _grams={})

    def take(self, rows: Array) -> Vectors:
        return Vectors(
            [self.ids[row] for row in rows],
            self.matrix[rows],
            self.amounts[rows],
            self.digests[rows],
            self.terms,
            self.correction and self.correction[rows],
        )

    @cached_property
    def parted(self) -> Vectors:
        """The same vectors, good only for `take`, `gram` and `similarities` among themselves, but quicker."""
        return replace(self, matrix=products.parted(self.matrix), _grams={})

    @cached_property
    def lengths(self) -> Array:
        """k(x, x) for each row."""
        squares = products.squared_lengths(self.matrix)
        if self.correction is None:
            return squares
        return np.asarray(
            (squares - np.vecdot(self.correction.left, self.correction.right)) * self.correction.scale**2
        )

    @property
    def eccentricities(self) -> Array:
        """(rows,), as `Projection.eccentricities` defines them; 0 with no projection."""
        return np.zeros(len(self.ids)) if self.correction is None else self.correction.eccentricity

    @property
    def has_gram(self) -> bool:
        return "plain" in self._grams

    @property
    def plain_gram(self) -> Array:
        """The Gram matrix before any projection."""
        if not self.has_gram:
            if (count := len(self.ids)) > _SMALL_GRAM:
                require_memory(8.0 * count**2, f"Comparing {count:,} sides", "Ask for more memory.")
            self._grams["plain"] = products.gram(self.matrix)
        return self._grams["plain"]

    @cached_property
    def gram(self) -> Array:
        if self.correction is None:
            return self.plain_gram
        corrected = np.empty_like(self.plain_gram)
        for part in blocks(len(corrected), 512):
            corrected[part] = self.plain_gram[part] - self.correction.left[part] @ self.correction.right.T
            corrected[part] *= self.correction.scale[part, None] * self.correction.scale
        return corrected

    @cached_property
    def coarse_gram(self) -> tuple[Array, float]:
        from sv_tools.backend.coarse_gram import coarse_gram

        return coarse_gram(self)

    def similarities(self, coefficients: Any, others: Vectors, rows: Array | None = None) -> Array:
        """Σ_i coefficients[m, i] k(self[i], others[j]), for each m and each j in `rows` (default: all)."""
        if others is self and self.has_gram:
            columns = self.gram if rows is None else self.gram.take(rows, axis=1)
            return products.sparse_times_dense(coefficients, columns)
        others = others if rows is None else others.take(rows)
        if self.correction is not None:
            coefficients = sparse.csr_array(coefficients.multiply(self.correction.scale[None]))
        if len(others.ids) <= 4 < coefficients.shape[0] and sparse.issparse(self.matrix):
            result = np.asarray(coefficients @ (self.matrix @ products.dense(others.matrix).T))
        else:
            result = products.through_weights(coefficients, self.matrix, others.matrix)
        if self.correction is not None and others.correction is not None:
            result -= products.combine(coefficients, self.correction.left) @ others.correction.right.T
            result *= others.correction.scale
        return result


def stacked(parts: list[Vectors]) -> Vectors:
    """Vectors with the same columns, one below another."""
    matrices = [part.matrix for part in parts]
    corrections = [vars(part.correction) for part in parts if part.correction]
    return Vectors(
        [side for part in parts for side in part.ids],
        sparse.vstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.concatenate(matrices),
        np.concatenate([part.amounts for part in parts]),
        np.concatenate([part.digests for part in parts]),
        parts[0].terms,
        Correction(**joined(corrections)) if corrections else None,
    )
