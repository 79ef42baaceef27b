"""Audio files and `wav.scp` commands, read as mono blocks on the 16-bit scale."""

import contextlib
import io
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from sv_tools.arrays import Array
from sv_tools.errors import InputError

SUFFIXES = frozenset({".wav", ".flac", ".mp3", ".ogg", ".opus", ".sph", ".aif", ".aiff", ".au"})
_BLOCK = 1 << 20
_EXACT_IN_16_BITS = {"PCM_16", "ULAW", "ALAW"}
_STREAMED_SIZE = 0x7FFF0000  # programs that write WAV to a pipe put 0, or a size at least this large


@dataclass(frozen=True)
class Source:
    """A file or, only when it comes from `wav.scp`, a shell command that writes audio."""

    name: str  # for messages
    location: str
    is_command: bool = False
    channel: int | None = None  # which to take, if there are several

    def fail(self, problem: str) -> InputError:
        return InputError(f"{self.name} ({self.location}): {problem}")


def _command_output(source: Source, output: IO[bytes]) -> None:
    done = subprocess.run(
        source.location, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        raise source.fail(f"the command failed with status {done.returncode}: {said}")


def _checked_sphere(source: Source, file: IO[bytes], size: int) -> IO[bytes]:
    import desphere

    try:
        header = desphere.SphereHeader.parse(file.read(1 << 16))
        file.seek(0)
        if "shorten" in header.sample_coding:
            return io.BytesIO(desphere.transcode_bytes(file.read()))
        if size < header.header_size + header.expected_data_bytes:
            raise source.fail("the file is shorter than its header says. Copy it again.")
    except (desphere.DesphereError, EOFError, IndexError) as error:
        raise source.fail(f"the SPHERE file is damaged or truncated ({error}). Copy it again.") from error
    return file


def _checked_wav(source: Source, file: IO[bytes], size: int) -> IO[bytes]:
    position = 12
    while position + 8 <= size:
        file.seek(position)
        name, length = struct.unpack("<4sI", file.read(8))
        position += 8
        if name == b"data":
            file.seek(0)
            if length == 0:
                content = bytearray(file.read())
                content[position - 4 : position] = struct.pack("<I", size - position)
                content[4:8] = struct.pack("<I", size - 8)
                return io.BytesIO(content)
            if size - position < length < _STREAMED_SIZE and not source.is_command:
                raise source.fail("the file is shorter than its header says. Copy it again.")
            break
        position += length + length % 2
    file.seek(0)
    return file


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        file: IO[bytes]
        if source.is_command:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            _command_output(source, file)
        else:
            try:
                file = stack.enter_context(Path(source.location).open("rb", buffering=0))
            except OSError as error:
                raise source.fail(f"{error.strerror}. Correct the path.") from error
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        magic = file.read(4)
        file.seek(0)
        # libsndfile reads what there is of a truncated file without complaint.
        if magic == b"NIST":
            file = _checked_sphere(source, file, size)
        elif magic == b"RIFF":
            file = _checked_wav(source, file, size)
        elif magic == b"OggS":
            _check_ogg(source, file, size)
        try:
            handle = file if isinstance(file, io.BytesIO) else file.fileno()
            yield stack.enter_context(soundfile.SoundFile(handle, closefd=False))
        except soundfile.SoundFileError as error:
            reason = getattr(error, "error_string", error)
            raise source.fail(
                f"not audio, or damaged or truncated ({reason}). Convert it to WAV or FLAC."
            ) from error


def _check_ogg(source: Source, file: IO[bytes], size: int) -> None:
    file.seek(max(size - (1 << 16), 0))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    ends_stream = (
        len(page) > 26 and page[5] & 4 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
    )
    if not ends_stream:
        raise source.fail("the Ogg stream has no end: the file is truncated. Copy it again.")
    file.seek(0)


def sample_rate_of(source: Source) -> int:
    with _opened(source) as sound:
        return int(sound.samplerate)


def _mono_blocks(source: Source, sound: Any) -> Iterator[Array]:
    channel = 0 if sound.channels == 1 else source.channel
    if channel is None:
        raise source.fail(
            f"it has {sound.channels} channels and none is chosen. "
            "Give --channel, or name the channel in reco2file_and_channel."
        )
    if channel >= sound.channels:
        raise source.fail(f"it has only {sound.channels} channels. Choose one of those.")
    whole_numbers = sound.subtype in _EXACT_IN_16_BITS
    count = 0
    while len(block := sound.read(_BLOCK, "int16" if whole_numbers else "float32", always_2d=True)):
        if not whole_numbers and not np.isfinite(block).all():
            raise source.fail("some samples are NaN or infinite. Repair or remove the recording.")
        count += len(block)
        yield block[:, channel].astype(np.float32) if whole_numbers else block[:, channel] * np.float32(32768)
    # An MP3 file without a length tag has only an estimated length.
    if count < sound.frames * (0.9 if sound.format == "MP3" else 1):
        raise source.fail("the file is shorter than its header says. Copy it again.")


@contextlib.contextmanager
def stream_audio(source: Source, rate: int) -> Iterator[tuple[Iterator[Array], int, int]]:
    """(blocks of samples at `rate`, the source's own rate, its number of channels)."""

    def resampled(sound: Any) -> Iterator[Array]:
        import soxr

        resampler = soxr.ResampleStream(sound.samplerate, rate, 1)
        for block in _mono_blocks(source, sound):
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    with _opened(source) as sound:
        blocks = _mono_blocks(source, sound) if sound.samplerate == rate else resampled(sound)
        yield blocks, sound.samplerate, sound.channels


def write_wav(path: Path, samples: Array, rate: int) -> None:
    soundfile.write(path, np.clip(samples, -32768, 32767).astype(np.int16), rate, "PCM_16", format="WAV")
