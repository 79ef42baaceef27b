from pathlib import Path

import click

from sv_tools.cli.command import PATH


@click.command()
@click.argument("data", type=PATH)
@click.argument("exp", type=PATH)
def main(data: Path, exp: Path) -> None:
    """DATA is from make-evaluation-data. If it joins several test sets, EXP/sets/SET gets each one's trials
    and score files, with the ids that the set came with."""
    from sv_tools.experiment.divided_scores import divide_scores

    divide_scores(data, exp)
