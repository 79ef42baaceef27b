"""report: results.json, figures, and a page that holds them."""

import json
from dataclasses import replace
from typing import Any

from sv_tools import __version__
from sv_tools.evaluation.tables import all_tables, eer_table, legend
from sv_tools.evaluation.trials import ScoredTrials
from sv_tools.formats import pages, store
from sv_tools.formats.splits import Conditions
from sv_tools.settings import Evaluation
from sv_tools.stages.evaluation import evaluate_systems, names_of, read_scored_trials
from sv_tools.stages.work import Product, Work


def _figures(trials: ScoredTrials, calibrated: list[str]) -> dict[str, bytes]:
    """File name -> content."""
    from sv_tools.evaluation.plots import file_content, plot

    det = plot("det", trials)
    files = {"det.svg": file_content(det, "svg"), "det.png": file_content(det, "png")}
    if trials.sizes:
        files["sizes.svg"] = file_content(plot("sizes", trials), "svg")
    shown = calibrated or list(trials.scores)[-1:]
    final = replace(trials, scores={system: trials.scores[system] for system in shown})
    for kind in ["scores", "tippett", "calibration"] if calibrated else ["scores"]:
        files[f"{kind}.svg"] = file_content(plot(kind, final, calibrated=bool(calibrated)), "svg")
    return files


def _empty_sides(details: dict[str, Any]) -> list[str]:
    return [side for side, amount in details.get("amounts", {}).get("side", {}).items() if not amount]


def report(options: Evaluation, work: Work) -> Product:
    paths, key = work.step.listed("scores"), work["protocol"] / "trials"
    trials = read_scored_trials(options, key, paths, Conditions.beside(key), ["size", "gender", "channel"])
    protocol = (
        work.records["protocol"].details
        if "protocol" in work.records
        else {"counts": {}, "data": "", "note": ""}
    )
    records = {
        name: record.details if (record := store.find_record(path)) else {}
        for name, path in zip(names_of(paths), paths, strict=True)
    }
    calibrated = [name for name, details in records.items() if details.get("calibrated")]
    results = evaluate_systems(options, trials, key)
    files = _figures(trials, calibrated)
    for name, content in files.items():
        (work.folder / name).write_bytes(content)
    figures = {name.removesuffix(".svg"): content for name, content in files.items() if name.endswith(".svg")}
    page = pages.render(
        "report.html",
        protocol=protocol,
        summary=[eer_table(results, "size")] if "size" in trials.breakdowns else [],
        tables=all_tables(results),
        legend=legend(results),
        calibrated=calibrated,
        figures=figures,
        empty={name: sides for name, details in records.items() if (sides := _empty_sides(details))},
        methods=store.read_json(work["manifest"]) if "manifest" in work.step.inputs else {},
        version=__version__,
    )
    return Product(
        texts={"results.json": json.dumps(results, indent=1, ensure_ascii=False) + "\n", "report.html": page},
        details={"note": protocol["note"]},
    )
