"""The case report: one self-contained page, with what another expert needs to check the ratio."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sv_tools import __version__
from sv_tools.casework.conditions import Finding
from sv_tools.casework.enrolment import exhibits_in
from sv_tools.casework.explanation import RATES, Explanation
from sv_tools.casework.figures import timeline_figure, tippett_figure
from sv_tools.casework.names import printable
from sv_tools.casework.ratios import LN10, Calibrated
from sv_tools.casework.verdict import two_figures
from sv_tools.casework.weighing import Weighed
from sv_tools.errors import InputError
from sv_tools.evaluation.metrics import Cost
from sv_tools.evaluation.plots import file_content
from sv_tools.evaluation.tables import Table
from sv_tools.formats import pages, store

_INPUTS = {"audio": "Audio", "words": "Words", "vector": "Embeddings"}
_GENDERS = {"f": "female", "m": "male"}


def check_destination(page: Path, folder: Path, inputs: Iterable[Path]) -> None:
    """A slip in the arguments must not cost a recording, or a file of the system's."""
    store.check_writable(page, inputs, folder=False)
    if page.suffix.lower() == ".pdf":
        raise InputError(f"The report is a web page. Name it {page.stem}.html, and print it from a browser.")
    if page.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{page} lies in the system folder. Write the report somewhere else.")
    if page.exists():
        with page.open("rb") as file:
            start = file.read(100).lstrip()
        if start and not start.startswith(b"<!doctype html>"):
            raise InputError(f"{page} exists, and is not a report. Remove it, or choose another name.")


def _ratio_row(name: str, score: str, calibrated: Calibrated) -> list[str]:
    low, high = (two_figures(10 ** (bound / LN10)) for bound in calibrated.entry["bounds"])
    log10_lr, validation = calibrated.bounded / LN10, calibrated.validation
    ratio = two_figures(10**log10_lr) + " (at the bound)" * (calibrated.bounded != calibrated.ratio)
    figures = [f"{validation['cllr']:.2f}", f"{validation['eer']:.1f}%"]
    return [name, score, ratio, f"{log10_lr:+.2f}", f"{low} to {high}", *figures]


def _ratios(weighed: Weighed, fused: Calibrated) -> Table:
    claim, calibrations = weighed.claim, weighed.questioned.folder.calibrations
    rows = [["system", "score", "ratio", "log₁₀", "bounds", "Cllr", "EER"]]
    for name, system in claim.scores.items():
        rows.append(
            _ratio_row(name, f"{system.score:.4f}", calibrations.calibrated(claim.by_one_system(name)))
        )
    if len(fused.entry["systems"]) > 1:
        rows.append(_ratio_row("fused", "", fused))
    return Table("", rows)


def _finding_row(finding: Finding) -> list[str]:
    values = (finding.known, finding.questioned, finding.together, finding.limit)
    shown = ["" if value is None else f"{value:,.2f}" for value in values]
    return [finding.subject, *shown, "passed" if finding.passed else "FAILED"]


def _check_tables(weighed: Weighed) -> list[Table]:
    folder, tables = weighed.questioned.folder, []
    header = ["check", "known", "questioned", "together", "limit", "result"]
    for name, kind in folder.checks.kinds.items():
        if findings := folder.checks.findings(name, weighed.speaker.placements, weighed.questioned.placement):
            systems = ", ".join(system for system in folder.systems if name in folder.checks_of(system))
            tables.append(Table(f"{_INPUTS[kind]}, for {systems}", [header, *map(_finding_row, findings)]))
    return tables


def _population(weighed: Weighed) -> dict[str, Any]:
    folder = weighed.questioned.folder
    described = folder.record.details.get("population", {})
    genders = described.get("genders", {})
    return {
        "name": described.get("name", ""),
        "folds": described.get("folds"),
        "speakers": len(set(folder.background.values())),
        "sides": len(folder.background),
        "genders": [f"{count:,} {_GENDERS.get(gender, gender)}" for gender, count in genders.items()],
        "amounts": [
            f"{amount:,.0f} {folder.unit_of(system)} for {system}"
            for system in weighed.scored
            if (amount := folder.systems[system].get("ordinary side"))
        ],
        "conditions": [condition for condition in folder.checks.conditions if condition],
    }


def _timeline_figures(explanation: Explanation) -> dict[str, bytes]:
    figures = {}
    for system, stretches in explanation.timelines.items():
        baseline = sum(part.weight * part.baseline for part in explanation.streams if part.system == system)
        figure = timeline_figure(stretches, explanation.verdict.scores[system], baseline)
        figures[system] = file_content(figure, "svg")
    return figures


def write_report(
    page: Path, weighed: Weighed, explanation: Explanation, cost: Cost | None, command: str
) -> None:
    """It shows a decision only where a `cost` was asked for."""
    folder, verdict = weighed.questioned.folder, explanation.verdict
    calibrated = folder.calibrations.calibrated(weighed.claim)
    tippett = folder.calibrations.tippett(calibrated)
    content = pages.render(
        "case.html",
        verdict=verdict,
        speaker=printable(verdict.speaker),
        recording=weighed.questioned.files.name,
        odds=two_figures(10 ** abs(verdict.log10_lr)),
        ratio=two_figures(10**verdict.log10_lr),
        bounds=[two_figures(10**bound) for bound in verdict.log10_bounds],
        cost=cost,
        ratios=_ratios(weighed, calibrated),
        sessions=len(weighed.speaker.placements),
        size=calibrated.size,
        tippett=tippett and file_content(tippett_figure(tippett, verdict.log10_lr), "svg"),
        errors=tippett and [two_figures(100 * rate) for rate in tippett.errors_at(calibrated.bounded)],
        exhibits={
            "Known": weighed.speaker.exhibits,
            "Questioned": exhibits_in(folder, weighed.questioned.sample),
        },
        known_recordings=weighed.speaker.files,
        population=_population(weighed),
        checks=_check_tables(weighed),
        timelines=_timeline_figures(explanation),
        streams=explanation.streams,
        rates=RATES,
        version=__version__,
        system=folder.record,
        commands=[line for line in (weighed.speaker.command, command) if line],
    )
    store.write_file(page, content.encode(errors="backslashreplace"), precious=True)
