"""Products of rows, sparse or dense."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, blocks

_DENSE_SHARE = 0.08  # a column in more of the rows than this is quicker in a dense product
_WORTH_COMPILING = 1e9  # products; scipy takes twice as long, but starts at once
_BLOCK_ENTRIES = 1 << 25


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def squared_lengths(matrix: Matrix) -> Array:
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.vecdot(matrix, matrix), dtype=float)
    squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
    return np.asarray(squares.sum(axis=1), dtype=float)


def gram(matrix: Matrix) -> Array:
    """All inner products of the rows. Sparse rows: frequent columns by a dense product, rare ones one by
    one."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix @ matrix.T)
    from sv_tools.backend.loops import add_rare_products, gather_columns

    count = matrix.shape[0]
    columns = matrix.tocsc()
    frequent = np.diff(columns.indptr) > _DENSE_SHARE * count
    products = np.zeros((count, count), np.float32)
    add_rare_products(
        matrix.indptr, matrix.indices, columns.indptr, columns.indices, columns.data, frequent, products
    )
    chosen = np.flatnonzero(frequent)
    for part in blocks(len(chosen), max(_BLOCK_ENTRIES // max(count, 1), 1)):
        block = gather_columns(columns.indptr, columns.indices, columns.data, chosen[part], count)
        products += block.T @ block
    return products


def gram_operator(matrix: Matrix) -> Callable[[Array], Array]:
    """rows → rows @ matrix @ matrix.T, with no Gram matrix. By columns, lookups stay in a small array."""
    columns = matrix.tocsc() if sparse.issparse(matrix) else matrix
    parts = [columns[:, part] for part in blocks(columns.shape[1], 1 << 15)]

    def multiply(rows: Array) -> Array:
        turned = np.ascontiguousarray(rows.T, np.float32)
        return np.asarray(sum(part @ (part.T @ turned) for part in parts)).T.copy()

    return multiply


def combine(coefficients: Any, matrix: Matrix) -> Array:
    """coefficients (m × n, sparse or dense) @ matrix, as dense rows."""
    if not sparse.issparse(coefficients):
        return np.asarray(coefficients.astype(matrix.dtype, copy=False) @ matrix)
    coefficients = coefficients.astype(matrix.dtype, copy=False)
    if isinstance(matrix, np.ndarray) and coefficients.nnz > 0.04 * np.prod(coefficients.shape):
        return np.asarray(coefficients.toarray() @ matrix)
    return dense(coefficients @ matrix)


def through_weights(coefficients: Any, support: Matrix, rows: Matrix) -> Array:
    """coefficients @ support @ rows.T, a block of weight vectors at a time."""
    result = np.empty((coefficients.shape[0], rows.shape[0]), rows.dtype)
    for part in blocks(len(result), int(np.clip(_BLOCK_ENTRIES // max(rows.shape[1], 1), 8, 512))):
        weights = combine(coefficients[part], support).T
        if sparse.issparse(rows) and rows.nnz * len(result) > _WORTH_COMPILING:
            from sv_tools.backend.loops import combine_rows

            result[part] = combine_rows(rows.indptr, rows.indices, rows.data, np.ascontiguousarray(weights)).T
        else:
            result[part] = (rows @ weights).T
    return result
