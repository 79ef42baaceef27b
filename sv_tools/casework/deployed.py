"""A stream of a system folder: enrolment and scoring of single samples, by the stages' own code."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools import options
from sv_tools.arrays import Array, Arrays
from sv_tools.backend.models import linear_weights
from sv_tools.backend.scoring import Cohorts, Moments, model_moments, normalisation, side_moments
from sv_tools.backend.svm import Enrolment
from sv_tools.backend.vectors import Vectors, stacked
from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.stages.common.lineage import Lineage, ModelSet, Reader
from sv_tools.stages.common.sample import Described, OneSide, Sample
from sv_tools.stages.registry import stage_of
from sv_tools.stages.score import Score
from sv_tools.stages.train_models import TrainModels

_ONLY_ROW = np.zeros(1, int)


def input_needed(first: store.Record) -> str:
    """The kind of input that a stream with this first stage works from."""
    if first.stage == "count-ngrams":
        return "times" if stage_of(first).needs_times else "text"
    if first.stage in ("read-vectors", "read-tokens", "run-front-end"):
        return "embedding" if first.kind == "vectors" else "times"
    return "audio"


@dataclass(frozen=True)
class TestSide:
    """A questioned sample in one stream, ready to be scored by any number of models."""

    described: Described
    amount: float
    columns: Array | slice  # all of them, for a dense vector
    values: Array  # its weighted vector at `columns`
    scale: float  # from the projection
    moments: Moments | None  # of the cohort's scores

    def scored_by(self, model: Arrays) -> Scored:
        by_model = Moments(model["mean"], model["deviation"]) if "mean" in model else None
        slope, offset = (np.asarray(part).item() for part in normalisation(by_model, self.moments))
        scale = slope * self.scale
        offset += slope * float(model["bias"]) + scale * float(model["shift"])
        score = offset + scale * float(model["weights"][self.columns].astype(float) @ self.values)
        return Scored(self, model, offset, scale, score)


@dataclass(frozen=True)
class Scored:
    """score = offset + scale × the model's weights · the test's values."""

    test: TestSide
    model: Arrays
    offset: float
    scale: float
    score: float

    @property
    def sides(self) -> float:
        """Of the enrolment. Speakers of format 1 have no count, and their systems have no use for one."""
        return float(self.model.get("sides", 1))


class DeployedStream:
    def __init__(self, folder: Path, entry: dict[str, Any]) -> None:
        self._paths = [folder / name for name in entry["stages"]]
        self._norm = options.from_json(Score, entry["scoring"]).normalisation
        self.checks: list[str] = entry.get("checks", [])

    @cached_property
    def records(self) -> list[store.Record]:
        return [store.read_record(path) for path in self._paths]

    @cached_property
    def _trained(self) -> ModelSet:
        return ModelSet.read(self._paths[-1], Reader())

    @property
    def lineage(self) -> Lineage:
        return self._trained.lineage

    @property
    def typical(self) -> Array:
        """The background's mean, before projection."""
        return self.lineage.vectors.mean_of(self._trained.background)

    @property
    def population(self) -> Vectors:
        """The background as its front end gave it."""
        return self.lineage.source.take(self._trained.background)

    def term_counts(self, counted: Vectors) -> Array:
        """How often these sides together have each of the stream's terms."""
        assert self.lineage.weights is not None
        return np.asarray(replace(self.lineage.weights, discount=0).tallies(counted).sum(axis=0))

    def describe(self, sample: Sample) -> Described:
        """Take a sample through the stages' one-side forms, as far as its first vector."""
        latest: dict[str, Any] = {}
        for path, record in zip(self._paths, self.records, strict=True):
            if record.fingerprint not in sample.made:
                sample.made[record.fingerprint] = stage_of(record).one_side(
                    OneSide(sample, path, record, latest)
                )
            made = latest[record.kind] = sample.made[record.fingerprint]
            if isinstance(made, Described):
                return made
        raise InputError("This stream makes no vectors of its own, so it cannot take new recordings.")

    def _without(self, rows: Array, left_out: Collection[str]) -> Array:
        return np.array([self.lineage.vectors.ids[row] not in left_out for row in rows], bool)

    def enrol(self, samples: Sequence[Sample], left_out: Collection[str]) -> Arrays:
        """A model as weights on unprojected vectors: score = scale(x) (weights·x + shift) + bias."""
        trained, lineage = self._trained, self.lineage
        trainer: TrainModels = stage_of(self.records[-1])
        new = [lineage.transform(self.describe(sample).vectors) for sample in samples]
        vectors = stacked([trainer.training_vectors(part) for part in (lineage, *new)])
        rows = vectors.usable(np.arange(len(lineage.vectors.ids), len(vectors.ids)))
        background = trained.background[self._without(trained.background, left_out)]
        models = trainer.train(vectors, [Enrolment(rows)], background)
        weights, shift = linear_weights(models, 0, lineage.projection)
        model = {
            "weights": weights,
            "shift": np.array(shift),
            "bias": models.bias[0],
            "amount": vectors.amounts[rows].sum(),
            "sides": np.array(len(rows)),
        }
        if lineage.vectors.terms is not None:  # for the rates that an explanation shows
            counts = np.sum([self.term_counts(part.source) for part in new], axis=0)
            model |= {"columns": np.flatnonzero(counts).astype(np.int32), "counts": counts[counts > 0]}
        moments = model_moments(
            self._norm, models, _ONLY_ROW, Cohorts(trained.cohort, lineage.vectors, background)
        )
        return model | (vars(moments) if moments else {})

    def test_side(self, sample: Sample, left_out: Collection[str]) -> TestSide:
        trained, described = self._trained, self.describe(sample)
        test = self.lineage.transform(described.vectors).vectors
        cohort = trained.cohort[self._without(trained.cohort_rows, left_out)]
        moments = side_moments(self._norm, trained.models, cohort, test, _ONLY_ROW)
        is_dense = isinstance(test.matrix, np.ndarray)
        return TestSide(
            described=described,
            amount=float(test.amounts[0]),
            columns=slice(None) if is_dense else test.matrix.indices,
            values=(test.matrix[0] if is_dense else test.matrix.data).astype(float),
            scale=float(test.correction.scale[0]) if test.correction else 1.0,
            moments=moments,
        )
