"""Sequential minimal optimisation (SMO) of one SVM's dual on a working set, compiled.

Compiled code here makes no array and calls no numpy function, either of which takes seconds to compile.
"""

import numpy as np

from sv_tools.arrays import Array
from sv_tools.jit import compiled


@compiled
def _largest(bits: Array) -> int:
    """Where the largest of some non-negative numbers is. They order as their bits do, and integer maxima
    vectorise."""
    best = np.int32(0)
    for t in range(len(bits)):
        best = np.int32(bits[t] if bits[t] > best else best)
    place = np.int32(0)
    for t in range(len(bits)):
        found = np.int32(t) if bits[t] == best else np.int32(0)
        place = np.int32(found if found > place else place)
    return int(place)


@compiled
def _optimise(
    kernel: Array,
    targets: int,
    beta: Array,
    cost: float,
    tolerance: float,
    steps: int,
    work: Array,
    bits: Array,
) -> bool:
    """`work` is (6, n) and zero, and `bits` is its first row as integers."""
    size, zero, tiny = len(beta), np.float32(0), np.float32(1e-12)
    gains, diagonal, origin = work[0], work[1], work[2]
    descent = work[3]  # minus the gradient
    no_rise, no_fall = work[4], work[5]  # infinite where a point's β cannot rise, or cannot fall
    bias = 0.0  # minus the gradient at the extra point
    for i in range(size):
        diagonal[i] = kernel[i, i]
        descent[i] += 1 if i < targets else -1
        upper = cost if i < targets else 0.0
        no_rise[i] = 0 if beta[i] < upper else np.inf
        no_fall[i] = 0 if beta[i] > upper - cost else np.inf
        if beta[i] != 0:
            bias += beta[i]
            for t in range(size):
                descent[t] -= np.float32(beta[i]) * kernel[i, t]
    for _ in range(steps):
        for t in range(size):
            gain = descent[t] - no_rise[t] - np.float32(bias)
            gains[t] = gain if gain > zero else zero
        up = _largest(bits)
        if gains[up] > 0:
            highest, row_up, diagonal_up = descent[up], kernel[up], diagonal[up]
        else:  # the extra point
            up, highest, row_up, diagonal_up = -1, np.float32(bias), origin, np.float32(1)
        violations = np.int32(0)
        for t in range(size):
            lead = highest - descent[t] - no_fall[t]
            lead = lead if lead > zero else zero
            violations = np.int32(violations + (lead >= np.float32(tolerance)))
            curvature = diagonal_up + diagonal[t] - row_up[t] - row_up[t]
            gains[t] = lead * lead / (curvature if curvature > tiny else tiny)
        gap = highest - bias
        if not violations and gap < tolerance:
            return True
        down = _largest(bits)
        if gains[down] > gap * gap / (diagonal_up + 1.0):
            gap, row_down = highest - descent[down], kernel[down]
            step = gap / max(diagonal_up + diagonal[down] - 2.0 * row_up[down], 1e-12)
        else:
            down, row_down, step = -1, origin, gap / (diagonal_up + 1.0)
        upper, lower = cost if up < targets else 0.0, 0.0 if down < targets else -cost
        if up >= 0:
            step = min(step, upper - beta[up])
        if down >= 0:
            step = min(step, beta[down] - lower)
            beta[down] = max(beta[down] - step, lower)
            no_rise[down], no_fall[down] = 0, 0 if beta[down] > lower else np.inf
        else:
            bias += step
        if up >= 0:
            beta[up] = min(beta[up] + step, upper)
            no_rise[up], no_fall[up] = 0 if beta[up] < upper else np.inf, 0
        else:
            bias -= step
        for t in range(size):
            descent[t] -= np.float32(step) * (row_up[t] - row_down[t])
    return False


def smo(kernel: Array, targets: int, beta: Array, cost: float, tolerance: float, steps: int) -> bool:
    """Improve β in place toward the minimum of ½ βᵀ(K + 1)β − yᵀβ, with 0 ≤ yβ ≤ C. False if steps ran out.

    `beta` is (n,), y is 1 for its first `targets` points and otherwise −1, and K is the top left (n, n) of
    `kernel`.

    The +1 is carried by an extra unbounded point at the origin, whose β is minus the sum of the others.
    Pair updates (with Fan, Chen and Lin's second-order choice) then keep the total at zero, and the
    vectors' common mean, which makes single updates crawl, cancels out of every step.
    """
    work = np.zeros((6, len(beta)), np.float32)
    return _optimise(kernel, targets, beta, cost, tolerance, steps, work, work[0].view(np.int32))


@compiled
def extend_block(gram: Array, unit: float, rows: Array, known: int, block: Array) -> None:
    """Make the top left of `block` unit × gram[rows][:, rows] on and below its diagonal, given that it is so
    for the first `known` rows."""
    for i in range(known, len(rows)):
        for j in range(i + 1):
            block[i, j] = np.float32(unit) * gram[np.uint32(rows[i]), np.uint32(rows[j])]
