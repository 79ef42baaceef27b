"""Reading all of a data directory, so that its faults show before a long run."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from sv_tools.errors import each_checked, some
from sv_tools.formats.audio import stream_audio
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.recordings import Recording, cut, recordings_of
from sv_tools.formats.token_sources import token_source

log = logging.getLogger(__name__)

_RATE = 8000


def _read_through(recording: Recording) -> tuple[int, float]:
    """Its sample rate, and the seconds in its segments."""
    with stream_audio(recording.source, _RATE) as (blocks, rate, _):
        parts = cut(recording.source, recording.segments, blocks, _RATE)
        return rate, sum(len(samples) for _, samples in parts if samples is not None) / _RATE


def survey(path: Path, channel: str | None) -> list[str]:
    """What the directory holds, a line for each part. Every bad recording is named at once."""
    data = read_data_dir(path)
    lines = [
        f"{len(data.speakers)} sides, {data.utterances.height} utterances, "
        f"{len(set(data.speakers.values()))} speakers"
    ]
    for label in data.label_names():
        labels = data.labels(label)
        lines.append(f"{label}: {len(set(labels.values()))} values on {len(labels)} sides")
    for name, timed in [("text", False), ("words.ctm", True)]:
        if data.has(name):
            tokens = token_source(path, timed).whole()
            if empty := [
                side for side, size in zip(tokens.sides, np.diff(tokens.offsets), strict=True) if not size
            ]:
                log.warning(
                    "%d sides have no words in %s, and will get neutral scores: %s",
                    len(empty),
                    name,
                    some(empty, 20),
                )
            lines.append(f"{name}: {len(tokens.ids)} words, {len(tokens.vocabulary)} different")
    if data.has("wav.scp"):
        rates, seconds = zip(*each_checked(_read_through, recordings_of(data, channel)), strict=True)
        counts = ", ".join(
            f"{count} recordings at {rate} Hz" for rate, count in sorted(Counter(rates).items())
        )
        lines.append(f"audio: {sum(seconds) / 3600:.2f} hours; {counts}")
    return lines
