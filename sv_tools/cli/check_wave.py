from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.experiment.outcomes import EXPECTED, check_jobs, wait_for
from sv_tools.formats import store


@click.command()
@click.argument("exp", type=PATH)
@click.argument("wave")
@click.argument("status", type=int)
def main(exp: Path, wave: str, status: int) -> None:
    """STATUS is the exit status of the job runner."""
    expected = store.read_json(exp / "plan" / wave / EXPECTED)
    check_jobs([exp / "log" / f"{wave}.{job}.log" for job in range(1, expected["jobs"] + 1)], status)
    for output, fingerprint in expected["outputs"].items():
        wait_for(Path(output), fingerprint)
