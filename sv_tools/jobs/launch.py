"""Starting an array of jobs through Kaldi's `$cmd JOB=1:N log command`, and saying what went wrong."""

import contextlib
import json
import logging
import math
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.jobs.locks import is_held, locked
from sv_tools.runners.array import ALLOCATION_VARIABLES, THREAD_VARIABLES
from sv_tools.stages.step import Step, Task, done_mark

log = logging.getLogger(__name__)

Phases = Mapping[str, Sequence[Task]]
LOCAL = "sv-tools run-local"
# Seconds that a runner gets to end, once the outcome is known. It may be waiting for jobs that are still
# queued; and Kaldi's wait minutes, or for ever, for a job that was killed.
GRACE = 15
SELF = [sys.executable, "-P", "-m", "sv_tools"]


def _words(cmd: str) -> list[str]:
    try:
        words = shlex.split(cmd or LOCAL)
    except ValueError as error:
        raise InputError(f"--cmd '{cmd}': {error}.") from error
    return SELF + words[1:] if words[0] == "sv-tools" else words


def _lines(path: Path) -> list[str]:
    return path.read_text(errors="replace").splitlines() if path.exists() else []


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Any]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=total, leave=False, unit="step") as bar:
        yield bar


def _unfinished(run: Path, tasks: Sequence[Task]) -> dict[int, Step]:
    """Job -> the step that it began and did not finish, for jobs that have ended."""
    jobs: dict[int, Step] = {}
    for number, task in enumerate(tasks):
        claim = run / f"task-{number}.job"
        if not (run / done_mark(task[-1])).exists() and claim.exists():
            ended = not is_held(claim.with_suffix(".lock"))
            if ended and (left := [step for step in task if not (run / done_mark(step)).exists()]):
                jobs[int(claim.read_text() or 1)] = left[0]
    return jobs


def _wait(runner: "subprocess.Popen[bytes]", run: Path, phases: Phases) -> tuple[dict[int, Step], bool]:
    """The jobs that failed first (the others are then told to stop), and whether every step is done."""
    failed: dict[int, Step] = {}
    began, tasks = time.monotonic(), [task for own in phases.values() for task in own]
    pending = {name: {done_mark(step) for task in own for step in task} for name, own in phases.items()}
    deadline = math.inf
    with _progress(sum(map(len, tasks))) as bar:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                runner.wait(0.5)
            ended = runner.poll() is not None
            if not failed and (failed := _unfinished(run, tasks)):
                # Time for the failed job to write its cause, which it does after letting go of its task.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    runner.wait(1)
                (run / "stop").touch()
            done = {path.name for path in run.glob("*.done")}
            if bar is not None:
                bar.update(len(done) - bar.n)
                bar.clear()
            for name in [name for name, marks in pending.items() if marks <= done]:
                count, seconds = len(pending.pop(name)), time.monotonic() - began
                log.info("%s: %d step%s done after %.0f s", name, count, "s" * (count > 1), seconds)
            if failed or not pending:
                deadline = min(deadline, time.monotonic() + GRACE)
            if ended or time.monotonic() > deadline:
                return failed, not pending
            if bar is not None:
                bar.refresh()


def _failure(job: int, step: Step | None, path: Path) -> InputError:
    lines = _lines(path)
    endings = [line for line in lines if line.startswith(("# Ended", "# Finished"))]
    said = [line for line in lines if line.strip() and not line.startswith("#")]
    causes = [line for line in said if line.startswith("Error: ")] or said[-7:]
    if not endings:  # Kaldi's runners keep what the scheduler said apart
        causes += _lines(path.parent.parent / "q" / path.name.replace(f".{job}.", "."))[-2:]
        causes.append("It left no exit status, so it was cancelled, ran out of time or lost its machine.")
    elif re.search(r"(status|code) 137|signal 9\)", endings[-1]) and "memory" not in endings[-1]:
        causes.append("It was killed, perhaps for want of memory.")
    elif "): " in endings[-1] or not causes:
        causes.append(endings[-1])
    during = f" in {step.name}" if step else ""
    return InputError(f"Job {job} failed{during}. Its log is {path}:\n  " + "\n  ".join(causes))


def launch(name: str, phases: Phases, cmd: str, jobs: int, logs: Path, beside: Path) -> None:
    """Run the tasks as one array. `beside` is any path on the outputs' file system, which all jobs see."""
    tasks = [task for own in phases.values() for task in own]
    if not any(step.stage.sharing for task in tasks for step in task):
        jobs = min(jobs, len(tasks))
    logs.mkdir(parents=True, exist_ok=True)
    log_of = {job: logs / f"{name}.{job}.log" for job in range(1, jobs + 1)}
    for path in log_of.values():
        path.unlink(missing_ok=True)
    with store.scratch_beside(beside) as run, locked(run / "launcher", wait=True):
        plan = {
            "directory": str(Path.cwd()),
            "jobs": jobs,
            "tasks": [[step.as_json() for step in task] for task in tasks],
        }
        (run / "plan.json").write_text(json.dumps(plan), encoding="utf-8")
        # Runners replace JOB wherever they see it, and differ in their quoting, so the path travels as hex.
        command = [*SELF, "run-job", os.fsencode(run).hex(), "JOB"]
        # Each job learns its threads from its own runner or scheduler, not from this process's.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in (*THREAD_VARIABLES, *ALLOCATION_VARIABLES)
        }
        runner = subprocess.Popen(
            [*_words(cmd), f"JOB=1:{jobs}", str(logs / f"{name}.JOB.log"), *command],
            stdin=subprocess.DEVNULL,
            env=environment,
        )
        try:
            failed, complete = _wait(runner, run, phases)
            status = runner.poll()
        finally:
            if runner.poll() is None:
                runner.terminate()
                runner.wait()
    lines = {job: _lines(path) for job, path in log_of.items()}
    for warning in dict.fromkeys(
        line for own in lines.values() for line in own if line.startswith("Warning: ")
    ):
        log.warning("%s", warning.removeprefix("Warning: "))
    if failed or status or not complete:
        unsound = (
            job
            for job, own in lines.items()
            if not any(re.match(r"# (Ended \(code 0\)|Finished .* status 0)", line) for line in own)
        )
        job = min(failed, default=None) or next(unsound, 1)
        raise _failure(job, failed.get(job), log_of[job])
