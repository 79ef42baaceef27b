"""Measuring an audit: every attacker with every system, the strongest of them, and whom it exposes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np

from sv_tools.corpora.attackers import ATTACKERS, BASELINE
from sv_tools.corpora.audit import LISTING
from sv_tools.errors import InputError
from sv_tools.evaluation import privacy
from sv_tools.evaluation.results import looks_reversed
from sv_tools.evaluation.summary import Summary
from sv_tools.evaluation.trials import ScoredTrials
from sv_tools.experiment import exposure
from sv_tools.experiment.manifest import PLANNED, read_manifest
from sv_tools.formats import store, tables
from sv_tools.formats.splits import Conditions
from sv_tools.stages.common.evaluation import read_scored_trials
from sv_tools.stages.report import Evaluation

_CHANCE = 50.0


class Leak(TypedDict):
    """One system on some trials. As everywhere, enrolment sizes are measured apart and then averaged."""

    eer: float  # in percent: the lesser of measured_eer and 100 − measured_eer
    measured_eer: float
    linkability: float
    expected_disclosure: float  # bits
    worst_case_disclosure: float  # |log10 LR|, the largest at any size
    worst_case_tag: str
    targets: int
    nontargets: int


class Attack(Leak):
    attacker: str
    system: str
    reversed: bool  # whether the EER exceeds 50% by more than chance would explain
    interval: list[float] | None  # 95%, of `eer`
    by: dict[str, dict[str, Leak]]  # by size, gender and test set, where there are such


class Identified(exposure.Identification):
    attacker: str
    system: str


class ExposedSpeaker(TypedDict):
    speaker: str
    tests: int
    first: dict[str, int]  # for each system, the tests in which it ranks the speaker first
    exposed_by: list[str]  # the systems that do so in most tests, or else most often
    terms: list[str]


@dataclass(frozen=True)
class Audit:
    attacks: list[Attack]  # strongest first, and then the baseline's
    identification: list[Identified]
    exposed: list[ExposedSpeaker]  # to the strongest attacker
    methods: dict[str, list[str]]  # each system's stages
    curves: ScoredTrials  # each attacker's strongest scores, for a DET plot

    @cached_property
    def strongest(self) -> dict[str, Attack]:
        """For each attacker, in the same order."""
        found: dict[str, Attack] = {}
        for attack in self.attacks:
            found.setdefault(attack["attacker"], attack)
        return found


def _turned(trials: ScoredTrials, system: str, name: str) -> ScoredTrials:
    """One system's scores under a name, negated if they run the wrong way."""
    sign = -1 if trials.eer(system) > _CHANCE else 1
    return replace(trials, scores={name: sign * trials.scores[system]}, breakdowns={})


def leak_of(trials: ScoredTrials, system: str) -> Leak:
    turned = _turned(trials, system, system)
    detections, weights = [part.detection(system) for part in turned.by_size.values()], turned.size_weights
    worst_case, measured = max(map(privacy.worst_case_disclosure, detections)), trials.eer(system)
    return Leak(
        eer=min(measured, 100 - measured),
        measured_eer=measured,
        linkability=float(weights @ list(map(privacy.linkability, detections))),
        expected_disclosure=float(weights @ list(map(privacy.expected_disclosure, detections))),
        worst_case_disclosure=worst_case,
        worst_case_tag=privacy.disclosure_tag(worst_case),
        targets=trials.targets,
        nontargets=len(trials.is_target) - trials.targets,
    )


def _results(exp: Path) -> dict[str, Summary]:
    """Those of one attacker, if they are of its present data and systems."""
    record = store.find_record(exp / "report")
    planned = store.read_json(exp / PLANNED)["fingerprints"] if (exp / PLANNED).exists() else {}
    if record is None or record.fingerprint != planned.get("report"):
        raise InputError(f"The run in {exp} has not finished. Run recipes/audit/run.sh again.")
    results: dict[str, Summary] = store.read_json(exp / "report/results.json")
    return results


