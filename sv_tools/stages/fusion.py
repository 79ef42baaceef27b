"""pool-scores, fuse and train-fusion."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sv_tools.arrays import Array, Arrays, Mapper, joined
from sv_tools.backend.calibration import Evidence, fit_calibrator
from sv_tools.errors import InputError, some
from sv_tools.formats import store
from sv_tools.formats.calibrators import read_calibrator
from sv_tools.formats.splits import Conditions
from sv_tools.formats.trials import Scores, count_repeats, lookup, read_scores, read_trials, scores_text
from sv_tools.settings import Fusion, NoOptions
from sv_tools.stages.work import Product, Work


def _sides(parts: Sequence[Scores]) -> dict[str, float]:
    """Each model's number of enrolment sides. Another tool's scores borrow it from ours."""
    pairs = [pair for part in parts for pair in part.amounts.get("sides", {}).items()]
    return dict(sorted(pairs, key=lambda pair: pair[1]))


def _amounts(parts: Sequence[Scores]) -> dict[str, dict[str, float]]:
    """Each id's amount in the first part where it is not empty."""
    merged: dict[str, dict[str, float]] = {"model": {}, "side": {}}
    for part in parts:
        for column, known in merged.items():
            amounts = part.amounts.get(column) or dict.fromkeys(part.frame[column].unique(), 1.0)
            known |= {name: amount for name, amount in amounts.items() if not known.get(name)}
    return merged | {"sides": _sides(parts)}


def pool_scores(options: NoOptions, work: Work) -> Product:
    parts = [read_scores(path) for path in work.step.listed("scores")]
    frame = pl.concat(part.frame for part in parts)
    if count_repeats(frame):
        raise InputError("Some trials are in more than one of the score files. To combine systems, use fuse.")
    return Product(text=scores_text(frame, frame["score"]), details={"amounts": _amounts(parts)})


def evidence_of(systems: Sequence[Scores], trials: pl.DataFrame) -> Evidence:
    enrolment, test = (
        np.column_stack([system.amounts_for(trials, column) for system in systems])
        for column in ("model", "side")
    )
    scores = np.column_stack([system.for_trials(trials) for system in systems])
    sides = np.broadcast_to(lookup(trials["model"], _sides(systems), 1.0)[:, None], scores.shape)
    return Evidence(np.where((enrolment > 0) & (test > 0), scores, np.nan), enrolment, test, sides)


def cross_calibrated(
    evidence: Evidence, is_target: Array, folds: Array, prior: float, mapper: Mapper
) -> Array:
    """Each fold's log-likelihood ratios, by a calibrator that saw only the other folds' trials."""

    def calibrate(fold: int) -> Arrays:
        own = folds == fold
        return {
            "trials": np.flatnonzero(own),
            "ratios": fit_calibrator(evidence[~own], is_target[~own], prior)(evidence[own]),
        }

    parts, ratios = joined(mapper(calibrate, np.unique(folds).tolist())), np.empty(len(folds))
    ratios[parts["trials"]] = parts["ratios"]
    return ratios


def weights_for(options: Fusion, count: int) -> Array:
    if len(options.weights) not in (0, count):
        raise InputError(
            f"--weights has {len(options.weights)} values for {count} sets of scores. Give one for each."
        )
    return np.array(options.weights or [1 / count] * count)


def _saved(work: Work, systems: list[Scores]) -> Array:
    record = store.read_record(work["fusion"], "fusion")
    names = record.details["systems"]
    given = {system.path.stem: system for system in systems}
    if len(names) != len(systems):
        raise InputError(
            f"{work['fusion']} combines {len(names)} systems ({some(names)}), and {len(systems)} are "
            "given. Give the same systems."
        )
    ordered = [given[name] for name in names] if sorted(given) == sorted(names) else systems
    calibrator = read_calibrator(work["fusion"], record)
    for system, (_, enrolment, test, sides) in zip(ordered, calibrator.low < calibrator.high, strict=True):
        if ((enrolment or test) and not system.amounts) or (sides and not _sides(systems)):
            raise InputError(
                f"{system.path} lacks its record of the amounts of speech, which the fusion uses. "
                f"Copy .{system.path.name}.json with it, or score again."
            )
    return calibrator(evidence_of(ordered, systems[0].frame))


def fuse(options: Fusion, work: Work) -> Product:
    systems = [read_scores(path) for path in work.step.listed("scores")]
    ways = [name for name in ("protocol", "fusion") if name in work.step.inputs]
    if len(ways) + bool(options.weights) > 1:
        raise InputError("Give only one of --weights, --protocol and --fusion.")
    trials = systems[0].frame
    if ways == ["protocol"]:
        trials, conditions = (
            read_trials(work["protocol"] / "trials"),
            Conditions.beside(work["protocol"] / "trials"),
        )
        folds = lookup(trials["model"], conditions.model_folds(), -1)
        fused = cross_calibrated(
            evidence_of(systems, trials), trials["target"].to_numpy(), folds, options.prior, work.map
        )
    elif ways:
        fused = _saved(work, systems)
    else:
        fused = np.column_stack([system.for_trials(trials) for system in systems]) @ weights_for(
            options, len(systems)
        )
    return Product(
        text=scores_text(trials, fused), details={"amounts": _amounts(systems), "calibrated": bool(ways)}
    )


def train_fusion(options: Fusion, work: Work) -> Product:
    if options.weights:
        raise InputError("train-fusion learns its weights. Drop --weights, or use fuse.")
    trials, paths = read_trials(work["trials"]), work.step.listed("scores")
    calibrator = fit_calibrator(
        evidence_of([read_scores(path) for path in paths], trials), trials["target"].to_numpy(), options.prior
    )
    return Product(vars(calibrator), details={"systems": [path.stem for path in paths]})
