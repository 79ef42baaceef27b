import os
from pathlib import Path

import click


@click.command()
@click.argument("run")
@click.argument("job", type=int)
def main(run: str, job: int) -> None:
    """RUN is the launcher's folder, in hex."""
    from sv_tools.jobs.worker import run_job

    run_job(Path(os.fsdecode(bytes.fromhex(run))), job)
