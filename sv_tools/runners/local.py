"""The built-in local runner."""

import contextlib
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from sv_tools.runners.array import STOPPED, Ending, JobArray
from sv_tools.runners.lifeline import Lifeline
from sv_tools.threads import cores

# Run within a job's process group. The pause lets the job remove its partial outputs.
_END_GROUP = "kill -TERM 0; sleep 5; kill -KILL 0"


def _run_job(
    array: JobArray, number: int, threads: int, lifeline: Lifeline, stopping: threading.Event
) -> Ending:
    if stopping.is_set():
        array.end_log(number, STOPPED)
        return STOPPED
    watcher = lifeline.watch(_END_GROUP)
    with array.log_of(number).open("a") as log:
        status = subprocess.call(
            ["bash", "-c", array.script(number, threads)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=watcher.pid,
            close_fds=False,  # a job shares its caller's locks, so they last as long as it does
        )
    if status and stopping.is_set():
        ending = STOPPED
    else:
        ending = Ending.of_status(status)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(watcher.pid, signal.SIGKILL)  # the watcher, and whatever the job left running
        watcher.wait()
    array.end_log(number, ending)
    return ending


def run_local(array: JobArray) -> None:
    """Run every job, as many at once as there are cores, whether or not others fail."""
    threads = array.count("--num-threads") or 1
    at_once = array.count("--max-jobs-run") or max(cores() // threads, 1)
    array.empty_logs()
    stopping = threading.Event()
    with Lifeline() as lifeline, ThreadPoolExecutor(at_once) as pool:
        try:
            jobs = {
                pool.submit(_run_job, array, number, threads, lifeline, stopping): number
                for number in array.numbers
            }
            endings = {jobs[job]: job.result() for job in as_completed(jobs)}
        finally:
            stopping.set()
            lifeline.cut()
    array.check(endings)
