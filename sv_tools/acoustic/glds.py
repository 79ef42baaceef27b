"""The generalised linear discriminant sequence (GLDS) expansion: the mean of each monomial over frames."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import Array, blocks

_BLOCK = 1024


def monomial_count(dimension: int, degree: int) -> int:
    """The number of monomials of degree 0 to K in D variables: (D + K)! / (D! K!)."""
    return math.comb(dimension + degree, degree)


class _Halves(NamedTuple):
    """The factors before and after a monomial's middle factor j, ordered so that j takes a slice of each."""

    before: Array  # (products, factors)
    after: Array  # (products, factors)
    before_stops: list[int]  # for each j: before[:stop] has no factor above j
    after_starts: list[int]  # for each j: after[start:] has no factor below j


@cache
def _halves(size: int, degree: int) -> _Halves:
    before = list(itertools.combinations_with_replacement(range(size), (degree - 1) // 2))
    before.sort(key=lambda factors: factors[::-1])
    after = list(itertools.combinations_with_replacement(range(size), degree // 2))
    return _Halves(
        before=np.array(before, dtype=int),
        after=np.array(after, dtype=int),
        before_stops=[sum(max(factors, default=0) <= j for factors in before) for j in range(size)],
        after_starts=[sum(min(factors, default=size) < j for factors in after) for j in range(size)],
    )


def _products(z: Array, factors: Array) -> Array:
    """(products, T): for each row of `factors`, the product of those rows of z."""
    return z if factors.shape[1] == 1 else np.asarray(z[factors].prod(axis=1))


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
        sums = []
        for middle, (stop, start) in enumerate(zip(halves.before_stops, halves.after_starts, strict=True)):
            left, right = before[:stop], after[start:]
            if len(left) < len(right):
                left = left * z[middle]
            else:
                right = right * z[middle]
            sums.append((left @ right.T).ravel())
        total += np.concatenate(sums)
    return (total / max(len(frames), 1)).astype(np.float32)
