"""Audio files, Kaldi's `wav.ark:offset` and `wav.scp` commands, read as mono blocks on the 16-bit scale.

A file's first bytes choose its one reader: libsndfile for WAV, AIFF, AU and SPHERE, and FFmpeg's libraries
for all that is compressed. Shortened mu-law, which FFmpeg lacks, goes through desphere.
"""

import contextlib
import io
import re
import signal
import struct
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import soundfile

from sv_tools.arrays import Array
from sv_tools.errors import InputError
from sv_tools.formats import containers
from sv_tools.formats.file_kinds import AUDIO_SUFFIXES
from sv_tools.formats.texts import shortened

SUFFIXES = AUDIO_SUFFIXES
_BLOCK = 1 << 20
_EXACT_IN_16_BITS = {"PCM_16", "ULAW", "ALAW"}
_PLAIN_MAGIC = (b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"dns.")
_PLAIN_WAV_CODINGS = (1, 3, 6, 7, 0x38, 0x40, 0xFFFE)  # PCM, float, A-law, mu-law, NMS, G.721, extensible
_RATES = range(1000, 768_001)
_TRUNCATED = "the file is shorter than its header says: it is damaged or truncated. Copy it again."


@dataclass(frozen=True)
class Source:
    """A file or, only when it comes from `wav.scp`, a shell command that writes audio."""

    name: str  # for messages
    location: str
    is_command: bool = False
    channel: int | None = None  # which to take, if there are several

    def fail(self, problem: str) -> InputError:
        return InputError(f"{self.name} ({shortened(self.location, 1000)}{'|' * self.is_command}): {problem}")


class _Sound(Protocol):
    channels: int

    @property
    def rate(self) -> int: ...
    @property
    def decoded_rate(self) -> int: ...
    @property
    def seconds(self) -> float | None: ...
    @property
    def codec(self) -> str: ...
    def choose(self, channel: int) -> int: ...
    def blocks(self) -> Iterator[list[Array]]: ...


class _PlainSound:
    def __init__(self, source: Source, sound: Any) -> None:
        self._source, self._sound = source, sound
        self.channels: int = sound.channels
        self.rate = self.decoded_rate = int(sound.samplerate)
        self.seconds: float = sound.frames / sound.samplerate
        self.codec: str = sound.subtype_info

    def choose(self, channel: int) -> int:
        return channel

    def blocks(self) -> Iterator[list[Array]]:
        sound, count = self._sound, 0
        whole_numbers = sound.subtype in _EXACT_IN_16_BITS
        size = _BLOCK * 2 // max(self.channels, 2)
        while len(block := sound.read(size, "int16" if whole_numbers else "float32", always_2d=True)):
            count += len(block)
            yield list(block.T if whole_numbers else block.T * np.float32(32768))
        if count < sound.frames:
            raise self._source.fail(_TRUNCATED)


def archive_place(location: str) -> tuple[Path, int | None]:
    """The file that a location names, and the offset in it if it has the form `wav.ark:1234`."""
    found = re.fullmatch(r"(.+):([0-9]{1,18})", location)
    return (
        (Path(found[1]), int(found[2])) if found and not Path(location).exists() else (Path(location), None)
    )


def _command_output(source: Source, output: IO[bytes]) -> str:
    """Run the command, and return what it said. Any stage of a pipe may fail it."""
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", source.location],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
    )
    said = done.stderr.decode(errors="replace").strip()[-2000:]
    if done.returncode in (126, 127) and Path(source.location.strip()[:255]).is_file():
        raise source.fail("this is a file, and the | after it makes it a command. Remove the |.")
    # A stage is stopped by SIGPIPE when a later one, such as `head`, has all that it wants.
    if done.returncode not in (0, 128 + signal.SIGPIPE):
        raise source.fail(f"the command failed with status {done.returncode}: {said}")
    return said


def _open_file(source: Source, stack: contextlib.ExitStack) -> IO[bytes]:
    try:
        path, offset = archive_place(source.location)
        file = stack.enter_context(path.open("rb", buffering=0))
    except OSError as error:
        raise source.fail(f"{error.strerror}. Correct the path.") from error
    if offset is None:
        if path.suffix == ".ark":
            raise source.fail(
                "this names a whole archive. Give ARCHIVE:OFFSET, as wav-copy's script file does."
            )
        return file
    head = containers.read_at(file, offset, 8)
    if not head.startswith(b"RIFF"):
        raise source.fail(f"no WAV file begins at byte {offset} of the archive. Write the script file again.")
    length = 8 + int.from_bytes(head[4:], "little")
    if offset + length > path.stat().st_size:
        raise source.fail(_TRUNCATED)
    return io.BytesIO(containers.read_at(file, offset, length))


def _checked_sphere(source: Source, file: IO[bytes], size: int) -> tuple[IO[bytes], bool]:
    import desphere

    try:
        header = desphere.SphereHeader.parse(containers.read_at(file, 0, 1 << 16))
        if "shorten" not in header.sample_coding:
            if size < header.header_size + header.expected_data_bytes:
                raise source.fail(_TRUNCATED)
            return file, True
        if header.sample_coding.startswith("pcm"):
            return file, False
        return io.BytesIO(desphere.transcode_bytes(containers.read_at(file, 0, size))), True
    except (desphere.DesphereError, EOFError, IndexError) as error:
        raise source.fail(f"the SPHERE file is damaged or truncated ({error}). Copy it again.") from error


def _sized_wav(file: IO[bytes], size: int) -> IO[bytes]:
    """A WAV file whose streamed header says that it is empty, with its true size."""
    start, length = containers.find_chunk(file, size, b"data", "<") or (size, 0)
    if length or start >= size or size >= 1 << 32:
        return file
    content = bytearray(containers.read_at(file, 0, size))
    content[start - 4 : start] = struct.pack("<I", size - start)
    content[4:8] = struct.pack("<I", size - 8)
    return io.BytesIO(content)


