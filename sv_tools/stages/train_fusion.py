"""train-fusion."""

from dataclasses import dataclass
from typing import ClassVar

from sv_tools.errors import InputError
from sv_tools.stages.contract import Output, Run
from sv_tools.stages.fuse import Fuse


@dataclass(frozen=True)
class TrainFusion(Fuse):
    """Learn a calibrated fusion, for use on new trials."""

    name = "train-fusion"
    inputs = ("trials", "scores")
    makes = "fusion"
    optional_inputs: ClassVar = {}

    def run(self, run: Run) -> Output:
        from sv_tools.backend.calibration import fit_calibrator
        from sv_tools.formats.splits import Conditions
        from sv_tools.formats.trials import read_scores, read_trials
        from sv_tools.stages.common.fusion import count_speakers, evidence_of
        from sv_tools.stages.common.saved_fusion import ratio_quantiles

        if self.weights:
            raise InputError("train-fusion learns its weights. Drop --weights, or use fuse.")
        trials, paths = read_trials(run["trials"]), run.step.listed("scores")
        evidence, is_target = (
            evidence_of([read_scores(path) for path in paths], trials),
            trials["target"].to_numpy(),
        )
        calibrator = fit_calibrator(evidence, is_target, self.prior)
        ratios = calibrator(evidence)
        details = {
            "systems": [path.stem for path in paths],
            "bounds": count_speakers(trials, Conditions.beside(run["trials"])).bounds(ratios, is_target),
            "quantiles": ratio_quantiles(evidence, ratios, is_target),
        }
        return Output(vars(calibrator), details=details)
