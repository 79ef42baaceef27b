"""Array types and small array helpers that the numeric packages share."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Arrays = dict[str, Array]
type Matrix = Any  # an Array, or a scipy.sparse.csr_array


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def aligned_empty(length: int) -> Array:
    """Single precision, from the start of a cache line. Vectors that straddle two take half as long again."""
    spare = np.empty(length + 16, np.float32)
    return spare[-spare.__array_interface__["data"][0] % 64 // 4 :][:length]


def summed(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}


def joined(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def offsets_of(lengths: Any) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where a value is not positive."""
    return np.asarray(
        np.divide(1, values, out=np.zeros(np.shape(values), np.result_type(values, 1.0)), where=values > 0)
    )


def codes(labels: Iterable[object]) -> Array:
    """Labels numbered in order of first appearance, so that their names do not matter."""
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.int64)


def digest(*contents: bytes) -> int:
    """A 63-bit hash, the same on every machine."""
    hashed = hashlib.sha256()
    for content in contents:
        hashed.update(content)
    return int.from_bytes(hashed.digest()[:8], "little") >> 1


def runs(flags: Array) -> tuple[Array, Array]:
    """The starts and ends (exclusive) of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]
