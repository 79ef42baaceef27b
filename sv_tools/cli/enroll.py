import logging
from dataclasses import dataclass
from pathlib import Path

import click

from sv_tools.casework.names import printable
from sv_tools.cli.command import command
from sv_tools.cli.verify import SpeakerChoice
from sv_tools.errors import InputError, some
from sv_tools.options import option


@dataclass(frozen=True)
class KnownSpeech:
    leave_out: tuple[str, ...] = option((), "This person's ids in the reference population.")
    sessions: tuple[str, ...] = option(
        (), "A label for each recording, or one for all. Those of one session are joined."
    )


@dataclass(frozen=True)
class Options(KnownSpeech, SpeakerChoice):
    replace: bool = option(False, "Replace the speaker, if already enrolled.")
    remove: bool = option(False, "Remove the speaker.")


@command(Options, "SYSTEM", "speaker", "[FILES]...")
def main(settings: Options, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """FILES are recordings and transcripts. Those that differ only in their ending are one recording."""
    from sv_tools.casework.verifier import Verifier

    verifier = Verifier(system)
    if settings.remove and files:
        raise InputError("--remove takes no files. To enrol anew, give --replace.")
    if settings.remove:
        verifier.remove(speaker)
    else:
        unused = verifier.enroll(
            speaker,
            files,
            replace=settings.replace,
            leave_out=settings.leave_out,
            channel=settings.channel,
            who=settings.who,
            spans=settings.spans,
            sessions=settings.sessions,
        )
        for note in verifier.notes:
            logging.getLogger(__name__).info("Note: %s", note)
        for name, reason in unused.items():
            logging.getLogger(__name__).warning("Not enrolled in %s, which %s.", name, reason)
    click.echo(f"Enrolled: {printable(some(verifier.speakers, 20)) or 'no one'}")
