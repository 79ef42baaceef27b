"""From a data directory's recordings to each side's features, a block of audio at a time."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from sv_tools import options
from sv_tools.acoustic import music
from sv_tools.acoustic.cepstra import Cepstra
from sv_tools.acoustic.features import FRAME_SECONDS, SideFeatures, Utterance, side_features
from sv_tools.acoustic.speech import detect_crosstalk
from sv_tools.arrays import Array, digest
from sv_tools.errors import InputError
from sv_tools.formats.audio import Source, sample_rate_of, stream_audio
from sv_tools.formats.channels import channel_number
from sv_tools.formats.features import FeatureSet
from sv_tools.settings import FrontEnd, Lpcc, Mfcc

if TYPE_CHECKING:
    from sv_tools.formats.datadir import DataDir


_OVERSHOOT = 0.5  # seconds that a segment may run past its recording, as in Kaldi
_CHECKED = 61  # one sample in so many tells recordings apart
_BULK = 300
_NOT_IN_CHAIN = ("channel", "max_rate", "keep_music")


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
    bulk: bool = False  # one of so many that a compiled transform repays its start-up


def chosen_channel(name: str | None) -> int | None:
    if name is not None and channel_number(name) is None:
        raise InputError(f"--channel is '{name}', but it needs a letter or a number: A or 1 is the first.")
    return None if name is None else channel_number(name)


def recordings_of(data: "DataDir", channel: str | None) -> list[Recording]:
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
    return [
        Recording(sources[name], own, partners.get(name), len(segments) >= _BULK)
        for name, own in segments.items()
    ]


def band_rate(rate: int, highest: int) -> int:
    return next((band for band in (16000, 8000) if band <= min(rate, highest)), rate)


def resolve_rate(settings: FrontEnd, recordings: Sequence[Recording]) -> int:
    """The rate asked for, or else the first recording's band, which the others must then share."""
    return settings.sample_rate or band_rate(sample_rate_of(recordings[0].source), settings.max_rate)


def front_end_link(settings: FrontEnd, rate: int) -> dict[str, Any]:
    """What decides the features, for chains."""
    link = {name: value for name, value in options.as_json(settings).items() if name not in _NOT_IN_CHAIN}
    return {
        "stage": "extract-lpcc" if isinstance(settings, Lpcc) else "extract-mfcc",
        **link,
        "sample_rate": rate,
    }


def front_end_of(link: dict[str, Any]) -> FrontEnd:
    return options.from_json(Lpcc, link) if link["stage"] == "extract-lpcc" else options.from_json(Mfcc, link)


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


def _cepstra(
    settings: FrontEnd, rate: int, recording: Recording
) -> tuple[list[Array], list[int], int, Array]:
    source, segments = recording.source, recording.segments
    begun: dict[int, Cepstra] = defaultdict(lambda: Cepstra(settings, rate, recording.bulk))
    finished, checksums = {}, [0] * len(segments)
    with stream_audio(source, rate) as (blocks, own_rate, channels):
        if settings.sample_rate is None and band_rate(own_rate, settings.max_rate) != rate:
            lower = min(band_rate(own_rate, rate), rate)
            raise source.fail(
                f"its sample rate is {own_rate} Hz, but the first recording is used at {rate} Hz. "
                f"Give --sample-rate={lower} "
                f"(in a recipe, --set extract-mfcc.sample-rate={lower}) to bring all to one rate."
            )
        detector = music.MusicDetector(rate)

        def heard() -> Iterator[Array]:
            for block in blocks:
                if not settings.keep_music and settings.speech != "all":
                    detector.feed(block)
                yield block

        for number, samples in cut(source, segments, heard(), rate):
            if samples is None:
                finished[number] = begun[number].finish()
                del begun[number]
            else:
                begun[number].feed(samples)
                checksums[number] = zlib.crc32(samples[::_CHECKED].tobytes(), checksums[number])
    return [finished[number] for number in range(len(segments))], checksums, channels, detector.finish()


def frame_energies(source: Source, rate: int) -> Array:
    settings = Mfcc(sample_rate=rate, num_ceps=1, num_filters=2, keep_music=True)
    return _cepstra(settings, rate, Recording(source, [Segment("", "")]))[0][0][:, 0]


def _crosstalk(recording: Recording, rate: int, channels: int) -> Array:
    source = recording.source
    other = (
        replace(source, channel=1 - source.channel)
        if channels == 2 and source.channel is not None
        else recording.partner
    )
    return (
        np.zeros(0, bool)
        if other is None
        else detect_crosstalk(frame_energies(source, rate), frame_energies(other, rate))
    )


def sides_of(
    settings: FrontEnd, rate: int, recording: Recording
) -> dict[str, tuple[list[str], SideFeatures]]:
    """Side -> its utterances' names and its features."""
    cepstra, checksums, channels, is_music = _cepstra(settings, rate, recording)
    crosstalk = _crosstalk(recording, rate, channels) if settings.crosstalk else np.zeros(0, bool)
    names, utterances, content = defaultdict(list), defaultdict(list), defaultdict(list)
    for segment, frames, checksum in zip(recording.segments, cepstra, checksums, strict=True):
        clear = None
        if len(own := crosstalk[round(segment.start / FRAME_SECONDS) :][: len(frames)]):
            clear = ~np.pad(own, (0, len(frames) - len(own)))
        names[segment.side].append(segment.utterance)
        content[segment.side].append(b"%d %d," % (len(frames), checksum))
        utterances[segment.side].append(
            Utterance(segment.start, frames, clear, music.music_frames(is_music, segment.start, len(frames)))
        )
    return {
        side: (names[side], side_features(settings, own, digest(*content[side])))
        for side, own in utterances.items()
    }


def audio_features(settings: FrontEnd, rate: int, recordings: Sequence[Recording]) -> FeatureSet:
    """Features computed as they are read, for stages that take a data directory's audio."""
    sides = list(
        {segment.side: number for number, own in enumerate(recordings) for segment in own.segments}.items()
    )
    computed = lru_cache(1)(lambda number: sides_of(settings, rate, recordings[number]))
    return FeatureSet(
        [side for side, _ in sides], lambda index: computed(sides[index][1])[sides[index][0]][1]
    )
