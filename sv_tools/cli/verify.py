import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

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
class Claiming(SpeakerChoice):
    cost: tuple[float, ...] | None = option(
        None,
        "Miss cost, false-alarm cost and the claim's prior probability; auto is 1,1,0.01, with no decision "
        "in the report.",
    )
    html: Path | None = option(None, "Also write the case report, as one page.")
    json: bool = option(False, "Print JSON.")


def show(result: Any, as_json: bool) -> None:
    click.echo(json.dumps(asdict(result), indent=1, ensure_ascii=False) if as_json else result)


@command(Claiming, "SYSTEM", "speaker", "FILES...")
def main(settings: Claiming, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """FILES are one recording's audio, transcript or both. The exit status is 0 whatever the decision,
    and 1 if the case is declined."""
    from sv_tools.casework.verifier import Verifier

    verdict = Verifier(system).verify(
        speaker,
        files,
        cost=settings.cost,
        html=settings.html,
        channel=settings.channel,
        who=settings.who,
        spans=settings.spans,
    )
    show(verdict, settings.json)
