from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.contract import AudioInput

_USUAL = {"mcadams": (0.5, 0.9), "pitch": (-4.0,)}


@dataclass(frozen=True)
class Options(AudioInput):
    method: str = option("mcadams", "Move the formants, or shift the pitch.", among=tuple(_USUAL))
    coefficient: tuple[float, ...] = option(
        (), "For mcadams: one value, or LOW,HIGH to draw from for each recording; 0.5,0.9.", low=0.3, high=1.5
    )
    semitones: tuple[float, ...] = option((), "For pitch: one value, or LOW,HIGH; -4.", low=-12, high=12)
    seed: int = option(0, "Seed for the draws.", low=0)
    nj: int = option(1, "Threads.", low=1)


@command(Options, "DATA", "OUTPUT")
def main(settings: Options, data: Path, output: Path) -> None:
    """Only the audio changes. Both methods are weak: never release speech on the strength of them."""
    from sv_tools.corpora.anonymised import anonymise_data

    given = {"mcadams": settings.coefficient, "pitch": settings.semitones}
    strengths = given.pop(settings.method) or _USUAL[settings.method]
    if any(given.values()):
        raise InputError("--coefficient goes with --method=mcadams, and --semitones with --method=pitch.")
    if len(strengths) > 2:
        raise InputError("--coefficient and --semitones take one value, or the two ends of a range.")
    anonymise_data(data, output, settings.method, strengths, settings.channel, settings.seed, settings.nj)
