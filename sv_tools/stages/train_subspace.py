"""train-subspace."""

from dataclasses import dataclass, replace

from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.contract import BackEndStage, Output, Run


@dataclass(frozen=True)
class TrainSubspace(BackEndStage):
    """Stress the directions in which speakers differ, for short enrolments."""

    name = "train-subspace"
    inputs = ("split", "vectors")
    makes = "vectors"

    rank: int = option(100, "Directions to stress; fewer where there are few speakers.", low=2)
    gain: float = option(5.0, "What the strongest adds to the kernel, with a large background.", low=0)

    def files_read(self) -> tuple[str, ...]:
        return ("background",)

    def run(self, run: Run) -> Output:
        from sv_tools.backend.subspace import with_speaker_subspace
        from sv_tools.formats import store
        from sv_tools.formats.splits import Split
        from sv_tools.formats.vectors import projection_arrays
        from sv_tools.stages.common.lineage import READER, background_rows, read_lineage

        split, lineage = Split(run["split"]), read_lineage(run["vectors"])
        if run.records["vectors"].stage != "train-nap":
            raise InputError(
                f"{run['vectors']} is not from train-nap. Run that first; --corank=0 --centre removes "
                "nothing."
            )
        assert lineage.projection is not None
        vectors, coordinates = lineage.vectors, store.load_arrays(run["vectors"])["coordinates"]
        background, speakers = background_rows(split.background, vectors, split.path)
        projection, coordinates = with_speaker_subspace(
            lineage.projection, coordinates, vectors, background, speakers, self.rank, self.gain
        )
        READER.hold(
            run.step.fingerprint,
            replace(lineage, vectors=projection.apply(vectors, coordinates), projection=projection),
        )
        return Output(
            projection_arrays(projection, coordinates),
            fitted_on=set(split.background.values()),
            chain=run.extended("vectors", fitted=run.step.fingerprint),
        )
