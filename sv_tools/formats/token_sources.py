"""A corpus's tokens, read whole or a part at a time.

Lines may come in any order. So one pass deals them into a file for each part, and memory then depends on the
size of a part and not on that of the corpus.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from sv_tools.errors import InputError
from sv_tools.formats import labels, store, tables
from sv_tools.formats.ctm import ctm_blocks
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.tokens import to_tokens, with_segments
from sv_tools.formats.transcripts import transcript_name
from sv_tools.tokens.streams import Tokens

TOKENS_A_PART = 200_000
_BYTES_A_WORD, _BYTES_A_LABEL = 5, 30


@dataclass(frozen=True)
class TokenSource:
    blocks: Callable[[], Iterator[pl.DataFrame]]  # of rows with a `file`; the first block is empty
    build: Callable[[pl.DataFrame, list[str]], Tokens]  # these sides' tokens, from all their rows
    # Each `file` that a row may name, with a `side` and a `group` that must stay together.
    files: pl.DataFrame
    size: float  # roughly, in tokens

    @cached_property
    def sides(self) -> list[str]:
        return self.files["side"].unique().sort().to_list()

    def whole(self) -> Tokens:
        return self.build(pl.concat(self.blocks()), self.sides)

    @cached_property
    def _placed(self) -> pl.DataFrame:
        groups = self.files["group"].n_unique()
        count = min(int(self.size / TOKENS_A_PART) + 1, groups)
        return self.files.with_columns(
            part=(pl.col("group").rank("dense").cast(pl.Int64) - 1) * count // groups
        )

    @cached_property
    def parts(self) -> list[list[str]]:
        """Each part's sides."""
        sides = self._placed.group_by("part").agg(pl.col("side").unique().sort())
        return sides.sort("part")["side"].to_list()

    def deal(self, folder: Path) -> bool:
        """Write each part's rows to the folder. Returns whether all rows have times."""
        known = self._placed.select(pl.col("file").hash(), "part").sort("file", maintain_order=True)
        blocks, timed = self.blocks(), True
        empty = next(blocks)
        for number in range(len(self.parts)):
            _write(folder / f"{number}.rows", "wb", empty)
        for block in blocks:
            timed &= "start" not in block or not block["start"].null_count()
            # Rows that belong nowhere land in some part, whose `build` refuses them.
            places = known["file"].search_sorted(block["file"].hash()).clip(upper_bound=known.height - 1)
            placed = block.with_columns(known["part"].gather(places))
            for (number,), rows in placed.partition_by("part", as_dict=True, include_key=False).items():
                _write(folder / f"{number}.rows", "ab", rows)
        return timed

    def part(self, folder: Path, number: int, timed: bool) -> Tokens:
        frames = []
        with (folder / f"{number}.rows").open("rb") as file:
            while length := int.from_bytes(file.read(8)):
                frames.append(pl.read_ipc_stream(file.read(length)))
        rows = pl.concat(frames, rechunk=True)
        return self.build(rows if timed else _untimed(rows), self.parts[number])


def _write(path: Path, mode: str, rows: pl.DataFrame) -> None:
    rows.write_ipc_stream(content := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
    with path.open(mode) as file:
        file.writelines([content.tell().to_bytes(8), content.getbuffer()])


def _untimed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(start=pl.lit(None, pl.Float64))


def label_source(
    data: DataDir, source: str = "words.ctm", phones: bool = False, tier: str | None = None
) -> TokenSource:
    """A data directory's CTM, MLF or label files. A row may name an utterance, a recording or a call."""
    place = data.require(source, "tokens")
    paths, calls = labels.token_files(place), {name: call for name, (call, _) in data.channels.items()}
    grouped = data.utterances.with_columns(group=pl.col("recording").replace(calls))
    return TokenSource(
        lambda: labels.token_blocks(paths, phones, tier),
        lambda rows, sides: to_tokens(with_segments(data.only(sides), rows, place), sides, words=not phones),
        pl.concat(grouped.select("side", "group", file=name) for name in ("group", "recording", "utterance")),
        sum(path.stat().st_size for path in paths) / _BYTES_A_LABEL,
    )


def _text_source(data: DataDir) -> TokenSource:
    def build(lines: pl.DataFrame, sides: list[str]) -> Tokens:
        utterances = data.only(sides).transcripts(lines.rename({"file": "utterance"}))
        rows = labels.text_rows(utterances.select("text", file="side"))
        return to_tokens(rows.rename({"file": "side"}), sides, words=True)

    return TokenSource(
        lambda: (
            block.rename({"utterance": "file"})
            for block in tables.keyed_line_blocks(data.path / "text", "utterance", "text")
        ),
        build,
        data.utterances.select("side", group="side", file="utterance"),
        (data.path / "text").stat().st_size / _BYTES_A_WORD,
    )


def _stored_source(path: Path, timed: bool) -> TokenSource:
    has_times = store.read_record(path, "tokens").details["timed"]
    if timed and not has_times:
        raise InputError(f"{path} has no times, and these patterns need them. Use a CTM or TextGrid source.")
    names = (path / "sides").read_text(encoding="utf-8").split()
    return TokenSource(
        lambda: ctm_blocks(path / "tokens.ctm"),
        lambda rows, sides: to_tokens(
            (rows if has_times else _untimed(rows)).rename({"file": "side"}), sides, words=False
        ),
        pl.DataFrame({"side": names, "group": names, "file": names}),
        (path / "tokens.ctm").stat().st_size / _BYTES_A_LABEL,
    )


def token_source(path: Path, timed: bool = False) -> TokenSource:
    """A stage's stored tokens, or a data directory's words."""
    if (path / store.RECORD).exists() and not (path / "utt2spk").exists():
        return _stored_source(path, timed)
    data = read_data_dir(path)
    match transcript_name(path, timed):
        case "text":
            return _text_source(data)
        case "words.ctm":
            return label_source(data)
    raise InputError(
        f"{path} has no {'words.ctm' if timed else 'text or words.ctm'}. "
        "Add it, or run word-decode on the audio."
    )
