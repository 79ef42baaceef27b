"""From recordings to each side's features, a block of audio at a time."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sv_tools import options
from sv_tools.acoustic.cepstra import Cepstra
from sv_tools.acoustic.features import FRAME_SECONDS, FeatureLayout, SideFeatures, Utterance, side_features
from sv_tools.acoustic.music import MusicDetector, music_frames
from sv_tools.acoustic.speech import detect_crosstalk
from sv_tools.arrays import Array, digest
from sv_tools.errors import InputError
from sv_tools.formats.audio import Source, sample_rate_of, stream_audio
from sv_tools.formats.features import FeatureSet
from sv_tools.formats.named_files import file_stamps, files_in_command, files_in_entry
from sv_tools.formats.recordings import Recording, Segment, cut
from sv_tools.stages.extract_cepstra import ExtractCepstra, ExtractMfcc

_CHECKED = 61  # one sample in so many tells recordings apart
# Where recordings hold music, by their keys and rates. A system's front ends all ask, and it is a third of
# their work.
_MUSIC: dict[tuple[int, int], Array] = {}
_MOST_REMEMBERED = 20_000


def recording_key(recording: Recording) -> int:
    """A hash of all that decides a recording's samples, which is known without decoding them."""

    def identity(source: Source) -> object:
        files = files_in_command(source.location) if source.is_command else files_in_entry(source.location)
        return source.location, source.is_command, source.channel, file_stamps(files)

    partner = recording.partner and identity(recording.partner)
    segments = [(part.utterance, part.side, part.start, part.end) for part in recording.segments]
    return digest(repr([identity(recording.source), partner, segments]).encode())


def band_rate(rate: int, highest: int) -> int:
    return next((band for band in (16000, 8000) if band <= min(rate, highest)), rate)


def require_same_band(source: Source, source_rate: int, rate: int, highest: int, stage: str) -> None:
    """Refuse a recording whose band is not that of the first, from which `rate` was chosen."""
    if band_rate(source_rate, highest) != rate:
        lower = min(band_rate(source_rate, rate), rate)
        raise source.fail(
            f"its sample rate is {source_rate} Hz, but the first recording is used at {rate} Hz. "
            f"Give --sample-rate={lower} "
            f"(in a recipe, --set {stage}.sample-rate={lower}) to bring all to one rate."
        )


def first_sample_rate(recordings: Sequence[Recording]) -> int | None:
    """That of the first recording that can be read. The others' faults are named when their turn comes."""
    for recording in recordings:
        try:
            return sample_rate_of(recording.source)
        except InputError:
            continue
    return None


@dataclass(frozen=True)
class _Analysed:
    cepstra: list[Array]  # for each segment
    checksums: list[int]
    music: Array  # as a MusicDetector gives it
    channels: int


def _analysed(front_end: ExtractCepstra, rate: int, recording: Recording) -> _Analysed:
    source, segments, analysis = recording.source, recording.segments, front_end.analysis()
    begun: dict[int, Cepstra] = defaultdict(lambda: Cepstra(analysis, rate, recording.bulk))
    finished, checksums, detector = {}, [0] * len(segments), MusicDetector(rate, recording.bulk)
    music_key = recording_key(recording), rate
    music = np.zeros(0, bool) if front_end.keep_music or front_end.speech == "all" else _MUSIC.get(music_key)

    def heard_for_music(blocks: Iterator[Array]) -> Iterator[Array]:
        for block in blocks:
            if music is None:
                detector.feed(block)
            yield block

    with stream_audio(source, rate) as (blocks, source_rate, channels):
        if front_end.sample_rate is None:
            require_same_band(source, source_rate, rate, front_end.max_rate, front_end.name)
        for number, samples in cut(source, segments, heard_for_music(blocks), rate):
            if samples is None:
                finished[number] = begun[number].finish()
                del begun[number]
            else:
                begun[number].feed(samples)
                checksums[number] = zlib.crc32(samples[::_CHECKED].tobytes(), checksums[number])
    cepstra = [finished[number] for number in range(len(segments))]
    if music is None:
        music = detector.finish()
        if len(_MUSIC) < _MOST_REMEMBERED:
            _MUSIC[music_key] = music if music.any() else np.zeros(0, bool)
    return _Analysed(cepstra, checksums, music, channels)


