"""A corpus as folders: SPEAKER/SESSION/FILE, SPEAKER/FILE, or conversations whose files name the speakers."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sv_tools.corpora.entries import Entry, as_id
from sv_tools.corpora.recordings import Reading, RecordingFiles, is_anonymous
from sv_tools.errors import InputError, some
from sv_tools.formats.case_files import files_by_kind
from sv_tools.formats.file_kinds import kind_of, recording_name
from sv_tools.formats.texts import read_text

log = logging.getLogger(__name__)

_ABOUT_THE_CORPUS = re.compile(r"(?i)readme|licen[cs]e|copying|changelog")
_HOLD_MANY_RECORDINGS = (".ctm", ".mlf", ".rttm", ".stm")
type Place = tuple[str, ...]  # a recording's folders below the root, and its name


def _files_below(root: Path) -> Iterator[Path]:
    """Links to folders are followed, unless they lead back up. Hidden files are no part of a corpus."""

    def fail(error: OSError) -> None:
        raise error

    def shown(names: list[str]) -> list[str]:
        return sorted(name for name in names if not name.startswith((".", "__MACOSX", "~$")))

    for name, folders, files in os.walk(root, onerror=fail, followlinks=True):
        folder = Path(name)
        above = {path.resolve() for path in (folder, *folder.absolute().parents)}
        folders[:] = [inner for inner in shown(folders) if (folder / inner).resolve() not in above]
        yield from (folder / file for file in shown(files))


def _may_hold_several(path: Path) -> bool:
    """Whether its lines open with different names, which is far quicker to see than to parse them."""
    if path.suffix.lower() not in _HOLD_MANY_RECORDINGS:
        return False
    return len(set(re.findall(r"(?m)^ *(?:SPEAKER\s+)?([^\s;#]+)", read_text(path)))) > 1


def _recordings(
    root: Path, paths: Sequence[Path], reading: Reading
) -> Iterator[tuple[Place, RecordingFiles]]:
    grouped: dict[Place, list[Path]] = defaultdict(list)
    for path in paths:
        names = {recording_name(path)}
        if _may_hold_several(path) and len(held := reading.recordings_in(path)) > 1:
            names = set(held)
        for name in sorted(names):
            grouped[*path.parent.relative_to(root).parts, name].append(path)
    for place, of_recording in grouped.items():
        files = files_by_kind(of_recording)
        if "audio" not in files and "transcript" not in files:
            raise InputError(
                f"{of_recording[0]} marks the speakers of '{place[-1]}', which is not beside it. Add it, "
                f"or rename one."
            )
        if unused := [path for path in of_recording if path not in files.values()]:
            log.info(
                "%s is read, and not its other forms: %s",
                files["transcript"],
                some(path.name for path in unused),
            )
        yield (
            place,
            RecordingFiles(
                reading,
                as_id("-".join(place)),
                files.get("audio"),
                files.get("transcript"),
                files.get("marks"),
                name_in_files=place[-1],
            ),
        )


def _is_a_speakers(folder: str, recordings: Sequence[RecordingFiles]) -> bool:
    """Not if it holds only conversations between named people, none of whom it is named after."""
    return any(
        len(recording.conversation.speakers) < 2
        or recording.label_of(folder)
        or all(map(is_anonymous, recording.conversation.speakers))
        for recording in recordings
    )


def _speakers_entries(place: Place, recording: RecordingFiles) -> list[Entry]:
    conversation, label = recording.conversation, recording.label_of(place[0])
    if conversation.speakers and label is None:
        raise InputError(
            f"{conversation.source} holds several speakers: {conversation.listing()}. Which is {place[0]}? "
            "Give --who, or a manifest with a 'who' column. For a side of each, "
            "put the files at the top of the corpus."
        )
    entries = recording.entries_of_one(place[0], label)
    for entry in entries:
        entry.labels |= {"session": as_id("-".join(place[:2]))} if len(place) > 2 else {}
    return entries


def _entries(root: Path, paths: Sequence[Path], reading: Reading) -> list[Entry]:
    by_folder: dict[str | None, dict[Place, RecordingFiles]] = defaultdict(dict)
    for place, recording in _recordings(root, paths, reading):
        by_folder[place[0] if len(place) > 1 else None][place] = recording
    entries, nobodys = [], []
    for folder, recordings in by_folder.items():
        is_speaker = folder is not None and _is_a_speakers(folder, list(recordings.values()))
        for place in list(recordings):
            recording = recordings.pop(place)  # so that its turns do not stay in memory
            if is_speaker:
                entries += _speakers_entries(place, recording)
            elif recording.conversation.speakers:
                entries += recording.entries_of_all()
            else:
                nobodys.append(recording.audio or recording.transcript)
    if nobodys:
        raise InputError(
            f"Nothing says who speaks in {some(nobodys)}. Move each into a folder named after its speaker, "
            "or add an RTTM file or speaker labels. Move notes out of the corpus."
        )
    return entries


def from_tree(root: Path, reading: Reading) -> list[Entry]:
    """Files of one name in one folder, such as `a.wav` and `a.wav.txt`, are one recording."""
    paths: list[Path] = []
    left_out: list[Path] = []
    files = list(_files_below(root))
    has_folders = any(path.parent != root for path in files)
    for path in files:
        is_corpus = kind_of(path) in ("audio", "transcript", "marks") and not _ABOUT_THE_CORPUS.match(
            path.name
        )
        (paths if is_corpus else left_out).append(path)
    if has_folders:  # lists and notes lie beside the speakers' folders
        names = {
            recording_name(path) for path in paths if path.parent == root and kind_of(path) != "transcript"
        }
        notes = [
            path
            for path in paths
            if path.parent == root
            and path.suffix.lower() in (".txt", ".json", ".tsv", ".docx")
            and recording_name(path) not in names
        ]
        paths, left_out = [path for path in paths if path not in notes], left_out + notes
    if left_out:
        problem = (
            f"Left out, as not a speaker's audio or transcript in a form that is read: {some(left_out, 10)}. "
            "To use one, save it in the speaker's folder as WAV, .txt or .docx."
        )
        if not paths:
            raise InputError(problem)
        log.warning("%s", problem)
    log.info("Reading %d of the %d files in %s", len(paths), len(files), root)
    return _entries(root, paths, reading)


def from_conversations(path: Path, reading: Reading) -> list[Entry]:
    """One labelled transcript or RTTM file, with the recordings that lie beside it."""
    names = {recording_name(path), *reading.recordings_in(path)}
    beside = [
        other for other in sorted(path.parent.iterdir()) if recording_name(other) in names and other.is_file()
    ]
    wanted = {"audio", "transcript", "marks"} - {kind_of(path)}
    return _entries(path.parent, [path, *(other for other in beside if kind_of(other) in wanted)], reading)
