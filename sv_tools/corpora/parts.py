"""Writing parts of data directories as one, with all their files. Ids may change on the way."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sv_tools.arrays import Array
from sv_tools.errors import InputError, some
from sv_tools.formats import store, tables
from sv_tools.formats.datadir import SESSIONS_UNKNOWN, SOME_GENDERS, SOME_SESSIONS, DataDir, read_data_dir
from sv_tools.formats.dense import embeddings_file, read_foreign
from sv_tools.formats.tokens import read_label_rows

log = logging.getLogger(__name__)

LISTS = ("trials", "enroll", "enrolls")
_INPUTS = ("wav.scp", "text", "words.ctm", "feats.scp", "embeddings.scp", "embeddings.npz")
_STRUCTURE = ("utt2spk", "spk2utt", "segments", "reco2file_and_channel", SESSIONS_UNKNOWN, store.RECORD)
_LABELS_OF_ALL = ("spk2gender", SOME_GENDERS, "side2session", SOME_SESSIONS)
_WRITTEN_APART = (*_STRUCTURE, *LISTS, *_LABELS_OF_ALL, "embeddings.scp", "NOTE")
_KEYS = {  # what a table's lines are keyed by, from its name; the first match counts
    "wav.scp": "recording",
    "reco2*": "recording",
    "cmvn.scp": "speaker",
    "spk2*": "speaker",
    "spk_*.scp": "speaker",
    "side2*": "side",
    "text": "utterance",
    "utt2*": "utterance",
    "*.scp": "utterance",
}


@dataclass(frozen=True)
class Part:
    """Some utterances of a data directory, and the names that they are to have."""

    data: DataDir
    utterances: pl.DataFrame  # rows of data.utterances
    prefix: str = ""  # for the ids of utterances and recordings
    # What becomes a recording. `side` keeps each side's id; `utterance` makes each a side.
    unit: str = "recording"
    speakers: Mapping[str, str] = field(default_factory=dict)  # new names, for those that get one
    session_prefix: str = ""
    is_unlabelled: bool = False  # then each side becomes a speaker of its own

    @cached_property
    def renamed(self) -> pl.DataFrame:
        """The utterances, with new_utterance, new_recording and new_speaker."""
        own_speaker = f"unlabelled-{self.prefix}" + pl.col("side")
        return self.utterances.with_columns(
            new_utterance=self.prefix + pl.col("utterance"),
            new_recording=self.prefix + pl.col(self.unit),
            new_speaker=own_speaker if self.is_unlabelled else pl.col("speaker").replace(self.speakers),
        )

    @cached_property
    def calls(self) -> pl.DataFrame:
        """Rows of new_recording, call and track, as for reco2file_and_channel."""
        rows = [
            (new, self.prefix + call[0] if new == self.prefix + old else new, call[1])
            for old, new in self.renamed.select("recording", "new_recording").unique().iter_rows()
            if (call := self.data.channels.get(old))
        ]
        return pl.DataFrame(rows, dict.fromkeys(["new_recording", "call", "track"], pl.String), orient="row")

    @cached_property
    def ids(self) -> set[str]:
        """Those that must not also name something in another part."""
        columns = (self.renamed["new_utterance"], self.renamed["new_recording"], self.calls["call"])
        return set(pl.concat(columns))

    @cached_property
    def genders(self) -> dict[str, str]:
        """New speaker -> gender."""
        known = self.data.known_genders
        pairs = self.renamed.select("speaker", "new_speaker").unique().sort("speaker").iter_rows()
        return {new: known[old] for old, new in pairs if old in known}


def apart_from(part: Part, others: Sequence[Part], prefix: str) -> Part:
    """The part, with its ids prefixed if any of them is taken."""
    while any(part.ids & other.ids for other in others):
        part = replace(part, prefix=prefix + part.prefix)
    return part


def _pairs(table: Mapping[str, str]) -> pl.DataFrame:
    return pl.DataFrame(
        {"key": list(table), "value": list(table.values())}, {"key": pl.String, "value": pl.String}
    )


def _write_table(path: Path, frames: Sequence[pl.DataFrame]) -> None:
    """From rows of key and value. A key that several parts hold must have one value."""
    rows = pl.concat(frames).unique().sort("key")
    if clashes := rows.filter(~pl.col("key").is_first_distinct())["key"].unique().sort().to_list():
        raise InputError(
            f"{some(clashes)} would have two different values in {path.name}. Correct one of the sources. If "
            "one id names different things in them, rename them with combine-data --prefixes."
        )
    if rows.height:
        lines = rows.select(pl.concat_str("key", "value", separator=" ").str.strip_chars_end())
        path.write_text(tables.frame_text(lines), encoding="utf-8")


def _write_structure(folder: Path, parts: Sequence[Part]) -> list[pl.DataFrame]:
    """Write which utterances make each side. Returns each part's `renamed`, with new_side."""

    def write(name: str, frames: Sequence[pl.DataFrame], key: str, *values: str) -> None:
        value = pl.concat_str(values, separator=" ")
        _write_table(folder / name, [frame.select(key=key, value=value) for frame in frames])

    renamed = [part.renamed for part in parts]
    write("utt2spk", renamed, "new_utterance", "new_speaker")
    if any(part.data.has("segments") for part in parts):
        write("segments", renamed, "new_utterance", "new_recording", "start", "end")
    write("reco2file_and_channel", [part.calls for part in parts], "new_recording", "call", "track")
    utterances = read_data_dir(folder).utterances
    spoken = utterances.group_by("speaker").agg(pl.col("utterance").sort().str.join(" "))
    write("spk2utt", [spoken], "speaker", "utterance")
    sides = utterances.select(new_utterance="utterance", new_side="side")
    return [frame.join(sides, on="new_utterance", maintain_order="left") for frame in renamed]


