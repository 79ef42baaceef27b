import json
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.options import option
from sv_tools.stages.contract import AudioInput


@dataclass(frozen=True)
class SpeakerChoice(AudioInput):
    who: str | None = option(
        None, "The speaker's label, where a transcript or RTTM file has several speakers."
    )
    spans: str = option("", "The times to use, as in 0:10-1:05,90-120.")


@dataclass(frozen=True)
class Options(SpeakerChoice):
    cost: tuple[float, ...] = option(
        (1, 1, 0.01), "Miss cost, false-alarm cost and the claim's prior probability."
    )
    json: bool = option(False, "Print JSON.")


@command(Options, "SYSTEM", "speaker", "FILES...")
def main(settings: Options, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """FILES are one recording's audio, transcript or both. The exit status is 0 whatever the decision,
    and 1 if the case is declined."""
    from sv_tools.casework.verifier import Verifier

    verdict = Verifier(system).verify(
        speaker, files, cost=settings.cost, channel=settings.channel, who=settings.who, spans=settings.spans
    )
    click.echo(json.dumps(asdict(verdict), indent=1, ensure_ascii=False) if settings.json else verdict)
