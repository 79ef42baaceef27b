"""Refusing a recording that is already in the population or the enrolment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sv_tools.arrays import Arrays
from sv_tools.casework.deployed import DeployedStream
from sv_tools.casework.speakers import Speaker
from sv_tools.errors import InputError, some
from sv_tools.evaluation.copies import Sketches, shared_stretch
from sv_tools.formats import store
from sv_tools.stages.common.corpus_copies import loudness_sketch
from sv_tools.stages.common.sample import Sample
from sv_tools.tokens.phrases import phrase_sketches


@dataclass(frozen=True)
class Sketched:
    """One file of a sample."""

    name: str
    sketch: Arrays
    digests: set[int]


def sketched(sample: Sample) -> list[Sketched]:
    """Call it once the streams have read the sample, which gives its digests."""
    files: list[Sketched] = []
    for piece in sample.pieces:
        alone, sketch = Sample([piece]), {}
        if piece.transcript:
            sketch["phrases"] = phrase_sketches(alone.tokens())[0]
        if piece.audio:
            sketch["loudness"] = loudness_sketch(alone.recordings()[0].source)
        files.append(Sketched(piece.name, sketch, set() if files else sample.digests))
    return files


def _twin(file: Sketched, sketches: Sketches, digests: Sequence[Sequence[int] | set[int]]) -> int | None:
    same = sketches.copies_of(file.sketch) + [
        at for at, known in enumerate(digests) if file.digests.intersection(known)
    ]
    return same[0] if same else None


def refuse_given_twice(files: Sequence[Sketched]) -> None:
    for at, file in enumerate(files):
        earlier = files[:at]
        twin = _twin(
            file, Sketches.of([other.sketch for other in earlier]), [other.digests for other in earlier]
        )
        if twin is not None:
            raise InputError(f"{file.name} and {files[twin].name} are the same recording. Give it once.")


def refuse_enrolled(file: Sketched, speaker: Speaker) -> None:
    if (twin := _twin(file, speaker.sketches, speaker.digests)) is not None:
        raise InputError(
            f"{file.name} is the same recording as {speaker.files[twin]}, which '{speaker.name}' was "
            "enrolled on. "
            "Test another."
        )


def shared_sound(file: Sketched, turns: Sequence[tuple[float, float]] | None, speaker: Speaker) -> str | None:
    """Where the part of a file that is used holds the same sound as the enrolment, such as an
    announcement."""
    if "loudness" not in file.sketch:
        return None
    for name, known in zip(speaker.files, speaker.sketches.split("loudness"), strict=True):
        if times := shared_stretch(file.sketch["loudness"], known, turns):
            return (
                f"{file.name} from {times[0]:.0f} s holds the same sound as {name} from {times[1]:.0f} s, "
                "such as an "
                "announcement. Leave it out of both (--spans)"
            )
    return None


@dataclass(frozen=True)
class PopulationCopies:
    folder: Path
    background: Mapping[str, str]  # side -> speaker
    streams: Sequence[DeployedStream]

    @cached_property
    def _sketches(self) -> Sketches:
        return Sketches(store.load_arrays(self.folder, "sketch_"))

    def copies(self, file: Sketched) -> list[str]:
        """The population's sides that are the same recording."""
        sides = list(self.background)
        same = {sides[at] for at in self._sketches.copies_of(file.sketch)}
        for stream in self.streams if file.digests else []:
            if stream.records[0].stage in ("read-vectors", "run-front-end"):
                source = stream.lineage.source
                pairs = zip(source.ids, source.digests.tolist(), strict=True)
                same |= {side for side, digest in pairs if digest in file.digests and side in self.background}
        return sorted(same)

    def refuse(self, file: Sketched, copies: Sequence[str], left_out: Sequence[str]) -> None:
        if sides := [side for side in copies if self.background[side] not in left_out]:
            speaker = self.background[sides[0]]
            raise InputError(
                f"{file.name} is the same recording as {some(sides)} of the reference population (speaker "
                f"{speaker}). "
                f"Train the system with --leave-out {speaker}, or give that option to enroll or compare."
            )
