"""A stream of a system folder: enrolment and scoring of single samples, as the batch stages do them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools import options
from sv_tools.arrays import Array, Arrays
from sv_tools.backend.models import linear_weights
from sv_tools.backend.scoring import Cohorts, Moments, model_moments, normalisation, side_moments
from sv_tools.backend.svm import Enrolment
from sv_tools.backend.vectors import stacked
from sv_tools.formats import store
from sv_tools.formats.vectors import Lineage, ModelSet, Reader, read_models
from sv_tools.settings import Scoring
from sv_tools.stages.models import train_models, training_vectors
from sv_tools.systems.frontends import Described, Sample, Stored, describe, settings_of


@dataclass(frozen=True)
class Scored:
    """score = offset + scale × weights·values, where the values are the sample's weighted vector at
    `columns`."""

    described: Described
    amount: float
    offset: float
    scale: float
    weights: Array
    columns: Array
    values: Array

    @property
    def score(self) -> float:
        return self.offset + self.scale * float(self.weights[self.columns].astype(float) @ self.values)


class DeployedStream:
    def __init__(self, folder: Path, entry: dict[str, Any]) -> None:
        self._folder, self._names = folder, entry["stages"]
        self._scoring = options.from_json(Scoring, entry["scoring"])

    @cached_property
    def stages(self) -> list[Stored]:
        return [(self._folder / name, store.read_record(self._folder / name)) for name in self._names]

    @cached_property
    def _fitted(self) -> tuple[ModelSet, Lineage]:
        return read_models(self.stages[-1][0], Reader())

    @property
    def lineage(self) -> Lineage:
        return self._fitted[1]

    def _without(self, rows: Array, left_out: Collection[str]) -> Array:
        return np.array([self.lineage.vectors.ids[row] not in left_out for row in rows], bool)

    def enrol(self, samples: Sequence[Sample], left_out: Collection[str]) -> Arrays:
        """A model as weights on unprojected vectors: score = scale(x) (weights·x + shift) + bias."""
        trained, lineage = self._fitted
        new = [lineage.transform(describe(sample, self.stages).vectors) for sample in samples]
        settings = settings_of(self.stages[-1][1])
        vectors, known = (
            stacked([training_vectors(settings, own) for own in (lineage, *new)]),
            len(lineage.vectors.ids),
        )
        rows = vectors.usable(np.arange(known, len(vectors.ids)))
        background = trained.background[self._without(trained.background, left_out)]
        models = train_models(settings, vectors, [Enrolment(rows)], background)
        weights, shift = linear_weights(models, 0, lineage.projection)
        model = {
            "weights": weights,
            "shift": np.array(shift),
            "bias": models.bias[0],
            "amount": vectors.amounts[rows].sum(),
            "sides": np.array(len(rows)),
        }
        moments = model_moments(
            self._scoring, models, np.zeros(1, int), Cohorts(trained.cohort, lineage.vectors, background)
        )
        return model | (vars(moments) if moments else {})

    def score(self, model: Arrays, sample: Sample, left_out: Collection[str]) -> Scored:
        trained, lineage = self._fitted
        described = describe(sample, self.stages)
        test = lineage.transform(described.vectors).vectors
        cohort = trained.cohort[self._without(trained.cohort_rows, left_out)]
        by_model = Moments(model["mean"], model["deviation"]) if "mean" in model else None
        slope, offset = (
            np.asarray(part).item()
            for part in normalisation(
                by_model, side_moments(self._scoring, trained.models, cohort, test, np.zeros(1, int))
            )
        )
        scale = slope * (float(test.correction.scale[0]) if test.correction else 1.0)
        row = test.matrix
        columns, values = (
            (np.arange(row.shape[1]), row[0]) if isinstance(row, np.ndarray) else (row.indices, row.data)
        )
        offset += slope * float(model["bias"]) + scale * float(model["shift"])
        return Scored(described, float(test.amounts[0]), offset, scale, model["weights"], columns, values)

    @property
    def typical(self) -> Array:
        return self.lineage.vectors.mean_of(self._fitted[0].background)
