"""score."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.errors import InputError, some
from sv_tools.formats import store
from sv_tools.options import option
from sv_tools.stages.contract import BackEndStage, CorpusSize, Output, Run

if TYPE_CHECKING:
    from sv_tools.backend.scoring import Normalisation


@dataclass(frozen=True)
class Score(BackEndStage):
    """Score a split's trials."""

    name = "score"
    inputs = ("split", "models", "vectors")
    makes = "scores"
    changed_in = ("0.3.0", 3)

    norm: str = option("none", "Z-, T- or S-norm, from background cohorts.", among=("none", "z", "t", "s"))
    top: int | None = option(
        None, "Adaptive: use only this many of the highest cohort scores; auto uses all.", low=5
    )
    eccentricity: float = option(
        0.0,
        "With a norm and train-subspace: how much to lower the scores of sides with extreme habits.",
        low=0,
    )

    @property
    def normalisation(self) -> Normalisation:
        from sv_tools.backend.scoring import Normalisation

        return Normalisation(self.norm, self.top, self.eccentricity)

    def files_read(self) -> tuple[str, ...]:
        return ("trials", "under-test")

    def gigabytes(self, size: CorpusSize) -> float:
        return size.back_end_gigabytes + 150 * size.trials / 1e9

    def run(self, run: Run) -> Output:
        import numpy as np

        from sv_tools.formats.splits import Split
        from sv_tools.formats.trials import lookup, scores_text
        from sv_tools.stages.common.checks import require_same_chain
        from sv_tools.stages.common.lineage import ModelSet, read_lineage

        split, record = Split(run["split"]), store.read_record(run["models"], "models")
        require_same_chain(
            record.chain, store.read_record(run["vectors"], "vectors").chain, run["models"], run["vectors"]
        )
        for role in ("models", "vectors"):
            if leaked := sorted(split.speakers_under_test.intersection(run.records[role].fitted_on)):
                raise InputError(
                    f"{run[role]} was fitted on speakers under test: {some(leaked)}. "
                    "Fit on a background without them."
                )
        trained, tests, trials = (
            ModelSet.read(run["models"]),
            read_lineage(run["vectors"]).vectors,
            split.trials,
        )
        models = lookup(trials["model"], {name: index for index, name in enumerate(trained.names)}, -1)
        if unknown := trials.filter(models < 0)["model"].unique().to_list():
            raise InputError(
                f"{split.path / 'trials'} names models that {run['models']} lacks: "
                f"{some(sorted(unknown))}. Train them, or remove their trials."
            )
        tested = np.sort(tests.rows(trials["side"].unique(), split.path / "trials"))
        scores = trained.score(self.normalisation, tests, models, lookup(trials["side"], tests.index, -1))
        if not np.isfinite(scores).all():
            raise InputError(
                f"Some scores from {run['models']} overflowed. "
                "Scale the vectors (weight, or train-nap --unit-length)."
            )
        amounts = {
            "model": dict(zip(trained.names, trained.amounts.tolist(), strict=True)),
            "side": {tests.ids[row]: float(tests.amounts[row]) for row in tested},
            "sides": record.details.get("sides", {}),
        }
        details = {"amounts": amounts, "targets": int(trials["target"].sum())}
        return Output(text=scores_text(trials, scores), details=details)
