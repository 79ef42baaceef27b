"""What a system folder keeps of its population: the conditions that it covers, and sketches of its sides."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Array, Arrays, codes, digest
from sv_tools.casework import tolerance
from sv_tools.casework.measures import (
    PROBES,
    Profile,
    audio_profile,
    vector_profile,
    words_profile,
)
from sv_tools.corpora.degradations import Condition
from sv_tools.errors import InputError
from sv_tools.evaluation.copies import Sketches
from sv_tools.evaluation.coverage import fit_coverage
from sv_tools.formats import store
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.recordings import Recording, recordings_of, side_samples
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.transcripts import transcript_name
from sv_tools.formats.vectors import read_dense
from sv_tools.stages.common.audio_embeddings import Extractor
from sv_tools.stages.common.corpus_copies import loudness_sketch
from sv_tools.stages.count_ngrams import as_counted
from sv_tools.stages.registry import stage_of
from sv_tools.threads import job_threads
from sv_tools.tokens.phrases import phrase_sketches
from sv_tools.tokens.style import Lexicon

log = logging.getLogger(__name__)

_MOST_SIDES = {"audio": 600, "words": 4000, "vector": 4000}  # of one condition; more would not move a limit
_PROBED_SIDES, _PROBED_SECONDS = 40, 120
_LEAST_SPEAKERS = 4
_READ_AUDIO = ("extract-mfcc", "extract-lpcc", "phone-decode", "word-decode")


@dataclass(frozen=True)
class Input:
    """One kind of input that streams work from. Streams with the same one share its checks."""

    kind: str  # audio, words or vector
    rate: int = 0
    output: Path | None = None  # of the stage that counts the words, or reads or extracts the vectors
    # A neural model bears more in one side than in both, so its audio has a check for each case.
    of_pairs: bool = False


def inputs_of(outputs: Sequence[Path]) -> list[Input]:
    """From a stream's stage outputs."""
    records = [store.read_record(path) for path in outputs]
    inputs = []
    if records[0].stage == "extract-embeddings":
        rate = records[0].chain[0]["sample_rate"]
        inputs += [Input("audio", rate, outputs[0], of_pairs) for of_pairs in (False, True)]
    elif records[0].stage in _READ_AUDIO:
        inputs.append(Input("audio", records[0].chain[0].get("sample_rate", 8000)))
    elif records[0].kind == "vectors" and records[0].stage != "count-ngrams":
        inputs.append(Input("vector", output=outputs[0]))
    if all(record.stage != "phone-decode" for record in records):
        pairs = zip(outputs, records, strict=True)
        inputs += [Input("words", output=path) for path, record in pairs if record.stage == "count-ngrams"]
    return inputs


