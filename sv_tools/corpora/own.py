"""Users' own corpora: a folder tree, or a manifest as a spreadsheet saves it."""

import csv
import io
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from sv_tools.corpora.entries import Entry, as_id, audio_location
from sv_tools.errors import InputError, some
from sv_tools.formats import audio, tables
from sv_tools.formats.datadir import GENDERS
from sv_tools.formats.file_kinds import TRANSCRIPT_SUFFIXES
from sv_tools.formats.tokens import NOT_WORDS, one_side
from sv_tools.formats.words import fold
from sv_tools.tokens.streams import END, STRETCH_PAUSE

_COLUMNS = {
    "speaker": "speaker spk talker client",
    "audio": (
        "audio wav recording file filename path filepath audio_file audio_path file_name file_path "
        "wav_path wav_file"
    ),
    "text": "text sentence words transcription",
    "transcript": "transcript transcript_file transcript_path text_file textgrid ctm",
    "gender": "gender sex",
    "session": "session conversation call",
    "channel": "channel",
    "topic": "topic",
    "id": "id utterance utt side",
    "start": "start begin start_time",
    "end": "end stop end_time",
}
_ALIASES = {alias: column for column, aliases in _COLUMNS.items() for alias in aliases.split()}
_TRACKS = {"a": "A", "1": "A", "left": "A", "b": "B", "2": "B", "right": "B"}


def _read_transcript(entry: Entry, path: Path) -> None:
    rows = one_side(path, entry.call and entry.call[1])
    if rows.height and not rows["start"].null_count():
        rows = rows.sort("start", maintain_order=True)
        entry.words = rows.select("start", "duration", "token").rows()
        rows = rows.filter(~pl.col("token").str.to_lowercase().is_in(NOT_WORDS))
        pauses = (pl.col("start") - (pl.col("start") + pl.col("duration")).shift()).round(4)
        rows = rows.with_columns(stretch=(pauses > STRETCH_PAUSE).fill_null(False).cum_sum())
    lines = rows.group_by("stretch", maintain_order=True).agg(pl.col("token").str.join(" "))["token"]
    entry.text = f" {END} ".join(lines)


def from_tree(root: Path) -> list[Entry]:
    """SPEAKER/SESSION/FILE, or SPEAKER/FILE with each file a session. Files that differ only in their
    ending go together."""
    grouped = defaultdict(list)
    # A speaker's folder may be a link, which a search from the root would not follow.
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        for path in sorted(folder.rglob("*")):
            hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
            if path.suffix.lower() in audio.SUFFIXES | TRANSCRIPT_SUFFIXES and path.is_file() and not hidden:
                grouped[path.relative_to(root).with_suffix("").parts].append(path)
    entries = []
    for parts, paths in grouped.items():
        entry = Entry(as_id("-".join(parts)), as_id(parts[0]), {"session": as_id("-".join(parts[:2]))})
        sounds = [path for path in paths if path.suffix.lower() in audio.SUFFIXES]
        transcripts = [path for path in paths if path not in sounds]
        transcripts = [
            path for path in transcripts if path.suffix.lower() != ".txt"
        ] or transcripts  # times are worth more
        if len(sounds) > 1 or len(transcripts) > 1:
            raise InputError(
                f"{some(paths)} are versions of one recording. Keep one audio file and one transcript."
            )
        entry.audio = audio_location(sounds[0]) if sounds else None
        if transcripts:
            _read_transcript(entry, transcripts[0])
        entries.append(entry)
    return entries


def _column(name: str) -> str | None:
    plain = re.sub(r"[\s-]+", "_", name.strip().lower())
    return _ALIASES.get(plain) or _ALIASES.get(re.sub(r"_?(id|name)$", "", plain))


def _rows_below(
    path: Path, lines: list[str], skipped: int, header: list[str | None], delimiter: str
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for fields in reader:
            number, cells = skipped + reader.line_num, [field.strip() for field in fields]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {number}: there are more fields than the header has. "
                    f"Put quotes round text that holds '{delimiter}'."
                )
            if any(cells) and not cells[0].startswith("#") and list(map(_column, cells)) != header:
                yield number, {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skipped + reader.line_num}: {error}. Check the quotation marks."
        ) from error


