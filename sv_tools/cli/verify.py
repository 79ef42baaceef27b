import json
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.options import option
from sv_tools.settings import AudioInput


@dataclass(frozen=True)
class Options(AudioInput):
    cost: tuple[float, ...] = option(
        (1, 1, 0.01), "Miss cost, false-alarm cost and the claim's prior probability."
    )
    json: bool = option(False, "Print JSON.")


@command(Options, "SYSTEM", "speaker", "FILES...")
def main(settings: Options, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """FILES are one recording's audio, transcript or both. The exit status is 0 for accept and reject
    alike."""
    from sv_tools.systems.verifier import Verifier

    verdict = Verifier(system).verify(speaker, files, cost=settings.cost, channel=settings.channel)
    click.echo(json.dumps(asdict(verdict), indent=1, ensure_ascii=False) if settings.json else verdict)
