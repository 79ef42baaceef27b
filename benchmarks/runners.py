"""The recipe under Kaldi's own runners. usage: python -m benchmarks.runners CMD...

Each CMD is a --cmd, such as "utils/slurm.pl --mem 2G --config conf/slurm.conf", whose jobs run on this
machine. With four jobs and a cold numba cache it must give the local runner's scores. A job that is then
killed must fail the recipe within a minute, naming its log.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.generate import write
from benchmarks.timing import ROOT, sv

sys.path.insert(0, str(ROOT / "tests"))
from faults import start, wait_for
from helpers import scores_in

SYSTEMS = "word-tfllr glds"

with tempfile.TemporaryDirectory() as folder:
    work = Path(folder)
    sv("make-demo-data", "--speakers=16", "--sessions=4", data := work / "data")
    assert start(data, work / "local", SYSTEMS).wait() == 0
    expected = scores_in(work / "local/scores/fusion.txt")
    write(work / "stuck/utt2spk", (data / "utt2spk").read_text().splitlines())
    stalling = f"echo $PPID >{work}/pid.new; mv {work}/pid.new {work}/pid; sleep 50 |"
    write(work / "stuck/wav.scp", (f"{line.split()[0]} {stalling}" for line in (data / "utt2spk").open()))
    for number, cmd in enumerate(sys.argv[1:]):
        write(work / "path.sh", [f"export NUMBA_CACHE_DIR={work}/cache{number}"])
        run = start(data, work / str(number), SYSTEMS, "--nj=4", "--cmd", cmd, cwd=work)
        assert run.wait() == 0, run.communicate()[0]
        found = scores_in(work / f"{number}/scores/fusion.txt")
        assert max(abs(found[trial] - score) for trial, score in expected.items()) < 1e-4
        run = start(
            work / "stuck",
            work / f"stuck{number}",
            "glds",
            "--nj=1",
            "--file-sessions",
            "--cmd",
            cmd,
            cwd=work,
        )
        wait_for((work / "pid").exists)
        os.kill(int((work / "pid").read_text()), signal.SIGKILL)
        (work / "pid").unlink()
        assert run.wait(60)
        subprocess.run(["pkill", "-s", str(run.pid)])
        said = run.communicate()[0]
        assert ".1.log" in said and "memory" in said, said
        print(f"{cmd}: the same scores, and for a killed job:\n{said[said.index('Error: ') :]}", flush=True)
