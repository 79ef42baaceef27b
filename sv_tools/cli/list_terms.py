from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.errors import InputError, some
from sv_tools.stages.count_ngrams import CountNgrams, as_counted


@command(CountNgrams, "TOKENS", "[sides]...")
def main(counting: CountNgrams, source: Path, sides: tuple[str, ...]) -> None:
    """These are the terms that count-ngrams stores as hashes, given the same options: `side count term` a
    line."""
    from sv_tools.formats.token_sources import token_source
    from sv_tools.tokens.ngrams import find_terms

    tokens = as_counted(token_source(source, counting.needs_times).whole(), counting.details(source))
    if unknown := set(sides) - set(tokens.sides):
        raise InputError(f"{source} has no side {some(sorted(unknown))}. Check the id.")
    for at, side in enumerate(tokens.sides):
        if side in sides or not sides:
            for found in find_terms(counting.families(), tokens.part(slice(at, at + 1))):
                click.echo(f"{side} {len(found.tokens)} {found.term}")
