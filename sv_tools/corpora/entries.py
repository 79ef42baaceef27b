"""Utterances from any source, written out as a data directory."""

import contextlib
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.formats import store, tables
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.texts import LONGEST_ID, shortened

log = logging.getLogger(__name__)


@dataclass
class Entry:
    utterance: str
    speaker: str
    labels: dict[str, str] = field(default_factory=dict)  # of its side: session, channel, topic...
    gender: str | None = None
    audio: str | None = None  # as in wav.scp
    call: tuple[str, str] | None = None  # as in reco2file_and_channel
    segment: tuple[str, float, float] | None = None  # recording, start, end
    text: str | None = None
    words: list[tuple[float, float, str]] | None = None  # start in the recording, duration, word
    file: str | None = None  # the id of the file that it came from, whatever its channel or speaker
    origin: str | None = None  # that file or row, for messages

    @property
    def recording(self) -> str:
        return self.segment[0] if self.segment else self.utterance


def as_id(name: str) -> str:
    """A name as one field that no reader takes for a separator or a comment."""
    if len(name) > LONGEST_ID:
        raise InputError(f"The name '{shortened(name)}' has over {LONGEST_ID:,} characters. Shorten it.")
    return re.sub(r'[\s,;"\x00-\x1f]+|^#', "_", unicodedata.normalize("NFC", name.strip()))


def audio_location(path: Path) -> str:
    """A file's place in wav.scp, which must never read as a command."""
    location = str(path.absolute())
    if not path.is_file():
        raise InputError(f"The audio file {path} does not exist. Correct the path.")
    if location.endswith("|") or location != location.strip() or len(location.splitlines()) > 1:
        raise InputError(f"The name of {location!r} cannot be written in wav.scp. Rename the file.")
    return location


