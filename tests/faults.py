"""Killing the recipe and starving it of disk. The tests run a few rounds; benchmarks/faults.py runs many."""

import contextlib
import os
import resource
import signal
import subprocess
import time

from helpers import ENV, JACKKNIFE


def start(data, exp, systems, *more, **options):
    words = [JACKKNIFE, "--data", data, "--exp", exp, "--systems", systems, "--nj=2", *more]
    return subprocess.Popen(
        words,
        env=ENV,
        start_new_session=True,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **options,
    )


def members(run):
    """(process id, command) of everything that a run started on this machine."""
    listed = subprocess.run(
        ["ps", "-ww", "-o", "pid=,stat=,args=", "-s", str(run.pid)], text=True, capture_output=True
    ).stdout
    return [
        (int(pid), command)
        for pid, state, command in (line.split(None, 2) for line in listed.splitlines())
        if state[0] != "Z"
    ]


def kill_after(run, seconds):
    """Whether the run was still going."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.wait(seconds)
    going = run.poll() is None
    while found := members(run):
        for pid, _ in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    run.communicate()
    return going


def file_size_limit(size):
    """For Popen's preexec_fn: writes beyond this size fail, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found
