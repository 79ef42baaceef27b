"""Timing whole processes."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
JACKKNIFE = ROOT / "recipes/jackknife/run.sh"
PEER = [sys.executable, "-m", "benchmarks.peers"]
_ENV = os.environ | {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONPATH": str(ROOT),
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}


class Timing(NamedTuple):
    cpu: float  # user and system seconds, children included
    wall: float = 0.0
    gigabytes: float = 0.0  # the largest process
    output: str = ""

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s CPU, {self.wall:.1f} s wall, {self.gigabytes:.2f} GB"


def run(*words: object) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, command = time.monotonic(), [str(word) for word in words]
        process = subprocess.Popen(command, env=_ENV, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode, wall = os.waitstatus_to_exitcode(status), time.monotonic() - began
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{shlex.join(command)} failed:\n{errors.read()[-3000:]}")
        return Timing(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1e6, output.read())


def sv(*words: object) -> Timing:
    return run("sv-tools", *words)


def row(work: str, ours: Timing, peer: str = "", theirs: Timing | None = None) -> None:
    ratio = f"{theirs.cpu:.2f} | {theirs.cpu / ours.cpu:.1f}×" if theirs else " | "
    print(
        f"| {work} | {ours.cpu:.2f} | {ours.wall:.2f} | {ours.gigabytes:.2f} | {peer} | {ratio} |", flush=True
    )
