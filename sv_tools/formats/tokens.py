"""Between the rows of token files and token streams: placing them in sides, and writing CTM."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.arrays import Array, offsets_of
from sv_tools.errors import InputError, some
from sv_tools.formats import labels, tables
from sv_tools.formats.case_files import CaseFiles
from sv_tools.formats.channels import channel_number
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.words import words_of
from sv_tools.tokens.streams import END, START, Tokens

NOT_WORDS = ("<eps>", "<sil>", "[silence]", "sil", "sp")  # what aligners put between words


def _numbered(column: pl.Series) -> tuple[list[str], pl.Series]:
    vocabulary = column.unique().sort()
    return vocabulary.to_list(), column.cast(pl.Enum(vocabulary)).to_physical().cast(pl.Int64)


def to_tokens(rows: pl.DataFrame, sides: Sequence[str], *, words: bool) -> Tokens:
    """From a reader's rows with a `side` column. Words are normalised; one that splits shares out its
    time."""
    timed = rows["start"].null_count() == 0
    rows = rows.with_columns(pl.col("side").cast(pl.Enum(sides)).to_physical())
    rows = rows.sort(["side", "start", "duration"] if timed else ["side"], maintain_order=True)
    vocabulary, numbered = _numbered(rows["token"])
    typed, ids = numbered.to_numpy(), numbered.to_numpy()
    marks = np.array([item.lower() in (START, END) for item in vocabulary], bool)
    stretch = rows["stretch"].to_numpy() + np.cumsum(marks[typed])
    source = np.arange(len(ids))
    share: Array | float = 1.0
    place: Array | int = 0
    if words:
        silent = NOT_WORDS if timed else NOT_WORDS[:3]
        found = words_of("" if item.lower() in (START, END, *silent) else item for item in vocabulary)
        sizes = found.list.len().to_numpy().astype(int)
        vocabulary, flat = _numbered(found.explode().drop_nulls())
        source = np.repeat(source, sizes[typed])
        place = np.arange(len(source)) - offsets_of(sizes[typed])[source]
        ids, share = flat.to_numpy()[offsets_of(sizes)[typed[source]] + place], 1 / sizes[typed[source]]
    else:
        source = source[~marks[typed]]
        ids = ids[source]
    side = rows["side"].to_numpy().astype(np.int64)[source]
    opens = (np.diff(side, prepend=-1) != 0) | (np.diff(stretch[source], prepend=-1) != 0)
    offsets = offsets_of(np.bincount(side, minlength=len(sides)))
    if not timed:
        return Tokens(list(sides), offsets, vocabulary, ids, opens)
    durations = rows["duration"].to_numpy()[source] * share
    tokens = Tokens(
        list(sides),
        offsets,
        vocabulary,
        ids,
        opens,
        rows["start"].to_numpy()[source] + place * durations,
        durations,
    )
    return tokens.opened_at_pauses() if words else tokens


def _recordings(data: DataDir, rows: pl.DataFrame, source: Path) -> pl.DataFrame:
    """The rows with their `recording`, and with times from its start."""

    pairs = set(rows.select("file", "channel").unique().iter_rows())

    def channel(name: str, from_zero: bool = False) -> object:
        return name if (number := channel_number(name, from_zero=from_zero)) is None else number

    calls = {(file, channel(name)): recording for recording, (file, name) in data.channels.items()}
    recordings = set(data.utterances["recording"])
    places: list[tuple[object, ...]] = []
    utterances: dict[str, tuple[object, ...]] = {}
    for file, name in sorted(pairs):
        from_zero = (file, "0") in pairs or data.channels_count_from_zero
        if (recording := calls.get((file, channel(name, from_zero)), file)) in recordings:
            places.append((file, name, recording, 0.0))
            continue
        utterances = utterances or {
            row[0]: row[1:] for row in data.utterances.select("utterance", "recording", "start").iter_rows()
        }
        if file not in utterances:
            raise InputError(
                f"{source} has tokens for '{file}', channel {name}, which is no recording or "
                f"utterance of {data.path}. Remove them, or add it to reco2file_and_channel."
            )
        places.append((file, name, *utterances[file]))
    table = pl.DataFrame(
        places,
        {"file": pl.String, "channel": pl.String, "recording": pl.String, "shift": pl.Float64},
        orient="row",
    )
    if mixed := table.filter(table.select("file", "recording").is_duplicated())["file"].unique().to_list():
        raise InputError(
            f"{source} has several channels for {some(mixed)}. "
            "Say which recording each is in reco2file_and_channel."
        )
    return rows.join(table, on=["file", "channel"], maintain_order="left").with_columns(
        pl.col("start") + pl.col("shift")
    )


def with_segments(data: DataDir, rows: pl.DataFrame, source: Path) -> pl.DataFrame:
    """The rows with the `utterance` and `side` that they lie in. Tokens outside all segments are no one's."""
    rows, segments = _recordings(data, rows, source), data.utterances
    if rows["start"].null_count():
        by = "utterance" if rows["file"].is_in(segments["utterance"].implode()).all() else "recording"
        shared = segments.filter(
            pl.col("side").n_unique().over(by) > 1, pl.col(by).is_in(rows["file"].unique().implode())
        )
        if shared.height:
            raise InputError(
                f"{source} has tokens with no times for {some(shared[by].unique().sort())}, in which several "
                "people speak. Give a file for each utterance, or let prepare-data make the sides."
            )
        owners = segments.select("side", file=by, utterance="utterance").unique(
            "file", keep="first", maintain_order=True
        )
        owned = rows.join(owners.with_row_index("order"), on="file", maintain_order="left")
        return owned.with_columns(stretch=pl.col("stretch") + pl.col("order")).sort(
            "order", maintain_order=True
        )
    by_utterance = rows["file"].is_in(segments["utterance"].implode())
    known = (
        rows.filter(by_utterance)
        .with_columns(utterance="file")
        .join(segments.select("utterance", "side"), on="utterance", maintain_order="left")
    )
    end = pl.when(pl.col("end") < 0).then(float("inf")).otherwise("end")
    # Of overlapping segments, the one begun last takes the token; failing that, the one that reaches
    # furthest.
    spans = segments.sort("start", "end").select("recording", "utterance", "side", begin="start", end=end)
    furthest = pl.when(pl.col("end") == pl.col("end").cum_max())
    spans = spans.with_columns(
        furthest.then(name).forward_fill().over("recording").alias(f"outer_{name}")
        for name in ("utterance", "side", "end")
    )
    middles = (
        rows.filter(~by_utterance)
        .with_columns(middle=pl.col("start") + pl.col("duration") / 2)
        .sort("middle", maintain_order=True)
    )
    placed = middles.join_asof(
        spans, left_on="middle", right_on="begin", by="recording", check_sortedness=False
    )
    inner = pl.when(pl.col("middle") <= pl.col("end"))
    placed = placed.filter(pl.col("middle") <= pl.col("outer_end"))
    placed = placed.with_columns(
        inner.then(name).otherwise(f"outer_{name}").alias(name) for name in ("utterance", "side")
    )
    return pl.concat([known, placed.select(known.columns)])


