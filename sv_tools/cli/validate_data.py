from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.stages.contract import AudioInput


@command(AudioInput, "DATA")
def main(settings: AudioInput, data: Path) -> None:
    """It reads every table and all the audio. make-protocol checks DATA/protocol."""
    from sv_tools.corpora.validation import survey

    click.echo("\n".join(survey(data, settings.channel)))
