from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option
from sv_tools.stages.contract import AudioInput


@dataclass(frozen=True)
class Options(AudioInput):
    conditions: tuple[str, ...] = option(
        (), "Each side is copied once into each, as in clean,gsm,noise:15+opus:12."
    )
    seed: int = option(0, "Seed for noise and rooms.", low=0)
    file_sessions: bool = option(
        False, "State that each file is a session of its own, where there is no side2session."
    )
    nj: int = option(1, "Threads.", low=1)


@command(Options, "DATA", "OUTPUT")
def main(settings: Options, data: Path, output: Path) -> None:
    """A condition is steps joined by +. Real codecs: gsm, mulaw, alaw, g722, g723, and g726, opus, mp3 or aac
    with :KBIT/S. Simulated: lowpass:HZ, highpass:HZ, noise:DB, pink:DB, reverb:SECONDS, and tidied, for
    English
    transcripts. clean changes nothing."""
    from sv_tools.corpora.degraded import degrade_data

    degrade_data(
        data,
        output,
        settings.conditions,
        settings.channel,
        settings.seed,
        settings.file_sessions,
        settings.nj,
    )
