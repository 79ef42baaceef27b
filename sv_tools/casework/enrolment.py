"""Making a known speaker from their recordings."""

import contextlib
import math
from collections.abc import Sequence

from sv_tools.acoustic.features import SideFeatures
from sv_tools.arrays import Arrays, blocks
from sv_tools.casework import repeats
from sv_tools.casework.exhibits import Exhibit, exhibits_of
from sv_tools.casework.folder import UNCOVERED, SystemFolder
from sv_tools.casework.speakers import Speaker
from sv_tools.errors import InputError, some
from sv_tools.evaluation.copies import Sketches
from sv_tools.stages.common.sample import MissingInputError, Sample

_PIECE = 0.5  # of an ordinary side


def _speech_seconds(folder: SystemFolder, sample: Sample) -> float | None:
    """As the first system that reads audio counts them."""
    if not (folder.audio_streams and sample.has_audio):
        return None
    stream = folder.audio_streams[0]
    described = stream.describe(sample)
    if described.tokens is None:
        return float(described.vectors.amounts[0])
    first = sample.made[stream.records[0].fingerprint]
    if isinstance(first, SideFeatures):
        return first.seconds
    assert described.tokens.durations is not None  # a recogniser's words
    return float(described.tokens.durations.sum())


def exhibits_in(folder: SystemFolder, sample: Sample) -> list[Exhibit]:
    alone = [sample] if len(sample.pieces) == 1 else [Sample([piece]) for piece in sample.pieces]
    return [
        exhibit for piece in alone for exhibit in exhibits_of(piece.pieces[0], _speech_seconds(folder, piece))
    ]


def _ordinary_sides_filled(folder: SystemFolder, samples: Sequence[Sample]) -> float | None:
    """By the first system that can read them all."""
    for system, streams in folder.streams.items():
        stream, ordinary = next(iter(streams.values())), folder.systems[system].get("ordinary side")
        with contextlib.suppress(MissingInputError):
            if ordinary:
                return float(sum(stream.describe(sample).vectors.amounts[0] for sample in samples) / ordinary)
    return None


def with_pieces_joined(folder: SystemFolder, samples: Sequence[Sample]) -> Sequence[Sample]:
    """Files far shorter than the population's sides may be pieces of one session, and were not validated as
    sessions in any case. They are joined, in order, into sides of about the ordinary length."""
    pieces = [piece for sample in samples for piece in sample.pieces]
    kinds = {(bool(piece.audio), bool(piece.transcript), bool(piece.embedding)) for piece in pieces}
    filled = _ordinary_sides_filled(folder, samples) if len(pieces) > 1 and len(kinds) == 1 else None
    if filled is None or filled >= _PIECE * len(pieces):
        return samples
    size = math.ceil(len(pieces) / max(round(filled), 1))
    return [Sample(pieces[part]) for part in blocks(len(pieces), size)]


def known_speaker(
    folder: SystemFolder,
    name: str,
    samples: Sequence[Sample],
    leave_out: list[str],
    command: str,
    action: str,
) -> Speaker:
    """`samples` are one a session. Nothing is stored. `action` is for the message if they are declined."""
    if unknown := set(leave_out) - set(folder.background.values()):
        raise InputError(
            f"--leave-out names {some(sorted(unknown))}, who is not in the reference population. Check "
            "the id."
        )
    placements = [folder.checks.place(sample) for sample in samples]
    models: dict[tuple[int, int], Arrays] = {}
    unused = {}
    for number, (system, streams) in enumerate(folder.streams.items()):
        try:
            trained = [stream.enrol(samples, folder.sides_of(leave_out)) for stream in streams.values()]
            folder.require_enough(system, "enrolment", float(trained[0]["amount"]))
        except MissingInputError as missing:
            unused[system] = f"needs {missing}"
            continue
        if fault := folder.checks.fault_alone(folder.checks_of(system), placements):
            unused[system] = UNCOVERED + fault
        else:
            models |= {(number, at): model for at, model in enumerate(trained)}
    sketched = [file for sample in samples for file in repeats.sketched(sample)]
    for file in sketched:
        folder.copies.refuse(file, folder.copies.copies(file), leave_out)
    repeats.refuse_given_twice(sketched)
    folder.refuse_if_none(unused, action)
    return Speaker(
        name=name,
        models=models,
        unused=unused,
        leave_out=leave_out,
        placements=placements,
        files=[file.name for file in sketched],
        digests=[sorted(file.digests) for file in sketched],
        sketches=Sketches.of([file.sketch for file in sketched]),
        exhibits=[exhibit for sample in samples for exhibit in exhibits_in(folder, sample)],
        command=command,
    )
