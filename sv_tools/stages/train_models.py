"""What train-svm, train-llr and train-mean have in common."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.errors import some
from sv_tools.options import option
from sv_tools.stages.contract import (
    FEATURE_FILES,
    BackEndStage,
    Output,
    Run,
    Sharded,
)

if TYPE_CHECKING:
    from sv_tools.arrays import Array
    from sv_tools.backend.models import Models
    from sv_tools.backend.svm import Enrolment
    from sv_tools.backend.vectors import Vectors
    from sv_tools.stages.common.lineage import Lineage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainModels(BackEndStage):
    inputs = ("split", "vectors")
    makes = "models"
    changed_in = ("0.2.0", 2)

    cohort: int = option(
        0, "Also train this many one-side models of background speakers, for T- and S-norm.", low=0
    )

    def files_read(self) -> tuple[str, ...]:
        return ("background", "enroll", *FEATURE_FILES)

    def training_vectors(self, lineage: Lineage) -> Vectors:
        return lineage.vectors

    def train(self, vectors: Vectors, enrolments: Sequence[Enrolment], background: Array) -> Models:
        """Serves a split's models and one enrolled speaker alike."""
        raise NotImplementedError

    def prepare(self, run: Run) -> tuple[Vectors, list[Enrolment], Output]:
        """The training vectors; the split's enrolments, then the cohort's; and the output but for the
        models."""
        import numpy as np

        from sv_tools.backend.svm import Enrolment
        from sv_tools.formats.splits import Split
        from sv_tools.stages.common.lineage import background_rows, read_lineage

        split, lineage = Split(run["split"]), read_lineage(run["vectors"])
        vectors, sides_of = lineage.vectors, split.enrolments
        background, speakers = background_rows(split.background, vectors, split.path)
        rows = [vectors.usable(vectors.rows(sides, split.path / "enroll")) for sides in sides_of.values()]
        amounts = np.array([vectors.amounts[enrolled].sum() for enrolled in rows])
        if empty := [name for name, amount in zip(sides_of, amounts, strict=True) if not amount]:
            log.warning(
                "%d models have only empty sides, and will get neutral scores: %s",
                len(empty),
                some(empty, 20),
            )
        cohort = background[: self.cohort]  # in order of content hash, so a random draw
        enrolments = [Enrolment(enrolled) for enrolled in rows]
        enrolments += [
            Enrolment(cohort[at : at + 1], background[speakers == speakers[at]]) for at in range(len(cohort))
        ]
        output = Output(
            {
                "names": np.array(list(sides_of), str),
                "amounts": amounts,
                "background": background,
                "cohort_rows": cohort,
            },
            details={"sides": dict(zip(sides_of, map(len, rows), strict=True))},
            fitted_on=set(split.background.values()),
        )
        return self.training_vectors(lineage), enrolments, output

    def run(self, run: Run) -> Output | Sharded:
        from sv_tools.formats.vectors import model_arrays

        vectors, enrolments, output = self.prepare(run)
        output.arrays |= model_arrays(self.train(vectors, enrolments, output.arrays["background"]), vectors)
        return output