def _key_of(name: str) -> str | None:
    is_copy = not name.removesuffix(".scp").replace("-", "_").isidentifier()  # such as utt2spk.bak
    return None if is_copy else next((key for glob, key in _KEYS.items() if Path(name).match(glob)), None)


def _table(part: Part, name: str) -> pl.DataFrame:
    """A source's table as rows of key and value."""
    data = part.data
    if name == "wav.scp":
        return _pairs(data.audio)
    if name == "side2session":
        return _pairs(data.labels("session")).with_columns(value=part.session_prefix + pl.col("value"))
    if name.startswith("side2"):
        return _pairs(data.labels(name.removeprefix("side2")))
    if name == "text" and not data.has("text"):
        words = read_label_rows(data).sort("start", maintain_order=True)
        said = words.group_by("utterance").agg(pl.col("token").str.join(" "))
        return data.utterances.join(said, on="utterance", how="left").select(
            key="utterance", value=pl.col("token").fill_null("")
        )
    key, value = _key_of(name) or "key", "text" if name == "text" else "value"
    return tables.read_keyed_lines(data.path / name, key, value).select(key=key, value=value)


def _copied_table(part: Part, placed: pl.DataFrame, name: str) -> pl.DataFrame:
    key = _key_of(name)
    ids = placed.select(key=key, new=f"new_{key}").unique()
    rows = ids.join(_table(part, name), on="key", how="left")
    missing = rows.filter(pl.col("value").is_null())["key"].sort().to_list()
    if missing and name in _INPUTS:
        raise InputError(f"{part.data.path / name} has no line for {some(missing)}. Add one for each.")
    return rows.drop_nulls().select(key="new", value="value")


def _copied_ctm(part: Part, placed: pl.DataFrame, name: str) -> pl.DataFrame:
    """A line names its utterance if it did before, and otherwise its call or recording."""
    places = placed.join(part.calls, on="new_recording", how="left").select(
        "utterance", "new_utterance", "new_recording", "call", "track", begin="start"
    )
    rows = read_label_rows(part.data, name).join(places, on="utterance", maintain_order="left")
    is_relative = (pl.col("file") == pl.col("utterance")) & (
        pl.col("new_utterance") != pl.col("new_recording")
    )
    return rows.select(
        file=pl.when(is_relative).then("new_utterance").otherwise(pl.coalesce("call", "new_recording")),
        channel=pl.when(~is_relative).then("track").fill_null("1"),
        start=(pl.col("start") - is_relative * pl.col("begin")).round(6),
        duration="duration",
        token=pl.col("token").str.replace_all(";", r"\;", literal=True),
    )


def _write_ctm(path: Path, holders: Sequence[tuple[Part, pl.DataFrame]]) -> None:
    frames, written = [], pl.Series([], dtype=pl.String)
    for part, placed in holders:  # an utterance that two parts hold is written once
        fresh = placed.filter(~pl.col("new_utterance").is_in(written.implode()))
        frames.append(_copied_ctm(part, fresh, path.name))
        written = pl.concat([written, fresh["new_utterance"]])
    rows = pl.concat(frames).sort("file", "channel", "start", maintain_order=True)
    path.write_text(tables.frame_text(rows), encoding="utf-8")


