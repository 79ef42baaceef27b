"""Starting an array of jobs through Kaldi's `$cmd JOB=1:N log command`, and saying what went wrong."""

import contextlib
import json
import logging
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.formats import store
from sv_tools.jobs.array import ALLOCATION_VARIABLES, THREAD_VARIABLES
from sv_tools.jobs.locks import is_held, locked
from sv_tools.stages.step import Step

log = logging.getLogger(__name__)

LOCAL = "sv-tools run-local"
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
def _progress(total: int) -> Iterator[object]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=total, leave=False, unit="step") as bar:
        yield bar


def _unfinished(run: Path, tasks: Sequence[Sequence[Step]]) -> dict[int, Step]:
    """Job -> the step that it began and did not finish, for jobs that have ended."""
    jobs: dict[int, Step] = {}
    for number, task in enumerate(tasks):
        owner = "".join(_lines(run / f"task-{number}.job"))
        if owner and not is_held(run / f"task-{number}.lock"):
            left = [step for step in task if not (run / f"{step.fingerprint}.done").exists()]
            jobs |= {int(owner): left[0]} if left else {}
    return jobs


def _wait(runner: "subprocess.Popen[bytes]", run: Path, tasks: Sequence[Sequence[Step]]) -> dict[int, Step]:
    """Wait for the runner. Returns the jobs that failed first; the others are then told to stop."""
    failed: dict[int, Step] = {}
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
            if ended:
                return failed
            if bar is not None:
                bar.update(len(list(run.glob("*.done"))) - bar.n)  # type: ignore[attr-defined]


def _failure(name: str, job: int, step: Step | None, path: Path) -> InputError:
    lines = [line for line in _lines(path) if line.strip() and not line.startswith("# Accounting")]
    errors = [line for line in lines[:-1] if line.startswith("Error: ")]
    ending = [
        line for line in lines[-1:] if not re.fullmatch(r"# Ended \(code \d+\)", line)
    ]  # how the runner saw it
    causes = (errors or lines[-8:-1]) + ending or ["(The log is empty.)"]
    during = f" in {step.name}" if step else ""
    return InputError(f"Job {job} of '{name}' failed{during}. Its log is {path}:\n  " + "\n  ".join(causes))


def launch(name: str, tasks: Sequence[Sequence[Step]], cmd: str, jobs: int, logs: Path, beside: Path) -> None:
    """Run the tasks. `beside` is any path on the outputs' file system, which all jobs must see."""
    if not any(step.stage.join_after is not None for task in tasks for step in task):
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
            failed = _wait(runner, run, tasks)
        finally:
            if runner.poll() is None:
                runner.terminate()
                runner.wait()
        complete = all((run / f"{step.fingerprint}.done").exists() for task in tasks for step in task)
    lines = {job: _lines(path) for job, path in log_of.items()}
    for warning in dict.fromkeys(
        line for own in lines.values() for line in own if line.startswith("Warning: ")
    ):
        log.warning("%s", warning.removeprefix("Warning: "))
    if failed or runner.returncode or not complete:
        unsound = (
            job
            for job, own in lines.items()
            if not any(re.match(r"# (Ended \(code 0\)|Finished .* status 0)", line) for line in own)
        )
        job = min(failed, default=None) or next(unsound, 1)
        raise _failure(name, job, failed.get(job), log_of[job])
