"""expand-glds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.options import option
from sv_tools.stages.contract import FEATURE_FILES, CorpusSize, Run, Sharded, SideStage

if TYPE_CHECKING:
    from sv_tools.arrays import Array, Arrays
    from sv_tools.stages.common.sample import Described, OneSide


@dataclass(frozen=True)
class ExpandGlds(SideStage):
    """Each side's mean monomials, for the GLDS kernel."""

    name = "expand-glds"
    inputs = ("features",)
    makes = "vectors"
    effort = 5
    threaded = True

    degree: int = option(3, "Highest degree of the monomials.", low=1, high=6)

    def files_read(self) -> tuple[str, ...]:
        return FEATURE_FILES

    def gigabytes(self, size: CorpusSize) -> float:
        return size.back_end_gigabytes  # it refuses vectors that the back end could not hold

    def run(self, run: Run) -> Sharded:
        from sv_tools.formats.features import read_features
        from sv_tools.memory import require_memory
        from sv_tools.stages.common.side_vectors import expansion

        features = read_features(run["features"])

        def expand(frames: Array) -> Arrays:
            from sv_tools.acoustic.glds import mean_monomials, monomial_count  # a merge needs no numba

            require_memory(
                14.0 * monomial_count(frames.shape[1], self.degree) * len(features.sides),
                f"Degree {self.degree} on {frames.shape[1]} features",
                "Lower --degree, or use fewer features.",
            )
            # A monomial's square is the same monomial of the squared features.
            return {
                "vectors": mean_monomials(frames, self.degree),
                "squares": mean_monomials(frames * frames, self.degree),
            }

        return expansion(
            run, features, ["vectors", "squares"], expand, run.extended("features", **self.content())
        )

    def one_side(self, side: OneSide) -> Described:
        from sv_tools.acoustic.glds import mean_monomials
        from sv_tools.stages.common.side_vectors import SideVector

        return side.described(
            SideVector.of_speech(
                side.features, lambda frames: {"vectors": mean_monomials(frames, self.degree)}
            )
        )
