"""Vectors for other tools, with their weighting and projection applied."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Arrays, blocks
from sv_tools.backend.products import dense
from sv_tools.formats import kaldi, store
from sv_tools.formats.vectors import sparse_arrays
from sv_tools.memory import require_memory
from sv_tools.stages.common.lineage import Lineage, read_lineage


def _rows(lineage: Lineage) -> Iterator[tuple[str, Array]]:
    order = np.argsort(lineage.vectors.ids)
    for part in blocks(len(order), 64):
        vectors = lineage.vectors.take(order[part])
        yield from zip(
            vectors.ids,
            lineage.projection.explicit(vectors) if lineage.projection else dense(vectors.matrix),
            strict=True,
        )


def _arrays(entries: Iterator[tuple[str, Array]], lineage: Lineage | None) -> Arrays:
    if lineage is not None:
        matrix = lineage.vectors.matrix
        if sparse.issparse(matrix) and lineage.projection is None:  # as scipy.sparse.load_npz reads it
            return {
                "sides": np.array(lineage.vectors.ids),
                "format": np.array("csr"),
                "shape": np.array(matrix.shape),
                **sparse_arrays(matrix),
            }
        require_memory(
            12.0 * matrix.shape[0] * matrix.shape[1],
            "Making these vectors dense",
            "Write an archive, as in ark:FILE.",
        )
    vectors = dict(entries)
    return {"sides": np.array(list(vectors)), "vectors": np.array(list(vectors.values()), np.float32)}


def copy_vectors(source: str, target: str) -> None:
    lineage = None if kaldi.is_specifier(source) else read_lineage(Path(source))
    entries = _rows(lineage) if lineage else kaldi.read_table(source, vectors=True)
    if kaldi.is_specifier(target) or not target.endswith(".npz"):
        kaldi.write_table(target, entries, vectors=True, source=source)
    else:
        np.savez(content := io.BytesIO(), allow_pickle=False, **_arrays(entries, lineage))
        store.write_file(Path(target), content.getvalue())
