"""The answer to a claim: from the systems' scores to a bounded ratio, with the validation that fits the
case."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.backend.calibration import Evidence
from sv_tools.errors import InputError
from sv_tools.evaluation.metrics import Cost
from sv_tools.formats import store
from sv_tools.formats.calibrators import read_calibrator

_LN10 = math.log(10)


@dataclass(frozen=True)
class Verdict:
    speaker: str
    scores: dict[str, float]  # each system's raw score
    unused: dict[str, str]  # the other systems, each with the reason
    log10_lr: float  # within the bounds
    unbounded_log10_lr: float
    log10_bounds: tuple[float, float]
    log10_threshold: float
    accepted: bool | None  # None where no evidence could have changed the decision
    validation: dict[str, float]
    notes: list[str]

    def _decision(self) -> str:
        if self.accepted is None:
            return (
                f"No decision: the base-10 threshold of {self.log10_threshold:+.2f} lies beyond the bounds, "
                "so no "
                "evidence could have changed one. Use the ratio, another --cost, or a larger population."
            )
        decision = "accept" if self.accepted else "reject"
        return (
            f"Decision: {decision} '{self.speaker}', at a base-10 threshold of {self.log10_threshold:+.2f}."
        )

    def _validation(self) -> str:
        figures = "EER {eer:.1f}%, Cllr {cllr:.2f}, on {trials:,} trials of {target speakers} speakers"
        sides = self.validation.get("enrolment sides")
        if sides is None:
            return f"Validation, pooled over enrolment sizes: {figures.format(**self.validation)}."
        return (
            f"Validation with {sides} enrolment {'side' if sides == 1 else 'sides'}: "
            f"{figures.format(**self.validation)}."
        )

    def lines(self) -> list[str]:
        ratio, odds = 10**self.log10_lr, 10 ** abs(self.log10_lr)
        favoured, other = ("are the same", "differ") if ratio >= 1 else ("differ", "are the same")
        low, high = self.log10_bounds
        return [
            *(f"Score of {system}: {score:.4f}" for system, score in self.scores.items()),
            *(f"Not used: {system} {reason}." for system, reason in self.unused.items()),
            f"Likelihood ratio: {ratio:.3g} (base-10 logarithm {self.log10_lr:+.2f}, within bounds of "
            f"{low:+.2f} to {high:+.2f}).",
            f"These scores are {float(f'{odds:.2g}'):,g} times more probable if the speakers "
            f"{favoured} than if they {other}, for speakers like the reference population's.",
            self._decision(),
            self._validation(),
            *(f"Note: {note}" for note in self.notes),
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())


@dataclass(frozen=True)
class SystemScore:
    score: float
    enrolment: float  # tokens, or seconds of speech
    test: float
    sides: float


@dataclass(frozen=True)
class Claim:
    """What the systems made of a claim."""

    speaker: str
    scores: dict[str, SystemScore]
    unused: dict[str, str]
    known_conditions: Sequence[str]
    questioned_condition: str
    notes: list[str]


@dataclass(frozen=True)
class _Calibrated:
    entry: Mapping[str, Any]
    ratio: float
    sides: float

    @property
    def bounded(self) -> float:
        return float(np.clip(self.ratio, *self.entry["bounds"]))

    @property
    def validation(self) -> dict[str, float]:
        """That of the largest enrolment size that the case reaches."""
        by_size = {int(size): figures for size, figures in self.entry.get("by size", {}).items()}
        if not by_size:
            return dict(self.entry["validation"])
        return dict(
            by_size[max((size for size in by_size if size <= round(self.sides)), default=min(by_size))]
        )


def _calibrated(folder: Path, record: store.Record, claim: Claim, known_condition: str) -> _Calibrated:
    """By the calibration of the most systems."""
    conditions = [known_condition, claim.questioned_condition]
    candidates = {
        number: entry
        for number, entry in enumerate(record.details["calibrations"])
        if claim.scores.keys() >= set(entry["systems"]) and entry.get("conditions", conditions) == conditions
    }
    if not candidates:
        raise InputError(
            f"The validation had no trials of {conditions[0]} against {conditions[1]} speech. Train the "
            "system with them."
        )
    number = max(
        candidates, key=lambda at: (len(candidates[at]["systems"]), -candidates[at]["validation"]["cllr"])
    )
    systems = [claim.scores[system] for system in candidates[number]["systems"]]
    sides = max(system.sides for system in systems)
    evidence = Evidence(
        scores=np.array([[system.score for system in systems]]),
        enrolment=np.array([[system.enrolment for system in systems]]),
        test=np.array([[system.test for system in systems]]),
        sides=np.full((1, len(systems)), sides),
    )
    ratio = float(read_calibrator(folder, record, f"calibration{number}_")(evidence)[0])
    return _Calibrated(candidates[number], ratio, sides)


def verdict_on(folder: Path, record: store.Record, claim: Claim, cost: Sequence[float]) -> Verdict:
    if len(cost) != 3 or min(cost) <= 0 or cost[2] >= 1:
        raise InputError(
            "The cost needs a miss cost, a false-alarm cost and a prior between 0 and 1, as in 1,1,0.01."
        )
    # Known speech in several conditions was not validated as such, so it gets the weakest of their ratios.
    calibrated = min(
        (_calibrated(folder, record, claim, condition) for condition in sorted(set(claim.known_conditions))),
        key=lambda candidate: abs(candidate.bounded),
    )
    (low, high), threshold = calibrated.entry["bounds"], Cost(*cost).threshold
    notes = list(claim.notes)
    if calibrated.bounded != calibrated.ratio:
        notes.append("The ratio is held at a bound: the validation data cannot support a stronger one.")
    if claim.questioned_condition:
        notes.append(
            "The known speech is taken as {}, and the questioned as {}.".format(
                *calibrated.entry["conditions"]
            )
        )
    unfused = [system for system in claim.scores if system not in calibrated.entry["systems"]]
    return Verdict(
        speaker=claim.speaker,
        scores={name: system.score for name, system in claim.scores.items()},
        unused=claim.unused | dict.fromkeys(unfused, "has no validated fusion with the others alone"),
        log10_lr=calibrated.bounded / _LN10,
        unbounded_log10_lr=calibrated.ratio / _LN10,
        log10_bounds=(low / _LN10, high / _LN10),
        log10_threshold=threshold / _LN10,
        accepted=calibrated.bounded >= threshold if low < threshold <= high else None,
        validation=calibrated.validation,
        notes=notes,
    )
