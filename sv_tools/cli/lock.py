import fcntl
import logging
import os
from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.experiment.tidying import remove_partial_outputs
from sv_tools.threads import GIVEN_ENVIRONMENT


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("exp", type=PATH)
@click.argument("words", metavar="COMMAND...", nargs=-1, required=True)
def main(exp: Path, words: tuple[str, ...]) -> None:
    """A second run in the same folder waits for the first. The system frees the lock however its holder
    ends."""
    exp.mkdir(parents=True, exist_ok=True)
    with (exp / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logging.getLogger(__name__).info("Waiting for another run in %s to end.", exp)
            fcntl.flock(lock, fcntl.LOCK_EX)
        remove_partial_outputs(exp)
        os.set_inheritable(lock.fileno(), True)
        # With this process's limit of one thread, no later command or job could use more.
        os.execvpe(words[0], words, GIVEN_ENVIRONMENT)
