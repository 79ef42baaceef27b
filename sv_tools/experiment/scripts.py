"""Writing the scripts that jobs run. Each is a list of real commands, which bash could run too."""

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from sv_tools.experiment.outcomes import EXPECTED
from sv_tools.experiment.waves import Command, Wave
from sv_tools.formats import store
from sv_tools.stages.step import Step

WAVES = "plan/waves"


def job_variable(*paths: Path) -> str:
    """What stands for a job's number. Runners replace it wherever they see it, so no path may hold it."""
    names = (f"JOB{'_' * extra}" for extra in range(300))
    return next(name for name in names if not any(name in str(path.absolute()) for path in paths))


def write_script(path: Path, commands: Sequence[Command], awaited: Mapping[Path, str]) -> None:
    """`awaited` holds the fingerprints of what other machines made, which may show here late."""
    lines = ["set -e", f"cd {shlex.quote(str(Path.cwd()))}"]
    lines += [
        shlex.join(["sv-tools", "wait-for", fingerprint, str(output.absolute())])
        for output, fingerprint in awaited.items()
    ]
    for command in commands:
        lines.append(
            command.step.command(f"--share={command.share}") if command.share else command.step.command()
        )
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _remove_old_waves(exp: Path) -> None:
    for expected in exp.glob(f"plan/*/{EXPECTED}"):
        shutil.rmtree(expected.parent)


def write_waves(
    exp: Path, waves: Sequence[tuple[Wave, int]], protocol: str, steps: Mapping[Path, Step]
) -> None:
    """Write EXP/plan/WAVE/N.sh, and list each wave's name, jobs, memory, threads and job variable in
    EXP/plan/waves."""
    _remove_old_waves(exp)
    listing, variable, made = [], job_variable(exp, Path(shutil.which("sv-tools") or "")), set()
    for number, (wave, gigabytes) in enumerate(waves, 1):
        name = f"{number}-{wave.phase.name.lower().replace('_', '-')}"
        (folder := exp / "plan" / name).mkdir(exist_ok=True)
        outputs = {command.step.output for job in wave.jobs for command in job if not command.share}
        expected = {
            "jobs": len(wave.jobs),
            "outputs": {str(path.absolute()): steps[path].fingerprint for path in outputs},
        }
        (folder / EXPECTED).write_text(json.dumps(expected), encoding="utf-8")
        for job, commands in enumerate(wave.jobs, 1):
            inputs = [path for command in commands for path in command.step.inputs.values() if path in made]
            awaited = {exp / "protocol": protocol} | {path: steps[path].fingerprint for path in inputs}
            write_script(folder / f"{job}.sh", commands, awaited)
            (exp / "log" / f"{name}.{job}.log").unlink(missing_ok=True)
        made |= outputs
        listing.append(f"{name} {len(wave.jobs)} {gigabytes}G {wave.threads} {variable}\n")
    store.write_file(exp / WAVES, "".join(listing))
