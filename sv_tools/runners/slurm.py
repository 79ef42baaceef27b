"""The built-in runner for Slurm job arrays. It assumes nothing about the site: other options go to sbatch."""

import shlex
import subprocess
import time
from collections.abc import Iterator

from sv_tools.errors import InputError
from sv_tools.runners.array import JobArray

_ENDED = frozenset(
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT".split()
)
_REMEDIES = {"OUT_OF_MEMORY": ". Raise --mem in --cmd", "TIMEOUT": ". Raise --time in --cmd"}
_SUCCEEDED = "# Succeeded"
_SLOWEST_POLL = 10.0


def _submit(array: JobArray) -> str:
    limit = f"%{array.count('max-jobs-run', 1)}" if "max-jobs-run" in array.options else ""
    passed = [
        f"--{name}={value}"
        for name, value in array.options.items()
        if name not in ("max-jobs-run", "num-threads")
    ]
    cases = "".join(f"{number}) bash -c {shlex.quote(array.script(number))} ;;\n" for number in array.numbers)
    script = f"#!/bin/sh\nset -e\ncase $SLURM_ARRAY_TASK_ID in\n{cases}esac\necho '{_SUCCEEDED}'\n"
    folder, name = (str(part).replace("%", "%%") for part in (array.log.absolute().parent, array.log.name))
    command = [
        "sbatch",
        "--parsable",
        "--export=ALL",
        f"--job-name={array.log.name.partition('.')[0]}",
        f"--array={array.numbers[0]}-{array.numbers[-1]}{limit}",
        f"--cpus-per-task={array.count('num-threads', 1)}",
        f"--output={folder}/{name.replace(array.name, '%a')}",
        *passed,
    ]
    done = subprocess.run(command, input=script, text=True, capture_output=True)
    if done.returncode:
        raise InputError(f"Slurm refused the jobs: {done.stderr.strip()}")
    return done.stdout.strip().partition(";")[0]


def _endings(job_id: str, numbers: range) -> Iterator[tuple[int, str]]:
    """Each job and its last state, as it ends. Slurm forgets a job some minutes after that."""
    waiting, pause = set(numbers), 0.2
    while waiting:
        time.sleep(pause := min(pause * 1.1, _SLOWEST_POLL))
        done = subprocess.run(
            ["squeue", "--noheader", "--array", "--states=all", f"--jobs={job_id}", "--format=%K %T"],
            text=True,
            capture_output=True,
        )
        if done.returncode and "Invalid job id" not in done.stderr:
            continue  # a busy controller
        states = dict(line.split() for line in done.stdout.splitlines())
        # Jobs that are cancelled while still queued may not be listed one by one.
        absent = "CANCELLED" if _ENDED.issuperset(states.values()) else "PENDING"
        for number in sorted(waiting):
            if (state := states.get(str(number), absent)) in _ENDED:
                waiting.remove(number)
                yield number, state


def run_slurm(array: JobArray) -> None:
    array.log.parent.mkdir(parents=True, exist_ok=True)
    for number in array.numbers:
        array.log_of(number).write_text("")
    job_id, failed = _submit(array), []
    try:
        for number, state in _endings(job_id, array.numbers):
            logged = array.log_of(number).read_text(errors="replace").splitlines()
            if state == "COMPLETED" or _SUCCEEDED in logged:
                array.end(number, 0)
            else:
                array.end(number, 1, f"Slurm job {job_id}_{number} is {state}{_REMEDIES.get(state, '')}.")
                failed.append(number)
    except BaseException:
        subprocess.run(["scancel", job_id], start_new_session=True)
        raise
    if failed:
        raise array.fail(failed)
