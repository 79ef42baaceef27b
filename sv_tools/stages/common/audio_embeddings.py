"""From a side's audio to its neural embedding."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.acoustic.embeddings import Embedding, side_embedding
from sv_tools.acoustic.filter_banks import FilterBank
from sv_tools.arrays import Array, digest
from sv_tools.errors import InputError
from sv_tools.formats.audio import resampled
from sv_tools.formats.recordings import Recording, side_samples
from sv_tools.formats.speaker_models import SpeakerModel, read_model
from sv_tools.stages.common.side_vectors import SideVector

MODEL_FILE = "model.onnx"  # in the stage's output, and so in a system folder


@dataclass(frozen=True)
class Extractor:
    model: SpeakerModel
    window: str
    # All audio passes through this rate on its way to the model's. Otherwise two wideband recordings would
    # share a band that a telephone population lacks, and sound alike for it.
    rate: int

    @classmethod
    def stored(cls, output: Path, link: dict[str, Any], threads: int) -> Extractor:
        """That which made an output, whose chain begins with `link`."""
        model = read_model(output / MODEL_FILE, threads)
        if model.sha256 != link["model_sha256"]:
            raise InputError(
                f"{model.path} is not the model that the system was trained with, whose SHA-256 is "
                f"{link['model_sha256']}. Restore it, or train the system again."
            )
        return cls(model, link["window"], link["sample_rate"])

    @property
    def link(self) -> dict[str, Any]:
        """What decides the vectors, for chains."""
        return {"model_sha256": self.model.sha256, "window": self.window, "sample_rate": self.rate}

    def embedding(self, read: Callable[[], Iterable[Array]]) -> Embedding | None:
        """`read` gives a side's samples at `rate`."""
        bank = FilterBank(self.model.rate, self.model.bands, self.window)

        def upsampled() -> Iterable[Array]:
            # Rounded as in a 16-bit file. Otherwise the empty band holds only the filter's faint leakage,
            # which follows the speech, and which the logarithm makes as loud to the model as the speech.
            return map(np.round, resampled(read(), self.rate, bank.rate))

        return side_embedding(read if self.rate == bank.rate else upsampled, bank, self.model.embed)

    def side_vector(self, pieces: Sequence[Recording]) -> SideVector:
        """Of all the pieces' segments. Those of a piece are taken in order of time, not of their names."""
        ordered = [
            replace(piece, segments=sorted(piece.segments, key=lambda segment: (segment.start, segment.end)))
            for piece in pieces
        ]
        embedding = self.embedding(lambda: side_samples(ordered, self.rate))
        if embedding is None:
            return SideVector({}, 0.0, 0)
        return SideVector(
            {"vectors": embedding.vector}, embedding.seconds, digest(embedding.vector.tobytes())
        )
