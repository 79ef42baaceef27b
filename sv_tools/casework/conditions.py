"""A system folder's condition checks: whether a case is like what was validated, and if not, how it
differs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Arrays, offsets_of
from sv_tools.casework.deployed import DeployedStream
from sv_tools.casework.measures import (
    PROBES,
    Profile,
    audio_profile,
    vector_profile,
    words_profile,
)
from sv_tools.evaluation import coverage
from sv_tools.formats import store
from sv_tools.formats.recordings import side_samples
from sv_tools.stages.common.sample import MissingInputError, Sample
from sv_tools.tokens.phrases import PHRASE_WORDS
from sv_tools.tokens.streams import Tokens, hashes_of
from sv_tools.tokens.style import Lexicon

_RETRAIN = {
    "audio": "Train on speech recorded like it, or on degraded copies (recipes/case/train.sh --degrade)",
    "words": (
        "Transcribe it as the population was, or train on transcripts like it "
        "(for a typist's, recipes/case/train.sh --degrade tidied)"
    ),
    "vector": "Train on vectors from the same extractor and from speech like the case's",
}
_CUT_OUT = "Keep only the speaker's own speech (--who, or --spans)"
_WORDS_QUOTED = 12
_SUBJECTS = {
    "distance": "distance from the population",
    "voices": "more than one voice or line",
    "shared departure": "a shared difference from the population",
    "passage": "a shared passage, in five-word phrases",
    "rare": "shared rare words",
    "missing": "a common word that both lack",
}


@dataclass(frozen=True)
class Check:
    """What is known of one kind of input in one of the population's conditions."""

    folder: Path
    prefix: str  # of its arrays
    entry: Mapping[str, Any]  # kind, rate, timed, aspects, probes
    limits: Mapping[str, float]

    @cached_property
    def spread(self) -> coverage.Spread:
        return coverage.Spread(**store.load_arrays(self.folder, f"{self.prefix}spread_"))

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(**store.load_arrays(self.folder, f"{self.prefix}lexicon_"))

    def profile(self, sample: Sample, stream: DeployedStream) -> Profile | None:
        if self.entry["kind"] == "audio":
            rate = self.entry["rate"]
            if (key := f"audio profile {rate}") not in sample.made:
                stream.describe(sample)  # which refuses a sample rate that is too low
                sample.made[key] = audio_profile(side_samples(sample.recordings(), rate), rate)
            profile: Profile | None = sample.made[key]
            return profile
        described = stream.describe(sample)
        if described.tokens is None:
            return vector_profile(described.vectors.matrix[0])
        return words_profile(described.tokens, self.lexicon, timed=self.entry["timed"])

    def _worst(self, statistics: Mapping[str, float]) -> str | None:
        """The check that is furthest beyond its limit, if any is."""
        excesses = {
            name: value / max(self.limits.get(name, np.inf), 1e-9) for name, value in statistics.items()
        }
        worst = max(excesses, key=excesses.__getitem__)
        return worst if excesses[worst] > 1 else None

    def _aspect(self, first: Arrays, second: Arrays) -> str:
        """What the measures that depart most describe."""
        products, edges = first["z"][0] * second["z"][1], offsets_of(list(self.entry["aspects"].values()))
        shares = np.add.reduceat(products, edges[:-1]) / np.sqrt(np.diff(edges))
        return str(list(self.entry["aspects"])[int(shares.argmax())])

    def _probe(self, check: str) -> str:
        return str(self.entry.get("probes", list(PROBES.values()))[int(check.rpartition(" ")[2])])

    def subject(self, statistic: str) -> str:
        if "probe" not in statistic:
            return _SUBJECTS.get(statistic, statistic)
        return self._probe(statistic) + ", in both" * statistic.startswith("shared")

    def fault_alone(self, name: str, placed: Arrays) -> str | None:
        worst, remedy = self._worst(coverage.alone(placed)), _RETRAIN[self.entry["kind"]]
        if worst is None:
            return None
        if worst == "voices":
            return f"{name} does not sound like one voice on one line throughout. {_CUT_OUT}"
        if worst == "distance":
            return f"{name} differs from the reference population in {self._aspect(placed, placed)}. {remedy}"
        return f"{name} has {self._probe(worst)} than the reference population. {remedy}"

    def fault_together(
        self, known: Sequence[Arrays], questioned: Arrays, tokens: Tokens | None
    ) -> str | None:
        pairs = [coverage.together(side, questioned) for side in known]
        if (worst := self._worst(_over_known_sides(pairs))) is None:
            return None
        closest = known[int(np.argmax([pair.get(worst, 0) for pair in pairs]))]
        both, remedy = "the known and the questioned speech", _RETRAIN[self.entry["kind"]]
        if worst == "shared departure":
            return (
                f"{both} differ alike from the reference population, in {self._aspect(closest, questioned)}. "
                f"{remedy}"
            )
        if tokens is None:
            return f"{both} both have {self._probe(worst)} than the reference population. {remedy}"
        spoken = [tokens.vocabulary[at] for at in tokens.ids]
        if worst == "passage":
            passage = coverage.shared_passage(closest, questioned)
            words = spoken[passage.start : passage.stop + PHRASE_WORDS - 1]
            return (
                f"{both} share a passage of {len(words)} words, which begins "
                f"'{' '.join(words[:_WORDS_QUOTED])}'. "
                "Remove what is read out, quoted or said by someone else"
            )
        if worst == "missing":
            word = self.lexicon.common_words[np.minimum(closest["missing"], questioned["missing"]).argmax()]
            return f"{both} both lack '{word}', which nearly all of the reference population say. {remedy}"
        spelling = dict(zip(hashes_of(tokens.vocabulary).tolist(), tokens.vocabulary, strict=True))
        rare = ", ".join(
            f"'{spelling[word]}'" for word in coverage.shared_rare_words(closest, questioned)[0].tolist()
        )
        return f"{both} both often have {rare}, which the reference population hardly has. {remedy}"


