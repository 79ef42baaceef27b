"""The generalised linear discriminant sequence (GLDS) expansion: the mean of each monomial over frames."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import Array, blocks
from sv_tools.jit import compiled

_BLOCK = 1000  # frames; with a power of two, rows would collide in the cache


def monomial_count(dimension: int, degree: int) -> int:
    """The number of monomials of degree 0 to K in D variables: (D + K)! / (D! K!)."""
    return math.comb(dimension + degree, degree)


class _Halves(NamedTuple):
    """The factors before and after a monomial's middle factor j, ordered so that j takes a slice of each."""

    before: Array  # (products, factors)
    after: Array  # (products, factors)
    before_stops: Array  # for each j: before[:stop] has no factor above j
    after_starts: Array  # for each j: after[start:] has no factor below j


@cache
def _halves(size: int, degree: int) -> _Halves:
    before = list(itertools.combinations_with_replacement(range(size), (degree - 1) // 2))
    before.sort(key=lambda factors: factors[::-1])
    after = list(itertools.combinations_with_replacement(range(size), degree // 2))
    return _Halves(
        before=np.array(before, dtype=int),
        after=np.array(after, dtype=int),
        before_stops=np.array([sum(max(factors, default=0) <= j for factors in before) for j in range(size)]),
        after_starts=np.array(
            [sum(min(factors, default=size) < j for factors in after) for j in range(size)]
        ),
    )


def _products(z: Array, factors: Array) -> Array:
    """(products, T): for each row of `factors`, the product of those rows of z."""
    return z if factors.shape[1] == 1 else np.ascontiguousarray(z[factors].prod(axis=1))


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
def _add_monomials(before: Array, z: Array, after: Array, stops: Array, starts: Array, total: Array) -> None:
    """For each middle factor j in turn, add (before[: stops[j]] × z[j]) @ after[starts[j] :].T to `total`."""
    left, sums = np.zeros((3, z.shape[1]), np.float32), np.zeros((3, 4), np.float32)
    done = 0
    for middle in range(len(z)):
        width = len(after) - starts[middle]
        for first_row in range(0, stops[middle], 3):
            rows = min(3, stops[middle] - first_row)
            for row in range(rows):
                product, factors, middle_factor = left[row], before[first_row + row], z[middle]
                for t in range(len(product)):
                    product[t] = factors[t] * middle_factor[t]
            for first_column in range(0, width, 4):
                _tile(left, after, starts[middle] + first_column, sums)
                for row in range(rows):
                    for column in range(min(4, width - first_column)):
                        total[done + (first_row + row) * width + first_column + column] += sums[row, column]
        done += stops[middle] * width


def mean_monomials(frames: Array, degree: int) -> Array:
    """(monomial_count,): the mean over frames (T, D) of every monomial of degree 0 to `degree`.

    With z = [1, x], a monomial is a product of `degree` entries of z in rising order. All those with
    middle factor j are one matrix product over time, so no frame is ever expanded.
    """
    halves = _halves(frames.shape[1] + 1, degree)
    total = np.zeros(monomial_count(frames.shape[1], degree))
    for part in blocks(len(frames), _BLOCK):
        z = np.ones((frames.shape[1] + 1, part.stop - part.start), np.float32)
        z[1:] = frames[part].T
        before, after = _products(z, halves.before), _products(z, halves.after)
        _add_monomials(before, z, after, halves.before_stops, halves.after_starts, total)
    return (total / max(len(frames), 1)).astype(np.float32)
