"""report: results.json, figures, and a page that holds them."""

import importlib
import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from sv_tools import __version__
from sv_tools.formats import store
from sv_tools.options import option
from sv_tools.stages.contract import Output, Run, TrialsStage
from sv_tools.threads import side_by_side

if TYPE_CHECKING:
    from sv_tools.evaluation.trials import ScoredTrials


@dataclass(frozen=True)
class Evaluation:
    by: tuple[str, ...] | None = option(
        None,
        "Breakdowns: size, gender, channel, any side2LABEL, or several joined by +; "
        "auto takes what is known.",
    )
    resamples: int | None = option(
        None, "Resamplings of the speakers, for 95% intervals; auto is 200 where speakers are known.", low=0
    )


def _load_slow_libraries() -> None:
    for name in ("scipy.optimize", "sv_tools.evaluation.plots"):
        importlib.import_module(name)


def _figures(trials: ScoredTrials, calibrated: list[str]) -> dict[str, bytes]:
    """File name -> content."""
    from sv_tools.evaluation.plots import file_content, plot
    from sv_tools.formats.protocol_names import SET

    det = plot("det", trials)
    files = {"det.svg": file_content(det, "svg"), "det.png": file_content(det, "png")}
    if SET in trials.breakdowns:
        for name, part in trials.divided(trials.breakdowns[SET]):
            if part.by_size:
                figure = plot("det", part)
                figure.axes[0].set_title(
                    f"{name}  {figure.axes[0].get_title()}", fontsize=9, parse_math=False
                )
                files[f"det-{len(files) - 1}.svg"] = file_content(figure, "svg")
    elif trials.sizes:
        files["sizes.svg"] = file_content(plot("sizes", trials), "svg")
    shown = calibrated or list(trials.scores)[-1:]
    final = replace(trials, scores={system: trials.scores[system] for system in shown})
    for kind in ["scores", "tippett", "calibration"] if calibrated else ["scores"]:
        files[f"{kind}.svg"] = file_content(plot(kind, final, calibrated=bool(calibrated)), "svg")
    return files


def _empty_sides(details: dict[str, Any]) -> list[str]:
    return [side for side, amount in details.get("amounts", {}).get("side", {}).items() if not amount]


@dataclass(frozen=True)
class Report(TrialsStage, Evaluation):
    """Evaluate score files: results.json and a self-contained page."""

    name = "report"
    inputs = ("protocol", "scores")
    makes = "report"
    optional_inputs: ClassVar = {
        "manifest": "Each system's stages, as the recipe writes them in plan/methods.json."
    }
    changed_in = ("0.3.0", 3)

    def files_read(self) -> tuple[str, ...]:
        return ("trials", "enroll", "side2*", "record.json")

    def run(self, run: Run) -> Output:
        from sv_tools.evaluation.tables import HEADLINES, all_tables, eer_table, legend
        from sv_tools.formats import pages
        from sv_tools.formats.splits import Conditions
        from sv_tools.stages.common.evaluation import evaluate_systems, names_of, read_scored_trials

        paths, key = run.step.listed("scores"), run["protocol"] / "trials"
        trials, _ = side_by_side(
            lambda: read_scored_trials(
                self, key, paths, Conditions.beside(key), ["size", "gender", "channel"]
            ),
            _load_slow_libraries,
        )
        protocol = (
            run.records["protocol"].details
            if "protocol" in run.records
            else {"counts": {}, "data": "", "note": ""}
        )
        records = {
            name: record.details if (record := store.find_record(path)) else {}
            for name, path in zip(names_of(paths), paths, strict=True)
        }
        calibrated = [name for name, details in records.items() if details.get("calibrated")]
        results, files = side_by_side(
            lambda: evaluate_systems(self, trials, key), lambda: _figures(trials, calibrated)
        )
        for name, content in files.items():
            (run.folder / name).write_bytes(content)
        figures = {
            name.removesuffix(".svg"): content for name, content in files.items() if name.endswith(".svg")
        }
        page = pages.render(
            "report.html",
            protocol=protocol,
            summary=[eer_table(results, by) for by in HEADLINES if by in trials.breakdowns],
            tables=all_tables(results),
            legend=legend(results),
            calibrated=calibrated,
            mismatched=[name for name, details in records.items() if details.get("mismatched")],
            figures=figures,
            empty={name: sides for name, details in records.items() if (sides := _empty_sides(details))},
            methods=store.read_json(run["manifest"]) if "manifest" in run.step.inputs else {},
            version=__version__,
        )
        return Output(
            texts={
                "results.json": json.dumps(results, indent=1, ensure_ascii=False) + "\n",
                "report.html": page,
            },
            details={"note": protocol["note"]},
        )
