from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.cli.verify import Claiming, show
from sv_tools.options import option


@dataclass(frozen=True)
class Options(Claiming):
    top: int = option(10, "Terms to list for, and against, in each stream.", low=0)


@command(Options, "SYSTEM", "speaker", "FILES...")
def main(settings: Options, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """It takes the same claim as verify. It lays each score out as a sum over words, phones and timings, or
    along the recording's time."""
    from sv_tools.casework.verifier import Verifier

    explanation = Verifier(system).explain(
        speaker,
        files,
        top=settings.top,
        cost=settings.cost,
        html=settings.html,
        channel=settings.channel,
        who=settings.who,
        spans=settings.spans,
    )
    show(explanation, settings.json)
