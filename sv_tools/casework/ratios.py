"""From the systems' scores to a bounded ratio, by the calibration and the validation that fit the case."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Array
from sv_tools.backend.calibration import Evidence
from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.formats.calibrators import read_calibrator

LN10 = math.log(10)
TIPPETT_POINTS = 201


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

    def by_one_system(self, system: str) -> Claim:
        return replace(self, scores={system: self.scores[system]})


@dataclass(frozen=True)
class Calibrated:
    number: int  # of the calibration in its folder
    entry: Mapping[str, Any]
    ratio: float  # a natural logarithm, as are the bounds
    sides: float

    @property
    def bounded(self) -> float:
        low, high = self.entry["bounds"]
        return float(min(max(self.ratio, low), high))

    @property
    def size(self) -> int | None:
        """The largest validated enrolment size that the case reaches."""
        if not (sizes := [int(size) for size in self.entry.get("by size", {})]):
            return None
        return max((size for size in sizes if size <= round(self.sides)), default=min(sizes))

    @property
    def validation(self) -> dict[str, float]:
        size = self.size
        return dict(self.entry["validation"] if size is None else self.entry["by size"][str(size)])


@dataclass(frozen=True)
class Tippett:
    """The validation's bounded ratios at one enrolment size."""

    thresholds: Array  # natural logarithms, from bound to bound
    misses: Array  # the share of same-speaker trials below each
    false_alarms: Array  # the share of different-speaker trials at or above each

    def errors_at(self, ratio: float) -> tuple[float, float]:
        """At the nearest threshold that is not above the ratio."""
        at = int(np.searchsorted(self.thresholds, ratio, "right")) - 1
        return float(self.misses[at]), float(self.false_alarms[at])


def tippett_thresholds(bounds: Sequence[float]) -> Array:
    return np.linspace(bounds[0], bounds[1], TIPPETT_POINTS)


class Calibrations:
    def __init__(self, folder: Path, record: store.Record) -> None:
        self._folder, self._entries = folder, record.details["calibrations"]
        self._calibrator = cache(lambda number: read_calibrator(folder, record, f"calibration{number}_"))
        self._curves = cache(lambda number: store.load_arrays(folder, f"tippett{number}_"))

    def _in_condition(self, claim: Claim, known_condition: str) -> Calibrated:
        """By the calibration of the most systems."""
        conditions = [known_condition, claim.questioned_condition]
        candidates = {
            number: entry
            for number, entry in enumerate(self._entries)
            if claim.scores.keys() >= set(entry["systems"])
            and entry.get("conditions", conditions) == conditions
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
        ratio = float(self._calibrator(number)(evidence)[0])
        if not all(map(math.isfinite, [ratio, *(system.score for system in systems)])):
            raise InputError(
                f"A score or the ratio is not a number, so {self._folder} or the enrolled speaker is "
                "damaged. Restore it from a copy, or train and enrol again."
            )
        return Calibrated(number, candidates[number], ratio, sides)

    def calibrated(self, claim: Claim) -> Calibrated:
        """Known speech in several conditions was not validated as such, so it gets the weakest of their
        ratios."""
        return min(
            (self._in_condition(claim, condition) for condition in sorted(set(claim.known_conditions))),
            key=lambda candidate: abs(candidate.bounded),
        )

    def tippett(self, calibrated: Calibrated) -> Tippett | None:
        """Folders of formats 1 and 2 have none."""
        if (curves := self._curves(calibrated.number).get(str(calibrated.size))) is None:
            return None
        return Tippett(tippett_thresholds(calibrated.entry["bounds"]), *curves)
