"""A Gram matrix in 16 bits an entry, for more sides than a full one could hold."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, blocks
from sv_tools.backend.parted import Parted
from sv_tools.backend.sparse_products import mirror

if TYPE_CHECKING:
    from sv_tools.backend.vectors import Vectors

_PANEL = 256  # rows


def coarse_gram(vectors: Vectors) -> tuple[Array, float]:
    """Whole numbers (n, n) and a unit, whose product is the kernel. No k(x, y) exceeds the largest k(x, x),
    which sets the unit."""
    count, correction = len(vectors.ids), vectors.correction
    unit = float(vectors.lengths.max()) / 32_700 or 1.0
    parted = Parted.of(vectors.matrix) if sparse.issparse(vectors.matrix) else None
    dense, add_rare = (parted.frequent, parted.rare_adder()) if parted else (vectors.matrix, None)
    scale = ((correction.scale if correction else np.ones(count)) / np.sqrt(unit)).astype(np.float32)
    entries = np.empty((count, count), np.int16)
    for rows in blocks(count, _PANEL):
        panel = dense[rows] @ dense[: rows.stop].T
        if add_rare:
            add_rare(panel)
        if correction:
            panel -= correction.left[rows] @ correction.right[: rows.stop].T
        for row, products in enumerate(panel, rows.start):  # one at a time, which stays in the cache
            products *= scale[: rows.stop] * scale[row]
            entries[row, : row + 1] = np.rint(products[: row + 1])
        mirror(entries, rows.start, rows.stop)
    return entries, unit
