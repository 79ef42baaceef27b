"""Compiled products of sparse matrices, which are given as their index and value arrays."""

import numpy as np

from sv_tools.arrays import Array
from sv_tools.jit import compiled


@compiled
def add_rare_products(
    row_starts: Array,
    columns: Array,
    column_starts: Array,
    rows: Array,
    values: Array,
    skipped: Array,
    out: Array,
) -> None:
    """Fill `out`, which is (n, n) and zero, with Σ X[i, c] X[j, c] over the columns c that are not `skipped`.

    X is (n, d), and `skipped` is (d,). `row_starts` and `columns` are X's CSR indices; `column_starts`,
    `rows` and `values` are its CSC form, with each column's rows in rising order.
    """
    reached = column_starts[:-1].copy()
    for row in range(len(out)):
        line = out[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            column = columns[entry]
            if not skipped[column]:
                place = reached[column]
                reached[column] += 1
                value = values[place]
                # Unsigned indices spare numba its check for negative ones.
                for other in range(np.uint64(column_starts[column]), np.uint64(place + 1)):
                    line[np.uint32(rows[other])] += value * values[other]
    # Copy the lower triangle to the upper, in strips that stay in the cache.
    for top in range(0, len(out), 32):
        for row in range(top, len(out)):
            for other in range(top, min(top + 32, row)):
                out[other, row] = out[row, other]


@compiled
def gather_columns(starts: Array, rows: Array, values: Array, chosen: Array, height: int) -> Array:
    """(chosen, height): the chosen columns of a CSC matrix with `height` rows, each as a dense row."""
    block = np.zeros((len(chosen), height), np.float32)
    for index, column in enumerate(chosen):
        for entry in range(starts[column], starts[column + 1]):
            block[index, rows[entry]] = values[entry]
    return block


@compiled
def combine_rows(starts: Array, rows: Array, coefficients: Array, matrix: Array) -> Array:
    """(m, d): a CSR matrix of coefficients, (m, n), times a dense matrix, (n, d).

    Four rows at a time keep the memory busy: a to d are their offsets, and p to s their coefficients.
    """
    result = np.zeros((len(starts) - 1, matrix.shape[1]), np.float32)
    flat, width = matrix.ravel(), np.uint64(matrix.shape[1])
    for index in range(len(result)):
        out, entry, end = result[index], starts[index], starts[index + 1]
        while entry + 4 <= end:
            a, b = np.uint64(rows[entry]) * width, np.uint64(rows[entry + 1]) * width
            c, d = np.uint64(rows[entry + 2]) * width, np.uint64(rows[entry + 3]) * width
            p, q = np.float32(coefficients[entry]), np.float32(coefficients[entry + 1])
            r, s = np.float32(coefficients[entry + 2]), np.float32(coefficients[entry + 3])
            for n in range(width):
                out[n] += p * flat[a + n] + q * flat[b + n] + r * flat[c + n] + s * flat[d + n]
            entry += 4
        for last in range(entry, end):
            a, p = np.uint64(rows[last]) * width, np.float32(coefficients[last])
            for n in range(width):
                out[n] += p * flat[a + n]
    return result
