"""The leading eigenvectors of A Z Aᵀ within the span of the data, for NAP.

The rows of `data` are the columns of the 2005 paper's A. A direction is held either as itself (expansion
space, eq. 2) or as coefficients on the rows (kernel space, eq. 3). Directions are rows throughout.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array

type Operator = Callable[[Array], Array]

_EXACT_SIZE = 1000
_BLOCK = 32
_TOLERANCE = 2e-4  # of the objective, gained by one more block
_PRECISION = 3e-7  # of single-precision products


@dataclass(frozen=True)
class Space:
    """The span of the data's rows, known only through products with them."""

    images: Operator  # directions (k, width) -> their inner products with the rows (k, count)
    # Coefficients on the rows (k, count) -> directions (k, width); None in kernel space, where they are one.
    lift: Operator | None
    count: int  # rows
    width: int  # numbers in a direction


def _orthonormalising(products: Array, least: float) -> Array:
    """The map that makes directions with these inner products orthonormal, dropping those too short to
    trust."""
    values, vectors = np.linalg.eigh((products + products.T).astype(float) / 2)
    kept = values > least
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T)


def _ritz(projected: Array, basis: Array, corank: int) -> tuple[Array, Array]:
    """The leading eigenpairs of an operator, (k, k) in the orthonormal basis (k, width), as directions."""
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    leading = np.argsort(values, kind="stable")[::-1][:corank]
    return values[leading], vectors[:, leading].T.astype(basis.dtype) @ basis


def _exact(space: Space, scatter: Operator, corank: int) -> tuple[Array, Array]:
    """Solve in an orthonormal basis of the whole span."""
    identity = np.eye(min(space.count, space.width), dtype=np.float32)
    if space.width < space.count:
        images = space.images(identity).astype(float)
        values, vectors = np.linalg.eigh(images @ images.T)
        basis = vectors[:, values > _PRECISION**2 * 100 * values[-1]].T
        images = basis @ images
    else:
        rows = identity if space.lift is None else space.lift(identity)
        kernel = space.images(rows).astype(float)
        largest = np.linalg.norm(kernel)
        coefficients = _orthonormalising(kernel, _PRECISION * largest)
        basis, images = coefficients @ rows, coefficients @ kernel
    return _ritz(scatter(images) @ images.T, basis, corank)


def _lanczos(space: Space, scatter: Operator, corank: int) -> tuple[Array, Array]:
    """Block Lanczos with full reorthogonalisation, until the sum of the leading Ritz values settles."""
    rng = np.random.default_rng(0)
    most = min(space.count, space.width, 12 * corank + 20 * _BLOCK)
    basis, images = np.empty((most, space.width), np.float32), np.empty((most, space.count), np.float32)
    duals = images if space.lift is None else basis  # a direction's inner products are with these
    projected = np.zeros((most, most))
    size, largest, objective = 0, 0.0, -np.inf
    seeds = scatter(rng.standard_normal((_BLOCK, space.count), np.float32))
    while size < most:
        fresh = _BLOCK - len(seeds)  # where the sequence has run dry, start another
        seeds = np.concatenate([seeds, rng.standard_normal((fresh, space.count))]).astype(np.float32)
        block = seeds if space.lift is None else space.lift(seeds)
        block /= np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-30)
        for least in (1e-7, 1e-2):
            block -= (block @ duals[:size].T) @ basis[:size]
            block = _orthonormalising(block @ block.T, least).astype(np.float32) @ block
        block_images = space.images(block)
        if space.lift is None:
            products = block @ block_images.T
            largest = max(largest, float(np.linalg.norm(block_images, axis=1).max(initial=0)))
            change = _orthonormalising(products, 30 * _PRECISION * largest).astype(np.float32)
            block, block_images = change @ block, change @ block_images
        added = slice(size, min(size + len(block), most))
        if not len(block):
            if fresh == _BLOCK:
                break
            seeds = seeds[:0]
            continue
        basis[added], images[added] = block[: added.stop - size], block_images[: added.stop - size]
        size, seeds = added.stop, scatter(images[added])
        projected[added, :size] = seeds @ images[:size].T
        projected[:size, added] = projected[added, :size].T
        if size >= corank + 2 * _BLOCK:
            leading = np.linalg.eigvalsh(projected[:size, :size])[-corank:]
            if leading.sum() - objective <= _TOLERANCE * np.abs(leading).sum():
                break
            objective = leading.sum()
    return _ritz(projected[:size, :size], basis[:size], corank)


def leading_directions(space: Space, scatter: Operator, corank: int) -> tuple[Array, Array]:
    """The algebraically largest eigenvalues and their orthonormal directions; fewer if the span is smaller.

    The directions v maximise Σ vᵀ A Z Aᵀ v. The results are (corank,) and (corank, space.width). `scatter`
    multiplies rows of length `space.count` by Z(W).
    """
    if min(space.count, space.width) <= max(_EXACT_SIZE, 4 * corank):
        return _exact(space, scatter, corank)
    return _lanczos(space, scatter, corank)
