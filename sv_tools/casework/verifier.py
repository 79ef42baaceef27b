"""Casework with a system folder. This is the Python API."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sv_tools.casework.enrolment import known_speaker
from sv_tools.casework.explanation import Explanation, explain_stream
from sv_tools.casework.folder import SystemFolder, folder_notes, read_system_record
from sv_tools.casework.given import Files, Given, Spans, as_list, command_line
from sv_tools.casework.names import checked_name, normal_name
from sv_tools.casework.roster import Roster
from sv_tools.casework.verdict import Verdict, checked_cost, verdict_on
from sv_tools.casework.weighing import Questioned, Weighed
from sv_tools.errors import InputError


class Verifier:
    """A system folder, as `recipes/case/train.sh` makes it. Bad input, a damaged folder, and a case that
    the folder's validation does not cover, raise `InputError`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._record = read_system_record(self.folder)
        self._roster = Roster(self.folder)

    @cached_property
    def _system(self) -> SystemFolder:
        """Opened on first use, so that speakers can be listed and removed whatever its state."""
        return SystemFolder(self.folder, self._record)

    @property
    def speakers(self) -> list[str]:
        return self._roster.names()

    @property
    def notes(self) -> list[str]:
        """What is said with every result of this folder."""
        return folder_notes(self._record)

    def enroll(
        self,
        speaker: str,
        files: Files,
        *,
        replace: bool = False,
        leave_out: Sequence[str] = (),
        channel: str | None = None,
        who: str | None = None,
        spans: Spans = (),
        sessions: Sequence[str] | str = (),
    ) -> dict[str, str]:
        """Enrol from recordings and transcripts. Files that differ only in their ending are one recording.

        `leave_out` names this speaker in the reference population. `who` or `spans` (seconds) pick the
        speaker out of a conversation. `sessions` labels each recording, or all; those with one label are
        joined.
        Returns the systems that could not be enrolled, each with the reason.
        """
        name, leave_out, sessions = checked_name(speaker), as_list(leave_out), as_list(sessions)
        if not replace:
            self._roster.require_absent(name)
        for namesake in set(self._system.background.values()).difference(leave_out):
            if normal_name(namesake) == name:
                raise InputError(
                    f"The reference population has a speaker '{namesake}'. "
                    f"If it is the same person, give --leave-out {namesake}; if not, choose another name."
                )
        known = Given.of(files, channel, who, spans)
        options = known.options() | {"sessions": sessions, "leave-out": leave_out}
        command = command_line("enroll", options, self.folder, name, *known.paths)
        enrolled = known_speaker(self._system, name, known.sessions(sessions), leave_out, command)
        self._roster.add(enrolled, self._record, replace=replace)
        return enrolled.unused

    def remove(self, speaker: str) -> None:
        self._roster.remove(speaker)

    def _weigh(self, speaker: str, questioned: Given) -> Weighed:
        recording = Questioned(self._system, questioned.recording())
        return recording.weigh(self._roster.speaker(speaker, self._record), "verify")

    def verify(
        self,
        speaker: str,
        files: Files,
        *,
        cost: Sequence[float] = (1, 1, 0.01),
        channel: str | None = None,
        who: str | None = None,
        spans: Spans = (),
    ) -> Verdict:
        """Weigh the claim that one recording, given as audio, a transcript or both, is the speaker's.

        `cost` is (the cost of a miss, the cost of a false alarm, the prior probability of the claim).
        """
        weighed = self._weigh(speaker, Given.of(files, channel, who, spans))
        return verdict_on(self._system.calibrations, weighed.claim, checked_cost(cost))

    def explain(
        self,
        speaker: str,
        files: Files,
        *,
        top: int = 10,
        cost: Sequence[float] = (1, 1, 0.01),
        channel: str | None = None,
        who: str | None = None,
        spans: Spans = (),
    ) -> Explanation:
        """The verdict, and each stream's score as an exact sum, with the `top` terms for and against."""
        folder, weighed = self._system, self._weigh(speaker, Given.of(files, channel, who, spans))
        sums = [
            explain_stream(system, name, weight, stream, score, top)
            for system, scores in weighed.scored.items()
            for (name, stream), weight, score in zip(
                folder.streams[system].items(), folder.stream_weights(system), scores, strict=True
            )
        ]
        return Explanation(verdict_on(folder.calibrations, weighed.claim, checked_cost(cost)), sums)
