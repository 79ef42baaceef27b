"""Weighing a questioned recording against known speakers. `verify`, `compare` and `search` all come here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sv_tools.casework import repeats
from sv_tools.casework.conditions import Placement
from sv_tools.casework.deployed import Scored, TestSide
from sv_tools.casework.folder import UNCOVERED, SystemFolder, folder_notes
from sv_tools.casework.ratios import Claim, SystemScore
from sv_tools.casework.speakers import Speaker
from sv_tools.errors import some
from sv_tools.formats.case_files import CaseFiles
from sv_tools.stages.common.sample import MissingInputError, Sample

_SHORT_SIDE = 0.75  # of an ordinary side


@dataclass(frozen=True)
class Weighed:
    speaker: Speaker
    questioned: Questioned
    claim: Claim
    scored: dict[str, list[Scored]]  # by system, each stream's score


class Questioned:
    """A questioned recording. What does not depend on the known speaker is worked out once."""

    def __init__(self, folder: SystemFolder, files: CaseFiles) -> None:
        self.folder, self.files, self.sample = folder, files, Sample([files])
        self._test_sides: dict[tuple[str, ...], list[TestSide] | str] = {}
        self._faults: dict[str, str | None] = {}

    @cached_property
    def placement(self) -> Placement:
        return self.folder.checks.place(self.sample)

    @cached_property
    def _sketched(self) -> repeats.Sketched:
        _ = self.placement  # has every kind of input read, whichever systems the first speaker has
        return repeats.sketched(self.sample)[0]

    @cached_property
    def _population_copies(self) -> list[str]:
        return self.folder.copies.copies(self._sketched)

    def _tested(self, system: str, leave_out: list[str]) -> list[TestSide] | str:
        """By each of a system's streams; or what the system needs and the recording lacks."""
        if (key := (system, *leave_out)) not in self._test_sides:
            streams, left_out = self.folder.streams[system].values(), self.folder.sides_of(leave_out)
            try:
                sides = [stream.test_side(self.sample, left_out) for stream in streams]
                self.folder.require_enough(system, "test", sides[0].amount)
                self._test_sides[key] = sides
            except MissingInputError as missing:
                self._test_sides[key] = f"needs {missing}"
        return self._test_sides[key]

    def _fault_alone(self, system: str) -> str | None:
        if system not in self._faults:
            checks = self.folder.checks_of(system)
            self._faults[system] = self.folder.checks.fault_alone(checks, [self.placement])
        return self._faults[system]

    def _faults_with(self, speaker: Speaker, systems: list[str]) -> dict[str, str]:
        """The systems whose validation does not cover this pair, each with the reason."""
        folder, faults = self.folder, {}
        hearing = [name for name in systems if folder.checks_of(name) and folder.needs_audio(name)]
        shared = repeats.shared_sound(self._sketched, self.files.turns, speaker) if hearing else None
        for system in systems:
            fault = (
                (shared if system in hearing else None)
                or self._fault_alone(system)
                or folder.checks.fault_together(
                    folder.checks_of(system), speaker.placements, self.placement, self.sample
                )
            )
            if fault:
                faults[system] = UNCOVERED + fault
        return faults

    def _system_score(self, system: str, streams: list[Scored]) -> SystemScore:
        amount, sides = float(streams[0].model["amount"]), streams[0].sides
        if ordinary := self.folder.systems[system].get("ordinary side"):
            # Short files may be pieces of one session, so they count as no more sides than they would fill.
            sides = min(max(amount / (_SHORT_SIDE * ordinary), 1.0), sides)
        score = float(
            np.dot(self.folder.stream_weights(system, streams), [stream.score for stream in streams])
        )
        return SystemScore(score, amount, streams[0].test.amount, sides)

    def weigh(self, speaker: Speaker, action: str) -> Weighed:
        """`action` names the command, for the message if the case is declined."""
        folder, scored, unused = self.folder, {}, dict(speaker.unused)
        for number, system in enumerate(folder.systems):
            if system in unused:
                continue
            if isinstance(sides := self._tested(system, speaker.leave_out), str):
                unused[system] = sides
            else:
                scored[system] = [side.scored_by(speaker.models[number, at]) for at, side in enumerate(sides)]
        folder.refuse_if_none(unused, action)
        repeats.refuse_enrolled(self._sketched, speaker)
        folder.copies.refuse(self._sketched, self._population_copies, speaker.leave_out)
        unused |= self._faults_with(speaker, list(scored))
        folder.refuse_if_none(unused, action)
        scored = {system: streams for system, streams in scored.items() if system not in unused}
        notes = folder_notes(folder.record)
        if speaker.leave_out:
            notes.append(
                f"{some(speaker.leave_out)} is out of the impostors and cohorts, but the transforms and "
                "calibration saw them. For a case, train with --leave-out."
            )
        claim = Claim(
            speaker=speaker.name,
            scores={system: self._system_score(system, streams) for system, streams in scored.items()},
            unused=unused,
            known_conditions=[known.condition for known in speaker.placements] or [""],
            questioned_condition=self.placement.condition,
            notes=notes,
        )
        return Weighed(speaker, self, claim, scored)
