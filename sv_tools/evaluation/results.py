"""Results for several systems on one trial list: overall, by condition, and against one another."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sv_tools.arrays import Array
from sv_tools.evaluation.metrics import COSTS, Cost, Detection

Results = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Grouping:
    names: list[str]
    codes: Array  # each trial's group

    def groups(self) -> list[tuple[str, Array]]:
        """(name, which trials), in natural order."""
        named = [(self.names[code], self.codes == code) for code in np.flatnonzero(np.bincount(self.codes))]
        return sorted(
            named,
            key=lambda group: [
                part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", group[0])
            ],
        )

    def crossed(self, other: "Grouping") -> "Grouping":
        return Grouping(
            [f"{a}, {b}" for a in self.names for b in other.names],
            self.codes * len(other.names) + other.codes,
        )


@dataclass(frozen=True)
class Judged:
    """Trials with their systems' scores, and what is known about them."""

    is_target: Array
    scores: Mapping[str, Array]
    groupings: Mapping[str, Grouping] = field(default_factory=dict)
    speakers: Array | None = None  # 2 × trials: the model's speaker and the test side's

    def only(self, chosen: Array) -> "Judged":
        return Judged(
            self.is_target[chosen],
            {name: scores[chosen] for name, scores in self.scores.items()},
            {by: Grouping(own.names, own.codes[chosen]) for by, own in self.groupings.items()},
            None if self.speakers is None else self.speakers[:, chosen],
        )

    @property
    def has_both_classes(self) -> bool:
        return 0 < int(self.is_target.sum()) < len(self.is_target)

    def detection(self, name: str) -> Detection:
        return Detection.of(self.scores[name], self.is_target)

    def parts(self, by: str) -> Iterator[tuple[str, "Judged"]]:
        return ((name, self.only(chosen)) for name, chosen in self.groupings[by].groups())


def _summaries(judged: Judged, resamples: int, costs: Mapping[str, Cost]) -> Results:
    if not judged.has_both_classes:
        counts = {"targets": int(judged.is_target.sum()), "nontargets": int((~judged.is_target).sum())}
        return {name: dict(counts) for name in judged.scores}
    if judged.speakers is None or not resamples:
        return {name: judged.detection(name).summary(costs) for name in judged.scores}
    from sv_tools.evaluation.intervals import MEASURES, SpeakerBootstrap, intervals, p_value

    bootstrap = SpeakerBootstrap(judged.speakers[0], judged.speakers[1], judged.is_target, resamples)
    results: Results = {}
    samples = {}
    for name, scores in judged.scores.items():
        detection = judged.detection(name)
        samples[name] = bootstrap.samples(scores, detection)
        results[name] = detection.summary(costs) | {"intervals": intervals(samples[name])}
        if (first := next(iter(results))) != name:
            differences = samples[name] - samples[first]
            results[name]["against"] = {
                "system": first,
                "differences": {
                    measure: results[name][measure] - results[first][measure] for measure in MEASURES
                },
                "intervals": intervals(differences),
                "eer_p_value": p_value(differences[:, 0]),
            }
    return results


def evaluate(judged: Judged, by: str | None, resamples: int, costs: Mapping[str, Cost] = COSTS) -> Results:
    """By system: on all trials, or on each group of a breakdown. Each later system is also compared with the
    first, on the same resamples."""
    if by is None:
        return _summaries(judged, resamples, costs)
    groups = {group: _summaries(part, resamples, costs) for group, part in judged.parts(by)}
    return {name: {group: own[name] for group, own in groups.items()} for name in judged.scores}


def looks_reversed(summary: Mapping[str, Any]) -> bool:
    chance = 100 / np.sqrt(min(summary["targets"], summary["nontargets"]))
    return bool(summary["eer"] > 50 + np.clip(chance, 2, 25))
