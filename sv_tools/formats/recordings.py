"""A data directory's recordings, and cutting them into segments a block of audio at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sv_tools.arrays import Array
from sv_tools.errors import InputError
from sv_tools.formats.audio import Source, stream_audio
from sv_tools.formats.channels import channel_number
from sv_tools.formats.named_files import file_stamps, files_in_entry

if TYPE_CHECKING:
    from sv_tools.formats.datadir import DataDir

_OVERSHOOT = 0.5  # seconds that a segment may run past its recording, as in Kaldi
_BULK_RECORDINGS, _BULK_BYTES = 300, 50_000_000  # the latter is half an hour at 16 kHz


@dataclass(frozen=True)
class Segment:
    utterance: str
    side: str
    start: float = 0.0
    end: float = -1.0


@dataclass(frozen=True)
class Recording:
    source: Source
    segments: Sequence[Segment]
    partner: Source | None = None  # the other channel of a call, where it is a recording of its own
    bulk: bool = False  # part of so much audio that a compiled transform repays its start-up

    @property
    def sides(self) -> list[str]:
        return list(dict.fromkeys(segment.side for segment in self.segments))

    def only(self, side: str) -> Recording:
        return replace(self, segments=[segment for segment in self.segments if segment.side == side])


def chosen_channel(name: str | None) -> int | None:
    if name is not None and channel_number(name) is None:
        raise InputError(f"--channel is '{name}', but it needs a letter or a number: A or 1 is the first.")
    return None if name is None else channel_number(name)


def _stored_bytes(entries: Iterable[str]) -> int:
    files = {name for entry in entries for name in files_in_entry(entry)}
    return sum(size for _, size, _ in file_stamps(files))


def recordings_of(data: DataDir, channel: str | None) -> list[Recording]:
    segments, calls = defaultdict(list), defaultdict(list)
    for name, *segment in data.utterances.select(
        "recording", "utterance", "side", "start", "end"
    ).iter_rows():
        segments[name].append(Segment(*segment))
    sources = {}
    for name, location in data.audio.items():
        is_command = location.endswith("|")
        number = channel_number(data.channels[name][1]) if name in data.channels else chosen_channel(channel)
        place = location[:-1] if is_command else location.removeprefix('"').removesuffix('"')
        sources[name] = Source(f"{data.path / 'wav.scp'}: recording '{name}'", place, is_command, number)
        calls[data.channels.get(name, (name,))[0]].append(name)
    partners = {a: sources[b] for pair in calls.values() if len(pair) == 2 for a, b in (pair, pair[::-1])}
    entries = [data.audio[name] for name in segments]
    bulk = len(entries) >= _BULK_RECORDINGS or _stored_bytes(entries) >= _BULK_BYTES
    return [Recording(sources[name], parts, partners.get(name), bulk) for name, parts in segments.items()]


def cut(
    source: Source, segments: Sequence[Segment], blocks: Iterator[Array], rate: int
) -> Iterator[tuple[int, Array | None]]:
    """(segment number, some of its samples) in time order, and (number, None) when a segment is complete."""
    spans = np.array(
        [(round(s.start * rate), round(s.end * rate) if s.end >= 0 else 2**62) for s in segments]
    )
    done, unfinished = 0, np.ones(len(spans), bool)
    for block in blocks:
        for number in np.flatnonzero(unfinished & (spans[:, 0] < done + len(block))).tolist():
            first, last = spans[number] - done
            yield number, block[max(first, 0) : last]
            if last <= len(block):
                unfinished[number] = False
                yield number, None
        done += len(block)
    for number in np.flatnonzero(unfinished).tolist():
        segment = segments[number]
        if segment.start > done / rate or segment.end > done / rate + _OVERSHOOT:
            raise source.fail(
                f"the segment '{segment.utterance}' lies beyond its end at {done / rate:.2f} s. "
                "Correct the segments file."
            )
        yield number, None


def side_samples(recordings: Sequence[Recording], rate: int) -> Iterator[Array]:
    """Blocks of the samples in the recordings' segments."""
    for recording in recordings:
        with stream_audio(recording.source, rate) as (blocks, _, _):
            for _, samples in cut(recording.source, recording.segments, blocks, rate):
                if samples is not None:
                    yield samples
