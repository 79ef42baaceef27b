"""Tokens a shard at a time, so that memory does not grow with the corpus."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from sv_tools.arrays import Arrays, joined
from sv_tools.formats.token_sources import TokenSource
from sv_tools.formats.tokens import ctm_text
from sv_tools.stages.common.checks import warn_empty
from sv_tools.stages.contract import Chain, Output, Run, Shard, Sharded
from sv_tools.tokens.streams import Tokens


def by_token_parts(
    run: Run,
    source: TokenSource,
    compute: Callable[[Tokens, Path, int], Arrays],
    merge: Callable[[Sequence[Shard]], Output],
) -> Sharded:
    """A shard for each part of the source."""
    deal = cache(lambda: source.deal(run.scratch))

    def compute_part(places: Sequence[int], folder: Path, number: int) -> Arrays:
        return compute(source.part(run.scratch, places[0], timed=deal()), folder, number)

    parts = range(len(source.parts))
    return Sharded(parts, run.step.fingerprint, compute_part, merge, items_a_shard=1, prepare=deal)


def write_tokens(tokens: Tokens, folder: Path, number: int) -> Arrays:
    (folder / f"tokens.{number}.ctm").write_text(ctm_text(tokens), encoding="utf-8")
    sizes = np.diff(tokens.offsets)
    return {"sides": np.array(tokens.sides), "sizes": sizes, "timed": np.array([tokens.starts is not None])}


def tokens_output(run: Run, shards: Sequence[Shard], what: str, chain: Chain) -> Output:
    """From shards that `write_tokens` made."""
    with (run.folder / "tokens.ctm").open("wb") as whole:
        whole.writelines((shard.folder / f"tokens.{shard.number}.ctm").read_bytes() for shard in shards)
    index = joined([shard.arrays for shard in shards])
    sides = index["sides"].tolist()
    return Output(
        texts={"sides": "".join(f"{side}\n" for side in sides)},
        details={"timed": bool(index["timed"].all()), **warn_empty(sides, index["sizes"], what)},
        chain=chain,
    )
