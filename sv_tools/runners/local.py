"""The built-in local runner."""

import contextlib
import os
import signal
import subprocess

from sv_tools.runners.array import JobArray


def _stop(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGTERM)


def run_local(array: JobArray) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    most = array.count("max-jobs-run", max(cores // array.count("num-threads", 1), 1))
    array.log.parent.mkdir(parents=True, exist_ok=True)
    waiting, failed = list(array.numbers), []
    running: dict[int, tuple[int, subprocess.Popen[bytes]]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < most:
                number = waiting.pop(0)
                with array.log_of(number).open("w") as log:
                    job = subprocess.Popen(
                        ["bash", "-c", array.script(number)],
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        process_group=0,
                    )
                running[job.pid] = number, job
            pid, outcome = os.wait()
            number, job = running.pop(pid)
            job.returncode = os.waitstatus_to_exitcode(outcome)
            _stop(pid)  # whatever the job left running
            array.end(number, job.returncode)
            failed += [number] if job.returncode else []
    finally:
        for pid in running:
            _stop(pid)
    if failed:
        raise array.fail(failed)
