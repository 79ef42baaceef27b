"""Vectors and models as stages use them: weights and projections are applied to their source on reading."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sv_tools.arrays import Array, codes
from sv_tools.backend.models import Models
from sv_tools.backend.nap import Projection
from sv_tools.backend.scoring import Cohorts, Normalisation, score_trials
from sv_tools.backend.vectors import Vectors
from sv_tools.backend.weighting import Weights
from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.formats.vectors import models_from, read_projection, read_source, read_weights


@dataclass(frozen=True)
class Lineage:
    """Vectors, with the front end's vectors and the transforms that they came from."""

    source_record: store.Record
    source: Vectors
    vectors: Vectors
    weights: Weights | None = None
    projection: Projection | None = None

    def transform(self, source: Vectors) -> Lineage:
        """Other sides, taken the same way."""
        vectors = source if self.weights is None else self.weights.apply(source)
        if self.projection is not None:
            vectors = self.projection.apply(vectors)
        return replace(self, source=source, vectors=vectors)

    def require_same_stretches(self, other: Lineage, fitted: Path, given: Path) -> None:
        counted, counted_there = (
            lineage.source_record.details.get("stretches", "none") != "none" for lineage in (self, other)
        )
        if counted != counted_there:
            raise InputError(
                f"The ends of utterances are counted in {fitted if counted else given}, and not in "
                f"{given if counted else fitted}. Count both alike: see count-ngrams --stretches."
            )


class Reader:
    """Reads vectors, and keeps the last line of descent, so that consecutive stages share its Gram matrix."""

    def __init__(self) -> None:
        self._held: list[tuple[str, Lineage]] = []

    def hold(self, fingerprint: str, lineage: Lineage) -> Lineage:
        self._held.append((fingerprint, lineage))
        return lineage

    def forget(self) -> None:
        self._held.clear()

    def lineage(self, path: Path) -> Lineage:
        record = store.read_record(path, "vectors")
        for depth, (fingerprint, held) in enumerate(self._held):
            if fingerprint == record.fingerprint:
                del self._held[depth + 1 :]
                return held
        return self.hold(record.fingerprint, self._read(path, record))

    def _read(self, path: Path, record: store.Record) -> Lineage:
        if "vectors" not in record.inputs:
            self.forget()
            source = read_source(path, record)
            return Lineage(record, source, source)
        parent_path = store.referenced(path, record, "vectors")
        parent = self.lineage(parent_path)
        if "transform" in record.inputs:
            return self.lineage(store.referenced(path, record, "transform")).transform(parent.source)
        if record.stage == "weight":
            weights = read_weights(path, record)
            return replace(parent, vectors=weights.apply(parent.vectors), weights=weights)
        if record.stage == "trim-nap":
            assert parent.projection is not None
            projection = parent.projection.trimmed(record.chain[-1]["corank"])
            coordinates = store.load_arrays(parent_path)["coordinates"][:, : len(projection.basis)]
        else:
            # train-subspace stores a whole projection, which takes the place of its parent's.
            unit_length = (
                parent.projection.unit_length if parent.projection else record.settings["unit_length"]
            )
            projection, coordinates = read_projection(path, parent.vectors, unit_length)
        return replace(parent, vectors=projection.apply(parent.vectors, coordinates), projection=projection)


READER = Reader()  # serves all the stages that one process runs
read_lineage = READER.lineage


def background_rows(background: dict[str, str], vectors: Vectors, split: Path) -> tuple[Array, Array]:
    """The rows of the background (side -> speaker) that are not empty, and their speakers' numbers."""
    rows = vectors.usable(vectors.rows(background, split))
    if len(rows) < 2:
        raise InputError(f"The background of {split} has {len(rows)} sides that are not empty. Add data.")
    return rows, codes(background[vectors.ids[row]] for row in rows)


@dataclass(frozen=True)
class ModelSet:
    """Named models, then the cohort's."""

    trainer: str
    names: list[str]
    models: Models
    amounts: Array  # of each named model's enrolment
    lineage: Lineage  # of the training vectors
    background: Array  # rows of them
    cohort_rows: Array  # the row that each cohort model was trained on

    @classmethod
    def read(cls, path: Path, reader: Reader = READER) -> ModelSet:
        record = store.read_record(path, "models")
        lineage, arrays = reader.lineage(store.referenced(path, record, "vectors")), store.load_arrays(path)
        return cls(
            trainer=record.stage,
            names=arrays["names"].tolist(),
            models=models_from(arrays, lineage.vectors),
            amounts=arrays["amounts"],
            lineage=lineage,
            background=arrays["background"],
            cohort_rows=arrays["cohort_rows"],
        )

    @property
    def cohort(self) -> Array:
        return np.arange(len(self.cohort_rows)) + len(self.names)

    def score(self, norm: Normalisation, tests: Vectors, models: Array, rows: Array) -> Array:
        """For each trial i, model `models[i]` on row `rows[i]` of the tests.

        Where either is empty, the score is an ordinary stranger's: an SVM's impostor margin, or else zero.
        """
        scores = np.full(len(rows), -1.0 if self.trainer == "train-svm" and norm.kind == "none" else 0.0)
        heard = (self.amounts[models] > 0) & (tests.amounts[rows] > 0)
        cohorts = Cohorts(self.cohort, self.lineage.vectors, self.background)
        scores[heard] = score_trials(norm, self.models, cohorts, tests, models[heard], rows[heard])
        return scores
