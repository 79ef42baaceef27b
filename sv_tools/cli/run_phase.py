from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option


@dataclass(frozen=True)
class Jobs:
    nj: int = option(1, "Jobs in the array.", low=1)
    cmd: str = option("", "The job runner; by default sv-tools run-local.")


@command(Jobs, "EXP", "[phases]...")
def main(settings: Jobs, exp: Path, phases: tuple[str, ...]) -> None:
    """It calls `CMD JOB=1:N EXP/log/job.JOB.log ...` once, unless there is nothing to do."""
    from sv_tools.jobs.launch import launch
    from sv_tools.systems.plan import read_phase

    if pending := {phase: tasks for phase in phases if (tasks := read_phase(exp, phase))}:
        launch("job", pending, settings.cmd, settings.nj, exp / "log", exp / "work/job")
