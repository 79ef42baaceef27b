import json
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from sv_tools.casework.names import printable
from sv_tools.cli.command import command
from sv_tools.evaluation.tables import Table
from sv_tools.options import option


@dataclass(frozen=True)
class Options:
    json: bool = option(False, "Print JSON, with each file's hash.")


@command(Options, "SYSTEM")
def main(settings: Options, system: Path) -> None:
    """Each comes with the systems that can weigh them, and their recordings."""
    from sv_tools.casework.verifier import Verifier

    listed = Verifier(system).list_speakers()
    if settings.json:
        click.echo(json.dumps([asdict(entry) for entry in listed], indent=1, ensure_ascii=False))
        return
    rows = [
        [entry.speaker, ", ".join(entry.systems) or "none", entry.fault or ", ".join(entry.recordings)]
        for entry in listed
    ]
    cells = [[printable(cell) for cell in row] for row in [["speaker", "systems", "recordings"], *rows]]
    click.echo(Table(f"Enrolled: {len(rows):,}", cells, 3) if rows else "Enrolled: no one")
