"""fuse."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.contract import Output, Run, TrialsStage
from sv_tools.threads import in_threads

if TYPE_CHECKING:
    import polars as pl

    from sv_tools.arrays import Array
    from sv_tools.formats.trials import Scores


@dataclass(frozen=True)
class Fuse(TrialsStage):
    """Combine score files: by weights, or to calibrated likelihood ratios."""

    name = "fuse"
    inputs: ClassVar[tuple[str, ...]] = ("scores",)
    makes = "scores"
    optional_inputs: ClassVar = {
        "protocol": "Calibrate each fold on this protocol's other folds.",
        "fusion": "Calibrate as train-fusion learnt.",
    }
    changed_in = ("0.3.0", 3)

    weights: tuple[float, ...] = option((), "A weight for each score file; equal if none are given.")
    size_powers: tuple[float, ...] = option(
        (), "For each score file, its weight grows as the number of enrolment sides to this power."
    )
    prior: float = option(
        0.5, "The target prior at which the logistic regression is weighted.", low=1e-4, high=0.9999
    )
    allow_mismatch: bool = option(
        False, "Apply --fusion even to scores unlike those that it learnt from, to measure the harm."
    )

    def files_read(self) -> tuple[str, ...]:
        return ("trials", "enroll", "spk2fold", "side2spk")

    def weights_for(self, count: int, sides: Array | float) -> Array:
        """(count,), or that for each number of enrolment sides n: w_i n^p_i, scaled to the sum of the w."""
        import numpy as np

        for name, values in [("weights", self.weights), ("size-powers", self.size_powers)]:
            if len(values) not in (0, count):
                raise InputError(
                    f"--{name} has {len(values)} values for {count} sets of scores. Give one for each."
                )
        weights = np.array(self.weights or [1 / count] * count)
        if not self.size_powers:
            return weights
        grown = weights * np.maximum(sides, 1.0)[..., None] ** self.size_powers
        return np.asarray(grown * np.abs(weights).sum() / np.abs(grown).sum(axis=-1, keepdims=True))

    def _by_other_folds(self, protocol: Path, systems: Sequence[Scores]) -> tuple[pl.DataFrame, Array]:
        from sv_tools.backend.calibration import cross_calibrated
        from sv_tools.evaluation.bounds import squeezed
        from sv_tools.formats.splits import Conditions
        from sv_tools.formats.trials import lookup, read_trials
        from sv_tools.stages.common.fusion import count_speakers, evidence_of

        trials, conditions = read_trials(protocol / "trials"), Conditions.beside(protocol / "trials")
        is_target, folds = trials["target"].to_numpy(), lookup(trials["model"], conditions.model_folds(), -1)
        ratios = cross_calibrated(evidence_of(systems, trials), is_target, folds, self.prior)
        # One pair of bounds serves all folds, so that the ratios keep their order.
        return trials, squeezed(ratios, *count_speakers(trials, conditions).bounds(ratios, is_target))

    def run(self, run: Run) -> Output:
        import numpy as np

        from sv_tools.formats.trials import lookup, read_scores, scores_text
        from sv_tools.stages.common.fusion import merged_amounts
        from sv_tools.stages.common.saved_fusion import apply_saved_fusion

        systems = in_threads(read_scores, run.step.listed("scores"))
        if (
            len(run.step.inputs.keys() & self.optional_inputs.keys()) + bool(self.weights or self.size_powers)
            > 1
        ):
            raise InputError("Give only one of --weights, --protocol and --fusion.")
        details: dict[str, Any] = {"amounts": merged_amounts(systems), "calibrated": False}
        if (first := run.records.get("scores:1")) and "targets" in first.details:
            details["targets"] = first.details["targets"]
        trials = systems[0].frame
        if "protocol" in run.step.inputs:
            trials, fused = self._by_other_folds(run["protocol"], systems)
            details |= {"calibrated": True, "targets": int(trials["target"].sum())}
        elif "fusion" in run.step.inputs:
            fused, found = apply_saved_fusion(
                run["fusion"], systems, details.get("targets"), self.allow_mismatch
            )
            details |= found
        else:
            sizes = details["amounts"]["sides"]
            if self.size_powers and not sizes:
                raise InputError(
                    "--size-powers needs scores from sv-tools, which record their enrolment sizes."
                )
            weights = self.weights_for(len(systems), lookup(trials["model"], sizes, 1.0))
            fused = np.vecdot(np.column_stack([system.for_trials(trials) for system in systems]), weights)
        return Output(text=scores_text(trials, fused), details=details)
