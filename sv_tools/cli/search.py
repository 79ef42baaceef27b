from dataclasses import dataclass
from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.cli.verify import SpeakerChoice, show
from sv_tools.options import option


@dataclass(frozen=True)
class Options(SpeakerChoice):
    top: int = option(10, "Speakers to print.", low=1)
    json: bool = option(False, "Print JSON, with every speaker.")


@command(Options, "SYSTEM", "FILES...")
def main(settings: Options, system: Path, files: tuple[Path, ...]) -> None:
    """FILES are one recording's audio, transcript or both. Each ratio is the one that verify gives. "False
    hits" are how many speakers would reach it in a list of this length that lacked the true one."""
    from sv_tools.casework.verifier import Verifier

    ranking = Verifier(system).search(files, channel=settings.channel, who=settings.who, spans=settings.spans)
    if settings.json:
        show(ranking, as_json=True)
    else:
        click.echo(ranking.text(settings.top))
