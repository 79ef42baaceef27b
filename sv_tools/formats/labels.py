"""Token files: CTM, Praat TextGrid, HTK labels and master label files, and plain text.

Each reader gives rows of `file`, `channel`, `start`, `duration` (null where there are no times), `token`,
and `stretch`, which changes from one utterance to the next.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import polars as pl

from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.markup import typed_turns
from sv_tools.formats.turns import speakers_of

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
SUFFIXES = frozenset({".txt", ".ctm", ".textgrid", ".lab", ".rec", ".mlf"})
_ROUNDING = 0.05  # some recognisers give a token with no length a few frames below zero
_HTK_SECOND = 1e7
Row = tuple[str, str, float | None, float | None, str, int]


def _frame(rows: Iterable[Row]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), SCHEMA, orient="row")


def ctm_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """Confidences and `;tags` are ignored, and of NIST's alternatives the first is taken."""
    mark, alternatives, in_later = pl.col("4").str.to_uppercase(), False, False
    state = pl.when(mark == "<ALT>").then(True).when(mark.is_in(["<ALT_BEGIN>", "<ALT_END>"])).then(False)
    for rows in tables.field_blocks(path, 5):
        short = rows.filter(pl.col("4").is_null())
        tables.refuse(path, short, "expected 'file channel start duration token', as in CTM.")
        alternatives |= (rows["2"] == "*").any()
        if alternatives and rows.height:
            later = rows.select(state.forward_fill().fill_null(in_later)).to_series()
            rows, in_later = rows.filter(~later, state.is_null(), mark != "@"), later[-1]
        yield _ctm_rows(path, rows)


def _ctm_rows(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.rename({"0": "file", "1": "channel", "2": "start", "3": "duration", "4": "token"})
    rows = tables.with_numbers(path, rows, "start", "duration")
    tables.refuse(
        path, rows.filter(pl.col("duration") < -_ROUNDING), "the duration {duration} is negative. Correct it."
    )
    rows = rows.with_columns(pl.col("duration").clip(0))
    if rows["token"].str.contains(";", literal=True).any():
        rows = rows.with_columns(
            pl.col("token").str.replace(r"([^\\]);.*", "$1").str.replace_all(r"\;", ";", literal=True)
        )
    return rows.select(*list(SCHEMA)[:-1], stretch=pl.lit(0, pl.UInt32))


def read_textgrid(path: Path, phones: bool, tier: str | None) -> pl.DataFrame:
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", "rename")
    except OSError:
        raise
    except Exception as error:  # the parser lets through whatever a damaged file provokes
        raise InputError(
            f"{path} is not a whole TextGrid ({error!r}). Save it from Praat as a text file."
        ) from error
    names = [own.name for own in grid.tiers if own.tierType == "IntervalTier"]
    wanted = re.escape(tier) + "$" if tier else r".*(phon|segment)" if phones else r".*(word|ort)"
    matching = [name for name in names if re.match(wanted, name, re.IGNORECASE)] or ([] if tier else names)
    if len(matching) != 1:
        raise InputError(
            f"{path} has the interval tiers {names}, and it is not clear which to read. "
            "Give read-tokens --tier, or keep one."
        )
    rows: list[Row] = []
    for start, end, label in grid.getTier(matching[0]).entries:
        step = (end - start) / max(len(label.split()), 1)
        rows += [
            (path.stem, "1", start + place * step, step, word, 0) for place, word in enumerate(label.split())
        ]
    return _frame(rows)


def read_htk(path: Path) -> pl.DataFrame:
    """A label file or a master label file. A label in context, `a-b+c`, is read as `b`."""
    lines = tables.read_text(path).splitlines()
    master = bool(lines) and lines[0].strip() == "#!MLF!#"
    name, skipping = None if master else path.stem, False
    rows: list[Row] = []
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        if name is None:
            if not re.fullmatch(r'"[^"]+"', line.strip()):
                raise InputError(
                    f"{path}, line {number}: expected a file name in quotes. "
                    "Labels kept in other files must be written out here."
                )
            name, skipping = PurePosixPath(line.strip()[1:-1]).stem, False
        elif fields == ["."] and master:
            name = None
        elif skipping or fields == ["///"]:
            skipping = True
        else:
            timed = len(fields) > 2 and all(re.fullmatch(r"[0-9]{1,18}", time) for time in fields[:2])
            # Aligners keep plain text in .lab files.
            if not timed and not master and not re.fullmatch(r"[\d.,e+-]+", fields[0]):
                rows += [(name, "1", None, None, word, number * (len(fields) > 1)) for word in fields]
                continue
            if not timed and len(fields) > 2:
                raise InputError(
                    f"{path}, line {number}: expected 'start end label', with times in whole units of 100 ns."
                )
            start, end = (int(time) / _HTK_SECOND if timed else 0.0 for time in [*fields, "0"][:2])
            if end < start:
                raise InputError(f"{path}, line {number}: the label ends before it starts. Correct it.")
            label = fields[2 if timed else 0]
            label = found[1] if (found := re.match(r"[^-+]+-([^-+]+)\+", label)) else label
            rows.append((name, "1", start if timed else None, end - start if timed else None, label, 0))
    if master and name is not None:
        raise InputError(
            f"{path} ends inside the labels of '{name}': it is truncated. "
            "Each entry ends with a line of one full stop."
        )
    return _frame(rows)


def text_rows(lines: pl.DataFrame) -> pl.DataFrame:
    """From rows of `file` and `text`, each an utterance."""
    split = lines.with_row_index("stretch").with_columns(token=pl.col("text").str.extract_all(r"\S+"))
    nothing = pl.lit(None, pl.Float64)
    rows = split.select(
        "file", channel=pl.lit("1"), start=nothing, duration=nothing, token="token", stretch="stretch"
    )
    return rows.explode("token").drop_nulls("token")


def read_token_file(path: Path, phones: bool = False, tier: str | None = None) -> pl.DataFrame:
    match path.suffix.lower():
        case ".ctm":
            return pl.concat(ctm_blocks(path))
        case ".textgrid":
            return read_textgrid(path, phones, tier)
        case ".lab" | ".rec" | ".mlf":
            return read_htk(path)
        case ".txt":
            turns = typed_turns(tables.read_text(path).splitlines())
            if len(speakers := speakers_of(turns)) > 1:
                raise InputError(
                    f"{path} holds several speakers: {some(speakers)}. Keep one speaker's lines."
                )
            lines = pl.Series("text", [turn.text for turn in turns], pl.String)
            return text_rows(lines.to_frame().with_columns(file=pl.lit(path.stem)))
    raise InputError(
        f"{path}: tokens are read from files ending in {', '.join(sorted(SUFFIXES))}. Convert or rename it."
    )


def token_files(source: Path) -> list[Path]:
    """The file itself, or the token files below a folder."""
    if not source.is_dir():
        return [source]
    return sorted(path for path in source.rglob("*") if path.suffix.lower() in SUFFIXES)


def token_blocks(files: Iterable[Path], phones: bool, tier: str | None) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=SCHEMA)
    for path in files:
        yield from (
            ctm_blocks(path) if path.suffix.lower() == ".ctm" else [read_token_file(path, phones, tier)]
        )
