"""A system's evidence along a recording: each stretch of it scored by itself.

The dimensions of a supervector or an embedding have no names, but a stretch can be listened to.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sv_tools.acoustic.features import SideFeatures, Utterance
from sv_tools.casework.deployed import DeployedStream
from sv_tools.casework.weighing import Questioned, Weighed
from sv_tools.formats.case_files import CaseFiles
from sv_tools.formats.spans import Span, within
from sv_tools.stages.common.sample import Sample
from sv_tools.stages.extract_cepstra import ExtractMfcc
from sv_tools.stages.registry import stage_of

_STRETCH_SECONDS = 4.0  # of speech
_MOST_STRETCHES = 24


@dataclass(frozen=True)
class Stretch:
    start: float  # seconds into the recording
    end: float
    score: float


def _marked_features(streams: list[DeployedStream], sample: Sample) -> dict[str, SideFeatures]:
    """By front end, the features with their pauses still in, so that each frame keeps its time."""
    marked = {}
    for record in (stream.records[0] for stream in streams):
        if record.kind == "features" and record.fingerprint not in marked:
            front_end = stage_of(record)
            speech = "mark" if front_end.speech == "drop" else front_end.speech
            settled = replace(front_end, speech=speech, sample_rate=record.chain[0]["sample_rate"])
            marked[record.fingerprint] = sample.features(settled)
    return marked


def _equal_in_speech(features: SideFeatures) -> list[Span]:
    """Consecutive spans that each hold the same amount of speech."""
    speech = features.speech_spans()
    if not len(speech):
        return []
    heard = np.cumsum(speech[:, 1] - speech[:, 0])
    count = int(np.clip(round(heard[-1] / _STRETCH_SECONDS), 1, _MOST_STRETCHES))
    so_far = np.column_stack([np.r_[0, heard[:-1]], heard]).ravel()
    edges = np.interp(np.linspace(0, heard[-1], count + 1), so_far, speech.ravel())
    return list(pairwise(edges.round(2).tolist()))


def _features_in(features: SideFeatures, span: Span) -> SideFeatures:
    utterances = []
    for utterance in features.utterances:
        first, last = (max(round((time - utterance.start) / features.shift), 0) for time in span)
        speech = None if utterance.speech is None else utterance.speech[first:last]
        start = utterance.start + first * features.shift
        utterances.append(Utterance(start, utterance.frames[first:last], speech))
    return replace(features, utterances=utterances)


def _part_of(questioned: Questioned, marked: dict[str, SideFeatures], span: Span) -> Sample:
    """Features are cut from the whole recording's, which keeps its normalisation."""
    files = questioned.files
    turns = within(files.turns or [(0.0, math.inf)], span)
    made = {fingerprint: _features_in(features, span) for fingerprint, features in marked.items()}
    return Sample([CaseFiles(files.name, files.audio, channel=files.channel, spans=turns)], made)


def timeline(weighed: Weighed, system: str) -> list[Stretch]:
    """None for a system that has terms, or that takes another tool's vectors."""
    questioned, scored = weighed.questioned, weighed.scored[system]
    folder = questioned.folder
    streams, left_out = list(folder.streams[system].values()), folder.sides_of(weighed.speaker.leave_out)
    if any(stream not in folder.audio_streams or stream.lineage.vectors.terms for stream in streams):
        return []
    marked = _marked_features(streams, questioned.sample)
    features = next(iter(marked.values()), None)
    features = features or questioned.sample.features(
        ExtractMfcc(sample_rate=4000, num_ceps=1, speech="mark")
    )
    stretches = []
    for span in _equal_in_speech(features):
        part = _part_of(questioned, marked, span)
        sides = [stream.test_side(part, left_out) for stream in streams]
        if all(side.amount for side in sides):
            scores = [side.scored_by(whole.model).score for side, whole in zip(sides, scored, strict=True)]
            stretches.append(Stretch(*span, float(np.dot(folder.stream_weights(system, scored), scores))))
    return stretches
