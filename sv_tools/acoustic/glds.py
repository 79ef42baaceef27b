"""The generalised linear discriminant sequence (GLDS) expansion: the mean of each monomial over frames."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import Array, aligned_empty, blocks
from sv_tools.jit import compiled

_BLOCK = 2096  # frames; with a power of two, rows would collide in the cache
_LANES = 16  # numbers in a cache line


def monomial_count(dimension: int, degree: int) -> int:
    """The number of monomials of degree 0 to K in D variables: (D + K)! / (D! K!)."""
    return math.comb(dimension + degree, degree)


class _Layout(NamedTuple):
    """Monomials as a table. A row is a part times a middle factor, and the columns are other parts."""

    rows: Array  # (rows, 4): the part, the middle factor, and the first and last-plus-one column
    places: Array  # (monomials,): each one's place in the table, (rows, parts), when that is flattened
    before: Array  # (parts, factors): the first parts, which may come before a middle factor
    after: Array  # (parts, factors): the other parts, which may come after it


@cache
def _layout(size: int, degree: int) -> _Layout:
    """Each middle factor j takes a slice of the parts before it, and one of those after it. The shorter gives
    the rows, since rows must be multiplied out and columns are ready."""
    before = list(itertools.combinations_with_replacement(range(size), (degree - 1) // 2))
    before.sort(key=lambda factors: factors[::-1])
    after = list(itertools.combinations_with_replacement(range(size), degree // 2))
    width = len(before) + len(after)
    rows: list[tuple[int, int, int, int]] = []
    places = []
    for j in range(size):
        lower = range(sum(max(factors, default=0) <= j for factors in before))
        upper = range(width - sum(min(factors, default=size) >= j for factors in after), width)
        parts, columns = sorted([lower, upper], key=len)
        table = np.add.outer((len(rows) + np.arange(len(parts))) * width, columns)
        places.append((table if parts is lower else table.T).ravel())
        rows += [(part, j, columns.start, columns.stop) for part in parts]
    return _Layout(np.array(rows), np.concatenate(places), np.array(before, int), np.array(after, int))


@compiled
def _tile(left: Array, right: Array, first: int, sums: Array) -> None:
    """sums (3, 4) = left (3, T) @ right[first : first + 4].T, with the last row standing for any beyond it.

    The twelve sums stay in registers. A library's product of such small matrices takes over twice as long.
    """
    last = len(right) - 1
    l0, l1, l2 = left[0], left[1], left[2]
    r0, r1 = right[first], right[min(first + 1, last)]
    r2, r3 = right[min(first + 2, last)], right[min(first + 3, last)]
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = np.float32(0)
    for t in range(left.shape[1]):
        s00 += l0[t] * r0[t]
        s10 += l1[t] * r0[t]
        s20 += l2[t] * r0[t]
        s01 += l0[t] * r1[t]
        s11 += l1[t] * r1[t]
        s21 += l2[t] * r1[t]
        s02 += l0[t] * r2[t]
        s12 += l1[t] * r2[t]
        s22 += l2[t] * r2[t]
        s03 += l0[t] * r3[t]
        s13 += l1[t] * r3[t]
        s23 += l2[t] * r3[t]
    sums[0, 0], sums[0, 1], sums[0, 2], sums[0, 3] = s00, s01, s02, s03
    sums[1, 0], sums[1, 1], sums[1, 2], sums[1, 3] = s10, s11, s12, s13
    sums[2, 0], sums[2, 1], sums[2, 2], sums[2, 3] = s20, s21, s22, s23


@compiled
def _add_monomials(z: Array, parts: Array, rows: Array, table: Array) -> None:
    """For each row (part, j, first, stop), add (parts[part] × z[j]) @ parts[first:stop].T to that row and
    those columns of `table`. A few columns beyond them may change too."""
    left, sums = np.zeros((3, z.shape[1]), np.float32), np.zeros((3, 4), np.float32)
    for top in range(0, len(rows), 3):
        height, first, stop = min(3, len(rows) - top), len(parts), 0
        for row in range(height):
            product, part, middle = left[row], parts[rows[top + row, 0]], z[rows[top + row, 1]]
            first, stop = min(first, rows[top + row, 2]), max(stop, rows[top + row, 3])
            for t in range(len(product)):
                product[t] = part[t] * middle[t]
        for corner in range(first, stop, 4):
            _tile(left, parts, corner, sums)
            for row in range(height):
                for column in range(min(4, stop - corner)):
                    table[top + row, corner + column] += sums[row, column]


def mean_monomials(frames: Array, degree: int) -> Array:
    """(monomial_count,): the mean over frames (T, D) of every monomial of degree 0 to `degree`.

    With z = [1, x], a monomial is a product of `degree` entries of z in rising order. All those with
    middle factor j are one matrix product over time, so no frame is ever expanded.
    """
    layout = _layout(frames.shape[1] + 1, degree)
    table = np.zeros((len(layout.rows), len(layout.before) + len(layout.after)))
    for part in blocks(len(frames), _BLOCK):
        block = frames[part]
        z = np.zeros((frames.shape[1] + 1, -(-len(block) // _LANES) * _LANES), np.float32)
        z[0, : len(block)], z[1:, : len(block)] = 1, block.T  # the frames of zeros after them add nothing
        parts = aligned_empty(table.shape[1] * z.shape[1]).reshape(-1, z.shape[1])
        np.prod(z[layout.before], axis=1, out=parts[: len(layout.before)])
        np.prod(z[layout.after], axis=1, out=parts[len(layout.before) :])
        _add_monomials(z, parts, layout.rows, table)
    return np.asarray(table.ravel()[layout.places] / max(len(frames), 1), np.float32)
