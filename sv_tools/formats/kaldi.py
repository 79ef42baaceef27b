"""Kaldi archives and script files, through kaldi-native-io."""

import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from sv_tools.arrays import Array
from sv_tools.errors import InputError
from sv_tools.formats import texts

_COMPRESSED_HEAD = struct.Struct("<4sffii")  # its token; the least value and the range; rows and columns
_LEVELS = 65535


def is_specifier(name: str) -> bool:
    return re.match(r"(\w+,)*(ark|scp)(,\w+)*:", name) is not None


def specifier_of(path: Path) -> str:
    """A specifier that reads this file, and never runs its name as a command."""
    if path.name != path.name.strip().strip("|") or re.search(r":\d+$", path.name):
        raise InputError(f"Kaldi would not read '{path}' as a plain file. Rename it.")
    path.stat()
    return f"{'scp' if path.suffix == '.scp' else 'ark'}:{path.absolute()}"


def _unreadable(place: str, error: Exception) -> InputError:
    reason = " ".join(str(error).split("[E]")[-1].split())
    return InputError(
        f"{place} is missing, truncated or of another type ({texts.shortened(reason, 500)}). "
        f"Check the path, or write it again."
    )


def _require_offset(key: str, location: str) -> None:
    """A script file may name a file of one matrix, but an archive only with the place of the entry."""
    if re.search(r"(:\d+|\]|\|)$", location) or len(location) > 4096 or not Path(location).is_file():
        return
    with Path(location).open("rb") as file:
        if re.match(rb"[^\s\0\[]+ +(\0B|\[)", file.read(1024)):
            raise InputError(
                f"The entry of '{key}' names the archive {location}, and lacks its ':offset'. "
                "Write the script file with copy-feats, to ark,scp:NAME.ark,NAME.scp."
            )


def _check_script(specifier: str) -> None:
    kinds, _, place = specifier.partition(":")
    if "scp" in kinds.split(",") and Path(place).is_file():
        for line in texts.read_text(Path(place)).splitlines():
            if len(fields := line.split(None, 1)) == 2:
                _require_offset(texts.shortened(fields[0]), fields[1].strip())


def _finite(place: str, key: str, values: Array) -> Array:
    if not np.isfinite(values).all():
        raise InputError(f"{place}: '{key}' holds NaN or infinite values. Compute it again, or remove it.")
    return values


def read_table(specifier: str, *, vectors: bool) -> Iterator[tuple[str, Array]]:
    """The float32 vectors or matrices of an archive or script: binary, text or compressed."""
    # The library's public readers just stop at a damaged entry, and drop the verdict that closing gives.
    from kaldi_native_io.table_types import _SequentialFloatMatrixReader, _SequentialFloatVectorReader

    _check_script(specifier)
    try:
        reader = (_SequentialFloatVectorReader if vectors else _SequentialFloatMatrixReader)(specifier)
        try:
            while not reader.done:
                yield reader.key, _finite(specifier, reader.key, np.array(reader.value.numpy()))
                reader.next()
        finally:
            whole = reader.close()
        if not whole:
            raise RuntimeError("reading stopped at a damaged entry")
    except (RuntimeError, UnicodeDecodeError) as error:
        raise _unreadable(specifier, error) from error


def read_entry(key: str, location: str, *, vector: bool = False) -> Array:
    """The matrix or vector at a script file's `archive:offset[range]`."""
    import kaldi_native_io as kio

    _require_offset(key, location)
    try:
        stored = (kio.FloatVector if vector else kio.FloatMatrix).read(location)
        return _finite(location, key, np.array(stored.numpy()))
    except (RuntimeError, UnicodeDecodeError) as error:
        raise _unreadable(f"'{key}' at {location}", error) from error


def read_own(archive: Path, offset: int) -> Array:
    """An entry that `write_archive` stored. Its form is known, so it is read with no copy on the way."""
    with archive.open("rb") as file:
        file.seek(offset + 2)
        if (kind := file.read(3)) != b"CM2":
            shape = [int.from_bytes(file.read(5)[1:], "little") for _ in range(2 if kind == b"FM " else 1)]
            values = np.empty(shape, "<f4")
            file.readinto(values.reshape(-1).data)
            return values
        file.seek(offset + 2)
        _, least, span, *shape = _COMPRESSED_HEAD.unpack(file.read(_COMPRESSED_HEAD.size))
        levels = np.empty(shape, "<u2")
        file.readinto(levels.reshape(-1).data)
    values = levels.astype(np.float32)
    values *= np.float32(span / _LEVELS)
    values += np.float32(least)
    return values


def _encoded(values: Array, compress: bool) -> tuple[bytes, Array]:
    """A binary archive entry's head, and its values."""
    if compress and values.size and (span := values.max() - (least := values.min())):
        levels = values * np.float32(_LEVELS / span)
        levels += np.float32(0.499 - least * _LEVELS / span)
        return _COMPRESSED_HEAD.pack(b"CM2 ", least, span, *values.shape), levels.astype("<u2", order="C")
    shape = values.shape if values.size else (0,) * values.ndim
    sizes = b"".join(b"\4" + size.to_bytes(4, "little") for size in shape)
    return (b"FV " if values.ndim == 1 else b"FM ") + sizes, np.ascontiguousarray(values, "<f4")


def write_archive(path: Path, entries: Iterable[tuple[str, Array]], *, compress: bool = False) -> Array:
    """Write a binary archive, and return each entry's offset. Compressed matrices have 16 bits a value.

    Python's own file object reports a full disk, which the library's writer can miss on closing.
    """
    offsets = []
    with path.open("wb") as archive:
        for key, values in entries:
            head, body = _encoded(values, compress)
            offsets.append(archive.tell() + len(key.encode()) + 1)
            archive.write(key.encode() + b" \0B" + head)
            archive.write(body.reshape(-1).data)
    return np.array(offsets, dtype=np.int64)


def _files(specifier: str) -> list[str]:
    if not is_specifier(specifier):
        raise InputError(f"'{specifier}' is not a Kaldi specifier. Write, for example, ark:{specifier}.")
    kinds, _, places = specifier.partition(":")
    return places.split(",", 1) if {"ark", "scp"} <= set(kinds.split(",")) else [places]


def write_table(specifier: str, entries: Iterable[tuple[str, Array]], *, vectors: bool, source: str) -> None:
    """Write to any of Kaldi's write specifiers, such as `ark,t:-`. A failed copy leaves no files."""
    from kaldi_native_io import table_types as kio

    files = [
        Path(name)
        for name in _files(specifier)
        if name != "-" and "|" not in name and not name.startswith("/dev/")
    ]
    if taken := [path for path in files if path.exists()]:
        raise InputError(
            f"{taken[0]} exists, and {source} may lead to it. Remove it, or choose another output."
        )
    try:
        writer = (kio._FloatVectorWriter if vectors else kio._FloatMatrixWriter)(specifier)
        try:
            for key, values in entries:
                writer.write(
                    key,
                    (kio._FloatVector if vectors else kio._FloatMatrix)(
                        np.ascontiguousarray(values, np.float32)
                    ),
                )
        finally:
            whole = writer.close()
        if whole is False:
            raise RuntimeError("the disk is full, or the pipe closed")
    except BaseException as error:
        for path in files:
            path.unlink(missing_ok=True)
        if isinstance(error, RuntimeError):
            raise InputError(f"Cannot write {specifier}: {str(error).split('[E]')[-1].strip()}") from error
        raise
