"""report."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sv_tools import __version__
from sv_tools.arrays import Arrays
from sv_tools.evaluation.results import Judged, Results
from sv_tools.evaluation.tables import LEGEND, all_tables, eer_table
from sv_tools.formats import pages, store
from sv_tools.formats.splits import Conditions
from sv_tools.settings import Evaluation
from sv_tools.stages.judging import evaluations, names_of, read_judged, results_of
from sv_tools.stages.work import Product, Work

_ENOUGH_TARGETS = 100


def _best_enrolled(judged: Judged) -> tuple[str, Judged]:
    """The largest enrolment size with enough trials for a curve. Raw scores do not compare across sizes."""
    parts = [
        part
        for part in (judged.parts("size") if "size" in judged.groupings else [])
        if part[1].has_both_classes
    ]
    if not parts:
        return "All trials", judged
    most = max(int(part.is_target.sum()) for _, part in parts)
    size, part = [
        part for part in parts if part[1].is_target.sum() >= min(max(_ENOUGH_TARGETS, most // 3), most)
    ][-1]
    return f"{size} enrolment side{'s' * (size != '1')}", part


def _figures(judged: Judged, calibrated: list[str]) -> Arrays:
    """Each figure's file, as bytes."""
    from sv_tools.evaluation.plots import draw

    title, part = _best_enrolled(judged)
    last = replace(
        judged, scores={name: judged.scores[name] for name in calibrated or list(judged.scores)[-1:]}
    )
    files = {f"det.{form}": draw("det", part, form, title) for form in ("svg", "png")}
    if "size" in judged.groupings:
        files["sizes.svg"] = draw("sizes", judged, "svg")
    for kind in ["scores", "tippett", "calibration"] if calibrated else ["scores"]:
        files[f"{kind}.svg"] = draw(kind, last, "svg", "All trials")
    return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}


def _empty_sides(details: dict[str, Any]) -> list[str]:
    return [side for side, amount in details.get("amounts", {}).get("side", {}).items() if not amount]


def report(options: Evaluation, work: Work) -> Product:
    paths, trials = work.step.listed("scores"), work["protocol"] / "trials"
    judged = read_judged(options, trials, paths, Conditions.beside(trials), ["size", "gender", "channel"])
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

    def make(evaluation: Callable[[], Results] | None) -> Arrays:
        return {"json": np.array(json.dumps(evaluation()))} if evaluation else _figures(judged, calibrated)

    drawn, *evaluated = work.map(make, [None, *evaluations(options, judged, trials)])
    results = results_of(judged, [json.loads(part["json"].item()) for part in evaluated])
    for name, content in drawn.items():
        (work.folder / name).write_bytes(content.tobytes())
    figures = {
        name.removesuffix(".svg"): content.tobytes()
        for name, content in drawn.items()
        if name.endswith(".svg")
    }
    page = pages.render(
        "report.html",
        protocol=protocol,
        summary=[eer_table(results, "size")] if "size" in judged.groupings else [],
        tables=all_tables(results),
        legend=LEGEND,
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
