"""read-tokens."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sv_tools.options import option
from sv_tools.stages.contract import Run, Sharded, SideStage

if TYPE_CHECKING:
    from sv_tools.stages.common.sample import OneSide
    from sv_tools.tokens.streams import Tokens


@dataclass(frozen=True)
class ReadTokens(SideStage):
    """Take words or phones from CTM, TextGrid or HTK files."""

    name = "read-tokens"
    inputs = ("data",)
    makes = "tokens"
    changed_in = ("0.3.0", 3)
    effort = 1

    source: str = option(
        "words.ctm", "A CTM, MLF or folder of TextGrid or label files, in the data directory."
    )
    phones: bool = option(False, "The tokens are phones: keep their case and punctuation.")
    tier: str | None = option(None, "The TextGrid tier; auto takes the one named for words or phones.")

    def files_read(self) -> tuple[str, ...]:
        return (self.source, "reco2file_and_channel")

    def run(self, run: Run) -> Sharded:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.token_sources import label_source
        from sv_tools.stages.common.token_shards import by_token_parts, tokens_output, write_tokens

        source = label_source(read_data_dir(run["data"]), self.source, self.phones, self.tier)
        chain = [{"stage": self.name, "phones": True}] if self.phones else []
        return by_token_parts(
            run, source, write_tokens, lambda shards: tokens_output(run, shards, "tokens", chain)
        )

    def one_side(self, side: OneSide) -> Tokens:
        return side.sample.tokens(words=not self.phones, timed=True)
