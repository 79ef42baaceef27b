"""A system folder's calibrations: one for each set of systems and pair of conditions, with its validation."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sv_tools.arrays import Array, Arrays
from sv_tools.backend.calibration import Evidence, cross_calibrated, fit_calibrator
from sv_tools.casework.ratios import tippett_thresholds
from sv_tools.evaluation.metrics import Detection
from sv_tools.formats.splits import Conditions
from sv_tools.formats.trials import lookup, read_scores, read_trials
from sv_tools.stages.common.fusion import count_speakers, evidence_of
from sv_tools.stages.fuse import Fuse

_LEAST_SHARE = 0.5  # of the amount of speech that 99% of the validation's sides exceed
type Systems = Mapping[str, Mapping[str, Any]]  # as in a system folder's record


def _subsets(systems: Systems) -> Iterator[list[str]]:
    """The sets of systems that some choice of inputs can serve. Each is calibrated by itself."""
    kinds = sorted({kind for system in systems.values() for kind in system["needs"]})
    choices = (
        set(chosen) for size in range(len(kinds)) for chosen in itertools.combinations(kinds, size + 1)
    )
    served = {tuple(name for name in systems if given >= set(systems[name]["needs"])) for given in choices}
    return (list(names) for names in sorted(served | {(name,) for name in systems}) if names)


@dataclass(frozen=True)
class Validation:
    """The jackknife's trials, with every system's scores."""

    systems: Systems
    labels: Conditions
    trials: pl.DataFrame
    evidence: Evidence

    @classmethod
    def read(cls, exp: Path, systems: Systems) -> Validation:
        trials = read_trials(exp / "protocol/trials")
        scores = [read_scores(exp / "scores" / f"{name}.txt") for name in systems]
        return cls(systems, Conditions(exp / "protocol"), trials, evidence_of(scores, trials))

    def amounts(self, system: str) -> dict[str, Any]:
        """The least speech that a case may have, and what an ordinary side has."""
        evidence = self.evidence[:, list(self.systems).index(system)]
        enrolment, test = evidence.enrolment[evidence.enrolment > 0], evidence.test[evidence.test > 0]
        return {
            "least": {
                "enrolment": _LEAST_SHARE * float(np.quantile(enrolment, 0.01)),
                "test": _LEAST_SHARE * float(np.quantile(test, 0.01)),
            },
            "ordinary side": float(np.median(test)),
        }

    def _figures(self, chosen: Array, ratios: Array) -> dict[str, float]:
        trials = self.trials.filter(chosen)
        detection, counts = (
            Detection.of(ratios[chosen], trials["target"].to_numpy()),
            count_speakers(trials, self.labels),
        )
        return {
            "eer": detection.eer,
            "cllr": detection.cllr,
            "trials": trials.height,
            "target speakers": counts.target_speakers,
            "impostor pairs": counts.impostor_pairs,
        }

    def _calibration(self, names: list[str]) -> tuple[dict[str, Any], Arrays, Arrays]:
        """Its entry, its calibrator's arrays, and by enrolment size the curves of a Tippett plot."""
        evidence = self.evidence[:, [list(self.systems).index(name) for name in names]]
        is_target = self.trials["target"].to_numpy()
        folds = lookup(self.trials["model"], self.labels.model_folds(), -1)
        ratios = cross_calibrated(evidence, is_target, folds, Fuse.prior)
        bounds = count_speakers(self.trials, self.labels).bounds(ratios, is_target)
        ratios = ratios.clip(*bounds)  # as they are reported
        sizes = lookup(
            self.trials["model"], {model: len(sides) for model, sides in self.labels.enrolments.items()}, 0
        )
        by_size = {
            str(size): self._figures(sizes == size, ratios) | {"enrolment sides": size}
            for size in np.unique(sizes).tolist()
            if len(np.unique(is_target[sizes == size])) == 2
        }
        entry = {
            "systems": names,
            "bounds": bounds,
            "validation": self._figures(sizes > 0, ratios),
            "by size": by_size,
        }
        curves = {}
        for size in by_size:
            chosen = sizes == int(size)
            errors = Detection.of(ratios[chosen], is_target[chosen]).errors_at(tippett_thresholds(bounds))
            curves[size] = np.array(errors, np.float32)
        return entry, vars(fit_calibrator(evidence, is_target, Fuse.prior)), curves

    def calibrations(self, conditions: Mapping[str, str]) -> tuple[list[dict[str, Any]], Arrays]:
        """Their entries and arrays. `conditions` gives each side's degradation."""
        names = sorted(set(conditions.values()))
        of_side = {side: names.index(condition) for side, condition in conditions.items()}
        of_model = {model: of_side[sides[0]] for model, sides in self.labels.enrolments.items()}
        known, questioned = (
            lookup(self.trials["model"], of_model, -1),
            lookup(self.trials["side"], of_side, -1),
        )
        entries: list[dict[str, Any]] = []
        arrays: Arrays = {}
        for first, second in itertools.product(range(len(names)), repeat=2):
            chosen = (known == first) & (questioned == second)
            part = Validation(self.systems, self.labels, self.trials.filter(chosen), self.evidence[chosen])
            for systems in _subsets(self.systems) if chosen.any() else []:
                entry, calibrator, curves = part._calibration(systems)
                arrays |= {f"calibration{len(entries)}_{name}": values for name, values in calibrator.items()}
                arrays |= {f"tippett{len(entries)}_{size}": values for size, values in curves.items()}
                entries.append(entry | {"conditions": [names[first], names[second]]})
        return entries, arrays
