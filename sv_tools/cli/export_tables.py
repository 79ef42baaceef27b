from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.formats.exported_tables import read_tables, write_tables


@click.command()
@click.argument("source", type=PATH)
@click.argument("out", type=PATH)
def main(source: Path, out: Path) -> None:
    """SOURCE is the experiment's or audit's folder, or its results.json or audit.json. The folder OUT gets
    NAME.csv and NAME.tex for each table, in place of an earlier export. In CSV, a label that would be read as
    a formula, number or date has an apostrophe before it."""
    for path in write_tables(read_tables(source), out):
        click.echo(path)
