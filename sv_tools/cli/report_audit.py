from pathlib import Path

import click

from sv_tools.cli.command import command
from sv_tools.cli.rank_speakers import RankingOptions


@command(RankingOptions, "EXP")
def main(settings: RankingOptions, exp: Path) -> None:
    """EXP is the folder of recipes/audit/run.sh. It writes EXP/audit.html and EXP/audit.json. The options
    concern identification and the most exposed speakers."""
    from sv_tools.experiment.audit import measure_audit
    from sv_tools.experiment.audit_report import write_audit

    audit = measure_audit(exp, settings.size, settings.top, settings.speakers, settings.terms)
    click.echo(write_audit(exp, audit))