def _frame_energies(source: Source, rate: int) -> Array:
    front_end = ExtractMfcc(sample_rate=rate, num_ceps=1, num_filters=2, keep_music=True)
    return _analysed(front_end, rate, Recording(source, [Segment("", "")])).cepstra[0][:, 0]


def _crosstalk(recording: Recording, rate: int, channels: int) -> Array:
    source, other = recording.source, recording.partner
    if channels == 2 and source.channel is not None:
        other = replace(source, channel=1 - source.channel)
    if other is None:
        return np.zeros(0, bool)
    return detect_crosstalk(_frame_energies(source, rate), _frame_energies(other, rate))


def _raw_utterances(
    front_end: ExtractCepstra, rate: int, recording: Recording
) -> list[tuple[Utterance, bytes]]:
    """For each segment, its cepstra with marks of crosstalk and music, and what tells its content apart."""
    analysed, utterances, shift = _analysed(front_end, rate, recording), [], front_end.frame_shift / 1000
    crosstalk = _crosstalk(recording, rate, analysed.channels) if front_end.crosstalk else np.zeros(0, bool)
    for segment, frames, checksum in zip(
        recording.segments, analysed.cepstra, analysed.checksums, strict=True
    ):
        places = round(segment.start / FRAME_SECONDS) + (
            np.arange(len(frames)) * (shift / FRAME_SECONDS)
        ).astype(int)
        overheard = crosstalk[places[places < len(crosstalk)]]
        clear = ~np.pad(overheard, (0, len(frames) - len(overheard))) if len(overheard) else None
        music = music_frames(analysed.music, segment.start, len(frames), shift)
        utterances.append(
            (Utterance(segment.start, frames, clear, music), b"%d %d," % (len(frames), checksum))
        )
    return utterances


def _features(front_end: ExtractCepstra, raw: Sequence[tuple[Utterance, bytes]]) -> SideFeatures:
    utterances, contents = zip(*raw, strict=True)
    return side_features(options.taken_from(front_end, FeatureLayout), utterances, digest(*contents))


def sides_of(
    front_end: ExtractCepstra, rate: int, recording: Recording
) -> dict[str, tuple[list[str], SideFeatures]]:
    """Side -> its utterances' names and its features."""
    names, raw = defaultdict(list), defaultdict(list)
    for segment, utterance in zip(
        recording.segments, _raw_utterances(front_end, rate, recording), strict=True
    ):
        names[segment.side].append(segment.utterance)
        raw[segment.side].append(utterance)
    return {side: (names[side], _features(front_end, raw[side])) for side in names}


def joined_side(front_end: ExtractCepstra, rate: int, pieces: Sequence[Recording]) -> SideFeatures:
    """The features of one side that lies in several files, one after another."""
    raw, elapsed, shift = [], 0.0, front_end.frame_shift / 1000
    for piece in pieces:
        utterances = _raw_utterances(front_end, rate, piece)
        raw += [
            (replace(utterance, start=elapsed + utterance.start), content)
            for utterance, content in utterances
        ]
        elapsed = max(utterance.start + shift * len(utterance.frames) for utterance, _ in raw)
    return _features(front_end, raw)


def audio_features(front_end: ExtractCepstra, rate: int, recordings: Sequence[Recording]) -> FeatureSet:
    """Features computed as they are read, for stages that take a data directory's audio."""
    places = [(side, number) for number, recording in enumerate(recordings) for side in recording.sides]
    computed = lru_cache(1)(lambda number: sides_of(front_end, rate, recordings[number]))

    def read(index: int) -> SideFeatures:
        side, number = places[index]
        return computed(number)[side][1]

    keys = [recording_key(recording) for recording in recordings]
    method = repr([front_end, rate]).encode()
    origins = [digest(method, repr([side, keys[number]]).encode()) for side, number in places]
    return FeatureSet([side for side, _ in places], read, origins=np.array(origins))
