"""word-decode."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sv_tools.options import option
from sv_tools.stages.contract import (
    AUDIO_FILES,
    AudioInput,
    CorpusSize,
    Output,
    Run,
    Shard,
    Sharded,
    SideStage,
)

if TYPE_CHECKING:
    import polars as pl

    from sv_tools.arrays import Arrays
    from sv_tools.formats.recordings import Recording
    from sv_tools.stages.common.sample import OneSide
    from sv_tools.tokens.streams import Tokens


@dataclass(frozen=True)
class WordDecode(SideStage, AudioInput):
    """Words with times, from a Hugging Face speech recogniser."""

    name = "word-decode"
    inputs = ("data",)
    makes = "tokens"
    effort = 5000

    model: str = option("facebook/wav2vec2-base-960h", "A Hugging Face speech recogniser, by name or folder.")
    language: str | None = option(None, "The language, for Whisper models; auto detects it.")

    def files_read(self) -> tuple[str, ...]:
        return AUDIO_FILES

    def most_jobs(self, size: CorpusSize) -> int:
        return size.sides

    def gigabytes(self, size: CorpusSize) -> float:
        return 8

    def _recognise(self, recording: Recording) -> pl.DataFrame:
        """Token rows, each with its side."""
        import polars as pl

        from sv_tools.formats.audio import stream_audio
        from sv_tools.formats.recordings import cut
        from sv_tools.tokens.transcriber import RATE, Transcriber

        rows, transcribers = [], {}
        with stream_audio(recording.source, RATE) as (blocks, _, _):
            for number, samples in cut(recording.source, recording.segments, blocks, RATE):
                segment = recording.segments[number]
                if number not in transcribers:
                    transcribers[number] = Transcriber(self.model, self.language)
                for word, start, duration in transcribers[number].feed(samples):
                    rows.append((segment.side, round(segment.start + start, 3), round(duration, 3), word))
        schema = pl.Schema(
            {"side": pl.String, "start": pl.Float64, "duration": pl.Float64, "token": pl.String}
        )
        return pl.DataFrame(rows, schema, orient="row").with_columns(stretch=0)

    def run(self, run: Run) -> Sharded:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.recordings import recordings_of
        from sv_tools.formats.tokens import to_tokens
        from sv_tools.stages.common.audio_features import recording_key
        from sv_tools.stages.common.token_shards import tokens_output, write_tokens

        recordings = recordings_of(read_data_dir(run["data"]), self.channel)
        chain = [{"stage": self.name, "model": self.model, "language": self.language}]

        def decode(places: Sequence[int], folder: Path, number: int) -> Arrays:
            recording = recordings[places[0]]
            return write_tokens(
                to_tokens(self._recognise(recording), sorted(recording.sides), words=True), folder, number
            )

        def merge(shards: Sequence[Shard]) -> Output:
            return tokens_output(run, shards, "words", chain)

        return Sharded(list(map(recording_key, recordings)), chain, decode, merge, items_a_shard=1, kept=True)

    def one_side(self, side: OneSide) -> Tokens:
        return side.sample.joined_tokens(list(map(self._recognise, side.sample.recordings())), words=True)
