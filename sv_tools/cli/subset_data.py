from pathlib import Path

import click

from sv_tools.cli.command import PATH


@click.command()
@click.option("--speakers", type=PATH, metavar="FILE", help="Speakers, each at the start of a line.")
@click.option("--sides", type=PATH, metavar="FILE", help="Sides or utterances, each at the start of a line.")
@click.option("--only", multiple=True, metavar="LABEL=VALUE", help="Sides with a label, as in gender=f.")
@click.option("--without", is_flag=True, help="Keep all but what the other options choose.")
@click.argument("data", type=PATH)
@click.argument("output", type=PATH)
def main(
    speakers: Path | None, sides: Path | None, only: tuple[str, ...], without: bool, data: Path, output: Path
) -> None:
    """It keeps what meets all the conditions. Sides keep their ids."""
    from sv_tools.corpora.combining import subset_data
    from sv_tools.formats.datadir import read_data_dir

    subset_data(read_data_dir(data), speakers, sides, only, without, output)
