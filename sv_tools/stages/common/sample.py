"""One new side, as casework has it, and what a stage's one-side form is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sv_tools.acoustic.features import SideFeatures
from sv_tools.arrays import Array
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError
from sv_tools.formats import audio, store
from sv_tools.formats.case_files import CaseFiles
from sv_tools.formats.recordings import Recording, Segment, chosen_channel
from sv_tools.stages.common.audio_features import joined_side
from sv_tools.stages.common.side_vectors import SideVector
from sv_tools.stages.extract_cepstra import ExtractCepstra
from sv_tools.tokens.streams import Tokens

if TYPE_CHECKING:
    import polars as pl

_BETWEEN_PIECES = 1.0  # seconds


class MissingInputError(Exception):
    """The sample lacks what a stream works from. The message names that."""


@dataclass(frozen=True)
class Described:
    """A sample as a stream sees it."""

    vectors: Vectors  # one row, before weighting
    tokens: Tokens | None = None


@dataclass
class Sample:
    """One speaker in one session: audio, a transcript, an embedding or several, perhaps cut into pieces."""

    pieces: Sequence[CaseFiles]
    # By stage fingerprint: streams share front ends.
    made: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return "+".join(piece.name for piece in self.pieces)

    @property
    def has_audio(self) -> bool:
        return all(piece.audio for piece in self.pieces)

    @property
    def has_transcript(self) -> bool:
        return all(piece.transcript for piece in self.pieces)

    @property
    def digests(self) -> set[int]:
        """Of the content that streams have taken from it so far."""
        described = (made.vectors for made in self.made.values() if isinstance(made, Described))
        return {int(vectors.digests[0]) for vectors in described if vectors.amounts[0]}

    def recordings(self) -> list[Recording]:
        if not self.has_audio:
            raise MissingInputError("audio")
        recordings = []
        for piece in self.pieces:
            source = audio.Source(piece.name, str(piece.audio), channel=chosen_channel(piece.channel))
            turns = [(0.0, -1.0)] if piece.turns is None else piece.turns
            recordings.append(Recording(source, [Segment(piece.name, self.name, *turn) for turn in turns]))
        return recordings

    def recordings_at(self, rate: int) -> list[Recording]:
        """Its recordings, which must all hold the band of this sample rate."""
        recordings = self.recordings()
        for recording in recordings:
            if (source_rate := audio.sample_rate_of(recording.source)) < rate:
                raise recording.source.fail(
                    f"its sample rate is {source_rate} Hz, and this system needs {rate} Hz or more. "
                    "Train a system on audio like it."
                )
        return recordings

    def features(self, front_end: ExtractCepstra) -> SideFeatures:
        """The front end's sample rate must be settled."""
        assert front_end.sample_rate is not None
        return joined_side(front_end, front_end.sample_rate, self.recordings_at(front_end.sample_rate))

    def tokens(self, *, words: bool = True, timed: bool = False) -> Tokens:
        if not self.has_transcript:
            raise MissingInputError("a transcript")
        if not words:
            pieces = [piece.phone_rows for piece in self.pieces]
        elif timed:
            pieces = [piece.rows if piece.timed_rows is None else piece.timed_rows for piece in self.pieces]
        else:
            pieces = [piece.rows for piece in self.pieces]
        return self.joined_tokens(pieces, words=words)

    def joined_tokens(self, pieces: Sequence[pl.DataFrame], *, words: bool) -> Tokens:
        """From each piece's token rows, whose times count from its own start."""
        import polars as pl

        from sv_tools.formats.tokens import to_tokens

        shifted, elapsed, stretches = [], 0.0, 0
        for rows in pieces:
            rows = rows.with_columns(pl.col("start") + elapsed, pl.col("stretch") + stretches)
            shifted.append(rows.select("start", "duration", "token", "stretch", side=pl.lit(self.name)))
            end, last_stretch = rows.select(
                (pl.col("start") + pl.col("duration")).max(), pl.max("stretch")
            ).row(0)
            elapsed, stretches = (end or elapsed) + _BETWEEN_PIECES, (last_stretch or stretches) + 1
        return to_tokens(pl.concat(shifted), [self.name], words=words)

    def embedding(self, dimension: int) -> Described:
        from sv_tools.formats.dense import read_foreign

        embeddings: list[Array] = []
        for piece in self.pieces:
            if piece.embedding is None:
                raise MissingInputError("an embedding")
            embeddings += read_foreign(piece.embedding).values()
            if len(embeddings[-1]) != dimension:
                raise InputError(
                    f"{piece.embedding} has {len(embeddings[-1])} dimensions, and this system takes "
                    f"{dimension}. "
                    "Use the same extractor."
                )
        return Described(SideVector.of_embeddings(embeddings).as_row(self.name, dimension))


def model_name(record: store.Record, role: str) -> str:
    """A stage's model in a system folder. Users' folder names may coincide, so the name ends in its
    fingerprint."""
    reference = record.inputs[role]
    name, ending = Path(reference["path"]).name, f"-{reference['fingerprint'][:16]}"
    return name.removesuffix(ending) + ending


@dataclass(frozen=True)
class OneSide:
    sample: Sample
    path: Path  # of the stage's stored output
    record: store.Record
    latest: dict[str, Any]  # by kind, what the stream's earlier stages made of the sample

    def model(self, role: str) -> Path:
        return self.path.with_name(model_name(self.record, role))

    @property
    def features(self) -> SideFeatures:
        if "features" not in self.latest:
            raise InputError(
                f"{self.record.stage} was given ready-made features, so this system cannot take audio. "
                "Start its stream with extract-mfcc."
            )
        features: SideFeatures = self.latest["features"]
        return features

    def described(self, vector: SideVector) -> Described:
        return Described(vector.as_row(self.sample.name, self.record.details["dimension"]))
