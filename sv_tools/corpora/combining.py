"""Joining data directories, and taking some of one."""

import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import polars as pl

from sv_tools.corpora.entries import as_id, new_data_dir, write_texts
from sv_tools.corpora.parts import LISTS, Part, require_own_output, write_parts
from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.splits import enrolments_text, read_enrolments
from sv_tools.formats.trials import read_trials, trials_text

log = logging.getLogger(__name__)


def _kept_lists(part: Part, placed: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The part's lists of trials and enrolments, without what names a side, utterance or model that is
    gone."""
    data, lists = part.data, {}
    names = {name: name for name in placed["utterance"]} | dict(placed.select("side", "new_side").iter_rows())
    kinds = ("side", "utterance", "speaker")
    gone = {name for kind in kinds for name in set(data.utterances[kind]) - set(placed[kind])}
    is_gone, renamed = pl.col("side").is_in(list(gone)), pl.col("side").replace(names)
    if data.has("enroll"):
        rows = read_enrolments(data.path / "enroll")
        lost = rows.filter(is_gone)["model"]
        lists["enroll"] = rows.filter(~pl.col("model").is_in(lost.implode())).select("model", renamed)
        gone |= set(lost)
    if data.has("enrolls"):
        rows = tables.read_keyed_lines(data.path / "enrolls", "side", "rest").select("side")
        lists["enrolls"] = rows.filter(~is_gone)
        before, after = (
            set(data.utterances.filter(pl.col("utterance").is_in(listed["side"].implode()))["speaker"])
            for listed in (rows, lists["enrolls"])
        )
        gone |= before - after
    if data.has("trials"):
        rows = read_trials(data.path / "trials").cast({pl.Categorical: pl.String})
        kept = rows.filter(~is_gone, ~pl.col("model").is_in(list(gone)))
        lists["trials"] = kept.select(pl.col("model").replace(names), renamed, "target")
    return lists


def _write_lists(folder: Path, parts: Sequence[Part], placed: Sequence[pl.DataFrame]) -> None:
    """A list is kept if every source has it, and no id has changed."""
    lists = [
        {} if part.prefix else _kept_lists(part, frame) for part, frame in zip(parts, placed, strict=True)
    ]
    kept = {
        name: pl.concat(held[name] for held in lists).unique()
        for name in LISTS
        if all(name in held for held in lists)
    }
    texts: dict[str, Callable[[pl.DataFrame], str]] = {
        "trials": trials_text,
        "enroll": enrolments_text,
        "enrolls": lambda rows: tables.table_text(rows.iter_rows()),
    }
    write_texts(folder, {name: texts[name](rows) for name, rows in kept.items() if rows.height})
    held = [part.data.path / name for part in parts for name in (*LISTS, "protocol") if part.data.has(name)]
    if left_out := [path for path in held if not (folder / path.name).exists()]:
        log.warning("Left out, since they do not describe the new data: %s", some(left_out))


def _write(parts: Sequence[Part], output: Path, command: str) -> None:
    require_own_output(output, command)
    with new_data_dir(output, command, [part.data.path for part in parts]) as folder:
        _write_lists(folder, parts, write_parts(folder, parts))


def combine_data(
    sources: Sequence[DataDir], prefixes: Sequence[str], same_speakers: bool, output: Path
) -> None:
    if len(sources) < 2:
        raise InputError("Give two or more data directories, and then the output.")
    if len(prefixes) not in (0, len(sources)) or any(name and as_id(name) != name for name in prefixes):
        raise InputError(
            f"--prefixes needs a plain word for each of the {len(sources)} directories, with commas between "
            "them, as in a-,b-."
        )
    parts = []
    for data, prefix in zip(sources, prefixes or [""] * len(sources), strict=True):
        speakers = {} if same_speakers else {name: prefix + name for name in data.speakers.values()}
        session_prefix = "" if same_speakers else prefix
        parts.append(Part(data, data.utterances, prefix, speakers=speakers, session_prefix=session_prefix))
    _write(parts, output, "combine-data")


def _listed(data: DataDir, path: Path, kinds: Collection[str]) -> pl.Expr:
    """Whether an utterance's id of one of these kinds begins a line of the file."""
    listed = tables.read_keyed_lines(path, "name", "rest", repeats=True)
    known = pl.concat(data.utterances[kind] for kind in kinds)
    unknown = listed.filter(~pl.col("name").is_in(known.implode()))
    if unknown.height == listed.height:
        raise InputError(f"{path} names no {' or '.join(kinds)} of {data.path}. Give one id a line.")
    if unknown.height:
        log.warning("%s names what is not in %s: %s", path, data.path, some(unknown["name"]))
    return pl.any_horizontal(pl.col(kind).is_in(listed["name"].implode()) for kind in kinds)


def _labelled(data: DataDir, wanted: str) -> pl.Expr:
    label, _, value = wanted.partition("=")
    labels = data.labels(label)
    if value not in labels.values():
        known = f"Its values: {some(sorted(set(labels.values())))}" if labels else ""
        raise InputError(
            f"No side of {data.path} has {wanted}. {known or 'Its labels: ' + some(data.label_names())}."
        )
    return pl.col("side").is_in([side for side, held in labels.items() if held == value])


def subset_data(
    data: DataDir,
    speakers: Path | None,
    sides: Path | None,
    labels: Sequence[str],
    without: bool,
    output: Path,
) -> None:
    conditions = [_labelled(data, wanted) for wanted in labels]
    conditions += [_listed(data, speakers, ["speaker"])] if speakers else []
    conditions += [_listed(data, sides, ["side", "utterance"])] if sides else []
    if not conditions:
        raise InputError("Say what to keep, with --speakers, --sides or --only.")
    kept = data.utterances.filter(pl.all_horizontal(conditions) != without)
    if kept.is_empty():
        raise InputError(f"Nothing of {data.path} would be left. Choose more.")
    # A side is named after its recording once the recording's other speakers are gone.
    is_alone = pl.col("speaker").n_unique().over("recording") == 1
    would_change = kept.select((is_alone & (pl.col("side") != pl.col("recording"))).any()).item()
    _write([Part(data, kept, unit="side" if would_change else "recording")], output, "subset-data")
