"""train-nap."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sv_tools import options
from sv_tools.errors import InputError, some
from sv_tools.formats.protocol_names import ADAPTATION
from sv_tools.options import option
from sv_tools.stages.contract import (
    BackEndStage,
    Output,
    Run,
)

if TYPE_CHECKING:
    from sv_tools.formats.splits import Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainNap(BackEndStage):
    """Fit a nuisance attribute projection, and project the vectors."""

    name = "train-nap"
    inputs = ("split", "vectors")
    makes = "vectors"
    optional_inputs: ClassVar = {
        "labels": "Channel labels, as from label-channels, for sides that have none."
    }
    effort = 0.6

    alpha: float = option(0.0, "Weight of W_channel, which draws different channels together.", low=0)
    beta: float = option(1.0, "Weight of W_ss, which draws each speaker's sides together.", low=0)
    gamma: float = option(0.0, "Weight of W_speaker, which pushes different speakers apart.", low=0)
    by_side: bool = option(False, "In W_ss, let each side count alike, and not each pair of sides.")
    corank: int | None = option(
        None, "Directions to remove; auto gives up to --max-corank, as the data support.", low=0
    )
    max_corank: int = option(64, "The most that auto may choose.", low=0)
    normalise: bool = option(
        False, "Divide each term by its number of pairs, so that the weights are comparable."
    )
    channel_means: bool = option(False, "Remove the differences of the channel means, with no eigenproblem.")
    channel_label: str = option("channel", "The label that W_channel uses, such as topic.")
    soft: bool = option(False, "Shrink each direction to the level of the weakest, in place of removing it.")
    centre: bool = option(False, "Subtract the background's mean.")
    centre_speakers: int = option(
        0,
        "For vectors that come nearly centred: with this many speakers, subtract only half of the mean.",
        low=0,
    )
    unit_length: bool = option(False, "Scale the projected vectors to unit length.")
    space: str | None = option(
        None, "Where to solve the eigenproblem; auto chooses by size.", among=("expansion", "kernel")
    )

    @property
    def _uses_channels(self) -> bool:
        return bool(self.alpha or self.channel_means)

    def files_read(self) -> tuple[str, ...]:
        labels = [ADAPTATION, self.channel_label] if self._uses_channels else [ADAPTATION]
        return ("background", *(f"side2{label}" for label in labels))

    def _channels(self, split: Split, guessed: Path | None, sides: list[str]) -> list[str]:
        from sv_tools.formats import tables

        if not self._uses_channels:
            return [""] * len(sides)
        labels = tables.read_map(guessed, "side", "label") if guessed else {}
        labels |= split.labels(self.channel_label)
        if missing := sorted(side for side in sides if side not in labels):
            raise InputError(
                f"{len(missing)} of {len(sides)} background sides have no label in "
                f"side2{self.channel_label} ({some(missing)}). Add the labels, have label-channels guess "
                "them, "
                "or use speakers alone with --alpha=0 --beta=1."
            )
        return [labels[side] for side in sides]

    def run(self, run: Run) -> Output:
        import numpy as np

        from sv_tools.arrays import codes
        from sv_tools.backend.nap import Nap, fit_projection
        from sv_tools.formats.splits import Split
        from sv_tools.formats.vectors import projection_arrays
        from sv_tools.stages.common.lineage import READER, background_rows, read_lineage

        split, lineage = Split(run["split"]), read_lineage(run["vectors"])
        if lineage.projection:
            raise InputError(f"{run['vectors']} is already projected. Give one train-nap all the terms.")
        vectors = lineage.vectors
        background, speakers = background_rows(split.background, vectors, split.path)
        sides, adaptation = [vectors.ids[row] for row in background], split.labels(ADAPTATION)
        projection, coordinates = fit_projection(
            options.taken_from(self, Nap),
            vectors,
            background,
            speakers,
            codes(self._channels(split, run.step.inputs.get("labels"), sides)),
            np.array([side in adaptation for side in sides]),
        )
        log.info("corank %d, from %d sides", len(projection.gains), len(background))
        READER.hold(
            run.step.fingerprint,
            replace(lineage, vectors=projection.apply(vectors, coordinates), projection=projection),
        )
        return Output(
            projection_arrays(projection, coordinates),
            details={"corank": len(projection.gains)},
            fitted_on=set(split.background.values()),
            chain=run.extended("vectors", fitted=run.step.fingerprint),
        )
