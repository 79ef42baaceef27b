"""The generalised linear discriminant sequence (GLDS) expansion: the mean of each monomial over frames."""

import itertools
import math
from functools import cache

import numpy as np

from sv_tools.arrays import Array, blocks

_BLOCK = 1024


def monomial_count(dimension: int, degree: int) -> int:
    return math.comb(dimension + degree, degree)


@cache
def _halves(size: int, degree: int) -> tuple[Array, Array, list[tuple[int, int]]]:
    """Factors before and after a monomial's middle factor j, ordered so that j takes a slice of each."""
    before = sorted(
        itertools.combinations_with_replacement(range(size), (degree - 1) // 2), key=lambda f: f[::-1]
    )
    after = list(itertools.combinations_with_replacement(range(size), degree // 2))
    cuts = [
        (sum(max(f, default=0) <= j for f in before), sum(min(f, default=size) < j for f in after))
        for j in range(size)
    ]
    return np.array(before, dtype=int), np.array(after, dtype=int), cuts


def mean_monomials(frames: Array, degree: int) -> Array:
    """The mean over frames (T × D) of every monomial of degree 0 to `degree`.

    With z = [1, x], a monomial is a product of `degree` entries of z in rising order. All those with
    middle factor j are one matrix product over time, so no frame is ever expanded.
    """
    before, after, cuts = _halves(frames.shape[1] + 1, degree)
    total = np.zeros(monomial_count(frames.shape[1], degree))
    for part in blocks(len(frames), _BLOCK):
        z = np.ones((frames.shape[1] + 1, part.stop - part.start), np.float32)
        z[1:] = frames[part].T
        left, right = (z if half.shape[1] == 1 else z[half].prod(axis=1) for half in (before, after))
        sums = []
        for middle, (stop, start) in enumerate(cuts):
            a, b = left[:stop], right[start:]
            sums.append(((a * z[middle]) @ b.T if len(a) < len(b) else a @ (b * z[middle]).T).ravel())
        total += np.concatenate(sums)
    return (total / max(len(frames), 1)).astype(np.float32)
