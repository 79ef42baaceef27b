"""Trials, score files and labels, joined for evaluation."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.arrays import Array
from sv_tools.errors import InputError, some
from sv_tools.evaluation.metrics import COSTS, Cost
from sv_tools.evaluation.results import evaluate, looks_reversed
from sv_tools.evaluation.summary import Summary
from sv_tools.evaluation.trials import MIXED_SIZES, Grouping, ScoredTrials, TrialSpeakers
from sv_tools.formats.protocol_names import SET
from sv_tools.formats.splits import Conditions
from sv_tools.formats.trials import lookup, read_scores, read_trials
from sv_tools.stages.report import Evaluation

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
    return Grouping(names, codes.astype(np.int32))


def _grouping(by: str, trials: pl.DataFrame, conditions: Conditions) -> Grouping:
    """By a label's value where trials never cross it, by both values where it has few, and else same or
    different."""
    if f"by {by}" in trials:  # a column of the key
        column = trials[f"by {by}"]
        return _coded(column, {value: value for value in column.unique()}, by)
    if by == "size":
        return _coded(
            trials["model"],
            {model: str(len(sides)) for model, sides in conditions.enrolments.items()},
            "enrolment size",
        )
    if not (labels := conditions.labels(by)):
        raise InputError(
            f"There are no '{by}' labels. Give --data a directory with "
            f"{'spk2gender' if by == 'gender' else 'side2' + by}, or name a column of the trials."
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
            ["different", "same"],
            np.isin(models.codes.astype(np.int64) * len(number) + tested.codes, pairs).astype(int),
        )
    enrolled = _coded(
        trials["model"],
        {model: min(values) if len(values) == 1 else "mixed" for model, values in held.items()},
        by,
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
    groups = _grouping(by, trials, conditions).groups()
    if value not in groups:
        raise InputError(f"--only={wanted} matches no trial. The values of {by}: {'; '.join(groups)}.")
    return groups[value]


def _speakers(trials: pl.DataFrame, conditions: Conditions, insist: bool) -> TrialSpeakers | None:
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
        models = lookup(trials["model"], {model: number[name] for model, name in owners.items()}, -1)
        tests = lookup(trials["side"], {side: number[name] for side, name in speakers.items()}, -1)
        return TrialSpeakers(models.astype(np.int32), tests.astype(np.int32))
    if not insist:
        return None
    log.warning(
        "Speakers are not known, so models are resampled in their place, and intervals may be too "
        "narrow. Give --data."
    )
    models = _coded(trials["model"], {model: model for model in trials["model"].unique()}, "model").codes
    return TrialSpeakers(models, models, known=False)


def _sizes(trials: pl.DataFrame, conditions: Conditions) -> Grouping | None:
    """The enrolment sizes that are measured apart: those of a set that enrols a speaker at several.

    Where each speaker has one size, such as all that it has said, measuring sizes apart would give speakers
    thresholds of their own. Those models are `mixed`, and if all are, there is no grouping.
    """
    speakers, enrolments = conditions.labels("spk"), conditions.enrolments
    models = trials.select("model", set=f"by {SET}" if f"by {SET}" in trials else pl.lit("")).unique()
    by_set: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for model, name in models.iter_rows():
        by_set[name][model] = enrolments[model]
    labels: dict[str, str] = {}
    for members in by_set.values():
        pairs = {(speakers.get(sides[0]), len(sides)) for sides in members.values()}
        owners, sizes = zip(*pairs, strict=True)
        is_mixed = len(set(sizes)) > 1 and len(set(owners)) == len(pairs)
        labels |= {model: MIXED_SIZES if is_mixed else str(len(sides)) for model, sides in members.items()}
    return (
        None if set(labels.values()) == {MIXED_SIZES} else _coded(trials["model"], labels, "enrolment size")
    )


def names_of(paths: Sequence[Path]) -> list[str]:
    """Stems, or whole paths where stems coincide."""
    stems = [path.stem for path in paths]
    return [stem if stems.count(stem) == 1 else str(path) for stem, path in zip(stems, paths, strict=True)]


def read_scored_trials(
    options: Evaluation,
    trials_path: Path,
    paths: Sequence[Path],
    conditions: Conditions,
    usual: Sequence[str],
    only: Sequence[str] = (),
) -> ScoredTrials:
    """`usual` lists the breakdowns to make, where their labels exist, when none are asked for."""
    wanted = [name for by in options.by or () for name in by.split("+")] + [
        item.partition("=")[0] for item in only
    ]
    trials = read_trials(trials_path, [*wanted, SET]).drop("line")
    scores = {
        name: read_scores(path).for_trials(trials) for name, path in zip(names_of(paths), paths, strict=True)
    }
    enrolled = bool(conditions.enrolments) and conditions.enrolments.keys() >= set(trials["model"].unique())
    sizes = _sizes(trials, conditions) if enrolled else None
    known = [by for by in usual if enrolled and (sizes if by == "size" else conditions.labels(by))]
    if f"by {SET}" in trials:  # test sets are not to be judged together
        known = [SET, *(f"{SET}+{by}" for by in known if by != "size" or (sizes and sizes.names[1:]))]

    def grouping(by: str) -> Grouping:
        return (
            sizes if sizes and by == "size" and "by size" not in trials else _grouping(by, trials, conditions)
        )

    breakdowns = {
        by: reduce(Grouping.crossed, map(grouping, by.split("+")))
        for by in (known if options.by is None else [*(by for by in known if by == SET), *options.by])
    }
    speakers = _speakers(trials, conditions, insist=bool(options.resamples))
    scored = ScoredTrials(trials["target"].to_numpy(), scores, speakers, sizes, breakdowns)
    if only:
        return scored.only(reduce(np.intersect1d, (_chosen(wanted, trials, conditions) for wanted in only)))
    return scored


def _check_classes(trials: ScoredTrials, source: Path) -> None:
    if not trials.has_both_classes:
        raise InputError(f"{source} needs both target and non-target trials. Check its labels.")
    if not trials.by_size:
        raise InputError(
            f"No enrolment size has both target and non-target trials in {source}, and scores do not compare "
            "across sizes. Give each model trials of both kinds."
        )
    measured = sum(len(part.is_target) for part in trials.by_size.values())
    if trials.sizes and measured < len(trials.is_target):
        log.warning(
            "Left out of the error rates: %d trials, whose enrolment size (%s) has only targets or only "
            "non-targets.",
            len(trials.is_target) - measured,
            some(size for size in trials.sizes.groups() if size not in trials.by_size),
        )


def evaluate_systems(
    options: Evaluation, trials: ScoredTrials, source: Path, cost: Sequence[float] = ()
) -> dict[str, Summary]:
    """System -> its results. `source` names the trials in messages."""
    _check_classes(trials, source)
    resamples = _RESAMPLES if options.resamples is None else options.resamples
    results = evaluate(trials, resamples, COSTS | ({"given": Cost(*cost)} if cost else {}))
    for system, summary in results.items():
        if looks_reversed(summary):
            log.warning(
                "The scores of %s look reversed (EER %.1f%%). Higher must mean more alike: "
                "negate distances, or check the labels.",
                system,
                summary["eer"],
            )
    return results
