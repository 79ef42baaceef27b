from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option


@dataclass(frozen=True)
class Options:
    speakers: int = option(32, "Synthetic speakers.", low=1)
    sessions: int = option(6, "Recordings of each, of about 25 seconds.", low=1)
    seed: int = option(0, "Seed.", low=0)


@command(Options, "DATA")
def main(settings: Options, data: Path) -> None:
    """It needs the `espeak` extra. DATA/audio holds each recording with its transcripts."""
    from sv_tools.corpora.demo import make_demo

    make_demo(data, settings.speakers, settings.sessions, settings.seed)
