import json
from dataclasses import dataclass
from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.evaluation.tables import Table
from sv_tools.options import option


@dataclass(frozen=True)
class RankingOptions:
    size: int | None = option(
        None, "Enrolment sides; auto takes the smallest, or all where each speaker has one model.", low=1
    )
    top: tuple[int, ...] = option(
        (1, 5), "Report how often the true speaker is among the first so many.", low=1
    )
    speakers: int = option(10, "Exposed speakers to list.", low=0)
    terms: int = option(5, "Terms to list for each.", low=0)


@dataclass(frozen=True)
class Options(RankingOptions):
    json: bool = option(False, "Print JSON, with each test side's rank.")


@command(Options, "EXP", "system")
def main(settings: Options, exp: Path, system: str) -> None:
    """The candidates are the speakers enrolled in the test side's split; no others are unseen by its
    transforms."""
    from sv_tools.experiment.exposure import Ranking, rank_speakers

    found = rank_speakers(
        Ranking(exp, system, settings.size), settings.top, settings.speakers, settings.terms
    )
    if settings.json:
        click.echo(json.dumps(found, indent=1, ensure_ascii=False))
        return
    title = (
        f"{system}, {found['size'] or 'all'} enrolment sides: "
        f"{found['tests']} tests, each among {found['candidates']:.0f} speakers on average"
    )
    rates = [[f"top {k}", f"{top['rate']:.1f}", f"{top['chance']:.1f}"] for k, top in found["top"].items()]
    exposed = [
        [speaker["speaker"], f"{speaker['first']} of {speaker['tests']}", " | ".join(speaker["terms"])]
        for speaker in found["exposed"]
    ]
    click.echo(Table(title, [["rank", "rate %", "chance %"], *rates]))
    click.echo(Table("\nMost exposed", [["speaker", "ranked first", "terms that expose them"], *exposed], 3))
