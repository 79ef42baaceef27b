"""Trials with their systems' scores, and the ways to divide them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sv_tools.arrays import Array
from sv_tools.evaluation.metrics import Detection

MIXED_SIZES = "mixed"  # stands for the enrolment size, where each speaker has one of its own


def _natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


@dataclass(frozen=True)
class Grouping:
    names: list[str]
    codes: Array  # (trials,): each trial's group, as an index into the names

    def groups(self) -> dict[str, Array]:
        """Name -> the indices of its trials, for the groups that have any, in natural order."""
        present = sorted(
            np.flatnonzero(np.bincount(self.codes)), key=lambda code: _natural_order(self.names[code])
        )
        return {self.names[code]: np.flatnonzero(self.codes == code) for code in present}

    def only(self, chosen: Array) -> Grouping:
        return Grouping(self.names, self.codes[chosen])

    def crossed(self, other: Grouping) -> Grouping:
        return Grouping(
            [f"{first}, {second}" for first in self.names for second in other.names],
            self.codes * len(other.names) + other.codes,
        )


@dataclass(frozen=True)
class TrialSpeakers:
    """The speaker of each trial's model and of its test side, as numbers from 0. Both are (trials,)."""

    model: Array
    test: Array
    known: bool = True  # if not, each model stands in for a speaker, on both sides

    def only(self, chosen: Array) -> TrialSpeakers:
        return replace(self, model=self.model[chosen], test=self.test[chosen])


@dataclass(frozen=True)
class ScoredTrials:
    """Every array has one entry a trial."""

    is_target: Array
    scores: Mapping[str, Array]  # by system
    speakers: TrialSpeakers | None = None
    sizes: Grouping | None = None  # by the number of sides that enrolled the model
    breakdowns: Mapping[str, Grouping] = field(default_factory=dict)

    def only(self, chosen: Array) -> ScoredTrials:
        return ScoredTrials(
            self.is_target[chosen],
            {system: scores[chosen] for system, scores in self.scores.items()},
            self.speakers.only(chosen) if self.speakers else None,
            self.sizes.only(chosen) if self.sizes else None,
            {by: grouping.only(chosen) for by, grouping in self.breakdowns.items()},
        )

    def divided(self, grouping: Grouping) -> Iterator[tuple[str, ScoredTrials]]:
        """Each group's name and trials, which have no breakdowns themselves. One is copied at a time."""
        plain = replace(self, breakdowns={})
        return ((group, plain.only(chosen)) for group, chosen in grouping.groups().items())

    @cached_property
    def targets(self) -> int:
        return int(np.count_nonzero(self.is_target))

    @property
    def has_both_classes(self) -> bool:
        return 0 < self.targets < len(self.is_target)

    @property
    def target_speakers(self) -> int | None:
        """How many speakers have a target trial, if speakers are known."""
        if self.speakers is None or not self.speakers.known:
            return None
        return len(np.unique(self.speakers.model[self.is_target]))

    @cached_property
    def has_several_sizes(self) -> bool:
        return self.sizes is not None and bool(np.any(self.sizes.codes != self.sizes.codes[:1]))

    @cached_property
    def by_size(self) -> dict[str, ScoredTrials]:
        """Enrolment size -> its trials, for the sizes that have both classes. An unknown size is named ''.

        Raw scores shift with the enrolment size, so only the scores within one of these sets compare.
        """
        if self.sizes is None:
            parts = {"": replace(self)}
        elif self.has_several_sizes:
            parts = dict(replace(self, sizes=None).divided(self.sizes))
        else:
            parts = {self.sizes.names[code]: replace(self) for code in self.sizes.codes[:1]}
        return {size: part for size, part in parts.items() if part.has_both_classes}

    @property
    def size_weights(self) -> Array:
        """(sizes,): each size's share of the target trials, so that a rare size cannot sway a mean."""
        targets = np.array([part.targets for part in self.by_size.values()])
        return np.asarray(targets / targets.sum())

    def detection(self, system: str) -> Detection:
        return Detection.of(self.scores[system], self.is_target)

    def eer(self, system: str) -> float:
        """The weighted mean of each enrolment size's EER, in percent."""
        return float(self.size_weights @ [part.detection(system).eer for part in self.by_size.values()])
