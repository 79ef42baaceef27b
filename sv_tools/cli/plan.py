from dataclasses import dataclass
from pathlib import Path

from sv_tools.cli.command import command
from sv_tools.options import option
from sv_tools.settings import Evaluation


@dataclass(frozen=True)
class Planning(Evaluation):
    systems: str = option("", "Systems, each [ALIAS=]NAME[:STAGE.OPTION=VALUE]...")
    set: str = option("", "Changes to every system, each STAGE.OPTION=VALUE.")
    conf: Path | None = option(None, "A folder of system files, searched before the shipped ones.")
    fuse: bool = option(True, "Calibrate, and fuse if there are several systems.")
    fusion: Path | None = option(
        None, "A fusion from train-fusion, in place of one learnt on the other folds."
    )


@command(Planning, "DATA", "EXP")
def main(settings: Planning, data: Path, exp: Path) -> None:
    """EXP/protocol must exist: see make-protocol."""
    from sv_tools.systems.definition import read_systems
    from sv_tools.systems.plan import write_plan

    systems = read_systems(settings.systems, settings.set, [settings.conf] if settings.conf else [])
    write_plan(
        data, exp, systems, settings.fuse, settings.fusion, Evaluation(settings.by, settings.resamples)
    )
