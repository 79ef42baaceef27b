"""Reading all of a data directory, so that its faults show before a long run."""

from collections import Counter
from pathlib import Path

import numpy as np

from sv_tools.formats.audio import stream_audio
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.token_sources import token_source
from sv_tools.stages.recordings import cut, recordings_of
from sv_tools.stages.work import warn_empty


def survey(path: Path, channel: str | None) -> list[str]:
    """What the directory holds, a line for each part. The first fault raises."""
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
            warn_empty(tokens.sides, np.diff(tokens.offsets), f"words in {name}")
            lines.append(f"{name}: {len(tokens.ids)} words, {len(tokens.vocabulary)} different")
    if data.has("wav.scp"):
        rates: Counter[int] = Counter()
        samples = 0
        for recording in recordings_of(data, channel):
            with stream_audio(recording.source, 8000) as (blocks, rate, _):
                rates[rate] += 1
                samples += sum(
                    len(part)
                    for _, part in cut(recording.source, recording.segments, blocks, 8000)
                    if part is not None
                )
        lines.append(
            f"audio: {samples / 8000 / 3600:.2f} hours; "
            + ", ".join(f"{count} recordings at {rate} Hz" for rate, count in sorted(rates.items()))
        )
    return lines
