"""NIST's CTM: a line for each timed token. A file may hold a whole corpus, so it is read in blocks."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from sv_tools.formats import tables
from sv_tools.formats.turns import Turn, Word

_ROUNDING = 0.05  # some recognisers give a token with no length a few frames below zero


def ctm_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """Confidences and `;tags` are ignored, and of NIST's alternatives the first is taken."""
    mark, alternatives, in_later = pl.col("token").str.to_uppercase(), False, False
    state = pl.when(mark == "<ALT>").then(True).when(mark.is_in(["<ALT_BEGIN>", "<ALT_END>"])).then(False)
    for rows in tables.named_blocks(path, ("file", "channel", "start", "duration", "token"), more=True):
        alternatives |= (rows["start"] == "*").any()
        if alternatives and rows.height:
            later = rows.select(state.forward_fill().fill_null(in_later)).to_series()
            rows, in_later = rows.filter(~later, state.is_null(), mark != "@"), later[-1]
        yield _ctm_rows(path, rows)


def _ctm_rows(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    rows = tables.with_numbers(path, rows, "start", "duration")
    tables.refuse(
        path, rows.filter(pl.col("duration") < -_ROUNDING), "the duration {duration} is negative. Correct it."
    )
    rows = rows.with_columns(pl.col("duration").clip(0))
    if rows["token"].str.contains(";", literal=True).any():
        rows = rows.with_columns(
            pl.col("token").str.replace(r"([^\\]);.*", "$1").str.replace_all(r"\;", ";", literal=True)
        )
    return rows.select("file", "channel", "start", "duration", "token", stretch=pl.lit(0, pl.UInt32))


def read_turns(path: Path) -> list[Turn]:
    return [
        Turn(
            token, None, (start, start + duration), [Word(token, start, duration)], file=file, channel=channel
        )
        for block in ctm_blocks(path)
        for file, channel, start, duration, token, _ in block.iter_rows()
    ]
