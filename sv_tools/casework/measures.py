"""Measuring a side's conditions, alike for the population's sides and for a case's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sv_tools.acoustic.channel import ChannelMeter
from sv_tools.acoustic.music import MusicDetector, music_frames
from sv_tools.arrays import Array
from sv_tools.evaluation.coverage import Measured
from sv_tools.tokens.streams import Tokens
from sv_tools.tokens.style import Lexicon

# Degradations that are slight by every measure, yet move a voice far. Each is looked for by itself.
PROBES = {
    "reverb:0.3": "more echo",
    "noise:20": "more hiss",
    "pink:15": "more noise",
    "gsm": "more of a speech codec's roughness",
}
_LEAST_WORDS = 10
_MOST_DIMENSIONS = 1024


@dataclass(frozen=True)
class Profile:
    measured: Measured
    aspects: dict[str, int]  # what the measures describe, in order, with the number of each


def audio_profile(blocks: Iterable[Array], rate: int) -> Profile | None:
    """None where there is too little speech to tell."""
    meter, detector = ChannelMeter(rate), MusicDetector(rate)
    for block in blocks:
        meter.feed(block)
        detector.feed(block)
    measures = meter.finish(music_frames(detector.finish(), 0, meter.frame_count))
    if measures is None:
        return None
    halves = np.concatenate(list(measures.halves.values()), axis=1).astype(float)
    return Profile(
        Measured(halves, measures.seconds, {"stretches": measures.stretches}),
        {aspect: values.shape[1] for aspect, values in measures.halves.items()},
    )


def words_profile(
    tokens: Tokens, lexicon: Lexicon, *, timed: bool, is_member: bool = False
) -> Profile | None:
    if len(tokens.ids) < _LEAST_WORDS:
        return None
    measures, extras = lexicon.measure(tokens, is_member=is_member, timed=timed)
    row = np.concatenate(list(measures.values()))
    return Profile(
        Measured(np.array([row, row]), len(tokens.ids), extras),
        {aspect: len(values) for aspect, values in measures.items()},
    )


def vector_profile(vector: Array) -> Profile | None:
    """Of another tool's vector, by its direction."""
    if not vector.any():
        return None
    row = (vector * np.sqrt(len(vector)) / np.linalg.norm(vector))[:_MOST_DIMENSIONS]
    return Profile(
        Measured(np.array([row, row], float), 1),
        {"the vector (another extractor, channel or population)": len(row)},
    )
