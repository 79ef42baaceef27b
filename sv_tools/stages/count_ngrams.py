"""count-ngrams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.options import option
from sv_tools.stages.contract import Output, Run, Shard, Sharded, SideStage

if TYPE_CHECKING:
    from sv_tools.arrays import Arrays
    from sv_tools.stages.common.sample import Described, OneSide
    from sv_tools.tokens.patterns import Pattern
    from sv_tools.tokens.streams import Tokens


def with_word_lists(tokens: Tokens, lists: Mapping[str, Any]) -> Tokens:
    """Apply the lists that count-ngrams keeps in its record, as hashes, since they may be of names."""
    from sv_tools.tokens.ngrams import masked

    dropped, kept = lists["drop_words"], lists["keep_words"]
    if dropped is None and kept is None:
        return tokens
    return masked(tokens, frozenset(dropped or ()), None if kept is None else frozenset(kept))


def as_counted(tokens: Tokens, details: Mapping[str, Any]) -> Tokens:
    """The tokens with the word lists and the stretches that a record of count-ngrams names."""
    tokens = with_word_lists(tokens, details)
    if details["stretches"] == "given":
        return tokens
    tokens = tokens.without_stretches()
    return tokens.opened_at_pauses() if details["stretches"] == "pauses" else tokens


@dataclass(frozen=True)
class CountNgrams(SideStage):
    """Count each side's n-grams and timing patterns."""

    name = "count-ngrams"
    inputs = ("tokens",)
    makes = "vectors"
    changed_in = ("0.3.0", 3)
    effort = 1
    threaded = True

    orders: tuple[int, ...] = option((1, 2), "N-gram orders.", low=1, high=10)
    patterns: tuple[str, ...] = option(
        (), "Further families of terms, such as word+duration; see docs/methods.md."
    )
    stretches: bool | None = option(
        None,
        "Count where utterances begin and end; auto does for phones and timing patterns, by their times.",
    )
    drop_words: Path | None = option(None, "A list of words, such as names, to replace by <other>.")
    keep_words: Path | None = option(None, "A list of words; all others are replaced by <other>.")

    def families(self) -> list[Pattern]:
        from sv_tools.tokens.patterns import patterns_of

        return patterns_of(self.orders, self.patterns)

    @property
    def needs_times(self) -> bool:
        from sv_tools.tokens.patterns import needs_times

        return needs_times(self.families())

    def files_read(self) -> tuple[str, ...]:
        return ("words.ctm" if self.needs_times else "text|words.ctm", "reco2file_and_channel")

    def details(self, source: Path) -> dict[str, Any]:
        """How the source's tokens are prepared. A line break tells of the typist, so only times end a
        stretch."""
        from sv_tools.formats.words import read_word_list
        from sv_tools.tokens.ngrams import hashed_list

        record = store.find_record(source)
        timed_phones = (
            record and record.details.get("timed") and any("phones" in link for link in record.chain)
        )
        if self.stretches or (self.stretches is None and timed_phones):
            stretches = "given"
        else:
            stretches = "pauses" if self.stretches is None and self.needs_times else "none"
        lists = {"drop_words": self.drop_words, "keep_words": self.keep_words}
        hashed = {name: path and hashed_list(read_word_list(path)) for name, path in lists.items()}
        return hashed | {"stretches": stretches}

    def run(self, run: Run) -> Sharded:
        import numpy as np

        from sv_tools.arrays import joined
        from sv_tools.formats import counts
        from sv_tools.formats.token_sources import token_source
        from sv_tools.stages.common.checks import warn_empty
        from sv_tools.stages.common.side_vectors import content_order
        from sv_tools.stages.common.token_shards import by_token_parts
        from sv_tools.tokens.ngrams import count_terms

        details = self.details(run["tokens"])

        def count(tokens: Tokens, folder: Path, number: int) -> Arrays:
            index = counts.write_part(
                folder, number, count_terms(self.families(), as_counted(tokens, details))
            )
            return index | {"sides": np.array(tokens.sides)}

        def merge(shards: Sequence[Shard]) -> Output:
            index = joined([shard.arrays for shard in shards])
            if not index["amounts"].any():
                raise InputError(
                    f"No side of {run['tokens']} has any tokens. Check the transcripts or the audio."
                )
            order, sizes = content_order(index), [shard.arrays["sizes"] for shard in shards]
            counts.merge_parts(
                [(shard.folder, shard.number) for shard in shards], sizes, order, run.folder, run.scratch
            )
            link = {name: value for name, value in self.content().items() if name != "stretches"}
            return Output(
                {name: index[name][order] for name in ("sides", "amounts", "digests")},
                details=details | warn_empty(index["sides"].tolist(), index["amounts"], "tokens"),
                chain=run.extended("tokens", **link),
            )

        return by_token_parts(run, token_source(run["tokens"], self.needs_times), count, merge)

    def one_side(self, side: OneSide) -> Described:
        from sv_tools.formats.vectors import counted
        from sv_tools.stages.common.sample import Described, MissingInputError
        from sv_tools.tokens.ngrams import count_terms

        tokens = side.latest.get("tokens") or side.sample.tokens(timed=self.needs_times)
        if self.needs_times and tokens.starts is None:
            raise MissingInputError("a transcript with times")
        tokens = as_counted(tokens, side.record.details)
        return Described(counted(tokens.sides, count_terms(self.families(), tokens)), tokens)
