from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option
from sv_tools.stages.report import Evaluation, Report


@dataclass(frozen=True)
class Planning(Evaluation):
    systems: str = option("", "Systems, each [ALIAS=]NAME[:STAGE.OPTION=VALUE]...")
    set: str = option("", "Changes to every system, each STAGE.OPTION=VALUE.")
    conf: Path | None = option(None, "A folder of system files, searched before the shipped ones.")
    fuse: bool = option(True, "Calibrate, and fuse if there are several systems.")
    fusion: Path | None = option(
        None, "A fusion from train-fusion, in place of one learnt on the other folds."
    )
    nj: int = option(1, "The most jobs in a wave.", low=1)
    stage: int = option(0, "The first of the recipe's stages to write scripts for.", low=0)
    stop_stage: int = option(6, "The last.", low=0)


@command(Planning, "DATA", "EXP")
def main(settings: Planning, data: Path, exp: Path) -> None:
    """EXP/protocol must exist: see make-protocol. EXP/plan/waves lists the waves, and EXP/plan/WAVE/N.sh is
    what job N of one runs."""
    from sv_tools.experiment.definition import read_systems
    from sv_tools.experiment.plan import make_plan

    systems = read_systems(settings.systems, settings.set, [settings.conf] if settings.conf else [])
    report = Report(by=settings.by, resamples=settings.resamples)
    plan = make_plan(data, exp, systems, settings.fuse, settings.fusion, report)
    plan.write(settings.stage, settings.stop_stage, settings.nj)
