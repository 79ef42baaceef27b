"""extract-embeddings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sv_tools.errors import each_checked
from sv_tools.options import option
from sv_tools.stages.contract import AUDIO_FILES, AudioInput, Output, Run, Shard, Sharded, SideStage

if TYPE_CHECKING:
    from sv_tools.arrays import Arrays
    from sv_tools.formats.speaker_models import SpeakerModel
    from sv_tools.stages.common.sample import Described, OneSide
    from sv_tools.stages.common.side_vectors import SideVector

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExtractEmbeddings(SideStage, AudioInput):
    """Each side's embedding, from a neural speaker model in ONNX."""

    name = "extract-embeddings"
    inputs = ("data",)
    makes = "vectors"
    changed_in = ("0.3.0", 3)
    effort = 600

    model: str = option(
        "Wespeaker/wespeaker-voxceleb-resnet34-LM",
        "An .onnx file, a folder with one, or a Hugging Face name.",
    )
    window: str | None = option(
        None,
        "The model's own window; auto gives hamming for WeSpeaker's models, and otherwise povey.",
        among=("povey", "hamming"),
    )
    sample_rate: int | None = option(
        None,
        "Limit all audio to this rate's band; auto gives 16000 or 8000, as the data allow.",
        low=4000,
        high=16000,
    )

    def files_read(self) -> tuple[str, ...]:
        return AUDIO_FILES

    def _model(self) -> SpeakerModel:
        from sv_tools.formats.speaker_models import find_model, read_model
        from sv_tools.threads import job_threads

        return read_model(find_model(self.model), job_threads())

    def content(self) -> dict[str, Any]:
        """The planner asks for this, so a model is downloaded once, before any job starts."""
        model = self._model()
        return super().content() | {"model": model.sha256, "window": self.window or model.window}

    def run(self, run: Run) -> Sharded:
        from sv_tools.arrays import joined
        from sv_tools.formats.audio import sample_rate_of
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.recordings import recordings_of
        from sv_tools.stages.common.audio_embeddings import MODEL_FILE, Extractor
        from sv_tools.stages.common.audio_features import (
            band_rate,
            first_sample_rate,
            recording_key,
            require_same_band,
        )
        from sv_tools.stages.common.side_vectors import vectors_output, write_vectors

        model, recordings = self._model(), recordings_of(read_data_dir(run["data"]), self.channel)
        sides = [(side, recording.only(side)) for recording in recordings for side in recording.sides]
        rate = min(
            self.sample_rate or band_rate(first_sample_rate(recordings) or 8000, model.rate), model.rate
        )
        extractor = Extractor(model, self.window or model.window, rate)
        chain = [{"stage": self.name, **extractor.link}]

        def side_vector(place: int) -> tuple[str, SideVector]:
            side, recording = sides[place]
            if self.sample_rate is None:
                require_same_band(
                    recording.source, sample_rate_of(recording.source), rate, model.rate, self.name
                )
            return side, extractor.side_vector([recording])

        def extract(places: Sequence[int], folder: Path, number: int) -> Arrays:
            return write_vectors(folder, number, ["vectors"], dict(each_checked(side_vector, places)))

        def merge(shards: Sequence[Shard]) -> Output:
            index = joined([shard.arrays for shard in shards])
            log.info(
                "%d sides at %d Hz, with %.1f hours of speech, through %s with a %s window",
                *(len(sides), rate, index["amounts"].sum() / 3600, model.path.name, extractor.window),
            )
            (run.folder / MODEL_FILE).write_bytes(model.content)
            return vectors_output(run, index, chain)

        keys = [recording_key(recording) for _, recording in sides]
        return Sharded(keys, [chain, self.sample_rate], extract, merge, kept=True)

    def one_side(self, side: OneSide) -> Described:
        from sv_tools.stages.common.audio_embeddings import Extractor
        from sv_tools.threads import case_threads

        link = side.record.chain[0]
        recordings = side.sample.recordings_at(link["sample_rate"])
        return side.described(Extractor.stored(side.path, link, case_threads()).side_vector(recordings))