def _consistent(name: str, pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    table = dict(pairs)
    if clashes := sorted({key for key, value in pairs if table[key] != value}):
        raise InputError(f"{some(clashes)} would have two different values in {name}. Correct the source.")
    return table


def _origins(entries: Iterable[Entry]) -> str:
    return some(dict.fromkeys(entry.origin or entry.utterance for entry in entries))


def _check(entries: Sequence[Entry]) -> None:
    """Every side has all that the others have, so that none is scored on nothing."""
    if not entries:
        raise InputError(
            "No recordings or transcripts were found. Give a folder of SPEAKER/SESSION/FILE, or a manifest."
        )
    if twice := [name for name, count in Counter(entry.utterance for entry in entries).items() if count > 1]:
        raise InputError(
            f"Several files or rows give the id {some(twice)}: "
            f"{_origins(entry for entry in entries if entry.utterance == twice[0])}. "
            f"Rename or remove all but one."
        )
    if empty := [entry for entry in entries if entry.origin and entry.text is None and entry.audio is None]:
        raise InputError(f"There is neither audio nor a transcript to use for {_origins(empty)}. Add one.")
    for what, other, missing in [
        ("transcript", "audio", [entry for entry in entries if entry.text is None]),
        ("audio", "text", [entry for entry in entries if entry.audio is None]),
    ]:
        if 0 < len(missing) < len(entries):
            raise InputError(
                f"There is no {what} for {_origins(missing)}, though the others have theirs. "
                f"Add what they lack, leave them out, or give prepare-data --only {other}."
            )
    genders = {entry.speaker for entry in entries if entry.gender}
    if genders and (ungendered := sorted({entry.speaker for entry in entries} - genders)):
        raise InputError(
            f"{some(ungendered)} would have no line in spk2gender, and the others would. "
            "Give a gender for every speaker, or for none."
        )


def _ctm_text(entries: Sequence[Entry]) -> str | None:
    """A line names its recording; or its utterance, where time alone would not say whose the word is."""
    if not any(entry.words for entry in entries):
        return None
    if untimed := [entry for entry in entries if entry.words is None and entry.text != ""]:
        log.warning(
            "No words.ctm is written, since some transcripts have no word times: %s", _origins(untimed)
        )
        return None
    speakers, by_utterance = defaultdict(set), set()
    for entry in entries:
        speakers[entry.recording].add(entry.speaker)
        _, first, last = entry.segment or ("", 0, -1)
        strays = entry.origin and any(
            start < first or start + length > last >= 0 for start, length, _ in entry.words or []
        )
        if strays or len(speakers[entry.recording]) > 1:
            by_utterance.add(entry.recording)
    lines = []
    for entry in entries:
        file, shift = " ".join(entry.call or (entry.recording, "1")), 0.0
        if entry.segment and entry.recording in by_utterance:
            file, shift = f"{entry.utterance} 1", entry.segment[1]
        for start, duration, word in entry.words or []:
            token = word.replace(";", "\\;")
            lines.append((file, start, f"{file} {start - shift:.4f} {duration:.4f} {token}\n"))
    return "".join(line for *_, line in sorted(lines, key=lambda line: line[:2]))


def _tables(entries: Sequence[Entry]) -> dict[str, str]:
    _check(entries)
    pairs: dict[str, list[tuple[str, object]]] = defaultdict(list)
    spoken = defaultdict(list)
    segmented = any(entry.segment for entry in entries)
    for entry in entries:
        spoken[entry.speaker].append(entry.utterance)
        recording, start, end = entry.segment or (entry.utterance, 0.0, -1.0)
        values = {
            "utt2spk": (entry.utterance, entry.speaker),
            "spk2gender": (entry.speaker, entry.gender),
            "wav.scp": (recording, entry.audio),
            "reco2file_and_channel": (recording, entry.call and " ".join(entry.call)),
            "segments": (entry.utterance, f"{recording} {start} {end}" if segmented else None),
            "text": (entry.utterance, entry.text and " ".join(entry.text.split())),
        }
        for name, pair in values.items():
            pairs[name] += [pair] if pair[1] is not None else []
    texts = {name: tables.table_text(_consistent(name, rows)) for name, rows in pairs.items() if rows}
    texts["spk2utt"] = tables.table_text(
        (speaker, *sorted(utterances)) for speaker, utterances in spoken.items()
    )
    return texts | ({"words.ctm": ctm} if (ctm := _ctm_text(entries)) else {})


@contextlib.contextmanager
def new_data_dir(output: Path, stage: str, sources: Sequence[Path]) -> Iterator[Path]:
    """A folder to fill, which then takes the output's place."""
    store.check_writable(output, sources, folder=True)
    if (output / store.RECORD).exists():
        record = store.find_record(output)
        if record is None or record.details.get("hashes") != _hashes(output):
            raise InputError(
                f"{output} has been edited since it was made, and would be replaced. "
                "Remove it, or choose another output."
            )
    with store.scratch_beside(output) as scratch:
        (folder := scratch / "data").mkdir()
        yield folder
        hashes = _hashes(folder)
        store.commit(
            folder,
            output,
            store.Record("data", stage, {}, store.fingerprint(hashes), {}, [], [], {"hashes": hashes}),
        )


def _hashes(folder: Path) -> dict[str, str]:
    files = [*folder.glob("*"), *folder.glob("protocol/*")]
    return {
        str(path.relative_to(folder)): store.file_hash(path)
        for path in files
        if path.is_file() and path.name != store.RECORD
    }


def write_texts(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def write_entries(folder: Path, entries: Sequence[Entry]) -> dict[str, str]:
    """Write the tables, and return each utterance's side."""
    write_texts(folder, _tables(entries))
    data = read_data_dir(folder)
    sides = dict(data.utterances.select("utterance", "side").iter_rows())
    for label in {label for entry in entries for label in entry.labels}:
        pairs = [(sides[entry.utterance], entry.labels[label]) for entry in entries if label in entry.labels]
        write_texts(folder, {f"side2{label}": tables.table_text(_consistent(f"side2{label}", pairs))})
    log.info("%d sides of %d speakers", len(data.speakers), len(set(data.speakers.values())))
    return sides
