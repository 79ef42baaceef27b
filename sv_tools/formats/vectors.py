"""Stored vectors, transforms and models.

A front end stores its vectors once. `weight` and `train-nap` store only what they fitted, with a
fingerprinted reference to their input.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Arrays, Matrix
from sv_tools.backend.models import Models
from sv_tools.backend.nap import Projection
from sv_tools.backend.vectors import Terms, Vectors
from sv_tools.backend.weighting import Weights
from sv_tools.errors import InputError
from sv_tools.formats import kaldi, store
from sv_tools.memory import require_memory
from sv_tools.tokens.ngrams import families_of


def sparse_arrays(matrix: Matrix, prefix: str = "") -> Arrays:
    assert not isinstance(matrix, np.ndarray)
    return {f"{prefix}{name}": getattr(matrix, name) for name in ("data", "indices", "indptr")}


def _sparse(arrays: Arrays, width: int, prefix: str = "") -> Matrix:
    parts = tuple(arrays[f"{prefix}{name}"] for name in ("data", "indices", "indptr"))
    return sparse.csr_array(parts, shape=(len(parts[2]) - 1, width))


def _terms(arrays: Arrays) -> Terms | None:
    return Terms(arrays["keys"], families_of(arrays["keys"])) if "keys" in arrays else None


def counted(sides: Sequence[str], counts: Arrays) -> Vectors:
    return Vectors(
        list(sides),
        _sparse(counts, len(counts["keys"])),
        counts["amounts"],
        counts["digests"],
        _terms(counts),
    )


def read_dense(path: Path, name: str = "vectors") -> Vectors:
    """A front end's vectors or, by the name `squares`, GLDS's mean squares. Empty sides are zero."""
    index = store.load_arrays(path)
    matrix = np.zeros((len(index["sides"]), store.read_record(path).details["dimension"]), np.float32)
    for row in np.flatnonzero(index["amounts"]):
        archive = path / f"{name}.{index['shards'][row]}.ark"
        vector = kaldi.read_own(archive, index[f"{name}_offsets"][row])
        if vector.shape != matrix[row].shape:
            raise InputError(f"{archive} is damaged. Restore {path}, or make it again.")
        matrix[row] = vector
    return Vectors(index["sides"].tolist(), matrix, index["amounts"], index["digests"])


def weights_arrays(weights: Weights) -> Arrays:
    return {"weights": weights.weights} | ({"keys": weights.terms.keys} if weights.terms else {})


def projection_arrays(projection: Projection, coordinates: Array) -> Arrays:
    return {
        "basis": projection.basis,
        "gains": projection.gains,
        "origin": projection.origin,
        "coordinates": coordinates,
    }


def read_source(path: Path, record: store.Record) -> Vectors:
    """A front end's vectors, sparse or dense."""
    size = sum(size for name, size in record.files.items() if not name.startswith("squares"))
    require_memory(
        3.5 * size,
        f"Working on the vectors in {path}",
        "Ask for more memory (--mem), or use fewer sides or shorter vectors.",
    )
    arrays = store.load_arrays(path)
    return counted(arrays["sides"].tolist(), arrays) if "keys" in arrays else read_dense(path)


def model_arrays(models: Models, vectors: Vectors) -> Arrays:
    """Coefficients on the training vectors, or on weight vectors stored with them."""
    arrays = {"bias": models.bias, **sparse_arrays(models.coefficients.astype(np.float32))}
    if models.support is vectors:
        return arrays
    weights = models.support.matrix
    return arrays | (
        {"weights": weights} if isinstance(weights, np.ndarray) else sparse_arrays(weights, "weights_")
    )


def read_weights(path: Path, record: store.Record) -> Weights:
    arrays = store.load_arrays(path)
    return Weights(record.details["scheme"], record.settings["discount"], arrays["weights"], _terms(arrays))


def read_projection(path: Path, vectors: Vectors, unit_length: bool) -> tuple[Projection, Array]:
    """A projection, and the coordinates under it of the vectors that it was fitted on."""
    arrays, reference = store.load_arrays(path), vectors.matrix if vectors.terms else None
    projection = Projection(arrays["basis"], arrays["gains"], arrays["origin"], unit_length, reference)
    return projection, arrays["coordinates"]


def models_from(arrays: Arrays, vectors: Vectors) -> Models:
    """The inverse of `model_arrays`."""
    if "weights" in arrays:
        return Models.of_weights(arrays["weights"], arrays["bias"])
    if "weights_data" in arrays:
        return Models.of_weights(_sparse(arrays, vectors.matrix.shape[1], "weights_"), arrays["bias"])
    return Models(_sparse(arrays, len(vectors.ids)), arrays["bias"], vectors)
