"""The back end's inner loops, which cannot be matrix products."""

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
    """Fill `out` with the Gram matrix over the columns not skipped, from a matrix's CSR and CSC forms."""
    reached = column_starts[:-1].copy()
    for row in range(len(out)):
        line = out[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            column = columns[entry]
            if not skipped[column]:
                own = reached[column]
                reached[column] += 1
                value = values[own]
                # Unsigned indices spare numba its check for negative ones.
                for other in range(np.uint64(column_starts[column]), np.uint64(own + 1)):
                    line[np.uint32(rows[other])] += value * values[other]
    for top in range(0, len(out), 32):
        for row in range(top, len(out)):
            for other in range(top, min(top + 32, row)):
                out[other, row] = out[row, other]


@compiled
def gather_columns(starts: Array, rows: Array, values: Array, chosen: Array, height: int) -> Array:
    block = np.zeros((len(chosen), height), np.float32)
    for index, column in enumerate(chosen):
        for entry in range(starts[column], starts[column + 1]):
            block[index, rows[entry]] = values[entry]
    return block


@compiled
def submatrix(gram: Array, rows: Array) -> Array:
    block = np.empty((len(rows), len(rows)), np.float32)
    for i in range(len(rows)):
        line, out = gram[rows[i]], block[i]
        for j in range(len(rows)):
            out[j] = line[np.uint32(rows[j])]
    return block


@compiled
def combine_rows(starts: Array, rows: Array, coefficients: Array, matrix: Array) -> Array:
    """A CSR matrix of coefficients times a dense matrix. Four rows at a time keep the memory busy."""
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


@compiled
def smo(kernel: Array, labels: Array, beta: Array, cost: float, tolerance: float, most_steps: int) -> bool:
    """Improve β in place toward the minimum of ½ βᵀ(K + 1)β − yᵀβ, with 0 ≤ yβ ≤ C. False if steps ran out.

    The +1 is carried by an extra unbounded point at the origin, whose β is minus the sum of the others.
    Pair updates (with Fan, Chen and Lin's second-order choice) then keep the total at zero, and the
    vectors' common mean, which makes single updates crawl, cancels out of every step.
    """
    size = len(labels)
    lower, upper = np.minimum(labels * cost, 0.0), np.maximum(labels * cost, 0.0)
    diagonal = np.diag(kernel).astype(np.float64)
    origin = np.zeros(size, np.float32)
    descent = labels.astype(np.float64)  # minus the gradient
    for i in range(size):
        if beta[i] != 0:
            for t in range(size):
                descent[t] -= beta[i] * kernel[i, t]
    bias = beta.sum()  # minus the gradient at the extra point
    gains = np.empty(size)
    for _ in range(most_steps):
        up, highest, lowest = -1, bias, bias
        for t in range(size):
            gains[t] = descent[t] if beta[t] < upper[t] else -np.inf
        for t in range(size):
            if gains[t] > highest:
                up, highest = t, gains[t]
        row_up, own = (kernel[up], diagonal[up]) if up >= 0 else (origin, 1.0)
        for t in range(size):
            gap = max(highest - descent[t], 0.0) if beta[t] > lower[t] else 0.0
            gains[t] = gap * gap / max(own + diagonal[t] - 2.0 * row_up[t], 1e-12)
        down, best = -1, (highest - bias) ** 2 / (own + 1.0)
        for t in range(size):
            if gains[t] > best:
                down, best = t, gains[t]
        gap = highest - (descent[down] if down >= 0 else bias)
        if gap < tolerance:
            for t in range(size):
                if beta[t] > lower[t]:
                    lowest = min(lowest, descent[t])
            if highest - lowest < tolerance:
                return True
        row_down = kernel[down] if down >= 0 else origin
        step = gap / max(own + (diagonal[down] - 2.0 * row_up[down] if down >= 0 else 1.0), 1e-12)
        if up >= 0:
            step = min(step, upper[up] - beta[up])
        if down >= 0:
            step = min(step, beta[down] - lower[down])
            beta[down] = max(beta[down] - step, lower[down])
        else:
            bias += step
        if up >= 0:
            beta[up] = min(beta[up] + step, upper[up])
        else:
            bias -= step
        for t in range(size):
            descent[t] -= step * (row_up[t] - row_down[t])
    return False
