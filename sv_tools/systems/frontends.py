"""A stream's front end, applied in memory to one recording or transcript.

Each stage is applied with the settings in its record, by the functions that the batch stages use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sv_tools import options
from sv_tools.acoustic.features import SideFeatures
from sv_tools.acoustic.glds import mean_monomials
from sv_tools.acoustic.supervector import supervector
from sv_tools.arrays import Array, digest
from sv_tools.backend.vectors import Vectors
from sv_tools.errors import InputError
from sv_tools.formats import audio, store
from sv_tools.formats.mixtures import read_gmms, read_recogniser
from sv_tools.formats.vectors import counted
from sv_tools.stages import recordings
from sv_tools.stages.catalogue import STAGES
from sv_tools.tokens.ngrams import count_terms
from sv_tools.tokens.patterns import needs_times
from sv_tools.tokens.streams import Tokens

if TYPE_CHECKING:
    import polars as pl

_VECTOR_SUFFIXES = (".ark", ".scp", ".npz")
Stored = tuple[Path, store.Record]


class MissingInputError(Exception):
    """The sample lacks what a stream works from. The message names that."""


@dataclass
class Sample:
    """One speaker in one recording: its audio, its transcript, its embedding, or several of them."""

    name: str
    audio: Path | None = None
    transcript: Path | None = None
    embedding: Path | None = None
    channel: str | None = None
    # By stage fingerprint: streams share front ends.
    made: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, paths: Sequence[Path], channel: str | None = None) -> "Sample":
        sample = cls(paths[0].stem, channel=channel)
        for path in paths:
            path.stat()
            suffix = path.suffix.lower()
            kind = (
                "audio"
                if suffix in audio.SUFFIXES
                else "embedding"
                if suffix in _VECTOR_SUFFIXES
                else "transcript"
            )
            if getattr(sample, kind):
                raise InputError(
                    f"{getattr(sample, kind)} and {path} are both the {kind} of one recording. "
                    "Give one, or rename one."
                )
            setattr(sample, kind, path)
        return sample

    @property
    def digests(self) -> set[int]:
        """Of the content that streams have taken from it so far."""
        return {
            int(made.vectors.digests[0])
            for made in self.made.values()
            if isinstance(made, Described) and made.vectors.amounts[0]
        }

    @property
    def recording(self) -> recordings.Recording:
        if self.audio is None:
            raise MissingInputError("audio")
        source = audio.Source(self.name, str(self.audio), channel=recordings.chosen_channel(self.channel))
        return recordings.Recording(source, [recordings.Segment(self.name, self.name)])

    @cached_property
    def rows(self) -> "pl.DataFrame":
        import polars as pl

        from sv_tools.formats.tokens import one_side

        if self.transcript is None:
            raise MissingInputError("a transcript")
        return one_side(self.transcript, self.channel).with_columns(side=pl.lit(self.name))

    def tokens(self, *, words: bool = True) -> Tokens:
        rows = self.rows
        from sv_tools.formats.tokens import to_tokens

        return to_tokens(rows, [self.name], words=words)

    def features(self, link: dict[str, Any]) -> SideFeatures:
        recording, rate = self.recording, link["sample_rate"]
        if (own := audio.sample_rate_of(recording.source)) < rate:
            raise recording.source.fail(
                f"its sample rate is {own} Hz, and this system needs {rate} Hz or more. "
                "Train a system on audio like it."
            )
        return recordings.sides_of(recordings.front_end_of(link), rate, recording)[self.name][1]


@dataclass(frozen=True)
class Described:
    """A sample as a stream sees it."""

    vectors: Vectors  # one row, before weighting
    tokens: Tokens | None = None


def settings_of(record: store.Record) -> Any:
    return options.from_json(STAGES[record.stage].options, record.settings)


def model_name(record: store.Record, role: str) -> str:
    """A stage's model in a system folder. Users' folder names may coincide, so the name ends in its
    fingerprint."""
    reference = record.inputs[role]
    name, ending = Path(reference["path"]).name, f"-{reference['fingerprint'][:16]}"
    return name.removesuffix(ending) + ending


def _dense(sample: Sample, vector: Array, amount: float, content: int) -> Described:
    return Described(Vectors([sample.name], vector[None], np.array([amount]), np.array([content])))


def _embedding(sample: Sample, dimension: int) -> Described:
    from sv_tools.formats.dense import read_foreign

    if sample.embedding is None:
        raise MissingInputError("an embedding")
    vector = np.mean(list(read_foreign(sample.embedding).values()), axis=0)
    if len(vector) != dimension:
        raise InputError(
            f"{sample.embedding} has {len(vector)} dimensions, and this system takes {dimension}. "
            "Use the same extractor."
        )
    return _dense(sample, vector, float(vector.any()), digest(vector.tobytes()))


def _counts(sample: Sample, record: store.Record, tokens: Tokens | None) -> Described:
    from sv_tools.stages.terms import with_word_lists

    settings, tokens = settings_of(record), tokens or sample.tokens()
    if needs_times(settings) and tokens.starts is None:
        raise MissingInputError("a transcript with times")
    tokens = with_word_lists(tokens, record.details)
    # Line breaks would otherwise look like a habit that no one else has.
    if record.details["one_stretch_a_side"]:
        tokens = replace(tokens, opens=np.arange(len(tokens.ids)) == 0)
    return Described(counted(tokens.sides, count_terms(settings, tokens)), tokens)


def _apply(sample: Sample, path: Path, record: store.Record, latest: dict[str, Any]) -> Any:
    def input_named(role: str) -> Path:
        return path.with_name(model_name(record, role))

    def features() -> SideFeatures:
        if "features" not in latest:
            raise InputError(
                f"{record.stage} was given ready-made features, so this system cannot take audio. "
                "Start its stream with extract-mfcc."
            )
        side: SideFeatures = latest["features"]
        return side

    settings = settings_of(record)
    match record.stage:
        case "extract-mfcc" | "extract-lpcc":
            return sample.features(record.chain[0])
        case "expand-glds" | "expand-gmm":
            side = features()
            if not side.seconds:
                vector = np.zeros(record.details["dimension"], np.float32)
            elif record.stage == "expand-glds":
                vector = mean_monomials(side.speech_frames(), settings.degree)
            else:
                vector = supervector(
                    settings, read_gmms(input_named("gmm"), "gmm")["background"], side.speech_frames()
                )
            return _dense(sample, vector, side.seconds, side.digest)
        case "read-vectors":
            return _embedding(sample, record.details["dimension"])
        case "phone-decode":
            from sv_tools.stages.decoding import phone_tokens

            recogniser = read_recogniser(input_named("phones"))
            side = latest.get("features") or sample.features(record.chain[0])
            return phone_tokens(
                [sample.name],
                recogniser.phones,
                [recogniser.recognise(side, None if settings.gender_dependent else "any", settings.penalty)],
            )
        case "clean-phones":
            from sv_tools.stages.terms import MARKING, marks_of
            from sv_tools.tokens.cleanup import clean_phones

            heard = latest.get("features") or (
                sample.audio and sample.features(recordings.front_end_link(MARKING, 8000))
            )
            return clean_phones(settings, latest["tokens"], [marks_of(heard)] if heard else None)
        case "word-decode":
            from sv_tools.stages.decoding import recognised_words, word_tokens

            return word_tokens([sample.name], recognised_words(settings, sample.recording))
        case "read-tokens":
            return sample.tokens(words=not settings.phones)
        case "count-ngrams":
            return _counts(sample, record, latest.get("tokens"))
    return None  # a stage that only fits


def describe(sample: Sample, stages: Sequence[Stored]) -> Described:
    """Take a sample through a stream's stages, as far as its first vectors."""
    latest: dict[str, Any] = {}
    for path, record in stages:
        if record.fingerprint not in sample.made:
            sample.made[record.fingerprint] = _apply(sample, path, record, latest)
        made = latest[record.kind] = sample.made[record.fingerprint]
        if isinstance(made, Described):
            return made
    raise InputError("This stream makes no vectors of its own, so it cannot take new recordings.")
