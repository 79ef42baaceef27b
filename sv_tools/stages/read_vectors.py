"""read-vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.stages.contract import BackEndStage, Output, Run

if TYPE_CHECKING:
    from sv_tools.arrays import Array
    from sv_tools.stages.common.sample import Described, OneSide


def embeddings_output(run: Run, embeddings: Mapping[str, list[Array]], **link: object) -> Output:
    from sv_tools.stages.common.side_vectors import SideVector, vectors_output, write_vectors

    sides = {side: SideVector.of_embeddings(vectors) for side, vectors in embeddings.items()}
    index = write_vectors(run.folder, 0, ["vectors"], sides)
    return vectors_output(
        run, index, [{"stage": run.step.stage.name, "dimension": int(index["widths"].max()), **link}]
    )


@dataclass(frozen=True)
class ReadVectors(BackEndStage):
    """Take another tool's vectors: ark, scp, npz, or DATA/embeddings.scp."""

    name = "read-vectors"
    inputs = ("data",)
    makes = "vectors"

    def files_read(self) -> tuple[str, ...]:
        return ("embeddings.scp|embeddings.npz",)

    def run(self, run: Run) -> Output:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.dense import read_embeddings, read_foreign
        from sv_tools.formats.features import is_data_dir

        if not is_data_dir(run["data"]):
            vectors = read_foreign(run["data"])
            return embeddings_output(run, {side: [vectors[side]] for side in sorted(vectors)})
        return embeddings_output(run, read_embeddings(read_data_dir(run["data"])))

    def one_side(self, side: OneSide) -> Described:
        return side.sample.embedding(side.record.details["dimension"])
