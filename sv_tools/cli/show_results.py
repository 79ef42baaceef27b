from pathlib import Path

import click

from sv_tools.cli.command import PATH
from sv_tools.evaluation.tables import HEADLINES, eer_table, overall_table
from sv_tools.experiment.tidying import REPORT_FILES
from sv_tools.formats import store


@click.command()
@click.argument("exp", type=PATH)
def main(exp: Path) -> None:
    """It copies results.json and report.html from EXP/report to EXP."""
    note = store.read_record(exp / "report", "report").details["note"]
    for name in REPORT_FILES:
        content = (exp / "report" / name).read_bytes()
        if not (exp / name).exists() or (exp / name).read_bytes() != content:
            store.write_file(exp / name, content)
    results = store.read_json(exp / "results.json")
    breakdowns = next(iter(results.values())).get("by", {})
    tables = [eer_table(results, by) for by in HEADLINES if by in breakdowns] or [overall_table(results)]
    places = f"Report: {exp / 'report.html'}\nDET plot: {exp / 'report/det.png'}"
    click.echo("\n\n".join(filter(None, [note, *map(str, tables), places])))
