"""Enrolling and verifying with a system folder. This is the Python API."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Arrays
from sv_tools.casework import repeats
from sv_tools.casework.conditions import ConditionChecks
from sv_tools.casework.deployed import DeployedStream, Scored
from sv_tools.casework.explanation import Explanation, explain_stream
from sv_tools.casework.speakers import Speaker
from sv_tools.casework.verdict import Claim, SystemScore, Verdict, verdict_on
from sv_tools.errors import InputError, some
from sv_tools.evaluation.copies import Sketches
from sv_tools.formats import store
from sv_tools.formats.case_files import CaseFiles, group_case_files, parse_spans
from sv_tools.stages.common.sample import MissingInputError, Sample

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Spans = str | Sequence[tuple[float, float]]
_UNCOVERED = "was not validated on speech like this: "
_UNCHECKED = (
    "This system folder is from an earlier release, and lacks the checks of conditions: on material unlike "
    "its "
    "population the ratio can be wrong by any amount. Train it again to have them."
)


def _paths(files: Files) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    if not paths:
        raise InputError("No files are given. Name a recording or a transcript.")
    return paths


def _case_files(paths: Sequence[Path], channel: str | None, who: str | None, spans: Spans) -> CaseFiles:
    if isinstance(spans, str):
        spans = parse_spans(spans) if spans else ()
    return CaseFiles.of(paths, channel, who, spans)


def _by_session(recordings: Sequence[CaseFiles], sessions: Sequence[str] | str) -> list[Sample]:
    labels = [sessions] if isinstance(sessions, str) else list(sessions)
    if len(labels) == 1:
        labels *= len(recordings)
    if not labels:
        return [Sample([recording]) for recording in recordings]
    if len(labels) != len(recordings):
        raise InputError(
            f"--sessions has {len(labels)} labels for {len(recordings)} recordings "
            f"({some(recording.name for recording in recordings)}). Give one for each, or one for all."
        )
    return [
        Sample([recording for recording, label in zip(recordings, labels, strict=True) if label == session])
        for session in dict.fromkeys(labels)
    ]


class Verifier:
    """A system folder, as `recipes/case/train.sh` makes it. Bad input, and a case that the folder's
    validation does not cover, raise `InputError`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._record = store.read_record(self.folder, "system")
        self._systems: dict[str, dict[str, Any]] = self._record.details["systems"]
        self._background: dict[str, str] = self._record.details["background"]
        self._streams = {
            name: {
                stream: DeployedStream(self.folder / "stages", entry)
                for stream, entry in system["streams"].items()
            }
            for name, system in self._systems.items()
        }
        every_stream = [stream for streams in self._streams.values() for stream in streams.values()]
        self._checks = ConditionChecks(self.folder, self._record.details, every_stream)
        self._population = repeats.PopulationCopies(self.folder, self._background, every_stream)

    @property
    def speakers(self) -> list[str]:
        return sorted(store.read_record(path).details["name"] for path in self.folder.glob("speakers/[!.]*"))

    @property
    def notes(self) -> list[str]:
        """What is said with every result of this folder."""
        notes = [self._record.details["note"]] if self._record.details["note"] else []
        return notes if "checks" in self._record.details else [*notes, _UNCHECKED]

    def _path_of(self, speaker: str) -> Path:
        return self.folder / "speakers" / store.fingerprint(speaker)  # a name never becomes a path

    def _enrolled(self, speaker: str) -> Speaker:
        if not (path := self._path_of(speaker)).exists():
            raise InputError(
                f"'{speaker}' is not enrolled in {self.folder}. Enrolled: "
                f"{some(self.speakers, 20) or 'no one'}."
            )
        record = store.read_record(path, "speaker")
        if record.inputs["system"]["fingerprint"] != self._record.fingerprint:
            raise InputError(f"'{speaker}' was enrolled with another system. Enrol again with --replace.")
        return Speaker.read(path, record)

    def _sides_of(self, speakers: Sequence[str]) -> set[str]:
        return {side for side, speaker in self._background.items() if speaker in speakers}

    def _checks_of(self, system: str) -> list[str]:
        return list(
            dict.fromkeys(name for stream in self._streams[system].values() for name in stream.checks)
        )

    def _require_enough(self, system: str, role: str, amount: float) -> None:
        least, stream = self._systems[system]["least"][role], next(iter(self._streams[system].values()))
        if amount < least:
            unit = "tokens" if stream.lineage.source.terms else "seconds of speech"
            raise MissingInputError(f"{least:.0f} {unit} in the {role}, which has {amount:.0f}")

    def _refuse_if_none(self, unused: dict[str, str], action: str) -> None:
        if len(unused) < len(self._systems):
            return
        reasons = ". ".join(f"{system} {reason}" for system, reason in unused.items())
        if any(reason.startswith(_UNCOVERED) for reason in unused.values()):
            raise InputError(f"Declining to {action}, since a ratio could mislead: {reasons}.")
        raise InputError(f"There is too little speech, or not the right input, to {action}: {reasons}.")

    def _check_name(self, speaker: str, replace: bool, leave_out: Sequence[str]) -> None:
        if self._path_of(speaker).exists() and not replace:
            raise InputError(f"'{speaker}' is already enrolled. Give --replace, with all their recordings.")
        if unknown := set(leave_out) - set(self._background.values()):
            raise InputError(
                f"--leave-out names {some(sorted(unknown))}, who is not in the reference population. Check "
                "the id."
            )
        if speaker in self._background.values() and speaker not in leave_out:
            raise InputError(
                f"The reference population has a speaker '{speaker}'. "
                f"If it is the same person, give --leave-out {speaker}; if not, choose another name."
            )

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
        leave_out = [leave_out] if isinstance(leave_out, str) else list(leave_out)
        self._check_name(speaker, replace, leave_out)
        groups = group_case_files(_paths(files))
        if spans and len(groups) > 1:
            raise InputError(
                "--spans are times in one recording, and several are given. Give each an RTTM file."
            )
        samples = _by_session([_case_files(paths, channel, who, spans) for paths in groups], sessions)
        placements = [self._checks.place(sample) for sample in samples]
        models: dict[tuple[int, int], Arrays] = {}
        unused = {}
        for number, (system, streams) in enumerate(self._streams.items()):
            try:
                trained = [stream.enrol(samples, self._sides_of(leave_out)) for stream in streams.values()]
                self._require_enough(system, "enrolment", float(trained[0]["amount"]))
            except MissingInputError as missing:
                unused[system] = f"needs {missing}"
                continue
            if fault := self._checks.fault_alone(self._checks_of(system), placements):
                unused[system] = _UNCOVERED + fault
            else:
                models |= {(number, at): model for at, model in enumerate(trained)}
        sketched = [file for sample in samples for file in repeats.sketched(sample)]
        for file in sketched:
            self._population.refuse(file, leave_out)
        repeats.refuse_given_twice(sketched)
        self._refuse_if_none(unused, "enrol")
        Speaker(
            name=speaker,
            models=models,
            unused=unused,
            leave_out=leave_out,
            placements=placements,
            files=[file.name for file in sketched],
            digests=[sorted(file.digests) for file in sketched],
            sketches=Sketches.of([file.sketch for file in sketched]),
        ).write(self._path_of(speaker), self._record)
        return unused

    def remove(self, speaker: str) -> None:
        self._enrolled(speaker)
        with store.scratch_beside(path := self._path_of(speaker)) as scratch:
            path.rename(scratch / "removed")

    def _stream_weights(self, system: str) -> list[float]:
        count = len(self._streams[system])
        return [1.0] if count == 1 else list(self._systems[system]["weights"] or [1 / count] * count)

    def _system_score(self, system: str, model: Arrays, streams: Sequence[Scored]) -> SystemScore:
        """`model` is the first stream's."""
        amount = float(model["amount"])
        # Speakers of format 1 have no count of sides, and their system's calibration has no use for one.
        sides = float(model.get("sides", 1))
        if ordinary := self._systems[system].get("ordinary side"):
            # Short files may be pieces of one session, so they count as the ordinary sides that they would
            # fill.
            sides = float(np.clip(amount / ordinary, 1, sides))
        score = float(np.dot(self._stream_weights(system), [stream.score for stream in streams]))
        return SystemScore(score, amount, streams[0].amount, sides)

    def _score(self, speaker: Speaker, sample: Sample) -> tuple[dict[str, list[Scored]], dict[str, str]]:
        """By system, each stream's score; and why the other systems have none."""
        scored, unused, left_out = {}, dict(speaker.unused), self._sides_of(speaker.leave_out)
        for number, (system, streams) in enumerate(self._streams.items()):
            if system in unused:
                continue
            try:
                scores = [
                    stream.score(speaker.models[number, at], sample, left_out)
                    for at, stream in enumerate(streams.values())
                ]
                self._require_enough(system, "test", scores[0].amount)
                scored[system] = scores
            except MissingInputError as missing:
                unused[system] = f"needs {missing}"
        return scored, unused

    def _weigh(
        self, name: str, files: CaseFiles, cost: Sequence[float]
    ) -> tuple[Verdict, dict[str, list[Scored]]]:
        speaker, sample = self._enrolled(name), Sample([files])
        scored, unused = self._score(speaker, sample)
        self._refuse_if_none(unused, "verify")
        (file,) = repeats.sketched(sample)
        repeats.refuse_enrolled(file, speaker)
        self._population.refuse(file, speaker.leave_out)
        placement = self._checks.place(sample)
        for system in list(scored):
            checks = self._checks_of(system)
            fault = self._checks.fault_alone(checks, [placement])
            fault = fault or self._checks.fault_together(checks, speaker.placements, placement, sample)
            if checks and "audio" in self._systems[system]["needs"]:
                fault = repeats.shared_sound(file, files.turns, speaker) or fault
            if fault:
                unused[system] = _UNCOVERED + fault
                del scored[system]
        self._refuse_if_none(unused, "verify")
        notes = self.notes
        if speaker.leave_out:
            notes.append(
                f"{some(speaker.leave_out)} is out of the impostors and cohorts, but the transforms and "
                "calibration saw them. For a case, train with --leave-out."
            )
        scores = {
            system: self._system_score(system, speaker.models[number, 0], scored[system])
            for number, system in enumerate(self._systems)
            if system in scored
        }
        known_conditions = [known.condition for known in speaker.placements] or [""]
        claim = Claim(name, scores, unused, known_conditions, placement.condition, notes)
        return verdict_on(self.folder, self._record, claim, cost), scored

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
        verdict, _ = self._weigh(speaker, _case_files(_paths(files), channel, who, spans), cost)
        return verdict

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
        verdict, scored = self._weigh(speaker, _case_files(_paths(files), channel, who, spans), cost)
        sums = [
            explain_stream(system, name, weight, stream, score, top)
            for system, scores in scored.items()
            for (name, stream), weight, score in zip(
                self._streams[system].items(), self._stream_weights(system), scores, strict=True
            )
        ]
        return Explanation(verdict, sums)
