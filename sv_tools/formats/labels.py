"""Transcripts and label files as rows of tokens.

The columns are `file`, `channel`, `start`, `duration` (null where there are no times), `token`, and
`stretch`, which changes from one utterance to the next.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from sv_tools.errors import InputError, some
from sv_tools.formats.ctm import ctm_blocks
from sv_tools.formats.file_kinds import TRANSCRIPT_SUFFIXES, recording_name
from sv_tools.formats.transcript_files import read_transcript
from sv_tools.formats.turns import Turn, speakers_of

log = logging.getLogger(__name__)

SCHEMA = pl.Schema(
    {
        "file": pl.String(),
        "channel": pl.String(),
        "start": pl.Float64(),
        "duration": pl.Float64(),
        "token": pl.String(),
        "stretch": pl.UInt32(),
    }
)
LEAST_TIMED = 0.8  # the share of a transcript's words that must have times, for it to count as timed


def rows_of(turns: Sequence[Turn], name: str) -> pl.DataFrame:
    """`name` is the `file` of turns that give none. Timed words have no stretches but their pauses."""
    rows = []
    stretch = 0
    for turn in turns:
        stretch += not turn.words or turn.span is None
        file = turn.file or name
        rows += [
            (file, turn.channel, word.start, word.duration, word.text, stretch) for word in turn.all_words()
        ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def timed_rows(rows: pl.DataFrame) -> pl.DataFrame | None:
    """The rows that have times, if nearly all do. WhisperX, for one, gives none to numerals."""
    timed = rows.drop_nulls("start")
    return (
        timed.with_columns(stretch=pl.lit(0, pl.UInt32))
        if timed.height >= LEAST_TIMED * rows.height
        else None
    )


def text_rows(lines: pl.DataFrame) -> pl.DataFrame:
    """From rows of `file` and `text`, each an utterance."""
    # Splitting at one character is several times quicker than matching each word.
    tokens = pl.col("text").str.replace_all(r"[^\S ]", " ").str.split(" ")
    rows = lines.with_row_index("stretch").select("file", "stretch", token=tokens).explode("token")
    nothing = pl.lit(None, pl.Float64)
    return rows.filter(pl.col("token") != "").select(
        "file", channel=pl.lit("1"), start=nothing, duration=nothing, token="token", stretch="stretch"
    )


def read_token_file(path: Path, phones: bool = False, tier: str | None = None) -> pl.DataFrame:
    """The rows of a file with one speaker in each of its recordings and channels."""
    turns = read_transcript(path, phones, tier)
    first: dict[tuple[str | None, str], str | None] = {}
    for turn in turns:
        if first.setdefault((turn.file, turn.channel), turn.speaker) != turn.speaker or turn.new_voice:
            raise InputError(
                f"{path} holds several speakers ({some(speakers_of(turns)) or 'unnamed'}). "
                "Choose a tier with read-tokens --tier, or let prepare-data make a side for each speaker."
            )
    return rows_of(turns, recording_name(path))


def token_files(source: Path) -> list[Path]:
    """The file itself, or the token files below a folder."""
    if not source.is_dir():
        return [source]
    return sorted(path for path in source.rglob("*") if path.suffix.lower() in TRANSCRIPT_SUFFIXES)


def token_blocks(files: Iterable[Path], phones: bool, tier: str | None) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=SCHEMA)
    for path in files:
        if path.suffix.lower() == ".ctm":
            yield from ctm_blocks(path)
            continue
        rows = read_token_file(path, phones, tier)
        if (timed := timed_rows(rows)) is not None and timed.height < rows.height:
            log.warning("%s: %d tokens have no times, and are left out.", path, rows.height - timed.height)
        yield rows if timed is None else timed
