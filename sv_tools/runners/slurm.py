"""The built-in runner for Slurm: submit a job array, and follow it to its end.

It asks squeue, which every cluster has. `sacct` needs accounting, and `sbatch --wait` neither says why jobs
wait nor notices their end promptly: it took ten seconds over a job of three.
"""

import contextlib
import logging
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

from sv_tools.errors import InputError
from sv_tools.runners.array import STOPPED, Ending, JobArray
from sv_tools.runners.lifeline import Lifeline
from sv_tools.runners.sbatch import Submission, slurm_environment, submit

log = logging.getLogger(__name__)

SECONDS_WITHOUT_SQUEUE = 120  # long enough for a controller to restart
SECONDS_BEFORE_EXPLAINING = 5
_SECONDS_TO_CANCEL = 10
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_ENDED = frozenset(
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT".split()
)
_REMEDIES = {"OUT_OF_MEMORY": "Raise --mem in --cmd", "TIMEOUT": "Raise --time in --cmd"}
# Reasons for waiting that no other job's end can remove.
_HOPELESS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)"
    r"|(Account|QOS)NotAllowed|MaxMemPerLimit|(Assoc|QOS)Max\w*Per(Job|Node)\w*|QOSMin\w+"
    r"|launch.failed.requeued.held|JobHoldMaxRequeue"
)
_FIELDS = "ArrayTaskID:|,State:|,exit_code:|,Partition:|,Reason:|"


class _Job(NamedTuple):
    """A line of squeue's."""

    number: int | None  # jobs that were cancelled in the queue share one line, with no number
    state: str
    wait_status: int
    partitions: list[str]
    reason: str

    @property
    def can_never_start(self) -> bool:
        # With several partitions, the reason is only that of the last one tried.
        return self.state == "PENDING" and len(self.partitions) == 1 and bool(_HOPELESS.match(self.reason))


class _NoAnswer(Exception):
    pass


def _squeue(submission: Submission, seconds: float) -> list[_Job]:
    options = ["--noheader", "--all", "--array", "--states=all", f"--jobs={submission.job_id}"]
    try:
        done = subprocess.run(
            submission.command("squeue", *options, f"--Format={_FIELDS}"),
            text=True,
            capture_output=True,
            env=slurm_environment(),
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise _NoAnswer("it does not answer") from error
    if done.returncode and "Invalid job id" not in done.stderr:  # which means that Slurm has forgotten them
        raise _NoAnswer(" ".join(done.stderr.split()) or f"exit status {done.returncode}")
    jobs = []
    for line in done.stdout.splitlines():
        if line.count("|") >= _FIELDS.count("|"):
            number, state, status, partitions, reason, *_ = (field.strip() for field in line.split("|"))
            jobs.append(
                _Job(
                    number=int(number) if number.isdecimal() else None,
                    state=state,
                    wait_status=int(status) if status.isdecimal() else 0,
                    partitions=partitions.split(","),
                    reason=reason,
                )
            )
    return jobs


def _polls(submission: Submission) -> Iterator[list[_Job] | None]:
    """The array's jobs, again and again, or None while squeue fails. A pause is a twentieth of the time spent
    so far, so short jobs are noticed soon and long ones hardly load the controller."""
    began = time.monotonic()
    failing_since = None
    while True:
        time.sleep(min(max((time.monotonic() - began) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        asked = time.monotonic()
        try:
            jobs, failing_since = _squeue(submission, SECONDS_WITHOUT_SQUEUE), None
        except _NoAnswer as error:
            jobs = None
            if failing_since is None:
                failing_since = asked
                log.warning("squeue failed (%s). Trying again for %d s.", error, SECONDS_WITHOUT_SQUEUE)
            if time.monotonic() - failing_since >= SECONDS_WITHOUT_SQUEUE:
                raise InputError(
                    f"squeue has failed for {SECONDS_WITHOUT_SQUEUE} s ({error}). Once it works, see that "
                    f"Slurm job {submission.job_id} is cancelled, and run again."
                ) from error
        yield jobs


def _ending(submission: Submission, number: int, job: _Job | None) -> Ending:
    name = f"Slurm job {submission.job_id}_{number}"
    if job is None:
        return Ending(1, f"{name} was CANCELLED before it began, or ended so long ago that Slurm forgot it")
    if job.state == "COMPLETED":
        return Ending(0)
    if job.state == "FAILED" and job.wait_status:
        killer = os.WTERMSIG(job.wait_status)
        return Ending.of_status(-killer if killer else os.WEXITSTATUS(job.wait_status))
    if job.state in _REMEDIES:
        return Ending(1, f"{name} is {job.state}. {_REMEDIES[job.state]}")
    return Ending(1, f"{name} is {job.state}" + ("" if job.reason == "None" else f" ({job.reason})"))


def _endings(array: JobArray, submission: Submission) -> Iterator[tuple[int, Ending]]:
    """Each job as it ends. Only Slurm can say that one has failed, because it may requeue a killed job."""
    waiting, explained, began = set(array.numbers), {"None"}, time.monotonic()
    for jobs in _polls(submission):
        listed = {job.number: job for job in jobs or []}
        live = [job for job in jobs or [] if job.state not in _ENDED]
        for number in sorted(waiting):
            job = listed.get(number)
            if job and job.state == "PENDING":
                continue
            if submission.success_line(number) in array.log_tail(number):
                waiting.remove(number)
                yield number, Ending(0)
            elif (job and job.state in _ENDED) or (jobs is not None and not live):
                waiting.remove(number)
                yield number, _ending(submission, number, job)
        if not waiting:
            return
        if any(job.state != "PENDING" for job in live):
            continue  # the running jobs may finish before the rest are given up
        for job in live:
            if job.can_never_start:
                raise InputError(
                    f"Slurm job {submission.job_id} can never start ({job.reason}), so it is cancelled. "
                    "Check the runner's options, such as --time and --partition, against the site's limits."
                )
            if job.reason not in explained and time.monotonic() - began >= SECONDS_BEFORE_EXPLAINING:
                explained.add(job.reason)
                log.info("Slurm job %s is waiting in the queue (%s).", submission.job_id, job.reason)


def _await_cancellation(submission: Submission) -> None:
    """So that the jobs have stopped writing when the runner returns, unless they are slow to die."""
    deadline = time.monotonic() + _SECONDS_TO_CANCEL
    with contextlib.suppress(_NoAnswer):
        while time.monotonic() < deadline:
            if all(job.state in _ENDED for job in _squeue(submission, _SECONDS_TO_CANCEL)):
                return
            time.sleep(_SHORTEST_PAUSE)


def _follow(array: JobArray, submission: Submission, endings: dict[int, Ending]) -> None:
    """Fill in the endings. If that is cut short, cancel the jobs."""
    with Lifeline() as lifeline:
        watcher = lifeline.watch(shlex.join(submission.cancel_command), slurm_environment())
        try:
            for number, ending in _endings(array, submission):
                endings[number] = ending
                array.end_log(number, ending)
        except BaseException:
            lifeline.cut()
            _await_cancellation(submission)
            raise
        watcher.kill()
        watcher.wait()


def run_slurm(array: JobArray) -> None:
    """Run every job, whether or not others fail."""
    array.empty_logs()
    endings: dict[int, Ending] = {}
    try:
        _follow(array, submit(array), endings)
    except BaseException as error:
        ending = Ending(1, str(error)) if isinstance(error, Exception) else STOPPED
        for number in array.numbers:
            if number not in endings:
                array.end_log(number, ending)
        raise
    array.check(endings)
