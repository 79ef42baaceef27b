from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.experiment.outcomes import wait_for


@click.command()
@click.argument("fingerprint")
@click.argument("output", type=PATH)
def main(fingerprint: str, output: Path) -> None:
    """It gives up after a minute."""
    wait_for(output, fingerprint)