def read_label_rows(
    data: DataDir, source: str = "words.ctm", phones: bool = False, tier: str | None = None
) -> pl.DataFrame:
    path = data.require(source, "tokens")
    blocks = labels.token_blocks(labels.token_files(path), phones, tier)
    return with_segments(data, pl.concat(blocks), path)


def one_side(path: Path, channel: str | None = None) -> pl.DataFrame:
    """The rows of a file that holds one speaker's tokens."""
    return CaseFiles.of([path], channel).rows


def ctm_text(tokens: Tokens) -> str:
    """A side is a file with channel 1, and `<s>` opens each stretch. Untimed tokens get times of zero."""
    order = np.repeat(np.arange(len(tokens.ids)), 1 + tokens.opens)
    is_mark = np.append(order[1:] == order[:-1], False)[: len(order)]
    starts, durations = (
        np.zeros(len(order)) if times is None else times[order] for times in (tokens.starts, tokens.durations)
    )
    columns = {
        "side": pl.Series(tokens.sides, dtype=pl.String).gather(tokens.side_of_token[order]),
        "channel": np.ones(len(order), int),
        "start": starts.round(4),  # far quicker to write than a fixed number of decimals
        "duration": np.where(is_mark, 0, durations).round(4),
        "token": pl.Series([*(word.replace(";", r"\;") for word in tokens.vocabulary), START]).gather(
            np.where(is_mark, len(tokens.vocabulary), tokens.ids[order])
        ),
    }
    return tables.frame_text(pl.DataFrame(columns))
