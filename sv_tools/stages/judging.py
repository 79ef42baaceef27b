"""Trials, score files and labels, joined for evaluation."""

import logging
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.arrays import Array
from sv_tools.errors import InputError, some
from sv_tools.evaluation.metrics import COSTS, Cost
from sv_tools.evaluation.results import Grouping, Judged, Results, evaluate, looks_reversed
from sv_tools.formats.splits import Conditions
from sv_tools.formats.trials import lookup, read_scores, read_trials
from sv_tools.settings import Evaluation

log = logging.getLogger(__name__)

_FEW_LABELS = 4
_RESAMPLES = 200


def _coded(column: pl.Series, labels: dict[str, str], what: str) -> Grouping:
    names = sorted(set(labels.values()))
    number = {name: index for index, name in enumerate(names)}
    codes = lookup(column, {key: number[label] for key, label in labels.items()}, -1)
    if (codes < 0).any():
        missing = some(column.filter(codes < 0).unique().cast(pl.String).sort())
        raise InputError(
            f"The {what} of {missing} is not known. "
            "Give --data, keep 'enroll' beside the trials, or change --by."
        )
    return Grouping(names, codes)


def _grouping(by: str, trials: pl.DataFrame, conditions: Conditions) -> Grouping:
    """By a label's value where trials never cross it, by both values where it has few, and else same or
    different."""
    if by == "size":
        return _coded(
            trials["model"],
            {model: str(len(sides)) for model, sides in conditions.enrolments.items()},
            "enrolment size",
        )
    if not (labels := conditions.labels(by)):
        raise InputError(
            f"There are no '{by}' labels. Give --data a directory with "
            f"{'spk2gender' if by == 'gender' else 'side2' + by}, or change --by."
        )
    tested = _coded(trials["side"], dict.fromkeys(trials["side"].unique(), "unknown") | labels, by)
    held = {
        model: {labels.get(side, "unknown") for side in sides}
        for model, sides in conditions.enrolments.items()
    }
    if len(set(labels.values())) > _FEW_LABELS:
        models = _coded(trials["model"], {model: model for model in held}, by)
        number = {name: at for at, name in enumerate(tested.names)}
        pairs = [
            at * len(number) + number[label]
            for at, model in enumerate(models.names)
            for label in held[model]
            if label in number
        ]
        return Grouping(
            ["different", "same"], np.isin(models.codes * len(number) + tested.codes, pairs).astype(int)
        )
    enrolled = _coded(
        trials["model"], {model: min(own) if len(own) == 1 else "mixed" for model, own in held.items()}, by
    )
    as_tested = np.array(
        [tested.names.index(name) if name in tested.names else -1 for name in enrolled.names]
    )
    if np.array_equal(as_tested[enrolled.codes], tested.codes):
        return tested
    return Grouping([f"enrol {name}" for name in enrolled.names], enrolled.codes).crossed(
        Grouping([f"test {name}" for name in tested.names], tested.codes)
    )


def _chosen(wanted: str, trials: pl.DataFrame, conditions: Conditions) -> Array:
    by, _, value = wanted.partition("=")
    groups = dict(_grouping(by, trials, conditions).groups())
    if value not in groups:
        raise InputError(f"--only={wanted} matches no trial. The values of {by}: {'; '.join(groups)}.")
    return groups[value]


def _speakers(trials: pl.DataFrame, conditions: Conditions, insist: bool) -> Array | None:
    speakers = conditions.labels("spk")
    owners = {
        model: speakers[sides[0]] for model, sides in conditions.enrolments.items() if sides[0] in speakers
    }
    if (
        speakers
        and owners.keys() >= set(trials["model"].unique())
        and speakers.keys() >= set(trials["side"].unique())
    ):
        number = {name: index for index, name in enumerate(sorted(set(speakers.values())))}
        return np.array(
            [
                lookup(trials[column], {key: number[name] for key, name in table.items()}, -1)
                for column, table in [("model", owners), ("side", speakers)]
            ]
        )
    if not insist:
        return None
    log.warning(
        "Speakers are not known, so models are resampled in their place, and intervals may be too "
        "narrow. Give --data."
    )
    return np.tile(
        _coded(trials["model"], {model: model for model in trials["model"].unique()}, "model").codes, (2, 1)
    )


def names_of(paths: Sequence[Path]) -> list[str]:
    """Stems, or whole paths where stems coincide."""
    stems = [path.stem for path in paths]
    return [stem if stems.count(stem) == 1 else str(path) for stem, path in zip(stems, paths, strict=True)]


def read_judged(
    options: Evaluation,
    trials_path: Path,
    paths: Sequence[Path],
    conditions: Conditions,
    usual: Sequence[str],
    only: Sequence[str] = (),
) -> Judged:
    """`usual` lists the breakdowns to make, where their labels exist, when none are asked for."""
    trials = read_trials(trials_path).drop("line")
    scores = {
        name: read_scores(path).for_trials(trials) for name, path in zip(names_of(paths), paths, strict=True)
    }
    enrolled = bool(conditions.enrolments) and conditions.enrolments.keys() >= set(trials["model"].unique())
    known = [by for by in usual if enrolled and (by == "size" or conditions.labels(by))]
    groupings = {
        by: reduce(Grouping.crossed, (_grouping(part, trials, conditions) for part in by.split("+")))
        for by in (known if options.by is None else options.by)
    }
    speakers = (
        None if options.resamples == 0 else _speakers(trials, conditions, options.resamples is not None)
    )
    judged = Judged(trials["target"].to_numpy(), scores, groupings, speakers)
    return (
        judged.only(np.all([_chosen(wanted, trials, conditions) for wanted in only], axis=0))
        if only
        else judged
    )


def evaluations(
    options: Evaluation, judged: Judged, source: Path, cost: Sequence[float] = ()
) -> list[Callable[[], Results]]:
    """Independent pieces of work: all trials, then each breakdown."""
    if not judged.has_both_classes:
        raise InputError(f"{source} needs both target and non-target trials. Check its labels.")
    resamples, costs = options.resamples or _RESAMPLES, COSTS | ({"given": Cost(*cost)} if cost else {})
    return [partial(evaluate, judged, by, resamples, costs) for by in (None, *judged.groupings)]


def results_of(judged: Judged, evaluated: Sequence[Results]) -> Results:
    results, *breakdowns = evaluated
    for name, summary in results.items():
        if breakdowns:
            summary["by"] = {by: own[name] for by, own in zip(judged.groupings, breakdowns, strict=True)}
        if looks_reversed(summary):
            log.warning(
                "The scores of %s look reversed (EER %.1f%%). Higher must mean more alike: "
                "negate distances, or check the labels.",
                name,
                summary["eer"],
            )
    return results