def _scored_trials(exp: Path, systems: Sequence[str], copies: int) -> ScoredTrials:
    """A side that enrols in both versions counts once, so that sizes compare across attackers."""
    paths, protocol = [exp / "scores" / f"{system}.txt" for system in systems], exp / "protocol"
    conditions = Conditions(protocol)
    breakdowns = Evaluation(
        by=("gender",) if conditions.labels("gender") else ()
    )  # any test sets come unasked
    trials = read_scored_trials(breakdowns, protocol / "trials", paths, conditions, [])
    if trials.sizes is None:
        return trials
    names = [str(int(name) // copies) if name.isdigit() else name for name in trials.sizes.names]
    sizes = replace(trials.sizes, names=names)
    return replace(trials, sizes=sizes, breakdowns={"size": sizes, **trials.breakdowns})


def _attacks(attacker: str, trials: ScoredTrials, results: Mapping[str, Summary]) -> Iterator[Attack]:
    groups = {by: dict(trials.divided(grouping)) for by, grouping in trials.breakdowns.items()}
    for system, summary in results.items():
        leak, interval = leak_of(trials, system), summary.get("intervals", {}).get("eer")
        if interval and leak["measured_eer"] > _CHANCE:
            interval = [100 - end for end in reversed(interval)]
        yield {
            "attacker": attacker,
            "system": system,
            **leak,
            "reversed": looks_reversed(summary),
            "interval": interval,
            "by": {
                by: {group: leak_of(part, system) for group, part in parts.items() if part.by_size}
                for by, parts in groups.items()
            },
        }


def _curve(trials: ScoredTrials, attack: Attack) -> ScoredTrials:
    """Sorted by size and class, which lines the baseline's trials up with the others, whose ids differ."""
    groups = trials.sizes.groups().values() if trials.sizes else [np.arange(len(trials.is_target))]
    order = np.concatenate([group[np.argsort(trials.is_target[group], kind="stable")] for group in groups])
    return _turned(trials, attack["system"], attack["attacker"]).only(order)


def _most_exposed(
    rankings: Mapping[str, exposure.Ranking],
    attempts: Mapping[str, Sequence[exposure.Attempt]],
    listed: int,
    terms: int,
) -> list[ExposedSpeaker]:
    """By whichever system does best on each. Margins do not compare across systems, so the first, which is
    the strongest, breaks ties."""
    tried = {system: exposure.by_speaker(each) for system, each in attempts.items()}
    strongest = next(iter(tried.values()))

    def order(speaker: str) -> tuple[float, ...]:
        shares = [exposure.exposure(each[speaker])[0] for each in tried.values()]
        return max(shares), sum(shares), *exposure.exposure(strongest[speaker])

    exposed = []
    for speaker in sorted(strongest, key=order, reverse=True)[:listed]:
        first = {system: exposure.firsts(each[speaker]) for system, each in tried.items()}
        tests = len(strongest[speaker])
        if needed := min(tests // 2 + 1, max(first.values())):
            systems = [system for system, count in first.items() if count >= needed]
            exposed.append(
                ExposedSpeaker(speaker=speaker, tests=tests, first=first, exposed_by=systems, terms=[])
            )
    for system, ranking in rankings.items():
        unexplained = [each for each in exposed if system in each["exposed_by"] and not each["terms"]]
        words = ranking.exposing_terms(
            [a for each in unexplained for a in tried[system][each["speaker"]]], terms
        )
        for each in unexplained:
            each["terms"] = words.get(each["speaker"], [])
    return exposed


def measure_audit(exp: Path, size: int | None, top: Sequence[int], listed: int, terms: int) -> Audit:
    if not (exp / LISTING).exists():
        raise InputError(f"{exp} holds no audit. Give the --exp folder of recipes/audit/run.sh.")
    known = tables.read_text(exp / LISTING).split()
    attacks, curves = {}, {}
    for attacker in filter(known.__contains__, ATTACKERS):
        results = _results(exp / attacker)
        trials = _scored_trials(exp / attacker, list(results), ATTACKERS[attacker].copies)
        attacks[attacker] = sorted(_attacks(attacker, trials, results), key=lambda attack: attack["eer"])
        curves[attacker] = _curve(trials, attacks[attacker][0])

    def strength(attack: Attack) -> tuple[bool, float]:
        return attack["attacker"] == BASELINE, attack["eer"]

    order = sorted(attacks, key=lambda attacker: strength(attacks[attacker][0]))
    systems = read_manifest(exp / order[0], reported_only=True)
    identified, exposed = [], []
    for attacker in order:
        # A fusion has no models, with which to score the pairs that are no trials.
        single = [attack for attack in attacks[attacker] if attack["system"] in systems]
        copies = ATTACKERS[attacker].copies
        rankings = {
            attack["system"]: exposure.Ranking(
                exp / attacker, attack["system"], size and size * copies, attack["reversed"]
            )
            for attack in (single if attacker == order[0] else single[:1])
        }
        attempts = {system: found for system, ranking in rankings.items() if (found := ranking.attempts())}
        for system, found in attempts.items():
            sides = rankings[system].size
            rates = exposure.identification(found, sides and sides // copies, top)
            identified.append(Identified(attacker=attacker, system=system, **rates))
        if attacker == order[0] and attempts:
            exposed = _most_exposed(rankings, attempts, listed, terms)
    methods = {
        name: [line for stream in entry["streams"].values() for line in stream["method"]]
        for name, entry in systems.items()
    }
    scores = {name: values for attacker in order for name, values in curves[attacker].scores.items()}
    ranked = sorted((attack for each in attacks.values() for attack in each), key=strength)
    return Audit(ranked, identified, exposed, methods, replace(curves[order[0]], scores=scores))
