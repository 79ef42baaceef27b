"""Casework with a system folder. This is the Python API."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sv_tools.casework.enrolment import known_speaker, with_pieces_joined
from sv_tools.casework.explanation import Explanation, explanation_of
from sv_tools.casework.folder import SystemFolder, folder_notes, read_system_record
from sv_tools.casework.given import Files, Given, Spans, as_list, command_line
from sv_tools.casework.names import checked_name, normal_name
from sv_tools.casework.request import Costs, Page, Request
from sv_tools.casework.roster import Listed, Roster
from sv_tools.casework.search import Ranking, ranking
from sv_tools.casework.verdict import DEFAULT_COST, Verdict, verdict_on
from sv_tools.casework.weighing import Questioned, Weighed
from sv_tools.errors import InputError
from sv_tools.evaluation.metrics import Cost
from sv_tools.stages.common.sample import Sample

_KNOWN = "the known speaker"
_TERMS_IN_A_REPORT = 5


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

    def _sessions(self, known: Given, labels: list[str]) -> Sequence[Sample]:
        samples = known.sessions(labels)
        return samples if labels else with_pieces_joined(self._system, samples)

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
        enrolled = known_speaker(
            self._system, name, self._sessions(known, sessions), leave_out, command, "enrol"
        )
        self._roster.add(enrolled, self._record, replace=replace)
        return enrolled.unused

    def remove(self, speaker: str) -> None:
        self._roster.remove(speaker)

    def list_speakers(self) -> list[Listed]:
        """Who is enrolled, from what, and who is damaged."""
        return self._roster.listing(self._record)

    def _answer(self, weighed: Weighed, request: Request, default_cost: Cost | None) -> Verdict:
        verdict = verdict_on(self._system.calibrations, weighed.claim, request.cost or default_cost)
        if request.page:
            request.write_report(weighed, explanation_of(weighed, verdict, _TERMS_IN_A_REPORT))
        return verdict

    def _claim(
        self, command: str, speaker: str, questioned: Given, cost: Costs, html: Page, **options: object
    ) -> tuple[Weighed, Request]:
        arguments: list[str | Path] = [speaker, *questioned.paths]
        request = Request.of(self.folder, command, questioned.options() | options, arguments, cost, html)
        recording = Questioned(self._system, questioned.recording())
        return recording.weigh(self._roster.speaker(speaker, self._record), "verify"), request

    def verify(
        self,
        speaker: str,
        files: Files,
        *,
        cost: Costs = None,
        html: Page = None,
        channel: str | None = None,
        who: str | None = None,
        spans: Spans = (),
    ) -> Verdict:
        """Weigh the claim that one recording, given as audio, a transcript or both, is the speaker's.

        `cost` is (the cost of a miss, the cost of a false alarm, the prior probability of the claim), by
        default (1, 1, 0.01). `html` names a file for the case report, which has a decision only if `cost`
        is given.
        """
        weighed, request = self._claim("verify", speaker, Given.of(files, channel, who, spans), cost, html)
        return self._answer(weighed, request, DEFAULT_COST)

    def explain(
        self,
        speaker: str,
        files: Files,
        *,
        top: int = 10,
        cost: Costs = None,
        html: Page = None,
        channel: str | None = None,
        who: str | None = None,
        spans: Spans = (),
    ) -> Explanation:
        """The verdict; each stream's score as an exact sum, with the `top` terms for and against; and each
        acoustic system's score along the recording."""
        questioned = Given.of(files, channel, who, spans)
        weighed, request = self._claim("explain", speaker, questioned, cost, html, top=str(top))
        verdict = verdict_on(self._system.calibrations, weighed.claim, request.cost or DEFAULT_COST)
        explanation = explanation_of(weighed, verdict, top)
        request.write_report(weighed, explanation)
        return explanation

    def compare(
        self,
        known: Files,
        questioned: Files,
        *,
        cost: Costs = None,
        html: Page = None,
        channel: str | None = None,
        who: str | None = None,
        spans: Spans = (),
        known_channel: str | None = None,
        known_who: str | None = None,
        known_spans: Spans = (),
        sessions: Sequence[str] | str = (),
        leave_out: Sequence[str] = (),
    ) -> Verdict:
        """As `enroll` and then `verify`, but nothing is stored, and there is no decision without a `cost`.

        `channel`, `who` and `spans` apply to the questioned recording.
        """
        leave_out, sessions = as_list(leave_out), as_list(sessions)
        first = Given.of(known, known_channel, known_who, known_spans)
        second = Given.of(questioned, channel, who, spans)
        options = second.options() | first.options("known-") | {"sessions": sessions, "leave-out": leave_out}
        request = Request.of(self.folder, "compare", options, [*first.paths, *second.paths], cost, html)
        recording = Questioned(self._system, second.recording())
        try:
            samples = self._sessions(first, sessions)
            speaker = known_speaker(self._system, _KNOWN, samples, leave_out, command="", action="compare")
        except InputError as error:
            raise InputError(re.sub(r"--(channel|who|spans)\b", r"--known-\1", str(error))) from error
        return self._answer(recording.weigh(speaker, "compare"), request, None)

    def search(
        self, files: Files, *, channel: str | None = None, who: str | None = None, spans: Spans = ()
    ) -> Ranking:
        """Every enrolled speaker, ranked by the ratio that `verify` would give."""
        recording = Questioned(self._system, Given.of(files, channel, who, spans).recording())
        return ranking(recording, self._roster.speakers(self._record))
