"""Timing whole processes."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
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


# A process starts with its parent's peak memory, so a small one stands between.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print("\\n", usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, file=sys.stderr)
os._exit(status != 0)
"""


def run(*words: object) -> Timing:
    began, command = time.monotonic(), [str(word) for word in words]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *command], env=_ENV, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-3000:]}")
    cpu, gigabytes = map(float, done.stderr.split()[-2:])
    return Timing(cpu, time.monotonic() - began, gigabytes, done.stdout)


def sv(*words: object) -> Timing:
    return run("sv-tools", *words)


def row(work: str, ours: Timing, peer: str = "", theirs: Timing | None = None) -> None:
    ratio = f"{theirs.cpu:.2f} | {theirs.cpu / ours.cpu:.1f}×" if theirs else " | "
    print(
        f"| {work} | {ours.cpu:.2f} | {ours.wall:.2f} | {ours.gigabytes:.2f} | {peer} | {ratio} |", flush=True
    )


def in_turns(
    work: str, ours: Callable[[int], Timing], peer: str, theirs: Callable[[], Timing | None]
) -> None:
    """For a close race: a shared host's speed changes between one run and the next. The row is that of the
    middle ratio of three. `ours` is given the turn's number, so that it can write a new output."""
    pairs = [(ours(turn), theirs()) for turn in range(3)]
    if pairs[0][1]:
        pairs.sort(key=lambda pair: pair[1].cpu / pair[0].cpu)
        work += f" ({', '.join(f'{other.cpu / timing.cpu:.2f}' for timing, other in pairs)})"
    row(work, pairs[1][0], peer, pairs[1][1])
