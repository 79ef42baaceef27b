"""Trial lists and score files: Kaldi's, VoxCeleb's, SpeechBrain's, NIST's, and any with a header."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.arrays import Array, blocks
from sv_tools.errors import InputError, some
from sv_tools.formats import store, tables
from sv_tools.formats.layouts import column_name
from sv_tools.formats.trial_columns import LABELS, columns_of
from sv_tools.memory import require_memory

log = logging.getLogger(__name__)


def _is_label(column: pl.Expr) -> pl.Expr:
    return column.str.to_lowercase().is_in(list(LABELS))


def _read(
    path: Path, value: str, convert: Callable[[pl.DataFrame], pl.DataFrame], conditions: Sequence[str] = ()
) -> pl.DataFrame:
    require_memory(
        2.0 * path.stat().st_size, f"Reading {path}", "Ask for more (--mem), or divide the trials."
    )
    columns = columns_of(path, value)
    model, side, given = (pl.col(str(place)) for place in (columns.model, columns.side, columns.value))
    faulty = model.is_null() | side.is_null() | given.is_null() | pl.col(str(columns.width)).is_not_null()
    if columns.spare_label is not None:
        faulty |= ~_is_label(pl.col(str(columns.spare_label))).fill_null(True)
    if columns.channel is not None:
        channel = pl.col(str(columns.channel)).str.to_lowercase()
        faulty |= channel.is_null()
        side = pl.when(channel == "a").then(side).otherwise(side + ":" + channel)
    wanted = {
        f"by {name}": pl.col(str(columns.conditions[column_name(name)]))
        .fill_null("unknown")
        .cast(pl.Categorical)
        for name in conditions
        if column_name(name) in columns.conditions
    }
    problem = f"expected the fields 'model side {value}'. For other layouts, add a header that names them."
    if columns.layout.header:
        problem = "expected the fields that the header names. Correct the line."
    frames = []
    for block in tables.field_blocks(path, columns.layout, columns.width + 1):
        if block.is_empty():
            continue
        tables.refuse(path, block.filter(faulty), problem)
        ids = {"model": model.cast(pl.Categorical), "side": side.cast(pl.Categorical)}
        frames.append(convert(block.select("line", **ids, **{value: given}, **wanted)))
    if not frames:
        raise InputError(f"{path} is empty. It needs one 'model side {value}' line a trial.")
    return _without_repeats(path, pl.concat(frames, rechunk=True), value)


def _keys_of(*frames: pl.DataFrame) -> list[Array]:
    """For each frame, one small number for each (model, side). All categorical columns share one
    numbering."""
    models, sides = ([frame[name].to_physical().to_numpy() for frame in frames] for name in ("model", "side"))
    model_count, side_count = (
        max(int(ids.max(initial=0)) for ids in column) + 1 for column in (models, sides)
    )
    kind = np.uint32 if model_count * side_count < 1 << 32 else np.int64
    keys = [np.multiply(numbers, side_count, dtype=kind) for numbers in models]
    return [np.add(key, side, out=key) for key, side in zip(keys, sides, strict=True)]


def _sort(keys: Array) -> Array:
    """Sort in place, and return the order. A plain sort is several times quicker than argsort, so where they
    fit, the places ride in the keys' low bits."""
    place_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + place_bits > 63:
        keys[:] = keys[order := np.argsort(keys)]
        return order
    order = np.left_shift(keys, place_bits, dtype=np.int64)
    for part in blocks(len(keys), 1 << 16):
        order[part] |= np.arange(part.start, part.stop)
    order.sort()
    np.right_shift(order, place_bits, out=keys, casting="unsafe")
    order &= (1 << place_bits) - 1
    return order


def count_repeats(frame: pl.DataFrame) -> int:
    (keys,) = _keys_of(frame)
    keys.sort()
    return int(np.count_nonzero(keys[1:] == keys[:-1]))


def _without_repeats(path: Path, frame: pl.DataFrame, value: str) -> pl.DataFrame:
    if not (repeats := count_repeats(frame)):
        return frame
    frame = frame.unique(["model", "side", value], keep="first", maintain_order=True)
    conflicts = frame.filter(~pl.struct("model", "side").is_first_distinct())
    tables.refuse(
        path, conflicts, f"'{{model}} {{side}}' is also on an earlier line, with another {value}. Keep one."
    )
    log.warning("%s repeats %d lines; each trial counts once.", path, repeats)
    return frame


