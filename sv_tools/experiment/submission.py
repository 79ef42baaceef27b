"""One stage's --nj and --cmd: its shards, or the whole stage, as a job array."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from sv_tools.errors import InputError
from sv_tools.experiment.outcomes import check_jobs, wait_for
from sv_tools.experiment.scripts import job_variable, write_script
from sv_tools.experiment.waves import Command
from sv_tools.formats import store
from sv_tools.runners.array import ALLOCATION_VARIABLES, THREAD_VARIABLES
from sv_tools.stages.step import Step

_SV_TOOLS = [sys.executable, "-P", "-m", "sv_tools"]


def _runner(cmd: str) -> list[str]:
    try:
        words = shlex.split(cmd) or ["sv-tools", "run-local"]
    except ValueError as error:
        raise InputError(f"--cmd '{cmd}': {error}.") from error
    return _SV_TOOLS + words[1:] if words[0] == "sv-tools" else words


def submit(step: Step, cmd: str, jobs: int) -> None:
    """One job makes the output. Several make its shards, which are then left to merge."""
    logs = step.output.resolve().parent / "log"
    logs.mkdir(parents=True, exist_ok=True)
    job_logs = [logs / f"{step.stage.name}.{job}.log" for job in range(1, jobs + 1)]
    # Each job learns its threads from its own runner or scheduler, not from this process's.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in (*THREAD_VARIABLES, *ALLOCATION_VARIABLES)
    }
    with store.scratch_beside(step.output) as scripts:
        for job, path in enumerate(job_logs, 1):
            write_script(scripts / f"{job}.sh", [Command(step, f"{job}/{jobs}" if jobs > 1 else "")], {})
            path.unlink(missing_ok=True)
        variable = job_variable(scripts, Path(sys.executable))
        array = [f"{variable}=1:{jobs}", logs / f"{step.stage.name}.{variable}.log"]
        command = [*_runner(cmd), *array, *_SV_TOOLS, "run", scripts / f"{variable}.sh"]
        status = subprocess.call(
            list(map(str, command)), stdin=subprocess.DEVNULL, env=environment, close_fds=False
        )
    check_jobs(job_logs, status)
    if jobs == 1:
        wait_for(step.output, step.fingerprint)
