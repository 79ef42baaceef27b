import logging
import os
from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.jobs.locks import is_held, locked


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("exp", type=PATH)
@click.argument("words", metavar="COMMAND...", nargs=-1, required=True)
def main(exp: Path, words: tuple[str, ...]) -> None:
    """A second run in the same folder waits for the first."""
    exp.mkdir(parents=True, exist_ok=True)
    if is_held(exp / ".lock"):
        logging.getLogger(__name__).info("Waiting for another run in %s to end.", exp)
    with locked(exp / ".lock", wait=True, inherited=True):
        os.execvp(words[0], words)
