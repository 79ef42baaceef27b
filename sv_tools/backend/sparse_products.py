"""Compiled products of sparse matrices, which are given as their index and value arrays.

Unsigned indices spare numba its check for negative ones. Callers make the outputs, which compiles sooner.
"""

import numpy as np

from sv_tools.arrays import Array
from sv_tools.jit import compiled
from sv_tools.lanes import LANES, prefetch, transpose

_AHEAD = 4  # entries
_LINE, _FIRST_LINES = 16, 6  # numbers in a cache line, and lines of a column that are asked for early


@compiled
def add_products(
    row_starts: Array,
    columns: Array,
    row_values: Array,
    column_starts: Array,
    reached: Array,
    rows: Array,
    values: Array,
    out: Array,
) -> None:
    """Add to `out`, (h, n), the last h rows of the lower triangle of the first n rows' X Xᵀ.

    The first three arrays are X in CSR form. The rows so far are also gathered in CSC form, which is carried
    from one set of rows to the next. Column c lies in `rows` and `values`, from column_starts[c] up to
    reached[c].
    """
    first, last_entry = out.shape[1] - len(out), len(columns) - 1
    for row in range(first, out.shape[1]):
        line = out[row - first]
        for entry in range(row_starts[row], row_starts[row + 1]):
            # Columns are short and scattered, so waiting for each would take half of the time.
            later = np.uint32(columns[min(entry + 2 * _AHEAD, last_entry)])
            prefetch(column_starts, later)
            prefetch(reached, later)
            soon = np.uint32(columns[min(entry + _AHEAD, last_entry)])
            start, end = column_starts[soon], reached[soon]
            prefetch(values, end)
            prefetch(rows, end)
            for early in range(start, min(end, start + _FIRST_LINES * _LINE), _LINE):
                prefetch(values, early)
                prefetch(rows, early)

            column = np.uint32(columns[entry])
            place = np.uint64(reached[column])
            reached[column] += 1
            value = row_values[entry]
            rows[place], values[place] = row, value
            for other in range(np.uint64(column_starts[column]), place + np.uint64(1)):
                line[np.uint32(rows[other])] += value * values[other]


@compiled
def mirror(square: Array, first: int, size: int) -> None:
    """Copy the rows from `first` to `size` of the lower triangle to the upper, mostly in tiles."""
    width = square.shape[1]
    for top in range(first, size, LANES):
        bottom = min(top + LANES, size)
        tiled = top - top % LANES if bottom - top == LANES else 0
        for left in range(0, tiled, LANES):
            transpose(square, (top * width + left, width), square, (left * width + top, width))
        for column in range(tiled, bottom):
            for row in range(max(top, column + 1), bottom):
                square[np.uint64(column), np.uint64(row)] = square[np.uint64(row), np.uint64(column)]


@compiled
def part_columns(
    starts: Array,
    columns: Array,
    values: Array,
    places: Array,
    dense: Array,
    rest_starts: Array,
    rest_columns: Array,
    rest_values: Array,
) -> None:
    """Move column c of a CSR matrix to column places[c] of `dense` or, where that is −1, to another CSR
    one."""
    kept = 0
    for row in range(len(dense)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            place = places[np.uint32(columns[entry])]
            if place >= 0:
                dense[row, place] = values[entry]
            else:
                rest_columns[kept], rest_values[kept] = columns[entry], values[entry]
                kept += 1
        rest_starts[row + 1] = kept


@compiled
def add_sparse_rows(
    starts: Array,
    rows: Array,
    coefficients: Array,
    row_starts: Array,
    columns: Array,
    values: Array,
    out: Array,
) -> None:
    """Add to `out`, (m, d), the product of two CSR matrices: coefficients (m, n) and rows (n, d)."""
    for index in range(len(out)):
        for term in range(starts[index], starts[index + 1]):
            row, coefficient = rows[term], coefficients[term]
            for entry in range(np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])):
                out[index, np.uint32(columns[entry])] += coefficient * values[entry]


@compiled
def _add_dense_rows(starts: Array, rows: Array, coefficients: Array, matrix: Array, out: Array) -> None:
    """Four rows at a time keep the memory busy: a to d are their numbers, and p to s their coefficients."""
    for index in range(np.uint64(len(out))):
        entry, end = starts[index], starts[np.int64(index) + 1]
        while entry + 4 <= end:
            a, b = np.uint64(rows[entry]), np.uint64(rows[entry + 1])
            c, d = np.uint64(rows[entry + 2]), np.uint64(rows[entry + 3])
            p, q = coefficients[entry], coefficients[entry + 1]
            r, s = coefficients[entry + 2], coefficients[entry + 3]
            for n in range(np.uint64(matrix.shape[1])):
                out[index, n] += p * matrix[a, n] + q * matrix[b, n] + r * matrix[c, n] + s * matrix[d, n]
            entry += 4
        for last in range(entry, end):
            a, p = np.uint64(rows[last]), coefficients[last]
            for n in range(np.uint64(matrix.shape[1])):
                out[index, n] += p * matrix[a, n]


def add_dense_rows(starts: Array, rows: Array, coefficients: Array, matrix: Array, out: Array) -> Array:
    """Add to `out`, (m, d), a CSR matrix of coefficients, (m, n), times a dense matrix, (n, d). Returns
    `out`."""
    # Each further set of types would be compiled anew.
    indices = np.asarray(starts, np.int64), np.asarray(rows, np.int32)
    _add_dense_rows(*indices, np.asarray(coefficients, np.float32), np.ascontiguousarray(matrix), out)
    return out
