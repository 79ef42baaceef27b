"""Kill the recipe at 50 random moments, and run it out of disk. usage: python -m benchmarks.faults

Each kill is followed by a rerun, which is itself killed until one ends; that one's scores must equal a clean
run's. As root, the disk is a small tmpfs that really fills. Otherwise a limit on file size stands in for it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import ROOT, sv

sys.path.insert(0, str(ROOT / "tests"))
from faults import file_size_limit, kill_after, start
from helpers import scores_in

SYSTEMS = "word glds-nap"


def finish(data: Path, exp: Path, clean: Path) -> None:
    run = start(data, exp, SYSTEMS)
    assert run.wait() == 0, run.communicate()[0]
    for name in [*SYSTEMS.split(), "fusion"]:
        found, expected = (scores_in(folder / f"scores/{name}.txt") for folder in (exp, clean))
        assert (
            found.keys() == expected.keys()
            and max(abs(found[trial] - expected[trial]) for trial in found) < 1e-4
        )
    assert not list(exp.rglob(".partial-*"))


with tempfile.TemporaryDirectory() as folder:
    work, rng = Path(folder), np.random.default_rng(0)
    sv("make-demo-data", "--speakers=16", "--sessions=4", data := work / "data")
    assert start(data, work / "warm-up", SYSTEMS).wait() == 0  # fills numba's cache
    began = time.monotonic()
    clean = work / "clean"
    assert start(data, clean, SYSTEMS).wait() == 0
    whole, kills, rounds = time.monotonic() - began, 0, 0
    while kills < 50:
        rounds += 1
        for _ in range(5):
            if not kill_after(
                start(data, work / f"killed-{rounds}", SYSTEMS), rng.uniform(0.05, 0.9) * whole
            ):
                break
            kills += 1
        finish(data, work / f"killed-{rounds}", clean)
    print(f"{kills} kills in {rounds} experiments: all ended with the clean run's scores")
    used = sum(-(-path.stat().st_size // 4096) * 4096 for path in clean.rglob("*") if path.is_file())
    real = os.geteuid() == 0
    (disk := work / "disk").mkdir()
    shares = [0.002, 0.1, 0.6, 0.8, 0.9, 0.98] if real else [0.0001, 0.002, 0.02]
    for share in shares:
        size, exp = int(share * used), disk / str(share)
        if real:
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk], check=True)
        try:
            run = start(data, exp, SYSTEMS, preexec_fn=None if real else file_size_limit(size))
            said = run.communicate()[0]
            assert run.returncode and "Traceback" not in said and "space" in said, said
            if real:
                subprocess.run(["mount", "-o", f"remount,size={3 * used}", disk], check=True)
            finish(data, exp, clean)
        finally:
            if real:
                subprocess.run(["umount", disk], check=True)
    print(
        f"{len(shares)} {'full disks' if real else 'file-size limits'}: "
        "each failed clearly, and its rerun gave the clean run's scores"
    )
