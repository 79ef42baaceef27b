from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.settings import Counting


@command(Counting, "TOKENS", "[sides]...")
def main(settings: Counting, tokens: Path, sides: tuple[str, ...]) -> None:
    """These are the terms that count-ngrams stores as hashes, given the same options: `side count term` a
    line."""
    from sv_tools.stages.terms import listed_terms

    for side, count, term in listed_terms(settings, tokens, sides):
        click.echo(f"{side} {count} {term}")
