"""Submitting a job array to Slurm. Nothing is assumed about the site: other options go to sbatch."""

import math
import os
import re
import shlex
import shutil
import subprocess
from typing import NamedTuple

from sv_tools.errors import InputError
from sv_tools.runners.array import JobArray, Option

_THREADS = ("--num-threads", "--cpus-per-task", "-c")
_TRANSLATED = (*_THREADS, "--max-jobs-run", "--mem", "--mem-per-cpu")
_RESERVED = "--array -a --output -o --error -e --open-mode --quiet -Q --test-only --wait -W --wrap".split()
_RESERVED_VARIABLES = ("SBATCH_ERROR", "SBATCH_WAIT")
_MEGABYTES = {"K": 1 / 1024, "": 1, "M": 1, "G": 1024, "T": 1024**2}
_SECONDS_FOR_A_LATE_ID = 5


class Submission(NamedTuple):
    job_id: str
    cluster: str  # empty for the default one

    def command(self, program: str, *words: str) -> list[str]:
        return [program, *([f"--clusters={self.cluster}"] if self.cluster else []), *words]

    @property
    def cancel_command(self) -> list[str]:
        return self.command("scancel", self.job_id)

    def success_line(self, number: int) -> str:
        """What a job writes in its log when its command has succeeded."""
        return f"# Slurm job {self.job_id}_{number} succeeded"


def slurm_environment() -> dict[str, str]:
    """For Slurm's programs. A user's defaults for squeue and scancel are filters, which would hide jobs."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}


def _megabytes(option: Option) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)B?", (option.value or "").upper())
    if not found:
        raise InputError(f"{option.name} is '{option.value or ''}', but it needs a size, such as 500M or 4G.")
    return math.ceil(float(found[1]) * _MEGABYTES[found[2]])


def _memory_options(array: JobArray, threads: int) -> list[str]:
    """The largest request wins, since a recipe adds what a step needs to what the user asked for. Slurm takes
    only one kind of request, so the user's kind is kept."""
    per_job = [_megabytes(option) for option in array.options if option.name == "--mem"]
    per_cpu = [_megabytes(option) for option in array.options if option.name == "--mem-per-cpu"]
    if any(option.name == "--mem-per-gpu" for option in array.options):
        return []
    if 0 in per_job:
        return ["--mem=0"]  # all of a node's
    if per_cpu:
        return [f"--mem-per-cpu={max(per_cpu[-1], math.ceil(max(per_job, default=0) / threads))}M"]
    return [f"--mem={max(per_job)}M"] if per_job else []


def _sbatch_command(array: JobArray, threads: int) -> list[str]:
    for option in array.options:
        if option.name in _RESERVED:
            raise InputError(f"{option.name} would keep run-slurm from following its jobs. Leave it out.")
    indices = f"{array.numbers[0]}-{array.numbers[-1]}"
    if at_once := array.count("--max-jobs-run"):
        indices += f"%{at_once}"
    folder, name = (str(part).replace("%", "%%") for part in (array.log.absolute().parent, array.log.name))
    return [
        "sbatch",
        "--parsable",
        "--export=ALL",
        f"--job-name={array.log.name.partition('.')[0]}",
        f"--array={indices}",
        f"--cpus-per-task={threads}",
        f"--output={folder}/{name.replace(array.name, '%a')}",
        "--open-mode=append",  # a requeued job's log keeps its first attempt
        *_memory_options(array, threads),
        *(str(option) for option in array.options if option.name not in _TRANSLATED),
    ]


def _batch_script(array: JobArray, threads: int) -> str:
    success = Submission("${SLURM_ARRAY_JOB_ID}", "").success_line
    cases = "".join(
        f'{number}) bash -c {shlex.quote(array.script(number, threads))} && echo "{success(number)}" ;;\n'
        for number in array.numbers
    )
    return f"#!/bin/sh\ncase $SLURM_ARRAY_TASK_ID in\n{cases}esac\n"


def _refusal(array: JobArray, complaint: str) -> InputError:
    complaint = "; ".join(line.removeprefix("sbatch: error: ") for line in complaint.strip().splitlines())
    remedy = "Check the runner's options against the cluster's limits"
    if "Invalid job array" in complaint and shutil.which("scontrol"):
        config = subprocess.run(["scontrol", "show", "config"], text=True, capture_output=True).stdout
        highest = re.search(r"MaxArraySize\s*=\s*(\d+)", config)
        most = re.search(r"max_array_tasks=(\d+)", config)
        if highest and array.numbers[-1] >= int(highest[1]):
            remedy = f"Job numbers must lie below MaxArraySize, which is {highest[1]}. Use fewer jobs (--nj)"
        elif most:
            remedy = f"An array holds at most {most[1]} jobs (max_array_tasks). Use fewer jobs (--nj)"
    return InputError(f"Slurm refused the jobs: {complaint.rstrip('.')}. {remedy}.")


def _submission(printed: str) -> Submission | None:
    """A site's wrapper may print other lines."""
    found = re.search(r"^(\d+)(?:;(\S+))?$", printed, re.MULTILINE)
    return Submission(found[1], found[2] or "") if found else None


def submit(array: JobArray) -> Submission:
    threads = array.count(*_THREADS) or 1
    command, script = _sbatch_command(array, threads), _batch_script(array, threads)
    if missing := [program for program in ("sbatch", "squeue", "scancel") if not shutil.which(program)]:
        raise InputError(f"Slurm's {missing[0]} is not on the PATH. Run on a submit host, or use run-local.")
    sbatch = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="surrogateescape",
        env={name: value for name, value in os.environ.items() if name not in _RESERVED_VARIABLES},
        process_group=0,
    )
    try:
        printed, complaint = sbatch.communicate(script)
    except BaseException:
        # Interrupted, but Slurm may have taken the jobs already.
        try:
            if late := _submission(sbatch.communicate(timeout=_SECONDS_FOR_A_LATE_ID)[0]):
                subprocess.run(late.cancel_command, env=slurm_environment(), process_group=0)
        except subprocess.TimeoutExpired:
            sbatch.kill()
        raise
    if sbatch.returncode or not (submission := _submission(printed)):
        raise _refusal(array, complaint or printed)
    return submission
