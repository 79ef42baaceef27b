"""Kaldi's calling convention for job runners: [OPTIONS] [JOB=1:N] LOG COMMAND..."""

import os
import re
import shlex
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sv_tools.errors import InputError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
ALLOCATION_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS")
_OPERATORS = frozenset(["|", ">", ">>", "<", "&&", "||", ";", "2>&1"])
_JOB_RANGE = re.compile(r"(?P<name>\w+)=(?P<first>\d+)(?::(?P<last>\d+))?")
# A word that cannot be an option's value, as `gpu=1` and `-5` can.
_OPTION_OR_RANGE = re.compile(r"-\D.*|JOB=\d+|\w+=\d+:\d+")
# The options of sbatch that need no value. They tell `--exclusive LOG COMMAND` from `--mem 4G LOG COMMAND`.
_SWITCHES = frozenset(
    """--contiguous --exclusive --get-user-env --hold --ignore-pbs --nice --no-kill --no-requeue --overcommit
    --oversubscribe --parsable --propagate --quiet --reboot --requeue --spread-job --test-only --use-min-nodes
    --verbose --wait -H -O -Q -W -k -s -v""".split()
)
_TAIL_BYTES = 4096


class Option(NamedTuple):
    name: str  # with its dashes
    value: str | None

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        return f"{self.name}={self.value}" if self.name.startswith("--") else self.name + self.value


class Ending(NamedTuple):
    """How a job ended."""

    code: int
    cause: str = ""

    @classmethod
    def of_status(cls, status: int) -> Ending:
        """From a process's exit status: −n if signal n ended it, or 128 + n if a shell stood between."""
        number = -status if status < 0 else status - 128
        if number not in signal.valid_signals():
            return cls(status)
        hint = ", perhaps for want of memory" if number == signal.SIGKILL else ""
        return cls(128 + number, f"killed by signal {number}{hint}")

    def __str__(self) -> str:
        return f"# Ended (code {self.code}): {self.cause}" if self.cause else f"# Ended (code {self.code})"


STOPPED = Ending(1, "stopped, because its runner was interrupted")


def _take_option(words: list[str]) -> Option:
    """Remove an option and its value from the front of three or more words."""
    word = words.pop(0)
    if word.startswith("--") and "=" in word:
        name, _, value = word.partition("=")
        return Option(name, value)
    if not word.startswith("--") and len(word) > 2:
        return Option(word[:2], word[2:])
    if _OPTION_OR_RANGE.fullmatch(words[0]):
        return Option(word, None)
    if word in _SWITCHES and not _OPTION_OR_RANGE.fullmatch(words[1]):
        return Option(word, None)  # the next word is the log
    return Option(word, words.pop(0))


@dataclass(frozen=True)
class JobArray:
    options: Sequence[Option]  # in the order given
    name: str  # what stands for a job's number: JOB
    numbers: range
    log: Path
    words: Sequence[str]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> JobArray:
        options, name, numbers, words = [], "JOB", range(1, 2), list(arguments)
        while len(words) > 2:
            if found := _JOB_RANGE.fullmatch(words[0]):
                name = found["name"]
                numbers = range(int(found["first"]), int(found["last"] or found["first"]) + 1)
                del words[0]
            elif words[0].startswith("-"):
                options.append(_take_option(words))
            else:
                break
        if (
            len(words) < 2
            or not numbers
            or _OPTION_OR_RANGE.fullmatch(words[0])
            or (len(numbers) > 1 and name not in Path(words[0]).name)
        ):
            raise InputError(
                "Expected [OPTION [VALUE]]... JOB=1:N LOG COMMAND..., with N from 1 and JOB in the log's "
                "file name."
            )
        return cls(options, name, numbers, Path(words[0]), words[1:])

    def count(self, *synonyms: str) -> int | None:
        """The last value given to an option that takes a whole number."""
        given = [option for option in self.options if option.name in synonyms]
        if not given:
            return None
        name, text = given[-1].name, given[-1].value or ""
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f"{name} is '{text}', but it needs a whole number from 1.")
        return int(text)

    def script(self, number: int, threads: int) -> str:
        """A job's command, for bash. As in Kaldi, a word such as | or > keeps its meaning."""
        words = [
            word if word in _OPERATORS else shlex.quote(word.replace(self.name, str(number)))
            for word in self.words
        ]
        variables = " ".join(f"{variable}={threads}" for variable in THREAD_VARIABLES)
        return f"export {variables}; set -o pipefail; {' '.join(words)}"

    def log_of(self, number: int) -> Path:
        return self.log.with_name(self.log.name.replace(self.name, str(number)))

    def empty_logs(self) -> None:
        """So that no earlier run's log passes for that of a job that has yet to start."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        for number in self.numbers:
            self.log_of(number).write_bytes(b"")

    def log_tail(self, number: int) -> str:
        try:
            with self.log_of(number).open("rb") as log:
                log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                return log.read().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def end_log(self, number: int, ending: Ending) -> None:
        tail = self.log_tail(number)
        with self.log_of(number).open("a", encoding="utf-8") as log:
            if tail and not tail.endswith("\n"):
                log.write("\n")
            log.write(f"{ending}\n")

    def check(self, endings: Mapping[int, Ending]) -> None:
        """Raise an error if any job failed."""
        if failed := sorted(number for number, ending in endings.items() if ending.code):
            cause = endings[failed[0]].cause
            raise InputError(
                f"{len(failed)} of {len(self.numbers)} jobs failed, first job {failed[0]}"
                f"{f': {cause}' if cause else ''}. See {self.log_of(failed[0])}."
            )
