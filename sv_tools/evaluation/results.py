"""Results for several systems on one trial list: overall, by condition, and against one another.

Raw scores shift with the enrolment size, and calibration removes the shift. Measured on a mixture of sizes, a
system would therefore lose to its own calibration, though it is no worse at any size. So every measure is
taken within each size s, and then averaged:

    measure = Σₛ wₛ measureₛ,   wₛ = size s's share of the target trials
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sv_tools.arrays import Array
from sv_tools.evaluation.metrics import COSTS, MAIN_COST, Cost, Detection
from sv_tools.evaluation.summary import Comparison, CostSummary, Summary
from sv_tools.evaluation.trials import ScoredTrials
from sv_tools.threads import in_threads


def _counts(trials: ScoredTrials) -> Summary:
    summary = Summary(targets=trials.targets, nontargets=len(trials.is_target) - trials.targets)
    if (speakers := trials.target_speakers) is not None:
        summary["speakers"] = speakers
    if trials.has_several_sizes and trials.by_size:
        summary["averaged_over_sizes"] = list(trials.by_size)
    return summary


def _measured(
    counts: Summary, detections: Sequence[Detection], weights: Array, costs: Mapping[str, Cost]
) -> Summary:
    def mean(measure: Callable[[Detection], float]) -> float:
        return float(weights @ [measure(detection) for detection in detections])

    def at(cost: Cost) -> CostSummary:
        return CostSummary(
            miss=cost.miss,
            false_alarm=cost.false_alarm,
            prior=cost.prior,
            min_dcf=mean(lambda detection: detection.min_dcf(cost)),
            actual_dcf=mean(lambda detection: detection.actual_dcf(cost)),
        )

    main = at(COSTS[MAIN_COST])
    return {
        **counts,
        "eer": mean(lambda detection: detection.eer),
        "hull_eer": mean(lambda detection: detection.hull_eer),
        "min_dcf": main["min_dcf"],
        "actual_dcf": main["actual_dcf"],
        "cllr": mean(lambda detection: detection.cllr),
        "min_cllr": mean(lambda detection: detection.min_cllr),
        "costs": {name: at(cost) for name, cost in costs.items()},
    }


def _resampled(
    trials: ScoredTrials, detections: Mapping[str, Sequence[Detection]], resamples: int
) -> dict[str, Array]:
    """System -> (resamples, measures). All sizes meet the same draws, because they share their speakers."""
    from sv_tools.evaluation.intervals import SpeakerBootstrap, draw_speakers, mean_of_samples

    assert trials.speakers is not None
    draws = draw_speakers(trials.speakers, resamples)
    samples: dict[str, list[Array]] = {system: [] for system in trials.scores}
    for number, part in enumerate(trials.by_size.values()):
        assert part.speakers is not None
        bootstrap = SpeakerBootstrap(part.speakers, part.is_target, draws)
        for system, scores in part.scores.items():
            samples[system].append(bootstrap.samples(scores, detections[system][number]))
    return {
        system: mean_of_samples(np.array(by_size), trials.size_weights) for system, by_size in samples.items()
    }


def _add_intervals(results: Mapping[str, Summary], samples: Mapping[str, Array]) -> None:
    from sv_tools.evaluation.intervals import MEASURES, intervals, p_value

    baseline = next(iter(results))
    for system, summary in results.items():
        summary["intervals"] = intervals(samples[system])
        if system != baseline:
            differences = samples[system] - samples[baseline]
            summary["against"] = Comparison(
                system=baseline,
                differences={measure: summary[measure] - results[baseline][measure] for measure in MEASURES},
                intervals=intervals(differences),
                eer_p_value=p_value(differences[:, MEASURES.index("eer")]),
            )


def _summaries(trials: ScoredTrials, resamples: int, costs: Mapping[str, Cost]) -> dict[str, Summary]:
    counts = _counts(trials)
    if not trials.by_size:
        return {system: counts.copy() for system in trials.scores}
    resampling = trials.speakers is not None and resamples > 0
    results, kept = {}, {}
    for system in trials.scores:
        detections = [part.detection(system) for part in trials.by_size.values()]
        results[system] = _measured(counts, detections, trials.size_weights, costs)
        if resampling:
            kept[system] = detections
    if resampling:
        _add_intervals(results, _resampled(trials, kept, resamples))
    return results


def evaluate(trials: ScoredTrials, resamples: int, costs: Mapping[str, Cost] = COSTS) -> dict[str, Summary]:
    """System -> its results on all trials, and under `by` on each group of each breakdown.

    Where speakers are known and `resamples` is not 0, there are intervals too, and each later system is
    compared with the first on the same resamples.
    """

    def of_groups(by: str | None) -> dict[str, dict[str, Summary]]:
        parts = [("all", trials)] if by is None else trials.divided(trials.breakdowns[by])
        return {group: _summaries(part, resamples, costs) for group, part in parts}

    overall, *breakdowns = in_threads(of_groups, [None, *trials.breakdowns])
    results = overall["all"]
    for by, groups in zip(trials.breakdowns, breakdowns, strict=True):
        for group, summaries in groups.items():
            for system, summary in summaries.items():
                results[system].setdefault("by", {}).setdefault(by, {})[group] = summary
    return results


def looks_reversed(summary: Summary) -> bool:
    """Whether the EER exceeds 50% by more than chance would explain: two standard errors, 100 / √n."""
    chance = 100 / np.sqrt(min(summary["targets"], summary["nontargets"]))
    return bool(summary["eer"] > 50 + np.clip(chance, 2, 25))
