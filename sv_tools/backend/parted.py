"""Sparse rows in two parts, for products in bulk: a few terms are in most sides, and most are in few."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ssyrk

from sv_tools.arrays import Array, Matrix, offsets_of
from sv_tools.backend.sparse_products import (
    add_dense_rows,
    add_products,
    add_sparse_rows,
    mirror,
    part_columns,
)

_DENSE_SHARE = 0.13  # a column in more of the rows than this is quicker in a dense product


@dataclass(frozen=True)
class Parted:
    """An (n, d) matrix X."""

    frequent: Array  # (n, f): its frequent columns
    rare: Matrix  # (n, d), sparse: the others, in their own places

    @classmethod
    def of(cls, matrix: Matrix) -> Parted:
        height, width = matrix.shape
        sides = np.bincount(matrix.indices, minlength=width)
        is_frequent = sides > _DENSE_SHARE * height
        places = np.where(is_frequent, np.cumsum(is_frequent) - 1, -1).astype(np.int32)
        frequent, left = np.zeros((height, is_frequent.sum()), np.float32), sides[~is_frequent].sum()
        starts, columns = np.zeros_like(matrix.indptr), np.empty(left, matrix.indices.dtype)
        values = np.empty(left, np.float32)
        part_columns(matrix.indptr, matrix.indices, matrix.data, places, frequent, starts, columns, values)
        return cls(frequent, sparse.csr_array((values, columns, starts), shape=matrix.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.frequent), self.rare.shape[1]

    def __getitem__(self, rows: Array) -> Parted:
        return Parted(self.frequent[rows], self.rare[rows])

    def gram(self) -> Array:
        """(n, n): X Xᵀ."""
        products = np.zeros((len(self.frequent),) * 2, np.float32)
        if self.frequent.size:  # BLAS reads by columns, so its upper triangle is our lower one
            ssyrk(1, self.frequent.T, beta=1, c=products.T, trans=1, overwrite_c=True)
        self.rare_adder()(products)
        mirror(products, 0, len(products))
        return products

    def rare_adder(self) -> Callable[[Array], None]:
        """A function that adds the rare columns' part of X Xᵀ to panels of its lower triangle. A panel is
        (rows a to b, columns 0 to b), and they must come in order."""
        rare = self.rare
        starts = offsets_of(np.bincount(rare.indices, minlength=rare.shape[1])).astype(rare.indptr.dtype)
        gathered = np.empty(rare.nnz, np.uint32), np.empty(rare.nnz, np.float32)
        return partial(add_products, rare.indptr, rare.indices, rare.data, starts, starts.copy(), *gathered)

    def through_weights(self, coefficients: Matrix, rows: Parted) -> Array:
        """(m, t): C X Rᵀ, for sparse coefficients C (m, n), and rows R (t, d) that are parted alike."""
        count, rare = coefficients.shape[0], self.rare
        terms = coefficients.indptr, coefficients.indices, coefficients.data.astype(np.float32)
        frequent_weights = add_dense_rows(
            *terms, self.frequent, np.zeros((count, self.frequent.shape[1]), np.float32)
        )
        rare_weights = np.zeros((count, rare.shape[1]), np.float32)
        add_sparse_rows(*terms, rare.indptr, rare.indices, rare.data, rare_weights)
        products = rows.frequent @ frequent_weights.T
        add_dense_rows(rows.rare.indptr, rows.rare.indices, rows.rare.data, rare_weights.T, products)
        return np.ascontiguousarray(products.T)
