"""train-channels."""

from dataclasses import dataclass

from sv_tools.errors import InputError
from sv_tools.stages.contract import FEATURE_FILES, Output, Run
from sv_tools.stages.train_gmm import TrainGmm


@dataclass(frozen=True)
class TrainChannels(TrainGmm):
    """A mixture for each channel label of the background."""

    name = "train-channels"
    makes = "channels"
    changed_in = ("0.3.0", 3)

    def files_read(self) -> tuple[str, ...]:
        return ("background", "side2channel", *FEATURE_FILES)

    def run(self, run: Run) -> Output:
        import numpy as np

        from sv_tools.formats.features import read_features
        from sv_tools.formats.splits import Split
        from sv_tools.stages.common.mixtures import (
            FRAMES_A_GAUSSIAN,
            mixtures_output,
            speech_sample,
            trained_mixture,
        )

        split, features = Split(run["split"]), read_features(run["features"])
        labels = {side: label for side, label in split.labels("channel").items() if side in split.background}
        if len(channels := sorted(set(labels.values()))) < 2:
            raise InputError(
                f"The background in {split.path} has {len(channels)} channel labels, and a classifier needs "
                "two. Label some sides of each in side2channel."
            )
        # Adapted from one root, the mixtures differ only where the channels do, and not by luck.
        root, mixtures = trained_mixture(features, list(labels), self.gaussians, self.seed), {}
        for channel in channels:
            sides = [side for side in labels if labels[side] == channel]
            frames = np.concatenate(speech_sample(features, sides, FRAMES_A_GAUSSIAN * self.gaussians))
            mixtures[channel] = root.updated(root.statistics(frames), 0.1 * root.variances)
        return mixtures_output(mixtures, (split.background[side] for side in labels))
