"""A corpus as a manifest: a row for each recording, or for each segment of one."""

import logging
import math
import re
from collections import defaultdict
from pathlib import Path

from sv_tools.corpora import manifest_json, manifest_tables
from sv_tools.corpora.entries import Entry, as_id
from sv_tools.corpora.manifest_tables import Row
from sv_tools.corpora.recordings import Reading, RecordingFiles
from sv_tools.errors import InputError, some
from sv_tools.formats import audio, texts
from sv_tools.formats.channels import channel_letter, channel_number
from sv_tools.formats.datadir import GENDERS
from sv_tools.formats.file_kinds import AUDIO_SUFFIXES, MARKS_SUFFIXES, TRANSCRIPT_SUFFIXES, UNREAD_SUFFIXES
from sv_tools.formats.spans import Span, seconds_of
from sv_tools.formats.texts import shortened

log = logging.getLogger(__name__)

_TRACKS = {"a": "A", "l": "A", "left": "A", "b": "B", "r": "B", "right": "B"}
_GENDERS = GENDERS | {"male_masculine": "m", "female_feminine": "f"}
_OTHER_GENDERS = ("other", "non-binary", "intersex", "transgender", "do_not_wish_to_say", "unknown", "u")
_OVERSHOOT = 0.5  # seconds that a segment may run past its recording, as in Kaldi
_ROUNDING = 0.1


def _located(row: Row, base: Path, name: str) -> Path:
    """SpeechBrain leaves a name to fill in for the corpus's folder, and early Common Voice omits `.mp3`."""
    name = re.sub(r"^(\$\w+|\{\w+\})/", "", name.replace("\\", "/"))
    if len(name) > 4 * texts.LONGEST_ID:
        raise InputError(f"'{shortened(name)}' is too long for a path. Correct it.")
    name += ".mp3" if "clips" in row.folders and not Path(name).suffix else ""
    paths = [base / folder / name for folder in row.folders]
    return next(
        (path for path in paths if path.is_file()),
        base / "clips" / name if "clips" in row.folders and "/" not in name else paths[0],
    )


def _sort_words_from_files(row: Row, base: Path) -> None:
    """A `text` or `transcript` cell may hold words or a file's name, which must never be taken for words."""
    cells = {column: row.cells.pop(column) for column in ("transcript", "text") if column in row.cells}
    for column, cell in cells.items():
        suffix = Path(cell).suffix.lower() if len(cell) < 255 else ""
        exists = 1 < len(suffix) < 10 and _located(row, base, cell).is_file()
        is_known = suffix in TRANSCRIPT_SUFFIXES | MARKS_SUFFIXES | UNREAD_SUFFIXES | AUDIO_SUFFIXES
        if not exists and not (is_known and (column == "transcript" or " " not in cell)):
            row.cells["text"] = cell
        elif suffix in TRANSCRIPT_SUFFIXES | MARKS_SUFFIXES:
            row.cells["marks" if suffix in MARKS_SUFFIXES else "transcript"] = cell
        else:
            raise InputError(
                f"the {column} '{cell}' names a file of a kind that is not read. "
                f"Save it as one of {', '.join(sorted(TRANSCRIPT_SUFFIXES))}."
            )


def _track(row: Row, sound: Path | None, from_zero: bool) -> str | None:
    """The channel to take. Beyond the second, a number is just a label unless the file has that channel."""
    name = row.cells.get("channel", "").lower()
    number = channel_number(name, from_zero=from_zero) if name.isdigit() else None
    if number is None:
        return row.cells.get("track") or _TRACKS.get(name)
    if number > 1 and not (sound and audio.channels_of(audio.Source("The recording", str(sound))) > number):
        return None
    return channel_letter(number)


def _span(row: Row, sound: Path | None, reading: Reading) -> Span | None:
    cells = row.cells
    if "start" not in cells and "end" not in cells:
        return None
    rate = reading.rate_of(sound) if sound else None
    if (per_second := {"s": 1, "ms": 1000, "samples": rate}[row.unit]) is None:
        raise InputError("the times count samples, and there is no audio to give their rate. Give seconds.")
    start, end = seconds_of(cells.get("start", "")) / per_second, math.inf
    if "end" in cells and seconds_of(cells["end"]) != -1:
        end = seconds_of(cells["end"]) / per_second
    elif "duration" in cells:
        end = start + seconds_of(cells["duration"]) / per_second
    if not 0 <= start < end or start > 1e9:
        raise InputError(f"the segment runs from {start} to {end}. Correct it.")
    last = start if math.isinf(end) else end
    if sound and rate and (last > (seconds := reading.seconds_in(sound)) + _OVERSHOOT or start >= seconds):
        fitting = [
            unit for unit, size in [("ms", 1000), ("samples", rate)] if last / size <= seconds + _ROUNDING
        ]
        remedy = (
            f"If the times count {' or '.join(fitting).replace('ms', 'milliseconds')}, "
            f"end their columns' names in "
            f"{' or '.join(f'_{unit}' for unit in fitting)}."
        )
        raise InputError(
            f"the segment reaches {last:g} s, but {sound} lasts {seconds:.2f} s. "
            + (remedy if fitting and row.unit == "s" and last > 10 * seconds else "Correct the times.")
        )
    return start, end


