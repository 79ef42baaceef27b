"""train-svm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sv_tools.options import option
from sv_tools.stages.contract import (
    CorpusSize,
    Output,
    Run,
    Shard,
    Sharded,
)
from sv_tools.stages.train_models import TrainModels

if TYPE_CHECKING:
    from sv_tools.arrays import Array, Arrays
    from sv_tools.backend.models import Models
    from sv_tools.backend.svm import Enrolment
    from sv_tools.backend.vectors import Vectors

_MODELS_A_SHARD = 128


@dataclass(frozen=True)
class TrainSvm(TrainModels):
    """An SVM for each model, against the background."""

    name = "train-svm"
    effort = 1

    cost: float = option(1.0, "C, the cost of a margin error.", low=1e-9)
    solver: str | None = option(
        None,
        "auto chooses by size; all solve the same problem.",
        among=("gram", "coarse-gram", "working-set", "liblinear"),
    )

    def most_jobs(self, size: CorpusSize) -> int:
        return 1 if self.solver == "liblinear" else math.ceil((size.models + self.cohort) / _MODELS_A_SHARD)

    def train(self, vectors: Vectors, enrolments: Sequence[Enrolment], background: Array) -> Models:
        from sv_tools.backend.models import train_svms

        return train_svms(vectors, enrolments, background, self.cost, self.solver)

    def run(self, run: Run) -> Output | Sharded:
        import numpy as np

        from sv_tools.arrays import offsets_of
        from sv_tools.backend.svm import choose_solver
        from sv_tools.formats.vectors import model_arrays

        vectors, enrolments, output = self.prepare(run)
        settled = replace(self, solver=self.solver or choose_solver(vectors, len(enrolments) // run.jobs))
        if settled.solver == "liblinear" or len(enrolments) <= _MODELS_A_SHARD:
            output.arrays |= model_arrays(
                settled.train(vectors, enrolments, output.arrays["background"]), vectors
            )
            return output

        def train(places: Sequence[int], folder: Path, number: int) -> Arrays:
            chosen = [enrolments[place] for place in places]
            return model_arrays(settled.train(vectors, chosen, output.arrays["background"]), vectors)

        def merge(shards: Sequence[Shard]) -> Output:
            vars(vectors).pop("coarse_gram", None)  # gigabytes that scoring would otherwise have to share
            for name in ("bias", "data", "indices"):
                output.arrays[name] = np.concatenate([shard.arrays[name] for shard in shards])
            output.arrays["indptr"] = offsets_of(
                np.concatenate([np.diff(shard.arrays["indptr"]) for shard in shards])
            )
            return output

        return Sharded(range(len(enrolments)), run.step.fingerprint, train, merge, _MODELS_A_SHARD)
