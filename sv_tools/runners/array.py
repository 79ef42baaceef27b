"""Kaldi's calling convention for job runners: [OPTIONS] [JOB=1:N] LOG COMMAND..."""

import re
import shlex
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sv_tools.errors import InputError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
ALLOCATION_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS")
_OPERATORS = frozenset(["|", ">", ">>", "<", "&&", "||", ";", "2>&1"])


@dataclass(frozen=True)
class JobArray:
    options: Mapping[str, str]
    name: str
    numbers: range
    log: Path
    words: Sequence[str]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "JobArray":
        options, name, numbers, rest = {}, "JOB", range(1, 2), list(arguments)
        while len(rest) > 2:
            if found := re.fullmatch(r"(\w+)=(\d+)(?::(\d+))?", rest[0]):
                name, numbers = found[1], range(int(found[2]), int(found[3] or found[2]) + 1)
                del rest[0]
            elif rest[0].startswith("--"):
                option, given, value = rest.pop(0)[2:].partition("=")
                options[option] = value if given else rest.pop(0)
            else:
                break
        if len(rest) < 2 or not numbers or (len(numbers) > 1 and name not in Path(rest[0]).name):
            raise InputError(
                "Expected [--OPTION VALUE]... JOB=1:N LOG COMMAND..., with JOB in the log's file name."
            )
        return cls(options, name, numbers, Path(rest[0]), rest[1:])

    def count(self, option: str, default: int) -> int:
        text = self.options.get(option, str(default))
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f"--{option} is '{text}', but it needs a whole number from 1.")
        return int(text)

    def log_of(self, number: int) -> Path:
        return self.log.with_name(self.log.name.replace(self.name, str(number)))

    def script(self, number: int) -> str:
        """A job's shell command. As in Kaldi, a word such as | or > keeps its meaning."""
        words = [
            word if word in _OPERATORS else shlex.quote(word.replace(self.name, str(number)))
            for word in self.words
        ]
        threads = " ".join(f"{variable}={self.count('num-threads', 1)}" for variable in THREAD_VARIABLES)
        return f"export {threads}; set -o pipefail; {' '.join(words)}"

    def end(self, number: int, status: int, cause: str = "") -> None:
        """Close a job's log with how it ended."""
        if not cause and (killer := -status if status < 0 else status - 128) in signal.valid_signals():
            cause = f"killed by signal {killer}" + ", perhaps for want of memory" * (killer == signal.SIGKILL)
        with self.log_of(number).open("a") as log:
            log.write(f"# Ended (code {status}){': ' * bool(cause)}{cause}\n")

    def fail(self, numbers: Sequence[int]) -> InputError:
        return InputError(
            f"{len(numbers)} of {len(self.numbers)} jobs failed, first job {numbers[0]}. "
            f"See {self.log_of(numbers[0])}."
        )
