"""Products of rows, sparse or dense."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, blocks

_DENSE_SHARE = 0.08  # a column in more of the rows than this is quicker in a dense product
_WORTH_COMPILING = 1e9  # products; scipy takes twice as long, but starts at once
_DENSE_COEFFICIENTS = 0.04  # with a greater share not zero, a dense product is quicker
_BLOCK_ENTRIES = 1 << 25


def dense(matrix: Matrix) -> Array:
    """The same matrix, as an array."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def squared_lengths(matrix: Matrix) -> Array:
    """(n,): Σⱼ X[i, j]² for each row of the (n, d) matrix X."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.vecdot(matrix, matrix), dtype=float)
    squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
    return np.asarray(squares.sum(axis=1), dtype=float)


def gram(matrix: Matrix) -> Array:
    """(n, n): X Xᵀ for the (n, d) matrix X.

    If X is sparse, its frequent columns go through a dense product, and its rare ones one by one.
    """
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix @ matrix.T)
    from sv_tools.backend.sparse_products import add_rare_products, gather_columns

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
    """The function R → R X Xᵀ, from (m, n) to (m, n), for the (n, d) matrix X. It makes no Gram matrix.

    X is taken in blocks of columns, so that lookups stay in a small array.
    """
    columns = matrix.tocsc() if sparse.issparse(matrix) else matrix
    parts = [columns[:, part] for part in blocks(columns.shape[1], 1 << 15)]

    def multiply(rows: Array) -> Array:
        transposed = np.ascontiguousarray(rows.T, np.float32)
        return np.asarray(sum(part @ (part.T @ transposed) for part in parts)).T.copy()

    return multiply


def combine(coefficients: Matrix, matrix: Matrix) -> Array:
    """(m, d), dense: coefficients (m, n) times a matrix (n, d). Either may be sparse."""
    if not sparse.issparse(coefficients):
        return np.asarray(coefficients.astype(matrix.dtype, copy=False) @ matrix)
    coefficients = coefficients.astype(matrix.dtype, copy=False)
    if isinstance(matrix, np.ndarray) and coefficients.nnz > _DENSE_COEFFICIENTS * np.prod(
        coefficients.shape
    ):
        return np.asarray(coefficients.toarray() @ matrix)
    return dense(coefficients @ matrix)


def through_weights(coefficients: Matrix, support: Matrix, rows: Matrix) -> Array:
    """(m, t): C S Rᵀ, for coefficients C (m, n), support vectors S (n, d) and rows R (t, d).

    The weight vectors C S are dense, so they are made a block at a time.
    """
    result = np.empty((coefficients.shape[0], rows.shape[0]), rows.dtype)
    weights_at_once = int(np.clip(_BLOCK_ENTRIES // max(rows.shape[1], 1), 8, 512))
    for part in blocks(len(result), weights_at_once):
        weights = combine(coefficients[part], support).T
        if sparse.issparse(rows) and rows.nnz * len(result) > _WORTH_COMPILING:
            from sv_tools.backend.sparse_products import combine_rows

            result[part] = combine_rows(rows.indptr, rows.indices, rows.data, np.ascontiguousarray(weights)).T
        else:
            result[part] = (rows @ weights).T
    return result
