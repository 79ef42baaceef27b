import shutil
from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.errors import InputError, some
from sv_tools.resources import SHARE


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
def main(folder: Path) -> None:
    """It never replaces a file that differs from the shipped one."""
    files = [
        path.relative_to(SHARE)
        for name in ("recipes", "conf")
        for path in sorted((SHARE / name).rglob("*"))
        if path.is_file()
    ]
    if edited := [
        name
        for name in files
        if (folder / name).exists() and (folder / name).read_bytes() != (SHARE / name).read_bytes()
    ]:
        raise InputError(
            f"{folder} has its own {some(edited)}. Choose another folder, or move those files away."
        )
    for name in files:
        if not (target := folder / name).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(SHARE / name, target)
            target.chmod(0o755 if name.suffix == ".sh" else 0o644)
    click.echo(f"Try: {folder / 'recipes/demo/run.sh'}")
