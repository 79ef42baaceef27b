"""run-front-end."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.formats.named_files import files_in_command
from sv_tools.options import option
from sv_tools.stages.contract import CorpusSize, Output, Run, Shard, Stage
from sv_tools.stages.read_vectors import embeddings_output

if TYPE_CHECKING:
    from sv_tools.stages.common.sample import Described, OneSide
    from sv_tools.tokens.streams import Tokens

_DATA_FILES = ("utt2spk", "spk2gender", "reco2file_and_channel", "text", "*.scp", "*.ctm", "*.npz", "side2*")
_VECTOR_FILES = ("vectors.npz", "vectors.scp", "vectors.ark")


@dataclass(frozen=True)
class RunFrontEnd(Stage):
    """Run a command of your own, which makes vectors, words or phones from a data directory."""

    name = "run-front-end"
    inputs = ("data",)
    makes = "vectors"
    optional_inputs: ClassVar = {"split": "The split whose background the command may fit on."}
    effort = 100

    command: str = option(
        "",
        "For bash. It reads $DATA, and perhaps $BACKGROUND, and writes vectors.{ark,scp,npz} or tokens.ctm "
        "in $OUTPUT.",
    )
    gives: str = option("vectors", "What the command makes.", among=("vectors", "words", "phones"))
    trained_on: Path | None = option(
        None, "A list of the speakers that its models have seen, for the leakage check."
    )

    @property
    def output_kind(self) -> str:
        return "vectors" if self.gives == "vectors" else "tokens"

    def files_read(self) -> tuple[str, ...]:
        return (*_DATA_FILES, "background") if self.takes("split") else _DATA_FILES

    def content(self) -> dict[str, Any]:
        """With the scripts and models that the command names."""
        program = shutil.which(next(iter(self.command.split()), ""))
        files = [*files_in_command(self.command), *filter(None, [program])]
        return super().content() | {"files": [store.file_hash(Path(name)) for name in files]}

    def takes(self, role: str) -> bool:
        return role == "split" and re.search(r"\$\{?BACKGROUND\b", self.command) is not None

    def gigabytes(self, size: CorpusSize) -> float:
        return max(4, size.back_end_gigabytes)

    def _call(self, run: Run, made: Path) -> set[str]:
        """Returns the speakers that the command could fit on."""
        from sv_tools.formats import tables
        from sv_tools.formats.splits import Split

        if not self.command or self.takes("split") != ("split" in run.step.inputs):
            raise InputError(
                "run-front-end needs a --command, and a --split just when that reads $BACKGROUND."
            )
        variables = {"DATA": run["data"].absolute(), "OUTPUT": made}
        speakers = set(tables.read_items(self.trained_on)) if self.trained_on else set()
        if self.takes("split"):
            background = Split(run["split"]).background
            variables["BACKGROUND"] = run.scratch / "background"
            variables["BACKGROUND"].write_text(tables.table_text(background), encoding="utf-8")
            speakers.update(background.values())
        environment = os.environ | {name: str(path) for name, path in variables.items()}
        words = ["bash", "-e", "-o", "pipefail", "-c", self.command]
        if status := subprocess.run(words, env=environment, stdin=subprocess.DEVNULL).returncode:
            raise InputError(
                f"The command {shlex.quote(self.command)} failed with status {status}. Correct it."
            )
        return speakers

    def run(self, run: Run) -> Output:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.dense import read_embeddings
        from sv_tools.formats.token_sources import label_source
        from sv_tools.stages.common.token_shards import tokens_output, write_tokens

        (made := run.scratch / "made").mkdir()
        speakers, data = self._call(run, made), read_data_dir(run["data"])
        names = _VECTOR_FILES if self.gives == "vectors" else ("tokens.ctm",)
        if not (written := [made / name for name in names if (made / name).is_file()]):
            raise InputError(
                f"The command {shlex.quote(self.command)} must write {' or '.join(names)} in $OUTPUT."
            )
        link = {"method": store.fingerprint([self.content(), run.step.input_prints.get("split")])}
        if self.gives == "vectors":
            output = embeddings_output(run, read_embeddings(data, written[0]), **link)
        else:
            tokens = label_source(data, str(written[0]), self.gives == "phones").whole()
            shard = Shard(run.scratch, 0, write_tokens(tokens, run.scratch, 0))
            output = tokens_output(run, [shard], self.gives, [{"stage": self.name, self.gives: True, **link}])
        return replace(output, fitted_on=speakers)

    def one_side(self, side: OneSide) -> Described | Tokens:
        """A system folder may come from anyone, so it runs no command: the case brings the command's
        result."""
        if self.gives == "vectors":
            return side.sample.embedding(side.record.details["dimension"])
        return side.sample.tokens(words=self.gives == "words", timed=True)