def _write_embeddings(folder: Path, parts: Sequence[Part], placed: Sequence[pl.DataFrame]) -> None:
    """A script file if all the sources are such, and otherwise the vectors themselves."""
    paths = [path for part in parts if (path := embeddings_file(part.data))]
    are_scripts, frames = all(path.suffix == ".scp" for path in paths), []
    vectors: dict[str, Array] = {}
    for part, frame, path in zip(parts, placed, paths, strict=True):
        source: Mapping[str, Any] = (
            dict(_table(part, path.name).iter_rows()) if are_scripts else read_foreign(path)
        )
        # A side's vector stands for all of its utterances, so it cannot serve for some of them.
        sizes = part.data.utterances.group_by("side").len()
        is_whole = (pl.len().over("new_side") == pl.col("len")) & pl.col("side").is_in(list(source))
        ids = frame.join(sizes, on="side").select(
            old=pl.when(is_whole).then("side").otherwise("utterance"),
            new=pl.when(is_whole).then("new_side").otherwise("new_utterance"),
        )
        if missing := sorted(set(ids["old"]) - source.keys()):
            raise InputError(f"{path} has no vector for {some(missing)}. Compute them, or remove the file.")
        chosen = {new: source[old] for old, new in ids.iter_rows()}
        frames += [_pairs(chosen)] if are_scripts else []
        vectors |= {} if are_scripts else chosen
    if are_scripts:
        _write_table(folder / "embeddings.scp", frames)
    elif len({vector.shape for vector in vectors.values()}) > 1:
        raise InputError(f"The vectors in {some(dict.fromkeys(paths))} differ in length. Use one extractor.")
    else:
        names = sorted(vectors)
        np.savez(folder / "embeddings.npz", ids=np.array(names), vectors=[vectors[name] for name in names])


def _holds(data: DataDir) -> set[str]:
    """The names of its files, and of those that can be made from them."""
    names = {path.name for path in data.path.glob("[!.]*") if path.is_file()}
    names |= {"text"} if "words.ctm" in names else set()
    return {"embeddings.scp" if name == "embeddings.npz" else name for name in names}


def _names_to_write(parts: Sequence[Part]) -> set[str]:
    """A label may be partial. An input that only some sides had would leave the others scored on nothing."""
    held = {part.data.path: _holds(part.data) for part in parts}
    names, common = set.union(*held.values()), set.intersection(*held.values())
    if names.intersection(_INPUTS) and not common.intersection(_INPUTS):
        raise InputError(
            f"{some(held)} have no kind of input in common. Give all of them audio, transcripts, "
            "features or embeddings."
        )
    if not any(part.data.has("text") for part in parts):
        names.discard("text")
    for name in sorted(names - common):
        if name == "text" or name.endswith((".scp", ".ctm")):
            lacking = [path for path in held if name not in held[path]]
            log.warning("%s is left out, since there is none in %s.", name, some(lacking))
            names.remove(name)
    return names


def _write_genders(folder: Path, parts: Sequence[Part], speakers: Collection[str]) -> None:
    known = {speaker for part in parts for speaker in part.genders}
    name = "spk2gender" if len(known) == len(speakers) else SOME_GENDERS
    _write_table(folder / name, [_pairs(part.genders) for part in parts])


def _write_sessions(folder: Path, parts: Sequence[Part], placed: Sequence[pl.DataFrame]) -> None:
    """The result states its sessions only if every source did."""
    are_stated = all(part.data.states_sessions for part in parts)
    if any(
        part.data.has("side2session") or part.data.has(SOME_SESSIONS) or part.unit != "recording"
        for part in parts
    ):
        frames = [
            _copied_table(part, frame, "side2session") for part, frame in zip(parts, placed, strict=True)
        ]
        _write_table(folder / ("side2session" if are_stated else SOME_SESSIONS), frames)
    if not are_stated and read_data_dir(folder).states_sessions:
        (folder / SESSIONS_UNKNOWN).write_text("Some recordings may be pieces of one session.\n")


def require_own_output(output: Path, command: str) -> None:
    """Another command's data must not be replaced, as when the output is forgotten and a source is last."""
    record = store.find_record(output) if output.is_dir() else None
    if record and record.stage != command:
        raise InputError(f"{output} was made by {record.stage}. Name a new folder as the output.")


def write_parts(folder: Path, parts: Sequence[Part]) -> list[pl.DataFrame]:
    """Write all but the lists of trials and enrolments.

    Returns each part's utterances, with new_utterance, new_recording, new_speaker and new_side.
    """
    names = _names_to_write(parts)
    placed, unknown = _write_structure(folder, parts), []
    for name in sorted(names.difference(_WRITTEN_APART)):
        holders = [pair for pair in zip(parts, placed, strict=True) if name in _holds(pair[0].data)]
        if name.endswith(".ctm"):
            _write_ctm(folder / name, holders)
        elif _key_of(name):
            _write_table(folder / name, [_copied_table(part, frame, name) for part, frame in holders])
        elif not name.endswith(".ark"):  # which a script file still points to
            unknown.append(name)
    if unknown:
        log.info("Not copied, since they are not tables of a data directory: %s", some(unknown))
    if "embeddings.scp" in names:
        _write_embeddings(folder, parts, placed)
    data = read_data_dir(folder)
    _write_genders(folder, parts, speakers := set(data.speakers.values()))
    _write_sessions(folder, parts, placed)
    notes = [tables.read_text(part.data.path / "NOTE").strip() for part in parts if part.data.has("NOTE")]
    if notes:
        (folder / "NOTE").write_text("\n".join(dict.fromkeys(notes)) + "\n", encoding="utf-8")
    log.info("%d sides of %d speakers", len(data.speakers), len(speakers))
    return placed
