"""For auditors: how well each test side picks its speaker out of all those enrolled, and by which terms."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools import options
from sv_tools.arrays import Array
from sv_tools.backend.models import linear_weights
from sv_tools.errors import InputError
from sv_tools.experiment.manifest import StreamEntry, read_manifest
from sv_tools.formats import store
from sv_tools.formats.splits import Conditions, Split
from sv_tools.formats.token_sources import token_source
from sv_tools.stages.common.lineage import ModelSet
from sv_tools.stages.count_ngrams import as_counted
from sv_tools.stages.registry import stage_of
from sv_tools.stages.score import Score
from sv_tools.tokens.ngrams import find_terms


@dataclass(frozen=True)
class Attempt:
    split: str
    model: str
    side: str
    speaker: str
    rank: float  # of the true speaker; ties count half
    candidates: int
    margin: float  # of the true speaker's score over the best other's


class Audit:
    """One system of a finished experiment, at one enrolment size."""

    def __init__(self, exp: Path, system: str, size: int | None) -> None:
        planned = read_manifest(exp)
        if system not in planned:
            raise InputError(f"{exp} has no system '{system}'. It has: {', '.join(planned)}.")
        self._exp, self._entry = exp, planned[system]
        conditions = Conditions(exp / "protocol")
        self._speakers = conditions.labels("spk")
        self._sessions = conditions.labels("session")
        self._enrolments = conditions.enrolments
        sizes = sorted({len(sides) for sides in self._enrolments.values()})
        self.size = sizes[0] if size is None else size
        if self.size not in sizes:
            raise InputError(f"No model in {exp} has {size} sides. The sizes: {', '.join(map(str, sizes))}.")

    def _outputs(self, stream: StreamEntry, split: str) -> dict[str, Path]:
        """The latest output of each stage and of each kind."""
        paths = [self._exp / "work" / name for name in stream["outputs"][split]]
        return {
            key: path
            for path in paths
            for record in [store.read_record(path)]
            for key in (record.kind, record.stage)
        }

    def _scores(self, split: str, models: list[str], sides: list[str]) -> Array:
        streams = list(self._entry["streams"].values())
        total = np.zeros((len(models), len(sides)))
        for stream, weight in zip(streams, self._entry["weights"] or [1.0] * len(streams), strict=True):
            trained = ModelSet.read(self._outputs(stream, split)["models"])
            index, vectors = (
                np.array([trained.names.index(model) for model in models]),
                trained.lineage.vectors,
            )
            norm, rows = options.from_json(Score, stream["scoring"]).normalisation, vectors.rows(sides)
            scores = trained.score(norm, vectors, np.repeat(index, len(rows)), np.tile(rows, len(index)))
            total += weight * scores.reshape(total.shape)
        return total

    def attempts(self) -> list[Attempt]:
        """Each target test side against one model of every speaker enrolled in its split, of either
        gender."""
        attempts = []
        for name in store.read_record(self._exp / "protocol").details["splits"]:
            split = Split(self._exp / "protocol/splits" / name)
            chosen = {
                self._speakers[sides[0]]: model
                for model, sides in reversed(split.enrolments.items())
                if len(sides) == self.size
            }
            if len(models := list(chosen.values())) < 2:
                continue
            tests = [
                (model, side)
                for _, model, side, target in split.trials.filter("target").iter_rows()
                if model in models
            ]
            scores = self._scores(name, models, [side for _, side in tests]) if tests else np.zeros((0, 0))
            for (model, side), column in zip(tests, scores.T, strict=True):
                # The other party to the same call would give its topic away.
                rivals = column[
                    [
                        other != model
                        and self._sessions[side] not in map(self._sessions.get, self._enrolments[other])
                        for other in models
                    ]
                ]
                true_score = column[models.index(model)]
                if len(rivals):
                    rank = 1 + (rivals > true_score).sum() + (rivals == true_score).sum() / 2
                    attempts.append(
                        Attempt(
                            name,
                            model,
                            side,
                            self._speakers[side],
                            float(rank),
                            len(rivals) + 1,
                            float(true_score - rivals.max()),
                        )
                    )
        if not attempts:
            raise InputError(
                f"No split of {self._exp} has two speakers enrolled on {self.size} sides. "
                "Choose another --size."
            )
        return attempts

    def exposing_terms(self, attempts: list[Attempt], count: int) -> dict[str, list[str]]:
        """For each speaker, the terms that added most to their own model's scores."""
        found: dict[str, list[tuple[float, str]]] = defaultdict(list)
        groups = defaultdict(list)
        for attempt in attempts:
            groups[attempt.split, attempt.speaker, attempt.model].append(attempt.side)
        loaded = {}
        for stream in self._entry["streams"].values():
            for (split, speaker, model), sides in sorted(groups.items()):
                outputs = self._outputs(stream, split)
                if (counts := outputs.get("count-ngrams")) is None:
                    break
                trained = ModelSet.read(outputs["models"])
                lineage = trained.lineage
                tests, record = lineage.vectors.take(lineage.vectors.rows(sides)), store.read_record(counts)
                assert tests.terms is not None
                scales = tests.correction.scale if tests.correction else np.ones(len(sides))
                unusual = scales @ tests.matrix - scales.sum() * lineage.vectors.mean_of(trained.background)
                totals = (
                    unusual.clip(0)
                    * linear_weights(trained.models, trained.names.index(model), lineage.projection)[0]
                )
                best = {
                    int(tests.terms.keys[at]): float(totals[at])
                    for at in np.argsort(-totals)[:count]
                    if totals[at] > 0
                }
                if counts not in loaded:
                    source = counts.resolve().parent / record.inputs["tokens"]["path"]
                    loaded[counts] = as_counted(
                        token_source(source, stage_of(record).needs_times).whole(), record.details
                    )
                tokens, wanted = loaded[counts], np.array(list(best), np.uint64)
                parts = (tokens.part(slice(at, at + 1)) for at in map(tokens.sides.index, sides))
                names = {
                    term.key: term.term
                    for part in parts
                    for term in find_terms(stage_of(record).families(), part, wanted)
                }
                found[speaker] += [(best[key], name) for key, name in names.items()]
        return {
            speaker: list(dict.fromkeys(name for _, name in sorted(terms, reverse=True)))[:count]
            for speaker, terms in found.items()
        }