@dataclass(frozen=True)
class Population:
    data: DataDir
    speakers: Mapping[str, str]  # side -> speaker, for every side that was validated
    sessions: Mapping[str, str]
    conditions: Mapping[str, str]  # side -> its degradation, or "" throughout
    channel: str | None
    # What several checks share: by side and rate, and by a neural stage's output and a condition.
    _audio_profiles: dict[tuple[str, int], Profile | None] = field(default_factory=dict)
    _tolerated: dict[tuple[Path, str], tuple[tolerance.Coverage, tolerance.Coverage]] = field(
        default_factory=dict
    )

    @cached_property
    def condition_names(self) -> list[str]:
        return sorted({self.conditions[side] for side in self.speakers})

    @cached_property
    def _recordings(self) -> dict[str, Recording]:
        """Side -> its recording, with only its own segments."""
        return {
            side: recording.only(side)
            for recording in recordings_of(self.data, self.channel)
            for side in recording.sides
        }

    def _sides(self, condition: str, most: int) -> list[str]:
        """As many speakers as possible, each with sides of several sessions."""
        by_speaker = defaultdict(list)
        for side, speaker in self.speakers.items():
            if self.conditions[side] == condition:
                by_speaker[speaker].append(side)
        each = max(most // len(by_speaker), 3)
        shuffled = sorted(by_speaker, key=lambda speaker: digest(speaker.encode()))
        chosen = [by_speaker[speaker][:: -(-len(by_speaker[speaker]) // each)] for speaker in shuffled]
        return [side for sides in chosen for side in sides][:most]

    def _audio_profile(self, side: str, rate: int) -> Profile | None:
        if (side, rate) not in self._audio_profiles:
            samples = side_samples([self._recordings[side]], rate)
            self._audio_profiles[side, rate] = audio_profile(samples, rate)
        return self._audio_profiles[side, rate]

    def _beginning(self, side: str, rate: int, seconds: int) -> Array:
        return np.concatenate(list(side_samples([self._recordings[side]], rate)))[: seconds * rate].copy()

    def _neural_effects(self, output: Path, sides: Sequence[str]) -> list[tolerance.Effect]:
        extractor = Extractor.stored(output, store.read_record(output).chain[0], job_threads())
        vectors = read_dense(output)
        matrix = vectors.matrix[vectors.rows(sides)]
        one_a_speaker = {self.speakers[side]: at for at, side in enumerate(sides)}
        excerpts = {
            at: tolerance.Excerpt(
                self._beginning(sides[at], extractor.rate, tolerance.EXCERPT_SECONDS), matrix[at]
            )
            for at in list(one_a_speaker.values())[: tolerance.EXCERPTS]
        }
        return tolerance.effects_on(excerpts, extractor, matrix.mean(axis=0))

    def _probe_shifts(self, sides: Sequence[str], rate: int) -> list[dict[int, Array]]:
        """For each probe, how it moves the measures of some of the sides."""
        shifts: list[dict[int, Array]] = [{} for _ in PROBES]
        for at in range(0, len(sides), -(-len(sides) // _PROBED_SIDES)):
            samples = self._beginning(sides[at], rate, _PROBED_SECONDS)
            before = audio_profile([samples], rate)
            for shift, name in zip(shifts, PROBES, strict=True):
                degraded = Condition.parse(name).degrade(samples / 32768, rate, np.random.default_rng(at))
                if before and (after := audio_profile([degraded * 32768], rate)):
                    shift[at] = (after.measured.halves - before.measured.halves).mean(axis=0)
        return shifts

    def _profiles(self, source: Input, sides: Sequence[str]) -> tuple[list[Profile | None], Arrays]:
        """The sides' profiles, and the arrays that measuring a new side needs."""
        if source.kind == "audio" or source.output is None:
            return [self._audio_profile(side, source.rate) for side in sides], {}
        if source.kind == "vector":
            vectors = read_dense(source.output)
            return [vector_profile(vectors.matrix[row]) for row in vectors.rows(sides)], {}
        record = store.read_record(source.output)
        timed = stage_of(record).needs_times
        counted = source.output.resolve().parent / record.inputs["tokens"]["path"]
        tokens = as_counted(token_source(counted, timed).whole(), record.details)
        place = {side: at for at, side in enumerate(tokens.sides)}
        parts = [tokens.part(slice(place[side], place[side] + 1)) for side in sides]
        spoken = [at for at, part in enumerate(parts) if len(part.ids)]
        lexicon = Lexicon.of([parts[at] for at in spoken], codes(self.speakers[sides[at]] for at in spoken))
        profiles = [words_profile(part, lexicon, timed=timed, is_member=True) for part in parts]
        return profiles, {f"lexicon_{name}": values for name, values in vars(lexicon).items()}

    def fit_check(self, source: Input) -> tuple[dict[str, Any], Arrays]:
        """The check's entry in the system's record, and its arrays, each under its condition's number."""
        entry: dict[str, Any] = {"kind": source.kind, "rate": source.rate, "limits": {}}
        arrays: Arrays = {}
        if source.kind == "words" and source.output:
            entry["timed"] = stage_of(store.read_record(source.output)).needs_times
        for number, condition in enumerate(self.condition_names):
            sides = self._sides(condition, _MOST_SIDES[source.kind])
            found, fitted = self._profiles(source, sides)
            profiles = {side: profile for side, profile in zip(sides, found, strict=True) if profile}
            if len({self.speakers[side] for side in profiles}) < _LEAST_SPEAKERS:
                raise InputError(
                    f"Fewer than {_LEAST_SPEAKERS} speakers of {self.data.path} have a side long enough to "
                    "measure its "
                    "conditions (two seconds of speech, or ten words). Join the pieces of each session."
                )
            measured = [profile.measured for profile in profiles.values()]
            speakers = codes(self.speakers[side] for side in profiles)
            sessions = codes(self.sessions[side] for side in profiles)
            if source.kind == "audio" and source.output:
                if (key := (source.output, condition)) not in self._tolerated:
                    effects = self._neural_effects(source.output, list(profiles))
                    self._tolerated[key] = tolerance.fit_tolerant_coverage(
                        measured, speakers, sessions, effects
                    )
                of_one_side, of_pairs = self._tolerated[key]
                spread, entry["limits"][condition] = of_pairs if source.of_pairs else of_one_side
                entry["probes"] = [f"{sign} (like {name})" for name, sign in tolerance.DEGRADATIONS.items()]
            else:
                shifts = self._probe_shifts(list(profiles), source.rate) if source.kind == "audio" else []
                spread, entry["limits"][condition] = fit_coverage(
                    measured, speakers, sessions, shifts, follows_amount=source.kind == "words"
                )
            entry["aspects"] = next(iter(profiles.values())).aspects
            fitted |= {f"spread_{name}": values for name, values in vars(spread).items()}
            arrays |= {f"{number}_{name}": values for name, values in fitted.items()}
        return entry, arrays

    def sketches(self, sides: Sequence[str]) -> Sketches:
        sketches: dict[str, Arrays] = {side: {} for side in sides}
        if transcript_name(self.data.path, timed=False):
            tokens = token_source(self.data.path).whole()
            for side, phrases in zip(tokens.sides, phrase_sketches(tokens), strict=True):
                sketches.get(side, {})["phrases"] = phrases
        if self.data.has("wav.scp"):
            for side in sides:
                sketches[side]["loudness"] = loudness_sketch(self._recordings[side].source)
        return Sketches.of(list(sketches.values()))
