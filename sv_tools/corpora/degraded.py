"""Copying a data directory through degradations."""

import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from sv_tools import __version__
from sv_tools.arrays import digest
from sv_tools.corpora.copying import entries_of
from sv_tools.corpora.degradations import NAMES, Condition, kept_by_typist
from sv_tools.corpora.entries import Entry, new_data_dir, write_entries, write_texts
from sv_tools.errors import InputError, each_checked
from sv_tools.formats import store, tables
from sv_tools.formats.audio import Source, sample_rate_of, stream_audio
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.named_files import file_stamps, files_in_entry
from sv_tools.formats.recordings import recordings_of

log = logging.getLogger(__name__)

_ORIGIN = "degraded-from"  # a hash of the source and the request, so that asking again redoes nothing
_HIGHEST_RATE = 48000


def _write_degraded(source: Source, condition: Condition, seed: int, path: Path) -> None:
    rate = min(sample_rate_of(source), _HIGHEST_RATE)
    with stream_audio(source, rate) as (blocks, _, _):
        samples = np.concatenate([np.zeros(0, np.float32), *blocks]) / np.float32(32768)
    # Seeded by content, so that renaming a recording changes nothing.
    rng = np.random.default_rng([seed, digest(condition.name.encode(), samples[::61].tobytes())])
    with path.open("wb") as file:
        soundfile.write(file, condition.degrade(samples, rate, rng), rate, "PCM_16", format="FLAC")


def degraded_audio(
    sources: Mapping[str, Source], condition: Condition, seed: int, folder: Path, threads: int
) -> dict[str, Path]:
    """Recording -> its file, from the folder."""
    subfolder = Path("audio", re.sub(r"\W", "_", condition.name))
    (folder / subfolder).mkdir(parents=True, exist_ok=True)
    files = {name: subfolder / f"{number}.flac" for number, name in enumerate(sources)}
    with ThreadPoolExecutor(threads) as pool:
        try:
            jobs = [
                pool.submit(_write_degraded, sources[name], condition, seed, folder / files[name])
                for name in files
            ]
            list(each_checked(lambda job: job.result(), jobs))
        finally:
            pool.shutdown(cancel_futures=True)
    return files


def _tidied(entry: Entry) -> Entry:
    typed, timed = (entry.text or "").split(), entry.words or []
    return replace(
        entry,
        text=" ".join(itertools.compress(typed, kept_by_typist(typed))),
        words=entry.words and list(itertools.compress(timed, kept_by_typist([word for *_, word in timed]))),
    )


def _renamed(entry: Entry, suffix: str) -> Entry:
    return replace(
        entry,
        utterance=entry.utterance + suffix,
        call=entry.call and (entry.call[0] + suffix, entry.call[1]),
        segment=entry.segment and (entry.segment[0] + suffix, entry.segment[1], entry.segment[2]),
    )


def _parsed(data: DataDir, names: Sequence[str]) -> list[Condition]:
    conditions = list({condition.name: condition for condition in map(Condition.parse, names)}.values())
    if not conditions:
        raise InputError(f"No condition is given. Give --conditions, from: {', '.join(NAMES)}.")
    if data.has("side2degradation"):
        raise InputError(f"{data.path} is itself degraded. Start from its source, and join the steps with +.")
    for condition in conditions:
        if condition.audio_steps:
            data.require("wav.scp", f"the condition {condition.name}")
        if condition.tidies and not data.has("words.ctm"):
            data.require("text", f"the condition {condition.name}")
    return conditions


def origin_hash(data: DataDir, request: object) -> str:
    files = [path for path in [*data.path.glob("*"), *data.path.glob("protocol/*")] if path.is_file()]
    audio = (
        sorted({name for entry in data.audio.values() for name in files_in_entry(entry)})
        if data.has("wav.scp")
        else []
    )
    hashes = {str(path.relative_to(data.path)): store.file_hash(path) for path in files}
    return store.fingerprint([__version__, request, hashes, file_stamps(audio)])


def _note(data: DataDir, conditions: Sequence[Condition]) -> str:
    earlier = tables.read_text(data.path / "NOTE").strip() + " " if data.has("NOTE") else ""
    names = ", ".join(condition.name for condition in conditions)
    return (
        f"{earlier}DEGRADED copies ({names}): codecs are real; noise, rooms, filters and tidying are "
        "SIMULATED.\n"
    )


def degrade_data(
    source: Path,
    output: Path,
    names: Sequence[str],
    channel: str | None,
    seed: int,
    file_sessions: bool,
    threads: int,
) -> None:
    """With one condition, ids and any protocol stay. With several, each id ends in its condition."""
    data = read_data_dir(source)
    conditions = _parsed(data, names)
    if not file_sessions:
        data.require_sessions()
    origin = origin_hash(
        data, [[condition.name for condition in conditions], channel, seed, output.resolve()]
    )
    if store.find_record(output) and (output / _ORIGIN).exists() and (output / _ORIGIN).read_text() == origin:
        log.info("%s is up to date.", output)
        return
    kept = {name for name in ("wav.scp", "words.ctm") if data.has(name)}
    if data.has("text") or data.has("words.ctm"):
        kept.add("words")
    originals, entries = entries_of(data, data, str, kept), []
    with new_data_dir(output, "degrade-data", [source]) as folder:
        for condition in conditions:
            files = {}
            if condition.audio_steps:
                sources = {
                    data.recordings[recording.sides[0]]: recording.source
                    for recording in recordings_of(data, channel)
                }
                files = degraded_audio(sources, condition, seed, folder, threads)
            for entry, side in zip(originals, data.utterances["side"], strict=True):
                entry = replace(
                    _tidied(entry) if condition.tidies else entry,
                    audio=str(output.absolute() / files[entry.recording]) if files else entry.audio,
                    labels=entry.labels | {"degradation": condition.name, "original": side},
                )
                entries.append(_renamed(entry, f"-{condition.name}") if len(conditions) > 1 else entry)
        write_entries(folder, entries)
        protocol = source.glob("protocol/*") if len(conditions) == 1 else []
        texts = {f"protocol/{path.name}": tables.read_text(path) for path in protocol if path.is_file()}
        write_texts(folder, texts | {"NOTE": _note(data, conditions), _ORIGIN: origin})
