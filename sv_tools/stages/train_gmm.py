"""train-gmm."""

from dataclasses import dataclass

from sv_tools.options import option
from sv_tools.stages.contract import FEATURE_FILES, Output, Run, Stage


@dataclass(frozen=True)
class TrainGmm(Stage):
    """A diagonal Gaussian mixture of the background's speech."""

    name = "train-gmm"
    inputs = ("split", "features")
    makes = "gmm"
    changed_in = ("0.3.0", 3)
    effort = 1

    gaussians: int = option(
        128, "Gaussians in the mixture; fewer if there are under 100 frames for each.", low=1
    )
    seed: int = option(0, "Seed for splitting Gaussians.", low=0)

    def files_read(self) -> tuple[str, ...]:
        return ("shared-background|background", *FEATURE_FILES)

    def run(self, run: Run) -> Output:
        from sv_tools.formats.features import read_features
        from sv_tools.formats.splits import Split
        from sv_tools.stages.common.mixtures import mixtures_output, trained_mixture

        background = Split(run["split"]).shared_background
        gmm = trained_mixture(read_features(run["features"]), list(background), self.gaussians, self.seed)
        return mixtures_output({"background": gmm}, background.values())
