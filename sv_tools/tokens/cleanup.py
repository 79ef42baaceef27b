"""The clean-up of raw phone sequences (section 3 of the 2004 paper)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sv_tools.arrays import Array
from sv_tools.tokens.streams import Tokens


def _in_speech(tokens: Tokens, marks: Sequence[Array]) -> Array:
    """Whether each token's middle lies in one of its side's (start, end) marks."""
    assert tokens.starts is not None and tokens.durations is not None
    middles, inside = tokens.starts + tokens.durations / 2, np.zeros(len(tokens.ids), bool)
    for side, spans in enumerate(marks):
        span = slice(tokens.offsets[side], tokens.offsets[side + 1])
        begun, ended = (np.searchsorted(np.sort(spans[:, edge]), middles[span], "right") for edge in (0, 1))
        inside[span] = begun > ended
    return inside


def clean_phones(
    tokens: Tokens,
    marks: Sequence[Array] | None,
    silence: Sequence[str],
    long_silence: float,
    min_frames: int,
) -> Tokens:
    """The paper's four steps, in its order. The marks round each stretch are its "end start" pairs."""
    if marks is not None:
        tokens = tokens.keep(_in_speech(tokens, marks))
    # Measured between sounds, so that split silences, and phones dropped as non-speech, count in full.
    sounding = ~tokens.among(silence)
    stretch = np.zeros(len(sounding), int)
    stretch[sounding] = np.cumsum(tokens.keep(sounding).opened_at_pauses(long_silence).opens)
    previous = np.maximum.accumulate(stretch)
    following = np.minimum.accumulate(np.where(sounding, stretch, len(stretch) + 1)[::-1])[::-1]
    tokens = replace(tokens, opens=np.diff(previous, prepend=0) > 0).keep(previous == following)
    assert tokens.durations is not None
    return tokens.keep(tokens.durations * 100 > min_frames - 0.5)
