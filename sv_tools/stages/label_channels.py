"""label-channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sv_tools.stages.contract import FEATURE_FILES, Output, Run, Shard, Sharded, SideStage

if TYPE_CHECKING:
    from sv_tools.arrays import Arrays

_FRAMES_HEARD = 2000


@dataclass(frozen=True)
class LabelChannels(SideStage):
    """Each side's likeliest channel, as a side2channel table."""

    name = "label-channels"
    inputs = ("channels", "features")
    makes = "labels"
    effort = 3

    def files_read(self) -> tuple[str, ...]:
        return FEATURE_FILES

    def run(self, run: Run) -> Sharded:
        import numpy as np

        from sv_tools.formats import tables
        from sv_tools.formats.features import read_features
        from sv_tools.formats.mixtures import read_gmms
        from sv_tools.stages.common.checks import require_same_chain
        from sv_tools.stages.common.mixtures import require_same_width
        from sv_tools.stages.common.side_vectors import side_keys

        mixtures, features = read_gmms(run["channels"], "channels"), read_features(run["features"])
        require_same_chain(
            run.chain_of("channels"), run.chain_of("features"), run["channels"], run["features"]
        )

        def label(places: Sequence[int], folder: Path, number: int) -> Arrays:
            rows = []
            for place in places:
                frames = features.read(place).speech_frames()
                if len(frames := frames[:: len(frames) // _FRAMES_HEARD + 1]):
                    require_same_width(next(iter(mixtures.values())), frames, run["channels"])
                    likelihoods = {channel: gmm.log_likelihood(frames) for channel, gmm in mixtures.items()}
                    rows.append([features.sides[place], max(likelihoods, key=likelihoods.__getitem__)])
            return {"rows": np.array(rows, str)}

        def merge(shards: Sequence[Shard]) -> Output:
            return Output(
                text=tables.table_text(row for shard in shards for row in shard.arrays["rows"].tolist())
            )

        return Sharded(side_keys(run, features), run.step.input_prints["channels"], label, merge)
