"""train-llr."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.train_models import TrainModels

if TYPE_CHECKING:
    from sv_tools.arrays import Array
    from sv_tools.backend.models import Models
    from sv_tools.backend.svm import Enrolment
    from sv_tools.backend.vectors import Vectors
    from sv_tools.stages.common.lineage import Lineage


@dataclass(frozen=True)
class TrainLlr(TrainModels):
    """The n-gram likelihood-ratio baseline for each model."""

    name = "train-llr"

    smoothing: float = option(
        0.5, "The background's share in each speaker's probabilities.", low=1e-6, high=1
    )

    def training_vectors(self, lineage: Lineage) -> Vectors:
        """The counts behind the probabilities."""
        weights = lineage.weights
        are_probabilities = weights and weights.scheme == "probability" and not lineage.projection
        if (
            not (are_probabilities and weights and weights.terms)
            or weights.terms.families[0] != weights.terms.families[-1]
        ):
            raise InputError(
                "train-llr needs probabilities of one n-gram order. "
                "Give it count-ngrams --orders=N, then weight --scheme=probability."
            )
        return lineage.vectors.with_matrix(weights.tallies(lineage.source))

    def train(self, vectors: Vectors, enrolments: Sequence[Enrolment], background: Array) -> Models:
        from sv_tools.backend.models import train_llrs

        return train_llrs(vectors, enrolments, background, self.smoothing)