def key_conditions(path: Path) -> list[str]:
    """The columns of a trial list that can divide its trials. With no header they are `c1`, `c2`, ..."""
    return list(columns_of(path, "target").conditions)


def read_trials(path: Path, conditions: Sequence[str] = ()) -> pl.DataFrame:
    """Rows of line, model, side and target, and `by NAME` for each of `conditions` that the file has."""

    def convert(block: pl.DataFrame) -> pl.DataFrame:
        typed = block["target"].unique()
        unknown = typed.filter(~typed.str.to_lowercase().is_in(list(LABELS))).implode()
        if len(unknown[0]):
            tables.refuse(
                path,
                block.filter(pl.col("target").is_in(unknown)),
                "'{target}' is neither target nor nontarget. Correct it.",
            )
        return block.with_columns(
            pl.any_horizontal(
                False, *(pl.col("target") == label for label in typed if LABELS[label.lower()])
            ).alias("target")
        )

    return _read(path, "target", convert, conditions)


def _sorted_text(trials: pl.DataFrame, values: pl.Series, decimals: int | None = None) -> str:
    """Lines in order of model and side. Sorting their ranks is several times quicker than sorting text."""
    frame = trials.select(pl.col("model", "side").cast(pl.Categorical)).with_columns(value=values)
    model, side = (
        lookup(column, {name: rank for rank, name in enumerate(sorted(column.unique()))}, 0)
        for column in (frame["model"], frame["side"])
    )
    return tables.frame_text(
        frame[_sort(model * (side.max() + 1) + side)] if frame.height else frame, decimals
    )


def trials_text(trials: pl.DataFrame) -> str:
    return _sorted_text(trials, pl.Series(["nontarget", "target"]).gather(trials["target"].cast(pl.UInt8)))


@dataclass(frozen=True)
class Scores:
    """A score file, with what its record says of the amount of speech in each model and side (0: empty)."""

    path: Path
    frame: pl.DataFrame  # model, side, score
    # Under `model` and `side`, by id; and under `sides`, each model's number of enrolment sides.
    amounts: dict[str, dict[str, float]] = field(default_factory=dict)

    def rows_for(self, trials: pl.DataFrame) -> Array | slice:
        """The row that scores each trial, joined by id."""
        wanted, keys = _keys_of(trials, self.frame)
        if np.array_equal(wanted, keys):
            return slice(None)
        order, asked, rows = _sort(keys), _sort(wanted), np.empty(len(wanted), np.int64)
        if np.array_equal(wanted, keys):
            rows[asked] = order
            return rows
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        rows[asked] = np.where(keys[places] == wanted, order[places], -1)
        if (missing := rows < 0).any():
            examples = some(
                " ".join(row) for row in trials.filter(missing).head(3).select("model", "side").iter_rows()
            )
            remedy = (
                "Are its columns 'model side score'? If not, add a header."
                if missing.all()
                else "Score them, or remove them from the trials."
            )
            raise InputError(
                f"{self.path} has no score for {missing.sum()} of {len(wanted)} trials, such as "
                f"{examples}. {remedy}"
            )
        if len(keys) > len(wanted):
            log.warning(
                "%s has %d scores that are not for these trials; they are not used.",
                self.path,
                len(keys) - len(wanted),
            )
        return rows

    def for_trials(self, trials: pl.DataFrame) -> Array:
        return self.frame["score"].to_numpy()[self.rows_for(trials)]

    def amounts_for(self, trials: pl.DataFrame, column: str) -> Array:
        return lookup(trials[column], self.amounts.get(column, {}), 1.0)


def lookup(column: pl.Series, table: dict[str, float] | dict[str, int], default: float) -> Array:
    """Each id's value in a table."""
    ids = column.cast(pl.Categorical)
    distinct = ids.unique()
    numbers = distinct.to_physical().to_numpy()
    values = np.full(int(numbers.max(initial=0)) + 1, default)
    values[numbers] = [table.get(name, default) for name in distinct]
    return np.asarray(values[ids.to_physical().to_numpy()])


def read_scores(path: Path) -> Scores:
    frame = _read(path, "score", lambda block: tables.with_numbers(path, block, "score")).drop("line")
    record = store.find_record(path)
    return Scores(path, frame, record.details.get("amounts", {}) if record else {})


def scores_text(trials: pl.DataFrame, scores: Array | pl.Series) -> str:
    return _sorted_text(trials, pl.Series(scores).cast(pl.Float64), 7)
