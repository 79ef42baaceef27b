from pathlib import Path

import click

from sv_tools.cli.command import PATH


@click.command()
@click.option("--prefixes", metavar="A,B...", help="One for each DATA, to put before all of its ids.")
@click.option("--same-speakers", is_flag=True, help="With --prefixes, speakers and sessions keep their ids.")
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.argument("output", type=PATH)
def main(prefixes: str | None, same_speakers: bool, data: tuple[Path, ...], output: Path) -> None:
    """An id in several directories is one speaker, side or session, and they must agree about it. A label
    may cover only some sides. Audio, words, features and embeddings are kept if every DATA has them."""
    from sv_tools.corpora.combining import combine_data
    from sv_tools.formats.datadir import read_data_dir

    sources = [read_data_dir(path) for path in data]
    combine_data(sources, prefixes.split(",") if prefixes else [], same_speakers, output)
