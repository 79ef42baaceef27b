"""Score files as evidence for calibration, and the bounds that their trials support."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sv_tools.arrays import Array, codes
from sv_tools.backend.calibration import Evidence
from sv_tools.evaluation.bounds import ratio_bounds, supporting_pairs
from sv_tools.evaluation.metrics import Detection
from sv_tools.formats.splits import Conditions
from sv_tools.formats.trials import Scores, lookup


def enrolment_sizes(parts: Sequence[Scores]) -> dict[str, float]:
    """Each model's number of enrolment sides. Another tool's scores borrow it from ours."""
    pairs = [pair for part in parts for pair in part.amounts.get("sides", {}).items()]
    return dict(sorted(pairs, key=lambda pair: pair[1]))


def merged_amounts(parts: Sequence[Scores]) -> dict[str, dict[str, float]]:
    """Each id's amount in the first part where it is not empty."""
    merged: dict[str, dict[str, float]] = {"model": {}, "side": {}}
    for part in parts:
        for column, known in merged.items():
            amounts = part.amounts.get(column) or dict.fromkeys(part.frame[column].unique(), 1.0)
            known |= {name: amount for name, amount in amounts.items() if not known.get(name)}
    return merged | {"sides": enrolment_sizes(parts)}


def evidence_of(systems: Sequence[Scores], trials: pl.DataFrame) -> Evidence:
    enrolment, test = (
        np.column_stack([system.amounts_for(trials, column) for system in systems])
        for column in ("model", "side")
    )
    scores = np.column_stack([system.for_trials(trials) for system in systems])
    sides = np.broadcast_to(lookup(trials["model"], enrolment_sizes(systems), 1.0)[:, None], scores.shape)
    return Evidence(np.where((enrolment > 0) & (test > 0), scores, np.nan), enrolment, test, sides)


class SpeakerCounts(NamedTuple):
    target_speakers: int
    impostor_pairs: int
    speakers: int

    def bounds(self, ratios: Array, is_target: Array) -> tuple[float, float]:
        pairs = supporting_pairs(self.speakers, self.impostor_pairs)
        return ratio_bounds(Detection.of(ratios, is_target), self.target_speakers, pairs)


def count_speakers(trials: pl.DataFrame, conditions: Conditions) -> SpeakerCounts:
    """Where speakers are not known, each model and each test side counts as one."""
    speaker_of = conditions.labels("spk")
    owner_of = {model: speaker_of.get(sides[0], model) for model, sides in conditions.enrolments.items()}
    names: dict[str, Mapping[str, str]] = {"model": owner_of, "side": speaker_of}
    ids = [(column, name) for column in names for name in trials[column].unique()]
    numbers = codes(names[column].get(name, name) for column, name in ids)
    models, tests = (
        lookup(
            trials[column],
            {name: int(at) for (kind, name), at in zip(ids, numbers, strict=True) if kind == column},
            -1,
        )
        for column in names
    )
    is_target = trials["target"].to_numpy()
    pairs = pl.Series((np.minimum(models, tests) << 32 | np.maximum(models, tests))[~is_target])
    return SpeakerCounts(len(np.unique(models[is_target])), pairs.n_unique(), int(numbers.max()) + 1)
