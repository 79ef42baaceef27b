"""Ranking the enrolled speakers for one recording, with what the length of the list does to a hit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sv_tools.casework.folder import folder_notes
from sv_tools.casework.names import printable
from sv_tools.casework.ratios import LN10, Calibrated, Calibrations
from sv_tools.casework.roster import Unusable
from sv_tools.casework.speakers import Speaker
from sv_tools.casework.verdict import two_figures
from sv_tools.casework.weighing import Questioned
from sv_tools.errors import InputError, some
from sv_tools.evaluation.tables import Table

_REASONS_IN_AN_ERROR = 3


@dataclass(frozen=True)
class Candidate:
    speaker: str
    log10_lr: float  # as `verify` gives it
    unbounded_log10_lr: float  # orders those that are held at a bound
    scores: dict[str, float]  # each system's raw score
    unused: dict[str, str]  # the other systems, each with the reason
    false_alarm_rate: float  # the share of other speakers who reach this ratio
    expected_false_hits: float  # how many would, in a list of this length that lacked the speaker
    false_hit_chance: float  # that at least one would

    def row(self) -> list[str]:
        return [
            printable(self.speaker),
            ", ".join(self.scores),
            two_figures(10**self.log10_lr),
            f"{self.unbounded_log10_lr:+.2f}",
            two_figures(self.expected_false_hits),
            _percent(self.false_hit_chance),
        ]


def _percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else f"{two_figures(100 * chance)}%"


@dataclass(frozen=True)
class Ranking:
    candidates: list[Candidate]  # best first
    unranked: dict[str, str]  # the other enrolled speakers, each with the reason
    notes: list[str]

    def _lines(self, top: int) -> Iterator[str]:
        best, count = self.candidates[0], len(self.candidates)
        yield (
            f"In a list of {count:,} that lacked the true speaker, the chance that someone reaches the best "
            f"ratio here ({two_figures(10**best.log10_lr)}) is {_percent(best.false_hit_chance)}; for a "
            f"single comparison it is {_percent(best.false_alarm_rate)}. A hit is a lead, not an "
            "identification."
        )
        for candidate in self.candidates[:top]:
            for system, reason in candidate.unused.items():
                if not reason.startswith("needs"):
                    yield f"Not used for {candidate.speaker}: {system} {reason}."
        yield from (f"Not ranked: {line}" for line in _by_reason(self.unranked))
        yield from (f"Note: {note}" for note in self.notes)

    def text(self, top: int) -> str:
        header = ["rank", "speaker", "systems", "ratio", "unbounded log10", "false hits", "chance of any"]
        rows = [[str(rank), *candidate.row()] for rank, candidate in enumerate(self.candidates[:top], 1)]
        title = f"The first {len(rows):,} of {len(self.candidates):,} speakers"
        return "\n".join([str(Table(title, [header, *rows], 3)), *map(printable, self._lines(top))])

    def __str__(self) -> str:
        return self.text(len(self.candidates))


def _by_reason(unranked: dict[str, str]) -> list[str]:
    speakers = defaultdict(list)
    for speaker, reason in unranked.items():
        speakers[reason].append(speaker)
    return [f"{some(names)}: {reason}" for reason, names in speakers.items()]


def _false_alarm_rate(calibrations: Calibrations, calibrated: Calibrated) -> float:
    """From the validation, with one more pair of speakers counted as misleading, as for the bounds.

    Without its curves, the most that a calibrated ratio allows: 1 / ratio.
    """
    if (tippett := calibrations.tippett(calibrated)) is None:
        return min(math.exp(-calibrated.bounded), 1.0)
    _, rate = tippett.errors_at(calibrated.bounded)
    return rate + (1 - rate) / (calibrated.validation["impostor pairs"] + 1)


def ranking(questioned: Questioned, speakers: Iterable[Speaker | Unusable]) -> Ranking:
    folder, ranked, unranked = questioned.folder, [], {}
    notes = dict.fromkeys(folder_notes(folder.record))
    _ = questioned.placement  # a file that cannot be read is no fault of one speaker's
    for speaker in speakers:
        if isinstance(speaker, Unusable):
            unranked[speaker.name] = f"This speaker {speaker.reason}."
            continue
        try:
            claim = questioned.weigh(speaker, "search").claim
            ranked.append((claim, folder.calibrations.calibrated(claim)))
            notes |= dict.fromkeys(claim.notes)
        except InputError as declined:
            unranked[speaker.name] = str(declined)
    if not (ranked or unranked):
        raise InputError(f"No one is enrolled in {folder.path}. Add speakers with enroll.")
    if not ranked:
        reasons = some(_by_reason(unranked), _REASONS_IN_AN_ERROR)
        raise InputError(printable(f"No enrolled speaker can be ranked. {reasons}"))
    ranked.sort(key=lambda pair: (-pair[1].bounded, -pair[1].ratio, pair[0].speaker))
    candidates = []
    for claim, calibrated in ranked:
        rate = _false_alarm_rate(folder.calibrations, calibrated)
        candidates.append(
            Candidate(
                speaker=claim.speaker,
                log10_lr=calibrated.bounded / LN10,
                unbounded_log10_lr=calibrated.ratio / LN10,
                scores={name: system.score for name, system in claim.scores.items()},
                unused=claim.unused,
                false_alarm_rate=rate,
                expected_false_hits=len(ranked) * rate,
                false_hit_chance=1 - (1 - rate) ** len(ranked),
            )
        )
    return Ranking(candidates, dict(sorted(unranked.items())), list(notes))
