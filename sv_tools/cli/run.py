import logging
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.errors import InputError
from sv_tools.experiment.outcomes import FINISHED, comes_true
from sv_tools.runners.array import Ending

log = logging.getLogger(__name__)


def _commands(script: Path) -> Iterator[tuple[str, list[str]]]:
    """Each command's text and words. A quoted word may hold a line break."""
    text = ""
    for line in script.read_text(encoding="utf-8").splitlines(keepends=True):
        text += line
        try:
            words = shlex.split(text, comments=True)
        except ValueError:
            continue
        if words:
            yield text.strip(), words
        text = ""
    if text:
        raise InputError(f"{script} ends inside a quotation. Close it, or plan again.")


def _run_commands(script: Path) -> None:
    from sv_tools.cli import cli

    for text, words in list(_commands(script)):
        began = time.monotonic()
        if words[0] == "cd" and len(words) == 2:
            os.chdir(words[1])
        elif words[:2] == ["sv-tools", "wait-for"]:
            cli.main(words[1:], "sv-tools", standalone_mode=False)
        elif words != ["set", "-e"]:
            log.info("%s", text)
            if words[0] == "sv-tools" and shlex.join(words) == text:
                cli.main(words[1:], "sv-tools", standalone_mode=False)
            elif status := subprocess.call(["bash", "-e", "-o", "pipefail", "-c", text]):
                raise InputError(f"The command failed with status {status}: {text}")
            log.info("# took %.1f s", time.monotonic() - began)
    log.info(FINISHED)


@click.command()
@click.argument("script", type=PATH)
def main(script: Path) -> None:
    """Plain sv-tools lines share one process, which keeps the imports and a split's Gram matrix. Bash runs
    each other line by itself."""
    comes_true(script.exists)
    # A child does the work, so that when the system kills it for its memory, someone is left to say so.
    # Kaldi's cluster runners would otherwise wait minutes for the job.
    if not (child := os.fork()):
        _run_commands(script)
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        raise InputError(f"The job was {Ending.of_status(status).cause}.")
    sys.exit(status)
