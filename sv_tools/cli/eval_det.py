import json
import logging
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.report import Evaluation


@dataclass(frozen=True)
class Options(Evaluation):
    json: bool = option(False, "Print one JSON object, keyed by score file stem.")
    data: Path | None = option(
        None, "The data directory, for speakers and labels that are not beside the trials."
    )
    only: tuple[str, ...] = option((), "Keep only some trials, such as size=8 or gender=f.")
    compare: bool = option(
        False, "Insist on intervals and the paired comparison, even if speakers are not known."
    )
    cost: tuple[float, ...] = option(
        (), "A further DCF setting: miss cost, false-alarm cost, target prior.", low=1e-12
    )
    tables: Path | None = option(None, "Also write the tables to this folder, as CSV and LaTeX.")
    plot: Path | None = option(None, "Draw a figure: FILE.png, .svg or .pdf.")
    plot_kind: str = option(
        "det", "What to draw.", among=("det", "sizes", "sweep", "scores", "tippett", "calibration")
    )


@command(Options, "TRIALS", "SCORES...")
def main(settings: Options, trials: Path, scores: tuple[Path, ...]) -> None:
    """Later score files are compared with the first. Enrolment sizes come from `enroll` beside TRIALS."""
    from sv_tools.evaluation.tables import all_tables, exported_tables, legend
    from sv_tools.formats import store
    from sv_tools.formats.exported_tables import write_tables
    from sv_tools.formats.splits import Conditions
    from sv_tools.stages.common.evaluation import evaluate_systems, read_scored_trials

    if settings.plot and settings.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot is {settings.plot}, but it must end in .png, .svg or .pdf.")
    if settings.cost and (len(settings.cost) != 3 or settings.cost[2] >= 1):
        raise InputError(
            "--cost needs a miss cost, a false-alarm cost and a target prior under 1, as in 10,1,0.01."
        )
    if settings.compare and not settings.resamples:
        settings = replace(settings, resamples=1000)
    scored = read_scored_trials(
        settings, trials, scores, Conditions.beside(trials, settings.data), ["size"], settings.only
    )
    results = evaluate_systems(settings, scored, trials, settings.cost)
    if settings.plot:
        from sv_tools.evaluation.plots import file_content, plot, size_to_plot

        store.check_writable(settings.plot, [trials, *scores], folder=False)
        figure = plot(settings.plot_kind, scored)
        store.write_file(settings.plot, file_content(figure, settings.plot.suffix[1:].lower()))
        if size := size_to_plot(settings.plot_kind, scored):
            logging.getLogger(__name__).info(
                "The plot shows enrolment size %s. Choose another with --only size=N.", size
            )
    if settings.tables:
        write_tables(exported_tables(results), settings.tables)
    if settings.json:
        click.echo(json.dumps(results, indent=1, ensure_ascii=False))
    else:
        click.echo("\n\n".join([*map(str, all_tables(results)), textwrap.fill(legend(results), 110)]))
