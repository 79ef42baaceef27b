"""Enrolling and verifying with a system folder. This is the Python API."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Arrays
from sv_tools.backend.calibration import Evidence
from sv_tools.errors import InputError, some
from sv_tools.evaluation.metrics import Cost
from sv_tools.formats import store
from sv_tools.formats.calibrators import read_calibrator
from sv_tools.stages.recordings import frame_energies
from sv_tools.systems.copies import Sketches, loudness_sketch, phrase_sketches
from sv_tools.systems.deployed import DeployedStream, Scored
from sv_tools.systems.explanation import Explanation, Verdict, explain_stream
from sv_tools.systems.frontends import MissingInputError, Sample

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
BySystem = dict[str, list[tuple[Arrays, Scored]]]  # each stream's model and score
_LN10 = math.log(10)


def _paths(files: Files) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    if not paths:
        raise InputError("No files are given. Name a recording or a transcript.")
    return paths


def _sketch(sample: Sample) -> Arrays:
    sketch = {"phrases": phrase_sketches(sample.tokens())[0]} if sample.transcript else {}
    return sketch | (
        {"loudness": loudness_sketch(frame_energies(sample.recording.source, 8000))} if sample.audio else {}
    )


class Verifier:
    """A system folder, as `recipes/case/train.sh` makes it. Bad input raises `InputError`."""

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

    @property
    def speakers(self) -> list[str]:
        return sorted(store.read_record(path).details["name"] for path in self.folder.glob("speakers/[!.]*"))

    def _path_of(self, speaker: str) -> Path:
        return self.folder / "speakers" / store.fingerprint(speaker)  # a name never becomes a path

    def _enrolled(self, speaker: str) -> tuple[Path, store.Record]:
        if not (path := self._path_of(speaker)).exists():
            raise InputError(
                f"'{speaker}' is not enrolled in {self.folder}. Enrolled: "
                f"{some(self.speakers, 20) or 'no one'}."
            )
        record = store.read_record(path, "speaker")
        if record.inputs["system"]["fingerprint"] != self._record.fingerprint:
            raise InputError(f"'{speaker}' was enrolled with another system. Enrol again with --replace.")
        return path, record

    @cached_property
    def _population(self) -> Sketches:
        return Sketches(store.load_arrays(self.folder, "sketch_"))

    def _in_population(self, sketch: Arrays, digests: set[int]) -> list[str]:
        sides = list(self._background)
        same = {sides[at] for at in self._population.copies_of(sketch)}
        for stream in (own for streams in self._streams.values() for own in streams.values() if digests):
            if stream.stages[0][1].stage == "read-vectors":
                source = stream.lineage.source
                same |= {
                    side
                    for side, own in zip(source.ids, source.digests.tolist(), strict=True)
                    if own in digests and side in self._background
                }
        return sorted(same)

    def _refuse_in_population(self, sample: Sample, sketch: Arrays, left_out: Sequence[str]) -> None:
        sides = self._in_population(sketch, sample.digests)
        if others := [side for side in sides if self._background[side] not in left_out]:
            speaker = self._background[others[0]]
            raise InputError(
                f"{sample.name} is the same recording as {some(others)} of the reference population "
                f"(speaker {speaker}). "
                f"Train the system with --leave-out {speaker}, or give that option to enroll."
            )

    def _sides_of(self, speakers: Sequence[str]) -> set[str]:
        return {side for side, speaker in self._background.items() if speaker in speakers}

    def _enough(self, system: str, role: str, amount: float) -> None:
        least, unit = self._systems[system]["least"][role], self._unit(system)
        if amount < least:
            raise MissingInputError(f"{least:.0f} {unit} in the {role}, which has {amount:.0f}")

    def _unit(self, system: str) -> str:
        stream = next(iter(self._streams[system].values()))
        return "tokens" if stream.lineage.source.terms else "seconds of speech"

    def enroll(
        self,
        speaker: str,
        files: Files,
        *,
        replace: bool = False,
        leave_out: Sequence[str] = (),
        channel: str | None = None,
    ) -> dict[str, str]:
        """Enrol from recordings and transcripts. Files that differ only in their ending are one recording.

        `leave_out` names this speaker in the reference population. Returns the systems that could not be
        enrolled, each with the reason.
        """
        leave_out = [leave_out] if isinstance(leave_out, str) else list(leave_out)
        if self._path_of(speaker).exists() and not replace:
            raise InputError(f"'{speaker}' is already enrolled. Give --replace, with all their recordings.")
        if unknown := set(leave_out) - set(self._background.values()):
            raise InputError(
                f"--leave-out names {some(sorted(unknown))}, who is not in the reference population. "
                "Check the id."
            )
        if speaker in self._background.values() and speaker not in leave_out:
            raise InputError(
                f"The reference population has a speaker '{speaker}'. "
                f"If it is the same person, give --leave-out {speaker}; if not, choose another name."
            )
        grouped = defaultdict(list)
        for path in _paths(files):
            grouped[path.with_suffix("")].append(path)
        samples = [Sample.of(paths, channel) for paths in grouped.values()]
        sketches = [_sketch(sample) for sample in samples]
        arrays: Arrays = {}
        unused = {}
        for number, (system, streams) in enumerate(self._streams.items()):
            try:
                models = [stream.enrol(samples, self._sides_of(leave_out)) for stream in streams.values()]
                self._enough(system, "enrolment", float(models[0]["amount"]))
                arrays |= {
                    f"{number}_{at}_{name}": array
                    for at, model in enumerate(models)
                    for name, array in model.items()
                }
            except MissingInputError as missing:
                unused[system] = f"needs {missing}"
        self._refuse_if_none(unused, "enrol")
        for at, (sample, sketch) in enumerate(zip(samples, sketches, strict=True)):
            self._refuse_in_population(sample, sketch, leave_out)
            twins = Sketches.of(sketches[:at]).copies_of(sketch) + [
                other for other in range(at) if samples[other].digests & sample.digests
            ]
            if twins:
                raise InputError(
                    f"{sample.name} and {samples[twins[0]].name} are the same recording. Give it once."
                )
        recordings = [{"name": sample.name, "digests": sorted(sample.digests)} for sample in samples]
        details = {"name": speaker, "recordings": recordings, "leave_out": leave_out, "unused": unused}
        inputs = {"system": {"path": "..", "fingerprint": self._record.fingerprint}}
        with store.scratch_beside(path := self._path_of(speaker)) as scratch:
            (folder := scratch / "speaker").mkdir()
            store.save_arrays(
                folder,
                arrays | {f"sketch_{name}": array for name, array in Sketches.of(sketches).arrays.items()},
            )
            store.commit(
                folder,
                path,
                store.Record(
                    "speaker",
                    "enroll",
                    {},
                    store.fingerprint([details, inputs]),
                    inputs,
                    self._record.fitted_on,
                    [],
                    details,
                ),
            )
        return unused

    def remove(self, speaker: str) -> None:
        path, _ = self._enrolled(speaker)
        with store.scratch_beside(path) as scratch:
            path.rename(scratch / "removed")

    def _refuse_if_none(self, unused: dict[str, str], action: str) -> None:
        if len(unused) == len(self._systems):
            reasons = "; ".join(f"{system} {reason}" for system, reason in unused.items())
            raise InputError(f"There is too little speech, or not the right input, to {action}: {reasons}.")

    def _scored(self, speaker: str, sample: Sample) -> tuple[BySystem, dict[str, str], list[str]]:
        """By system, each stream's model and score; the systems that cannot be used; the speakers left
        out."""
        path, record = self._enrolled(speaker)
        scored, unused, left_out = {}, dict(record.details["unused"]), record.details["leave_out"]
        for number, (system, streams) in enumerate(self._streams.items()):
            try:
                if system not in unused:
                    models = [store.load_arrays(path, f"{number}_{at}_") for at in range(len(streams))]
                    own = [
                        (model, stream.score(model, sample, self._sides_of(left_out)))
                        for model, stream in zip(models, streams.values(), strict=True)
                    ]
                    self._enough(system, "test", own[0][1].amount)
                    scored[system] = own
            except MissingInputError as missing:
                unused[system] = f"needs {missing}"
        self._refuse_if_none(unused, "verify")
        sketch, recordings = _sketch(sample), record.details["recordings"]
        twins = Sketches(store.load_arrays(path, "sketch_")).copies_of(sketch)
        if twins := twins + [
            at for at, own in enumerate(recordings) if sample.digests.intersection(own["digests"])
        ]:
            raise InputError(
                f"{sample.name} is the same recording as {recordings[twins[0]]['name']}, which "
                f"'{speaker}' was enrolled on. Test another."
            )
        self._refuse_in_population(sample, sketch, left_out)
        return scored, unused, left_out

    def _stream_weights(self, system: str) -> list[float]:
        count = len(self._streams[system])
        return [1.0] if count == 1 else list(self._systems[system]["weights"] or [1 / count] * count)

    def verify(
        self, speaker: str, files: Files, *, cost: Sequence[float] = (1, 1, 0.01), channel: str | None = None
    ) -> Verdict:
        """Weigh the claim that one recording, given as audio, a transcript or both, is the speaker's.

        `cost` is (the cost of a miss, the cost of a false alarm, the prior probability of the claim).
        """
        return self._verdict(speaker, *self._scored(speaker, Sample.of(_paths(files), channel)), cost)

    def explain(
        self,
        speaker: str,
        files: Files,
        *,
        top: int = 10,
        cost: Sequence[float] = (1, 1, 0.01),
        channel: str | None = None,
    ) -> Explanation:
        """The verdict, and each stream's score as an exact sum, with the `top` terms for and against."""
        scored, unused, left_out = self._scored(speaker, Sample.of(_paths(files), channel))
        sums = [
            explain_stream(system, name, weight, stream, own, top)
            for system, results in scored.items()
            for (name, stream), weight, (_, own) in zip(
                self._streams[system].items(), self._stream_weights(system), results, strict=True
            )
        ]
        return Explanation(self._verdict(speaker, scored, unused, left_out, cost), sums)

    def _verdict(
        self,
        speaker: str,
        scored: BySystem,
        unused: dict[str, str],
        left_out: list[str],
        cost: Sequence[float],
    ) -> Verdict:
        if len(cost) != 3 or min(cost) <= 0 or cost[2] >= 1:
            raise InputError(
                "The cost needs a miss cost, a false-alarm cost and a prior between 0 and 1, as in 1,1,0.01."
            )
        scores = {
            system: float(np.dot(self._stream_weights(system), [s.score for _, s in own]))
            for system, own in scored.items()
        }
        candidates = [
            (at, own)
            for at, own in enumerate(self._record.details["calibrations"])
            if scores.keys() >= set(own["systems"])
        ]
        number, calibration = max(
            candidates, key=lambda pair: (len(pair[1]["systems"]), -pair[1]["validation"]["cllr"])
        )
        unused |= {
            system: "has no validated fusion with the others alone"
            for system in scores
            if system not in calibration["systems"]
        }
        firsts = {system: scored[system][0] for system in calibration["systems"]}
        # Speakers of format 1 have no count of sides, and their system's calibration has no use for one.
        sides = max(int(model.get("sides", 1)) for model, _ in firsts.values())
        columns = [
            (scores[system], float(model["amount"]), test.amount, sides)
            for system, (model, test) in firsts.items()
        ]
        calibrator = read_calibrator(self.folder, self._record, f"calibration{number}_")
        ratio = float(calibrator(Evidence(*np.array(columns).T[:, None]))[0])
        low, high = calibration["bounds"]
        bounded, threshold = min(max(ratio, low), high), Cost(*cost).threshold
        notes = {
            self._record.details["note"]: bool(self._record.details["note"]),
            "The ratio is held at a bound: the validation data cannot support a stronger one.": bounded
            != ratio,
            "At this cost the threshold lies beyond the bounds, so the decision cannot depend on the "
            "evidence.": not low < threshold <= high,
            f"{some(left_out)} is out of the impostors and cohorts, but the transforms and "
            "calibration saw them. For a case, train with --leave-out.": bool(left_out),
        }
        return Verdict(
            speaker,
            scores,
            unused,
            bounded / _LN10,
            ratio / _LN10,
            (low / _LN10, high / _LN10),
            threshold / _LN10,
            bounded >= threshold,
            calibration["validation"],
            [note for note, applies in notes.items() if applies],
        )
