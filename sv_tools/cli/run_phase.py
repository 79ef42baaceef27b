import logging
import time
from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option


@dataclass(frozen=True)
class Jobs:
    nj: int = option(1, "Jobs in the array.", low=1)
    cmd: str = option("", "The job runner; by default sv-tools run-local.")


@command(Jobs, "EXP", "phase")
def main(settings: Jobs, exp: Path, phase: str) -> None:
    """It calls `CMD JOB=1:N EXP/log/PHASE.JOB.log ...`, unless there is nothing to do."""
    from sv_tools.jobs.launch import launch
    from sv_tools.systems.plan import read_phase

    if tasks := read_phase(exp, phase):
        began = time.monotonic()
        launch(phase, tasks, settings.cmd, settings.nj, exp / "log", exp / "work" / phase)
        logging.getLogger(__name__).info(
            "%s: %d steps in %.0f s", phase, sum(map(len, tasks)), time.monotonic() - began
        )
