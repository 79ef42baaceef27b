"""Sequential minimal optimisation (SMO) of one SVM's dual on a working set, compiled."""

import numpy as np

from sv_tools.arrays import Array
from sv_tools.backend.sparse_products import combine_rows
from sv_tools.jit import compiled


@compiled
def _largest(gains: Array, least: float) -> int:
    """Where the largest of some non-negative gains is, or -1 if none exceeds `least`."""
    # Gains order as their bits do, and integer maxima vectorise.
    bits = gains.view(np.int32)
    best = np.int32(0)
    for t in range(len(bits)):
        best = np.int32(max(best, bits[t]))
    place = np.int32(0)
    for t in range(len(bits)):
        place = np.int32(max(place, np.int32(t) if bits[t] == best else np.int32(0)))
    return int(place) if gains[place] > least else -1


@compiled
def smo(kernel: Array, labels: Array, beta: Array, cost: float, tolerance: float, most_steps: int) -> bool:
    """Improve β in place toward the minimum of ½ βᵀ(K + 1)β − yᵀβ, with 0 ≤ yβ ≤ C. False if steps ran out.

    `labels` (y, ±1) and `beta` are (n,), and K is the top left (n, n) of `kernel`.

    The +1 is carried by an extra unbounded point at the origin, whose β is minus the sum of the others.
    Pair updates (with Fan, Chen and Lin's second-order choice) then keep the total at zero, and the
    vectors' common mean, which makes single updates crawl, cancels out of every step.
    """
    size, tiny = len(labels), np.float32(1e-12)
    lower, upper = np.minimum(labels * cost, 0.0), np.maximum(labels * cost, 0.0)
    diagonal = np.array([kernel[t, t] for t in range(size)], np.float32)
    origin, gains = np.zeros(size, np.float32), np.empty(size, np.float32)
    descent = labels.astype(np.float32)  # minus the gradient
    for i in range(size):
        if beta[i] != 0:
            for t in range(size):
                descent[t] -= np.float32(beta[i]) * kernel[i, t]
    bias = beta.sum()  # minus the gradient at the extra point
    # Infinite where a point's β cannot rise, or cannot fall.
    no_rise = np.where(beta < upper, 0, np.inf).astype(np.float32)
    no_fall = np.where(beta > lower, 0, np.inf).astype(np.float32)
    for _ in range(most_steps):
        for t in range(size):
            gains[t] = max(descent[t] - no_rise[t] - np.float32(bias), np.float32(0))
        up = _largest(gains, 0.0)
        if up >= 0:
            highest, row_up, diagonal_up = descent[up], kernel[up], diagonal[up]
        else:  # the extra point
            highest, row_up, diagonal_up = np.float32(bias), origin, np.float32(1)
        violations = np.intp(0)
        for t in range(size):
            lead = max(highest - descent[t] - no_fall[t], np.float32(0))
            violations += lead >= np.float32(tolerance)
            gains[t] = lead * lead / max(diagonal_up + diagonal[t] - row_up[t] - row_up[t], tiny)
        if not violations and highest - bias < tolerance:
            return True
        down = _largest(gains, (highest - bias) ** 2 / (diagonal_up + 1.0))
        gap = highest - (descent[down] if down >= 0 else bias)
        row_down = kernel[down] if down >= 0 else origin
        step = gap / max(diagonal_up + (diagonal[down] - 2.0 * row_up[down] if down >= 0 else 1.0), 1e-12)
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
        for moved in (up, down):
            if moved >= 0:
                no_rise[moved] = 0 if beta[moved] < upper[moved] else np.inf
                no_fall[moved] = 0 if beta[moved] > lower[moved] else np.inf
        for t in range(size):
            descent[t] -= np.float32(step) * (row_up[t] - row_down[t])
    return False


@compiled
def violators(scores: Array, least: float, most: int) -> Array:
    """The indices, in rising order, of the `most` highest of the (n,) scores above `least`, and any that tie
    with them."""
    found = np.flatnonzero(scores > least)
    if len(found) > most:
        surplus = len(found) - most
        lowest_kept = np.partition(scores[found], surplus)[surplus]
        found = found[scores[found] >= lowest_kept]
    return found


@compiled
def solve_on_gram(
    gram: Array,
    enrolled: Array,
    barred: Array,
    block: Array,
    cost: float,
    tolerance: float,
    first_impostors: int,
    steps_a_point: int,
) -> tuple[Array, Array]:
    """One model's support vectors, as rows of the (n, n) Gram matrix, and their β; empty if steps ran out.

    `enrolled` lists the target's rows. `barred` is (n,): 0 at impostors, and infinite elsewhere. `block` is
    square scratch space.

    The Gram matrix is far larger than the cache. So each row is fetched once, into `block`, and the margins
    are checked while the rows that they need are still near.
    """
    rows, beta, known, rounds = enrolled, np.ones(len(enrolled)), 0, 0
    while True:
        used = np.flatnonzero(beta)
        scores = combine_rows(np.array([0, len(used)]), rows[used], beta[used], gram)[0] - barred
        scores[rows] = -np.inf
        # An impostor violates its margin if its score, with the bias Σβ, is above −1.
        least = tolerance - 1 - beta.sum() if rounds else -np.inf
        added = violators(scores, least, max(first_impostors, len(used)))
        if rounds > 1 and not len(added):
            return rows[used], beta[used]
        rows = np.concatenate((rows, added))
        beta = np.concatenate((beta, np.zeros(len(added)))) if rounds else np.zeros(len(rows))
        if len(rows) > len(block):
            block, known = np.empty((2 * len(rows), 2 * len(rows)), np.float32), 0
        for i in range(known, len(rows)):
            for j in range(i + 1):
                block[i, j] = gram[np.uint32(rows[i]), np.uint32(rows[j])]
        for top in range(0, len(rows), 16):
            for i in range(max(top, known), len(rows)):
                for j in range(top, min(top + 16, i)):
                    block[j, i] = block[i, j]
        labels = np.where(np.arange(len(rows)) < len(enrolled), 1.0, -1.0)
        # The first working set is only a guess, so it is solved roughly.
        precision = tolerance if rounds else 100 * tolerance
        if not smo(block, labels, beta, cost, precision, steps_a_point * len(rows)):
            return rows[:0], beta[:0]
        known, rounds = len(rows), rounds + 1
