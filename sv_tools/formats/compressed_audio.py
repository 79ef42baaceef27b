"""Whatever FFmpeg's libraries decode, through PyAV: compressed audio, and the sound of video files."""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import IO, Any

import av
import numpy as np

from sv_tools.arrays import Array
from sv_tools.formats import containers

_BLOCK = 1 << 18
# Playlists, scripts and descriptions, which lead to other files or to the network.
_INDIRECT = frozenset("avisynth concat dash hls image2 imf lavfi rtp rtsp sap sdp vapoursynth vobsub".split())
_COUNTED = ("ape", "flac", "nistsphere", "tta", "wv")  # formats whose header counts the samples
_MP3_PADDING = 4  # frames that the encoder's delay and padding may account for
_SAMPLE_TYPES = {
    "u8": (np.uint8, 256.0),
    "s16": (np.int16, 1.0),
    "s32": (np.int32, 2.0**-16),
    "s64": (np.int64, 2.0**-48),
    "flt": (np.float32, 32768.0),
    "dbl": (np.float64, 32768.0),
}
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


class DecodingError(Exception):
    """The message says what is wrong with the file, and what to do."""


@cache
def _options() -> dict[str, str]:
    """FFmpeg gets the bytes of one open file, and is allowed no protocol by which to open another."""
    formats = ",".join(sorted(av.formats_available - _INDIRECT))
    return {"protocol_whitelist": "none", "format_whitelist": formats}


def _samples(frame: Any) -> list[Array]:
    """Each channel's samples, on the 16-bit scale."""
    kind, scale = _SAMPLE_TYPES[frame.format.name.removesuffix("p")]
    channels = frame.layout.nb_channels
    if frame.format.is_planar:
        planes = [np.frombuffer(plane, kind, frame.samples) for plane in frame.planes]
    else:
        planes = list(np.frombuffer(frame.planes[0], kind, frame.samples * channels).reshape(-1, channels).T)
    offset = np.float32(128 if kind is np.uint8 else 0)
    return [(plane.astype(np.float32) - offset) * np.float32(scale) for plane in planes]


class CompressedSound:
    """Where a file has several sound tracks, their channels are numbered in one series."""

    def __init__(self, container: Any, mp3_frames: int) -> None:
        self._container, self._mp3_frames = container, mp3_frames
        self._tracks = [
            track
            for track in container.streams.audio
            if track.codec_context is not None
            and track.codec_context.sample_rate
            and track.codec_context.channels
        ]
        if not self._tracks:
            raise DecodingError("it has no sound that can be decoded. Convert it to WAV or FLAC.")
        self.channels = sum(int(track.codec_context.channels) for track in self._tracks)
        self._track = self._tracks[0]

    def choose(self, channel: int) -> int:
        """Turn to the track that has this channel, and return the channel's place in it."""
        for track in self._tracks:
            self._track = track
            if channel < track.codec_context.channels:
                break
            channel -= track.codec_context.channels
        return channel

    @property
    def codec(self) -> str:
        return str(self._track.codec_context.codec.long_name)

    @property
    def decoded_rate(self) -> int:
        return int(self._track.codec_context.sample_rate)

    @property
    def rate(self) -> int:
        """Opus always decodes at 48 kHz, and its header gives the rate that was recorded."""
        header = self._track.codec_context.extradata or b""
        if header.startswith(b"OpusHead") and (recorded := int.from_bytes(header[12:16], "little")):
            return next((rate for rate in _OPUS_RATES if rate >= recorded), self.decoded_rate)
        return self.decoded_rate

    @property
    def seconds(self) -> float | None:
        """The length, where it is known exactly without decoding."""
        track, is_counted = self._track, self._container.format.name in _COUNTED
        return float(track.duration * track.time_base) if is_counted and track.duration else None

    @property
    def _least_samples(self) -> int:
        if self._container.format.name == "mp3":
            return (self._mp3_frames - _MP3_PADDING) * (1152 if self.decoded_rate >= 32000 else 576)
        return round((self.seconds or 0) * self.decoded_rate)

    def _frames(self) -> Iterator[Any]:
        decode, is_mp3 = self._track.codec_context.decode, self._container.format.name == "mp3"
        for packet in self._container.demux(self._track):
            try:
                yield from decode(packet)
            except av.InvalidDataError:
                # Joined MP3 files keep their tags between the frames, and some end in padding.
                content = bytes(packet)
                if not is_mp3 or (any(content) and not any(tag in content for tag in _TAGS)):
                    raise

    def blocks(self) -> Iterator[list[Array]]:
        """For each block, the samples of each channel of the chosen track."""
        rate, count = self.decoded_rate, 0
        # Frames are a few milliseconds long, so they are gathered before any becomes an array.
        gathered = av.AudioFifo()
        try:
            for frame in self._frames():
                frame.pts = None
                if frame.sample_rate != rate:
                    raise ValueError
                gathered.write(frame)
                count += frame.samples
                if gathered.samples >= _BLOCK:
                    yield _samples(gathered.read())
        except av.FFmpegError as error:
            raise DecodingError(
                f"it is damaged or truncated at {count / rate:.1f} s ({error.strerror}). Copy it again."
            ) from error
        except ValueError as error:
            raise DecodingError(
                f"its rate or its channels change at {count / rate:.1f} s: it is damaged, or joined from "
                "unlike files. Convert each part to WAV or FLAC."
            ) from error
        if gathered.samples:
            yield _samples(gathered.read())
        if count < max(self._least_samples, 1):
            raise DecodingError("it is shorter than its header says: damaged or truncated. Copy it again.")


@contextlib.contextmanager
def opened(file: IO[bytes]) -> Iterator[CompressedSound]:
    mp3_frames = containers.mp3_stated_frames(file)
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=_options())
    except (av.FFmpegError, OSError) as error:
        raise DecodingError(
            f"not audio, or damaged or truncated ({error.strerror}). Convert it to WAV or FLAC."
        ) from error
    with container:
        yield CompressedSound(container, mp3_frames)