def _over_known_sides(pairs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """An oddity counts by its mean over the known sides; a shared passage counts in any."""
    statistics = {name: sum(pair.get(name, 0) for pair in pairs) / len(pairs) for name in pairs[0]}
    if "passage" in statistics:
        statistics["passage"] = max(pair["passage"] for pair in pairs)
    return statistics


@dataclass(frozen=True)
class Placement:
    """A sample among the population: the condition that it is most like, and where it lies by each check."""

    name: str
    condition: str
    placed: dict[str, Arrays]

    def beside(self, other: Placement, check: str) -> Arrays:
        """What can be compared with another sample. Each condition has its own common words."""
        unlike = () if self.condition == other.condition else ("missing",)
        return {name: values for name, values in self.placed[check].items() if name not in unlike}


@dataclass(frozen=True)
class Finding:
    """One statistic of a case: of each side by itself, or of the two together."""

    subject: str
    limit: float
    passed: bool
    known: float | None = None
    questioned: float | None = None
    together: float | None = None


class ConditionChecks:
    def __init__(self, folder: Path, details: Mapping[str, Any], streams: Sequence[DeployedStream]) -> None:
        self.conditions: list[str] = details.get("conditions", [""])
        self._stream_of = {name: stream for stream in streams for name in stream.checks}
        self.kinds: dict[str, str] = {
            name: entry["kind"] for name, entry in details.get("checks", {}).items()
        }
        self._checks = {
            (name, condition): Check(folder, f"{name}_{number}_", entry, entry["limits"][condition])
            for name, entry in details.get("checks", {}).items()
            for number, condition in enumerate(self.conditions)
        }

    def _place_in(self, condition: str, sample: Sample) -> Placement:
        placed = {}
        for name, stream in self._stream_of.items():
            check = self._checks[name, condition]
            try:
                profile = check.profile(sample, stream)
            except MissingInputError:
                continue
            if profile is not None:
                placed[name] = check.spread.place(profile.measured)
        return Placement(sample.name, condition, placed)

    def place(self, sample: Sample) -> Placement:
        def misfit(placement: Placement) -> float:
            checks = (
                (self._checks[name, placement.condition], placed) for name, placed in placement.placed.items()
            )
            return sum(check.spread.misfit(placed) for check, placed in checks)

        return min((self._place_in(condition, sample) for condition in self.conditions), key=misfit)

    def fault_alone(self, names: Sequence[str], sides: Sequence[Placement]) -> str | None:
        """Why these checks do not cover one of the sides, with the remedy."""
        for name in names:
            if not (measured := [side for side in sides if name in side.placed]):
                return f"{sides[0].name} has too little clear speech to check its conditions. Give more"
            for side in measured:
                if fault := self._checks[name, side.condition].fault_alone(side.name, side.placed[name]):
                    return fault
        return None

    def fault_together(
        self, names: Sequence[str], known: Sequence[Placement], questioned: Placement, sample: Sample
    ) -> str | None:
        for name in names:
            check, tokens = self._checks[name, questioned.condition], None
            if check.entry["kind"] == "words":
                tokens = self._stream_of[name].describe(sample).tokens
            sides = [side.beside(questioned, name) for side in known if name in side.placed]
            if fault := check.fault_together(sides, questioned.placed[name], tokens):
                return fault
        return None

    def findings(self, name: str, known: Sequence[Placement], questioned: Placement) -> list[Finding]:
        """All that one check measured, for a report. It has nothing where either side lacks its input."""
        known = [side for side in known if name in side.placed]
        if not known or name not in questioned.placed:
            return []
        check = self._checks[name, questioned.condition]
        limits, subject = check.limits, check.subject

        def on_this_scale(side: Placement, statistic: str) -> float:
            """Each condition has its own limits."""
            own = self._checks[name, side.condition].limits
            value = coverage.alone(side.placed[name])[statistic]
            return value * limits[statistic] / max(own[statistic], 1e-9)

        findings = []
        for statistic, value in coverage.alone(questioned.placed[name]).items():
            if (limit := limits.get(statistic)) is not None:
                worst = max(on_this_scale(side, statistic) for side in known)
                findings.append(Finding(subject(statistic), limit, max(worst, value) <= limit, worst, value))
        pairs = [coverage.together(side.beside(questioned, name), questioned.placed[name]) for side in known]
        for statistic, value in _over_known_sides(pairs).items():
            if (limit := limits.get(statistic)) is not None:
                findings.append(Finding(subject(statistic), limit, value <= limit, together=value))
        return findings
