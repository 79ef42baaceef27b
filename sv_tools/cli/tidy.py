from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.experiment.tidying import tidy


@click.command()
@click.argument("exp", type=PATH)
def main(exp: Path) -> None:
    """It removes nothing until every planned system has its scores, and never a file that it did not
    write."""
    tidy(exp)
