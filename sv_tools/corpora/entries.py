"""Utterances from any source, written out as a data directory."""

import contextlib
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.formats import store, tables
from sv_tools.formats.datadir import read_data_dir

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

    @property
    def recording(self) -> str:
        return self.segment[0] if self.segment else self.utterance


def as_id(name: str) -> str:
    """A name as one field that no reader takes for a separator or a comment."""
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


def _tables(entries: Sequence[Entry]) -> dict[str, str]:
    if not entries:
        raise InputError(
            "No recordings or transcripts were found. Give a folder of SPEAKER/SESSION/FILE, or a manifest."
        )
    if twice := [name for name, count in Counter(entry.utterance for entry in entries).items() if count > 1]:
        raise InputError(f"Several files or rows give the id {some(twice)}. Rename or remove all but one.")
    pairs: dict[str, list[tuple[str, object]]] = defaultdict(list)
    spoken, timed = defaultdict(list), []
    segmented, transcribed = any(e.segment for e in entries), any(e.text is not None for e in entries)
    for entry in entries:
        spoken[entry.speaker].append(entry.utterance)
        recording, start, end = entry.segment or (entry.utterance, 0.0, -1.0)
        values = {
            "utt2spk": (entry.utterance, entry.speaker),
            "spk2gender": (entry.speaker, entry.gender),
            "wav.scp": (recording, entry.audio),
            "reco2file_and_channel": (recording, entry.call and " ".join(entry.call)),
            "segments": (entry.utterance, f"{recording} {start} {end}" if segmented else None),
            "text": (entry.utterance, " ".join((entry.text or "").split()) if transcribed else None),
        }
        for name, pair in values.items():
            pairs[name] += [pair] if pair[1] is not None else []
        file = " ".join(entry.call or (recording, "1"))
        timed += [
            (file, begin, f"{file} {begin:.4f} {length:.4f} {word.replace(';', chr(92) + ';')}\n")
            for begin, length, word in entry.words or []
        ]
    for name, keys in [("wav.scp", {e.recording for e in entries}), ("spk2gender", set(spoken))]:
        if pairs[name] and (missing := sorted(keys - {key for key, _ in pairs[name]})):
            raise InputError(
                f"{some(missing)} would have no line in {name}, and the others would. "
                "Add what they lack, or leave them out."
            )
    for what, missing in [
        ("transcript", [e.utterance for e in entries if transcribed and e.text is None]),
        ("word times", [e.utterance for e in entries if timed and e.words is None]),
    ]:
        if missing:
            log.warning("%d utterances have no %s, and count as empty: %s", len(missing), what, some(missing))
    texts = {name: tables.table_text(_consistent(name, own)) for name, own in pairs.items() if own}
    texts["spk2utt"] = tables.table_text((speaker, *sorted(own)) for speaker, own in spoken.items())
    return texts | (
        {"words.ctm": "".join(line for *_, line in sorted(timed, key=lambda row: row[:2]))} if timed else {}
    )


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
        # A side with no session given is a session of its own.
        pairs = [
            (sides[e.utterance], e.labels.get(label, e.recording))
            for e in entries
            if label in e.labels or label == "session"
        ]
        write_texts(folder, {f"side2{label}": tables.table_text(_consistent(f"side2{label}", pairs))})
    log.info("%d sides of %d speakers", len(data.speakers), len(set(data.speakers.values())))
    return sides
