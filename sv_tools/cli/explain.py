import json
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from sv_tools.cli import verify
from sv_tools.cli.command import command
from sv_tools.options import option


@dataclass(frozen=True)
class Options(verify.Options):
    top: int = option(10, "Terms to list for, and against, in each stream.", low=0)
    html: Path | None = option(None, "Also write the explanation as a page.")


@command(Options, "SYSTEM", "speaker", "FILES...")
def main(settings: Options, system: Path, speaker: str, files: tuple[Path, ...]) -> None:
    """It takes the same claim as verify, and lays each score out as a sum over words, phones and timings."""
    from sv_tools.casework.verifier import Verifier
    from sv_tools.formats import pages, store

    explanation = Verifier(system).explain(
        speaker,
        files,
        top=settings.top,
        cost=settings.cost,
        channel=settings.channel,
        who=settings.who,
        spans=settings.spans,
    )
    if settings.html:
        store.check_writable(settings.html, files, folder=False)
        store.write_file(
            settings.html, pages.render("explanation.html", test=files[0].name, explanation=explanation)
        )
    click.echo(
        json.dumps(asdict(explanation), indent=1, ensure_ascii=False) if settings.json else explanation
    )