def rank_speakers(
    exp: Path, system: str, size: int | None, top: tuple[int, ...], listed: int, terms: int
) -> dict[str, Any]:
    audit = Audit(exp, system, size)
    attempts, by_speaker = audit.attempts(), defaultdict(list)
    for attempt in attempts:
        by_speaker[attempt.speaker].append(attempt)
    firsts = Counter(attempt.speaker for attempt in attempts if attempt.rank == 1)

    def exposure(speaker: str) -> tuple[float, float]:
        tried = by_speaker[speaker]
        # One side in doubt is added, so that one lucky test does not top the list.
        return firsts[speaker] / (len(tried) + 1), float(np.mean([attempt.margin for attempt in tried]))

    exposed = sorted(by_speaker, key=exposure, reverse=True)[:listed]
    words = audit.exposing_terms([attempt for speaker in exposed for attempt in by_speaker[speaker]], terms)
    return {
        "size": audit.size,
        "tests": len(attempts),
        "candidates": float(np.mean([attempt.candidates for attempt in attempts])),
        "top": {
            k: {
                "rate": 100 * float(np.mean([a.rank <= k for a in attempts])),
                "chance": 100 * float(np.mean([min(k / a.candidates, 1) for a in attempts])),
            }
            for k in top
        },
        "exposed": [
            {"speaker": s, "tests": len(by_speaker[s]), "first": firsts[s], "terms": words.get(s, [])}
            for s in exposed
        ],
        "ranks": {attempt.side: attempt.rank for attempt in attempts},
    }
