"""Stored vectors, transforms and models.

A front end stores its vectors once. `weight` and `train-nap` store only what they fitted, with a
fingerprinted reference to their input, and the transform is applied on reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from sv_tools.arrays import Array, Arrays, Matrix
from sv_tools.backend.models import Models
from sv_tools.backend.nap import Projection
from sv_tools.backend.vectors import Terms, Vectors
from sv_tools.backend.weighting import Weights
from sv_tools.formats import kaldi, store
from sv_tools.memory import require_memory
from sv_tools.tokens.ngrams import families_of


@dataclass(frozen=True)
class Lineage:
    """Vectors, with the front end's vectors and the transforms that they came from."""

    source: Vectors
    vectors: Vectors
    weights: Weights | None = None
    projection: Projection | None = None

    def transform(self, source: Vectors) -> "Lineage":
        """Other sides, taken the same way."""
        vectors = source if self.weights is None else self.weights.apply(source)
        return replace(
            self,
            source=source,
            vectors=vectors if self.projection is None else self.projection.apply(vectors),
        )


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
        matrix[row] = kaldi.read_own(
            path / f"{name}.{index['shards'][row]}.ark", index[f"{name}_offsets"][row]
        )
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


def _source(path: Path, record: store.Record) -> Vectors:
    size = sum(size for name, size in record.files.items() if not name.startswith("squares"))
    require_memory(
        3.5 * size,
        f"Working on the vectors in {path}",
        "Ask for more memory (--mem), or use fewer sides or shorter vectors.",
    )
    arrays = store.load_arrays(path)
    return counted(arrays["sides"].tolist(), arrays) if "keys" in arrays else read_dense(path)


class Reader:
    """Reads vectors, and keeps the last line of descent, so that consecutive stages share its Gram matrix."""

    def __init__(self) -> None:
        self._held: list[tuple[str, Lineage]] = []

    def hold(self, fingerprint: str, lineage: Lineage) -> Lineage:
        self._held.append((fingerprint, lineage))
        return lineage

    def lineage(self, path: Path) -> Lineage:
        record = store.read_record(path, "vectors")
        for depth, (fingerprint, held) in enumerate(self._held):
            if fingerprint == record.fingerprint:
                del self._held[depth + 1 :]
                return held
        return self.hold(record.fingerprint, self._read(path, record))

    def _read(self, path: Path, record: store.Record) -> Lineage:
        if "vectors" not in record.inputs:
            self._held.clear()
            source = _source(path, record)
            return Lineage(source, source)
        parent = self.lineage(store.referenced(path, record, "vectors"))
        if "transform" in record.inputs:
            return self.lineage(store.referenced(path, record, "transform")).transform(parent.source)
        arrays = store.load_arrays(path)
        if record.stage == "weight":
            weights = Weights(
                record.details["scheme"], record.settings["discount"], arrays["weights"], _terms(arrays)
            )
            return Lineage(parent.source, weights.apply(parent.vectors), weights)
        if record.stage == "trim-nap":
            assert parent.projection is not None
            projection = parent.projection.trimmed(record.chain[-1]["corank"])
            coordinates = store.load_arrays(store.referenced(path, record, "vectors"))["coordinates"][
                :, : len(projection.basis)
            ]
        else:
            reference = parent.vectors.matrix if parent.vectors.terms else None
            projection = Projection(
                arrays["basis"], arrays["gains"], arrays["origin"], record.settings["unit_length"], reference
            )
            coordinates = arrays["coordinates"]
        return replace(parent, vectors=projection.apply(parent.vectors, coordinates), projection=projection)


@dataclass(frozen=True)
class ModelSet:
    """Named models, then the cohort's."""

    names: list[str]
    models: Models
    amounts: Array  # of each named model's enrolment
    background: Array  # rows of the training vectors
    cohort_rows: Array  # the row that each cohort model was trained on

    @property
    def cohort(self) -> Array:
        return np.arange(len(self.cohort_rows)) + len(self.names)


def model_arrays(models: Models, vectors: Vectors) -> Arrays:
    """Coefficients on the training vectors, or on weight vectors stored with them."""
    arrays = {"bias": models.bias, **sparse_arrays(models.coefficients.astype(np.float32))}
    if models.support is vectors:
        return arrays
    weights = models.support.matrix
    return arrays | (
        {"weights": weights} if isinstance(weights, np.ndarray) else sparse_arrays(weights, "weights_")
    )


def read_models(path: Path, reader: Reader) -> tuple[ModelSet, Lineage]:
    record = store.read_record(path, "models")
    lineage, arrays = reader.lineage(store.referenced(path, record, "vectors")), store.load_arrays(path)
    vectors = lineage.vectors
    if "weights" in arrays:
        models = Models.of_weights(arrays["weights"], arrays["bias"])
    elif "weights_data" in arrays:
        models = Models.of_weights(_sparse(arrays, vectors.matrix.shape[1], "weights_"), arrays["bias"])
    else:
        models = Models(_sparse(arrays, len(vectors.ids)), arrays["bias"], vectors)
    return ModelSet(
        arrays["names"].tolist(), models, arrays["amounts"], arrays["background"], arrays["cohort_rows"]
    ), lineage
