"""What an audio file's header says of its length. Decoders read a truncated file without complaint."""

import re
import struct
from typing import IO

STREAMED_SIZE = 0x7F000000  # programs that write to a pipe put 0, or a size at least this large
_W64_DATA = bytes.fromhex("64617461f3acd3118cd100c04f8edb8a")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_REAL_MEDIA_SLACK = 64  # writers differ on whether a size includes its own header
_MOST_CHUNKS = 100_000


def read_at(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def find_chunk(file: IO[bytes], size: int, wanted: bytes, order: str) -> tuple[int, int] | None:
    """Where a RIFF or IFF chunk's content begins, and its stated length."""
    position = 12
    for _ in range(_MOST_CHUNKS):
        if position + 8 > size:
            break
        name, length = struct.unpack(f"{order}4sI", read_at(file, position, 8))
        if name == wanted:
            return position + 8, length
        position += 8 + length + length % 2
    return None


def _chunk_end(file: IO[bytes], size: int, name: bytes, order: str) -> int:
    start, length = find_chunk(file, size, name, order) or (0, 0)
    # Only a file that really is large can have meant so large a size.
    is_streamed = length >= STREAMED_SIZE and (length >> 24 in (0x7F, 0x80, 0xFF))
    return 0 if is_streamed else start + length


def _w64_end(file: IO[bytes], size: int) -> int:
    position = 40
    while position + 24 <= size:
        name, length = struct.unpack("<16sQ", read_at(file, position, 24))
        if name == _W64_DATA:
            return position + length if length < 1 << 60 else 0
        position += max(length + -length % 8, 24)
    return 0


def _caf_end(file: IO[bytes], size: int) -> int:
    position = 8
    while position + 12 <= size:
        (length,) = struct.unpack(">q", read_at(file, position + 4, 8))
        if length <= 0:
            return 0
        position += 12 + length
    return position


def _mp4_end(file: IO[bytes], size: int) -> int:
    position = 0
    while position + 8 <= size:
        head = read_at(file, position, 16)
        length = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4])
        if length < 8:  # the box runs to the end of the file
            return 0
        # Phones append trailers that are not boxes.
        if position + length > size and head[4:8] not in (b"mdat", b"moov", b"moof"):
            return 0
        position += length
    return position


def _matroska_end(head: bytes) -> int:
    at = head.find(b"\x18\x53\x80\x67") + 4  # the segment, which holds all the rest
    if at < 4 or at >= len(head) or not head[at]:
        return 0
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1  # as a browser's recorder writes it
    length = int.from_bytes(head[at : at + width]) & unknown
    return 0 if length == unknown else at + width + length


def _asf_end(head: bytes) -> int:
    at = head.find(_ASF_FILE_PROPERTIES)
    if at < 0 or at + 89 > len(head) or head[at + 88] & 1:  # a broadcast states no size
        return 0
    return int.from_bytes(head[at + 40 : at + 48], "little")


def _voc_end(file: IO[bytes], size: int) -> int:
    position = 26
    while position + 4 <= size and (block := read_at(file, position, 4))[0]:
        position += 4 + int.from_bytes(block[1:], "little")
    return position


def _flv_end(head: bytes) -> int:
    stated = head.partition(b"\0\x08filesize\0")[2][:8]
    size = struct.unpack(">d", stated)[0] if len(stated) == 8 else 0
    return int(size) if 0 < size < 1e15 else 0


def stated_size(file: IO[bytes], size: int) -> int:
    """The bytes that the header promises; 0 if it is a stream's, or of a kind that states none."""
    head = read_at(file, 0, 1 << 16)
    match head[:4]:
        case b"RIFF" if head[8:12] == b"AVI ":
            length = int.from_bytes(head[4:8], "little")
            return 8 + length if length < STREAMED_SIZE else 0
        case b"RIFF" | b"RIFX":
            return _chunk_end(file, size, b"data", "<" if head[:4] == b"RIFF" else ">")
        case b"RF64" | b"BW64":
            start, _ = find_chunk(file, size, b"data", "<") or (0, 0)
            length = int.from_bytes(head[28:36], "little")
            return start + length if length < 1 << 60 else 0
        case b"FORM":
            return _chunk_end(file, size, b"SSND", ">")
        case b"riff":
            return _w64_end(file, size)
        case b".snd" | b"dns." if len(head) >= 12:
            start, length = struct.unpack(">II" if head[:4] == b".snd" else "<II", head[4:12])
            return int(start + length) if length < STREAMED_SIZE else 0
        case b"caff":
            return _caf_end(file, size)
        case b"\x1a\x45\xdf\xa3":
            return _matroska_end(head)
        case b"\x30\x26\xb2\x75":
            return _asf_end(head)
        case b"Crea":
            return _voc_end(file, size)
        case b".RMF":
            at = head.find(b"DATA")
            return max(at, 0) and at + int.from_bytes(head[at + 4 : at + 8]) - _REAL_MEDIA_SLACK
        case b"FLV\x01":
            return _flv_end(head)
    return _mp4_end(file, size) if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide") else 0


def ogg_is_whole(file: IO[bytes], size: int) -> bool:
    """Whether the last page is complete, and ends its stream."""
    tail = read_at(file, max(size - (1 << 16), 0), 1 << 16)
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) > 26 and bool(page[5] & 4) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


def mp3_stated_frames(file: IO[bytes]) -> int:
    """The frames that an MP3 file's length tag counts; 0 if it has none."""
    head, start = read_at(file, 0, 10), 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    found = re.search(rb"(?s)(?:(?:Xing|Info)\0\0\0[\x01-\x0f]|VBRI.{10})(.{4})", read_at(file, start, 64))
    return int.from_bytes(found[1]) if found else 0
