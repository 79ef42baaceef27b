"""Corpora in their published layouts."""

import csv
import logging
import re
from collections import Counter, defaultdict
from pathlib import Path

import polars as pl

from sv_tools.corpora.entries import Entry, as_id, audio_location
from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.datadir import GENDERS
from sv_tools.formats.file_kinds import AUDIO_SUFFIXES
from sv_tools.formats.trials import read_trials, trials_text

log = logging.getLogger(__name__)

_VIDEOS_A_SPEAKER = 10


def _files(root: Path, pattern: str) -> list[Path]:
    if not (found := sorted(root.rglob(pattern))):
        raise InputError(
            f"There is no {pattern} below {root}. Give the folder that the corpus was unpacked in."
        )
    return found


def librispeech(root: Path) -> list[Entry]:
    """OpenSLR 12, or one of its subsets. An utterance is a side, and a chapter is a session."""
    table = next(
        (
            path
            for folder in (root, root.absolute().parent, root / "LibriSpeech")
            if (path := folder / "SPEAKERS.TXT").exists()
        ),
        None,
    )
    genders = (
        dict(re.findall(r"(?m)^(\d+)\s*\|\s*([MF])\s*\|", tables.read_text(table).upper())) if table else {}
    )
    entries = []
    for path in _files(root, "*.trans.txt"):
        speaker, chapter = path.parent.parent.name, path.parent.name
        for _, name, text in tables.read_keyed_lines(path, "utterance", "text").iter_rows():
            sound = audio_location(path.parent / f"{name}.flac")
            gender = GENDERS.get(genders.get(speaker, "").lower())
            entries.append(
                Entry(
                    f"librispeech-{speaker:0>4}-{name.partition('-')[2]}",
                    f"librispeech-{speaker:0>4}",
                    {"session": f"{speaker}-{chapter}"},
                    gender,
                    sound,
                    text=text,
                )
            )
    if untranscribed := sorted(
        {str(path.absolute()) for path in root.rglob("*.flac")} - {entry.audio or "" for entry in entries}
    ):
        raise InputError(f"No transcript lists {some(untranscribed)}. Unpack the corpus again.")
    return entries


def _spoken(word: str) -> str:
    """A word without ISIP's mark-up; empty if nothing was said."""
    word = re.sub(r"^\[laughter-(.*)\]$", r"\1", word.lower())
    word = re.sub(r"^\[(.*)/.*\]$", r"\1", word)  # [as said/as meant]
    if word in ("[laughter]", "[noise]", "[vocalized-noise]"):
        return word
    return re.sub(r"\[[^]]*\]|<[be]_aside>|[{}]|_\d$", "", word)


def _isip_lines(path: Path) -> list[tuple[str, float, float, list[str]]]:
    rows = []
    for number, name, rest in tables.read_keyed_lines(path, "utterance", "rest", repeats=True).iter_rows():
        try:
            start, end, *words = rest.split()
            rows.append(
                (
                    name.replace("-ms98-a", ""),
                    float(start),
                    float(end),
                    list(filter(None, map(_spoken, words))),
                )
            )
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: expected 'utterance start end words'. Unpack the transcripts again."
            ) from error
    return rows


def _ldc_rows(path: Path, width: int) -> list[list[str]]:
    rows = [
        [field.strip() for field in row]
        for row in csv.reader(tables.read_text(path).splitlines(), skipinitialspace=True)
    ]
    return [row for row in rows if len(row) >= width and row[0].isdecimal()]


def switchboard(root: Path, table_folder: Path) -> list[Entry]:
    """ISIP's transcripts (OpenSLR 5), with LDC's call_con_tab.csv and caller_tab.csv. Telephone numbers
    become line numbers."""
    genders = {row[0]: GENDERS.get(row[3].lower()) for row in _ldc_rows(table_folder / "caller_tab.csv", 4)}
    calls = {f"sw{row[0]}{row[1].upper()}": row for row in _ldc_rows(table_folder / "call_con_tab.csv", 6)}
    lines: dict[str, int] = {}
    entries, unknown = [], []
    for path in _files(root, "sw*-trans.text"):
        if (side := path.name.partition("-")[0]) not in calls:
            unknown.append(side)
            continue
        _, _, speaker, telephone, _, topic, *_ = calls[side]
        line = lines.setdefault(telephone or side, len(lines) + 1)
        labels = {
            "session": side[:-1],
            "channel": str(line),
            "topic": as_id(topic) if topic.isdecimal() else f"unknown-{side[:-1]}",
        }
        timed: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
        for name, start, end, words in _isip_lines(path.with_name(path.name.replace("-trans.", "-word."))):
            timed[name] += [(start, max(end - start, 0), word) for word in words]
        for name, start, end, words in _isip_lines(path):
            if any(word[0] != "[" for word in words) and end > start:
                entries.append(
                    Entry(
                        name,
                        speaker,
                        labels,
                        genders.get(speaker),
                        None,
                        (side[:-1], side[-1]),
                        (side, start, end),
                        " ".join(words),
                        timed[name],
                    )
                )
    if unknown:
        log.warning(
            "%d sides are not in call_con_tab.csv, so their speakers are unknown and they are left out: %s",
            len(unknown),
            some(unknown),
        )
    return entries


def voxceleb(root: Path, trial_list: Path) -> tuple[list[Entry], dict[str, str]]:
    """The trial list's files, and as background one file from each of ten videos of every other speaker."""
    trials = read_trials(trial_list).with_columns(pl.col("model", "side").cast(pl.String))
    named = set(trials["model"]) | set(trials["side"])
    # The lists name WAV files, but VoxCeleb 2 is published as M4A.
    listed = {name.rpartition(".")[0]: name for name in named}
    files = {
        listed.get("/".join(path.with_suffix("").parts[-3:]), "/".join(path.parts[-3:])): path
        for path in _files(root, "id*/*/*")
        if path.suffix.lower() in AUDIO_SUFFIXES
    }
    if missing := sorted(named - files.keys()):
        raise InputError(
            f"{trial_list} names {len(missing)} files that are not below {root}: {some(missing)}. "
            "Unpack them there."
        )
    tested = {name.split("/")[0] for name in named}
    taken: Counter[str] = Counter()
    entries = []
    for name, path in files.items():
        speaker, video, _ = name.split("/")
        if name in named or (
            speaker not in tested and not taken[f"{speaker}/{video}"] and taken[speaker] < _VIDEOS_A_SPEAKER
        ):
            taken.update([speaker, f"{speaker}/{video}"])
            entries.append(Entry(as_id(name), speaker, {"session": video}, audio=audio_location(path)))
    log.info(
        "Taking %d of %d files: those of the trials, and a sample of the others", len(entries), len(files)
    )
    return entries, {"protocol/trials": trials_text(trials)}


def asterisk(root: Path, prompts: Path) -> list[Entry]:
    """One voice of Asterisk's core sounds, with its `name: text` list. Remarks in brackets are not speech."""
    entries = {}
    listed = re.findall(r"(?m)^([\w/-]+):(.*)$", tables.read_text(prompts))
    for name, text in listed:
        spoken = re.sub(r"\(.*?\)|\[.*?\]|<.*?>", "", text)
        if (path := root / f"{name}.wav").exists() and spoken.strip() and not name.startswith("silence"):
            entries[name] = Entry(
                as_id(name), as_id(root.resolve().name), audio=audio_location(path), text=spoken
            )
    log.info("Taking the %d of %d prompts that have a recording and words", len(entries), len(listed))
    return list(entries.values())
