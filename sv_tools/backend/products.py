"""Products of rows, sparse or dense."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Matrix, blocks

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


def parted(matrix: Matrix) -> Matrix:
    """The same matrix, in the form that is quickest for `gram` and `through_weights`, which alone take it."""
    if not sparse.issparse(matrix):
        return matrix
    from sv_tools.backend.parted import Parted  # loads numba

    return Parted.of(matrix)


def gram(matrix: Matrix) -> Array:
    """(n, n): X Xᵀ for the (n, d) matrix X."""
    return np.asarray(matrix @ matrix.T if isinstance(matrix, np.ndarray) else parted(matrix).gram())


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
    result = np.empty((coefficients.shape[0], rows.shape[0]), np.float32)
    weights_at_once = int(np.clip(_BLOCK_ENTRIES // max(rows.shape[1], 1), 8, 512))
    for part in blocks(len(result), weights_at_once):
        if not (isinstance(support, np.ndarray) or sparse.issparse(support)):
            result[part] = support.through_weights(coefficients[part], rows)
            continue
        weights = combine(coefficients[part], support).T
        if sparse.issparse(rows) and rows.nnz * len(result) > _WORTH_COMPILING:
            result[part] = sparse_times_dense(rows, weights).T
        else:
            result[part] = (rows @ weights).T
    return result


def sparse_times_dense(coefficients: Matrix, matrix: Array) -> Array:
    """(m, d): as `combine`, in half the time once numba is loaded."""
    from sv_tools.backend.sparse_products import add_dense_rows

    result = np.zeros((coefficients.shape[0], matrix.shape[1]), np.float32)
    return add_dense_rows(coefficients.indptr, coefficients.indices, coefficients.data, matrix, result)