def _gender(row: Row) -> str | None:
    given = row.cells.get("gender", "").lower()
    if given and given not in _GENDERS and not (row.is_published and given in _OTHER_GENDERS):
        raise InputError(
            f"the gender '{shortened(row.cells['gender'])}' is neither m nor f. Correct it, "
            f"or remove the column."
        )
    return _GENDERS.get(given)


def _recording(row: Row, base: Path, number: int, reading: Reading, from_zero: bool) -> RecordingFiles:
    _sort_words_from_files(row, base)
    files = {
        name: _located(row, base, row.cells[name])
        for name in ("audio", "transcript", "marks")
        if name in row.cells
    }
    if reading.only == "text":
        files.pop("audio", None)
    for kind, path in files.items():
        if not path.is_file():
            raise InputError(f"The {kind} file {path} does not exist. Correct the path.")
    typed = row.cells.get("audio") or row.cells.get("transcript") or str(number)
    name = row.recording or re.sub(r"[/\\]", "-", re.sub(r"\.\w+$|^(\$\w+|\{\w+\})?[./\\]+", "", typed))
    sound = files.get("audio")
    return RecordingFiles(
        reading,
        as_id(name),
        sound,
        files.get("transcript"),
        files.get("marks"),
        _track(row, sound, from_zero),
        _span(row, sound, reading),
    )


def _entries(row: Row, recording: RecordingFiles) -> list[Entry]:
    cells, conversation = row.cells, recording.conversation
    if "speaker" in cells:
        label = recording.label_of(cells["speaker"], cells.get("who"))
        if (
            conversation.speakers
            and label is None
            and not (recording.span and (label := conversation.main_speaker([recording.span])))
        ):
            raise InputError(
                f"{conversation.source} holds several speakers: {conversation.listing()}. "
                f"Which is {shortened(cells['speaker'])}? Say so in a 'who' column, or give --who."
            )
        entries = recording.entries_of_one(cells["speaker"], label)
    elif conversation.speakers:
        entries = recording.entries_of_all()
    else:
        raise InputError("the speaker is empty. Fill it in, or remove the row.")
    if "text" in cells and recording.transcript is None and recording.reading.only != "audio":
        if "speaker" not in cells:
            raise InputError(
                "there is text, and no speaker whose it is. Add the speaker, or give --only audio."
            )
        for entry in entries:
            entry.text = cells["text"] if entry is entries[0] else ""
        entries[0].words = row.words
    for entry in entries:
        if "id" in cells and len(entries) == 1:
            entry.utterance = as_id(cells["id"])
        entry.gender = _gender(row) if "speaker" in cells else None
        entry.labels = {name: as_id(cells[name].lower()) for name in ("channel", "topic") if name in cells}
        if "session" in cells:
            entry.labels["session"] = f"{entry.speaker}-{as_id(cells['session'])}"
    return entries


def _settle_published_genders(entries: list[Entry]) -> None:
    """Contributors need not give theirs, and trials can only respect a gender that everyone has."""
    genders: dict[str, set[str | None]] = defaultdict(set)
    for entry in entries:
        genders[entry.speaker] |= {entry.gender} - {None}
    unknown = [speaker for speaker, found in genders.items() if len(found) != 1]
    if unknown and any(genders.values()):
        log.warning(
            "No spk2gender is written, so trials will mix genders, which lowers error rates: "
            "%d of %d speakers "
            "are not given as m or f (%s). Remove their rows to have it.",
            len(unknown),
            len(genders),
            some((shortened(name, 20) for name in unknown), 3),
        )
        for entry in entries:
            entry.gender = None


def from_manifest(path: Path, reading: Reading | None = None) -> list[Entry]:
    """Paths in it are relative to its own folder."""
    reading = reading or Reading()
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a spreadsheet's own file. Save it as CSV, in UTF-8.")
    text = texts.read_text(path)
    is_json = re.match(r'\s*(\[\s*)?\{\s*"', text)
    rows = (manifest_json if is_json else manifest_tables).read_rows(path, text)
    from_zero = any(row.cells.get("channel") == "0" for row in rows)
    entries = []
    for number, row in enumerate(rows, 1):
        try:
            of_row = _entries(row, _recording(row, path.absolute().parent, number, reading, from_zero))
        except (InputError, OSError) as error:
            raise InputError(f"{path}, {row.place}: {shortened(error, 2000)}") from error
        for entry in of_row:
            entry.origin = f"{path}, {row.place}"
        entries += of_row
    log.info("Read all %d rows of %s", len(rows), path)
    if any(row.is_published for row in rows):
        _settle_published_genders(entries)
    return entries