def _checked(source: Source, file: IO[bytes]) -> tuple[IO[bytes], bool]:
    """The file, known to be whole as far as its header tells, and whether it is libsndfile's to read."""
    size = file.seek(0, io.SEEK_END)
    head = containers.read_at(file, 0, 12)
    # A program that writes to a pipe can only guess at the size.
    if not source.is_command and size < containers.stated_size(file, size):
        raise source.fail(_TRUNCATED)
    if head.startswith(b"NIST"):
        return _checked_sphere(source, file, size)
    if head.startswith(b"OggS") and not containers.ogg_is_whole(file, size):
        raise source.fail("the Ogg stream has no end: the file is truncated. Copy it again.")
    if head.startswith(b"RIFF") and head[8:] == b"WAVE":
        start, _ = containers.find_chunk(file, size, b"fmt ", "<") or (0, 0)
        coding = int.from_bytes(containers.read_at(file, start, 2), "little")
        return _sized_wav(file, size), coding in _PLAIN_WAV_CODINGS
    return file, head.startswith(_PLAIN_MAGIC)


@contextlib.contextmanager
def _plain(source: Source, file: IO[bytes]) -> Iterator[_Sound]:
    file.seek(0)
    try:
        with soundfile.SoundFile(
            file if isinstance(file, io.BytesIO) else file.fileno(), closefd=False
        ) as sound:
            yield _PlainSound(source, sound)
    except soundfile.SoundFileError as error:
        reason = getattr(error, "error_string", error)
        raise source.fail(
            f"not audio, or damaged or truncated ({reason}). Convert it to WAV or FLAC."
        ) from error


@contextlib.contextmanager
def _compressed(source: Source, file: IO[bytes]) -> Iterator[_Sound]:
    from sv_tools.formats import compressed_audio

    try:
        with compressed_audio.opened(file) as sound:
            yield sound
    except compressed_audio.DecodingError as error:
        raise source.fail(str(error)) from error


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[_Sound]:
    with contextlib.ExitStack() as stack:
        file: IO[bytes]
        if source.is_command:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            said = _command_output(source, file)
            no_samples = source.fail(f"the command gave no samples. Correct it. It said: {said or 'nothing'}")
            if not file.seek(0, io.SEEK_END):
                raise no_samples
        else:
            file = _open_file(source, stack)
        file, is_plain = _checked(source, file)
        sound = stack.enter_context(_plain(source, file) if is_plain else _compressed(source, file))
        if source.is_command and sound.seconds == 0:
            raise no_samples
        if sound.rate not in _RATES:
            raise source.fail(f"its sample rate is {sound.rate} Hz, so its header is damaged. Copy it again.")
        yield sound


def holds_audio(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with _opened(Source(path.name, str(path))):
            return True
    except InputError:
        return False


def sample_rate_of(source: Source) -> int:
    with _opened(source) as sound:
        sound.choose(source.channel or 0)
        return sound.rate


def codec_of(source: Source) -> str:
    """In its decoder's words."""
    with _opened(source) as sound:
        sound.choose(source.channel or 0)
        return sound.codec


def channels_of(source: Source) -> int:
    with _opened(source) as sound:
        return sound.channels


def duration_of(source: Source) -> float:
    """In seconds. A file whose header does not count its samples is decoded for it."""
    with _opened(source) as sound:
        if sound.seconds is not None:
            return sound.seconds
        return sum(len(block[0]) for block in sound.blocks()) / sound.decoded_rate


def _are_one_signal(channels: list[Array]) -> bool:
    """As when mono was saved as stereo. Lossy codecs leave a small difference."""
    first = channels[0].astype(np.float32)
    return all(np.square(other - first).sum() <= 1e-3 * np.square(first).sum() for other in channels[1:])


def _mono_blocks(source: Source, sound: _Sound, place: int) -> Iterator[Array]:
    undecided, silent = source.channel is None and sound.channels > 1, True
    no_choice = source.fail(
        f"it has {sound.channels} channels and none is chosen. "
        "Give --channel, or name the channel in reco2file_and_channel."
    )
    for channels in sound.blocks():
        if undecided and not (len(channels) == sound.channels and _are_one_signal(channels)):
            raise no_choice
        silent = undecided and silent and not channels[0].any()
        block = channels[min(place, len(channels) - 1)]
        if block.dtype.kind == "f" and not np.isfinite(block).all():
            raise source.fail(
                "it is damaged: some samples are NaN or infinite. Repair or remove the recording."
            )
        yield np.ascontiguousarray(block, np.float32)
    if undecided and silent:
        raise no_choice


def resampled(blocks: Iterable[Array], own_rate: int, rate: int) -> Iterator[Array]:
    if own_rate == rate:
        yield from blocks
        return
    import soxr

    resampler = soxr.ResampleStream(own_rate, rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


@contextlib.contextmanager
def stream_audio(source: Source, rate: int) -> Iterator[tuple[Iterator[Array], int, int]]:
    """(blocks of samples at `rate`, the source's own rate, its number of channels)."""
    with _opened(source) as sound:
        channel = 0 if sound.channels == 1 else source.channel or 0
        if channel >= sound.channels:
            raise source.fail(f"it has only {sound.channels} channels. Choose one of those.")
        blocks = _mono_blocks(source, sound, sound.choose(channel))
        yield resampled(blocks, sound.decoded_rate, rate), sound.rate, sound.channels


def write_wav(path: Path, samples: Array, rate: int) -> None:
    soundfile.write(path, np.clip(samples, -32768, 32767).astype(np.int16), rate, "PCM_16", format="WAV")
