"""train-mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.options import option
from sv_tools.stages.train_models import TrainModels

if TYPE_CHECKING:
    from sv_tools.arrays import Array
    from sv_tools.backend.models import Models
    from sv_tools.backend.svm import Enrolment
    from sv_tools.backend.vectors import Vectors


@dataclass(frozen=True)
class TrainMean(TrainModels):
    """Each model's mean vector, for cosine scoring."""

    name = "train-mean"

    cohort: int = option(
        2000, "Also train this many one-side models of background speakers, for T- and S-norm.", low=0
    )

    def train(self, vectors: Vectors, enrolments: Sequence[Enrolment], background: Array) -> Models:
        from sv_tools.backend.models import train_means

        return train_means(vectors, enrolments)
