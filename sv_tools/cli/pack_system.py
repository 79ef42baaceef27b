from pathlib import Path

from sv_tools.cli.command import NoOptions, command


@command(NoOptions, "DATA", "EXP", "SYSTEM")
def main(settings: NoOptions, data: Path, exp: Path, system: Path) -> None:
    """EXP is a jackknife run with --deploy. recipes/case/train.sh does both steps."""
    from sv_tools.casework.pack import pack_system

    pack_system(data, exp, system)
