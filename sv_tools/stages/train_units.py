"""train-units."""

from dataclasses import dataclass, replace

from sv_tools.options import option
from sv_tools.stages.contract import FEATURE_FILES, Output, Run, Stage
from sv_tools.stages.train_phones import recogniser_output

_FRAMES_A_STATE = 1000


@dataclass(frozen=True)
class TrainUnits(Stage):
    """A recogniser of phone-like units, learnt without transcripts."""

    name = "train-units"
    inputs = ("split", "features")
    makes = "phones"
    changed_in = ("0.3.0", 3)
    effort = 9

    units: int = option(
        192, "Units to learn; fewer if there are under 100 frames for each state.", low=2, high=2048
    )
    states: int = option(2, "States a unit.", low=1, high=5)
    seed: int = option(0, "Seed; other seeds give other units.", low=0)

    def files_read(self) -> tuple[str, ...]:
        return ("background", *FEATURE_FILES)

    def run(self, run: Run) -> Output:
        from sv_tools.formats.features import read_features
        from sv_tools.formats.splits import Split
        from sv_tools.stages.common.mixtures import speech_sample
        from sv_tools.tokens.training import train_units

        background, frames = Split(run["split"]).background, _FRAMES_A_STATE * self.units * self.states
        speech = speech_sample(read_features(run["features"]), list(background), frames, contiguous=True)
        recogniser = train_units(speech, self.units, self.states, self.seed)
        return replace(recogniser_output(recogniser), fitted_on=set(background.values()))
