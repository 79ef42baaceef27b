import logging
from dataclasses import dataclass
from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.settings import AudioInput


@dataclass(frozen=True)
class Options(AudioInput):
    replace: bool = option(False, "Replace the speaker, if already enrolled.")
    remove: bool = option(False, "Remove the speaker.")
    leave_out: tuple[str, ...] = option((), "This person's ids in the reference population.")


@command(Options, "SYSTEM", "speaker", "[FILES]...")
def main(settings: Options, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """FILES are recordings and transcripts. Those that differ only in their ending are one recording."""
    from sv_tools.systems.verifier import Verifier

    verifier = Verifier(system)
    if settings.remove and files:
        raise InputError("--remove takes no files. To enrol anew, give --replace.")
    if settings.remove:
        verifier.remove(speaker)
    else:
        unused = verifier.enroll(
            speaker, files, replace=settings.replace, leave_out=settings.leave_out, channel=settings.channel
        )
        for name, reason in unused.items():
            logging.getLogger(__name__).warning("Not enrolled in %s, which %s.", name, reason)
    click.echo(f"Enrolled: {', '.join(verifier.speakers) or 'no one'}")
