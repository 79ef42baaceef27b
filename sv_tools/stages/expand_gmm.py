"""expand-gmm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sv_tools.options import option
from sv_tools.stages.contract import FEATURE_FILES, Run, Sharded, SideStage

if TYPE_CHECKING:
    from sv_tools.arrays import Array, Arrays
    from sv_tools.stages.common.sample import Described, OneSide


@dataclass(frozen=True)
class ExpandGmm(SideStage):
    """Each side's MAP-adapted supervector."""

    name = "expand-gmm"
    inputs = ("gmm", "features")
    makes = "vectors"
    effort = 3

    relevance: float = option(8.0, "Frames' worth of prior in MAP adaptation.", low=0.001)
    variances: float = option(0.7, "Weight of the adapted variances, beside the means.", low=0)
    sharpness: float = option(
        1.0,
        "Raise posteriors to this power; under 1, a frame is shared among more Gaussians.",
        low=0.05,
        high=1,
    )

    def files_read(self) -> tuple[str, ...]:
        return FEATURE_FILES

    def _expander(self, model: Path) -> Callable[[Array], Arrays]:
        from sv_tools.acoustic.supervector import supervector
        from sv_tools.formats.mixtures import read_gmms
        from sv_tools.stages.common.mixtures import require_same_width

        (gmm,) = read_gmms(model, "gmm").values()
        gmm = replace(gmm, sharpness=self.sharpness)

        def expand(frames: Array) -> Arrays:
            require_same_width(gmm, frames, model)
            return {"vectors": supervector(gmm, frames, self.relevance, self.variances)}

        return expand

    def run(self, run: Run) -> Sharded:
        from sv_tools.formats.features import read_features
        from sv_tools.stages.common.checks import require_same_chain
        from sv_tools.stages.common.side_vectors import expansion

        expand = self._expander(run["gmm"])
        require_same_chain(run.chain_of("gmm"), run.chain_of("features"), run["gmm"], run["features"])
        chain = run.extended("features", gmm=run.records["gmm"].fingerprint, **self.content())
        return expansion(run, read_features(run["features"]), ["vectors"], expand, chain)

    def one_side(self, side: OneSide) -> Described:
        from sv_tools.stages.common.side_vectors import SideVector

        return side.described(SideVector.of_speech(side.features, self._expander(side.model("gmm"))))