def _manifest_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Rows below the header, which is the first line that names a speaker column and another."""
    lines = list(io.StringIO(tables.read_text(path)))
    for (number, line), delimiter in itertools.product(enumerate(lines[:30], 1), "\t;,"):
        header = list(map(_column, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
        named = list(filter(None, header))
        if "speaker" in named and {"audio", "text", "transcript"}.intersection(named):
            if len(set(named)) < len(named):
                raise InputError(
                    f"{path}, line {number}: two columns could be the {max(named, key=named.count)}. "
                    "Rename or remove one."
                )
            return list(_rows_below(path, lines, number, header, delimiter))
    raise InputError(
        f"{path} has no header naming a 'speaker' column and one of 'audio', 'text' or 'transcript'. "
        "Add one, with commas, semicolons or tabs."
    )


def _seconds(text: str) -> float:
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if not math.isfinite(seconds := sum(part * 60**place for place, part in enumerate(reversed(parts)))):
        raise InputError(f"'{text}' is not a time. Give seconds, or minutes:seconds.")
    return seconds


def _entry(row: dict[str, str], base: Path, number: int) -> Entry:
    if "speaker" not in row:
        raise InputError("the speaker is empty. Fill it in, or remove the row.")
    if Path(row.get("transcript", "")).suffix.lower() not in TRANSCRIPT_SUFFIXES and "transcript" in row:
        row["text"] = row.pop("transcript")
    files = {name: base / row[name].replace("\\", "/") for name in ("audio", "transcript") if name in row}
    speaker, track = as_id(row["speaker"]), _TRACKS.get(row.get("channel", "").lower())
    source = as_id(
        re.sub(r"\.\w+$|^[./\\]+", "", row.get("audio") or row.get("transcript") or str(number))
        .replace("/", "-")
        .replace("\\", "-")
    )
    recording = f"{source}-{track}" if track else source
    entry = Entry(
        as_id(row.get("id", f"{speaker}-{recording.removeprefix(speaker + '-')}")),
        speaker,
        text=row.get("text"),
    )
    entry.labels = {name: as_id(row[name].lower()) for name in ("channel", "topic") if name in row}
    entry.labels["session"] = f"{speaker}-{as_id(row['session'])}" if "session" in row else source
    if "gender" in row:
        if row["gender"].lower() not in GENDERS:
            raise InputError(
                f"the gender '{row['gender']}' is neither m nor f. Correct it, or remove the column."
            )
        entry.gender = GENDERS[row["gender"].lower()]
    if "start" in row or "end" in row:
        start, end = _seconds(row.get("start", "")), _seconds(row.get("end", "-1"))
        if start < 0 or (end <= start and end != -1):
            raise InputError(f"the segment runs from {start} to {end}. Correct it.")
        entry.segment = (recording, start, end)
        entry.utterance += "" if "id" in row else f"-{round(start * 100):07d}"
    entry.call = (source, track) if track else None
    entry.audio = audio_location(files["audio"]) if "audio" in files else None
    if "transcript" in files:
        _read_transcript(entry, files["transcript"])
    return entry


def from_manifest(path: Path) -> list[Entry]:
    """Paths in it are relative to its own folder."""
    entries = []
    spellings: dict[str, str] = {}
    for count, (number, row) in enumerate(_manifest_rows(path), 1):
        try:
            entries.append(entry := _entry(row, path.parent, count))
            earlier = spellings.setdefault(fold(entry.speaker).strip("._-"), entry.speaker)
            if earlier != entry.speaker:
                raise InputError(
                    f"the speaker '{entry.speaker}' was spelt '{earlier}' before. "
                    "Use one spelling, or clearly different names."
                )
        except (InputError, OSError) as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    _join_sessions(entries)
    return entries


def _join_sessions(entries: list[Entry]) -> None:
    """Session names count within a speaker, so that everyone's "day 1" is not one event. A shared file
    joins sessions."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            name = parent[name]
        return name

    first_in_file: dict[str, str] = {}
    for entry in entries:
        session = entry.labels["session"]
        low, high = sorted([root(session), root(first_in_file.setdefault(entry.audio or session, session))])
        parent[high] = low
    for entry in entries:
        entry.labels["session"] = root(entry.labels["session"])
