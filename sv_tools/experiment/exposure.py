"""For auditors: how well each test side picks its speaker out of all those enrolled, and by which terms."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import polars as pl

from sv_tools import options
from sv_tools.arrays import Array
from sv_tools.backend.models import linear_weights
from sv_tools.backend.scoring import Cohorts, Normalisation, model_moments, normalisation, side_moments
from sv_tools.errors import InputError
from sv_tools.experiment.manifest import read_manifest, stream_weights
from sv_tools.formats import store
from sv_tools.formats.splits import Conditions, Split
from sv_tools.formats.token_sources import token_source
from sv_tools.stages.common.lineage import ModelSet
from sv_tools.stages.count_ngrams import as_counted
from sv_tools.stages.make_protocol import DEPLOYED, DEVELOPMENT
from sv_tools.stages.registry import stage_of
from sv_tools.stages.score import Score
from sv_tools.tokens.ngrams import find_terms
from sv_tools.tokens.streams import Tokens

_TERMS = pl.Schema(
    {"counts": pl.String, "key": pl.UInt64, "contribution": pl.Float64, "overused": pl.Boolean}
)


@dataclass(frozen=True)
class Attempt:
    split: str
    model: str
    side: str
    speaker: str
    rank: float  # of the true speaker; ties count half
    candidates: int
    margin: float  # of the true speaker's score over the best other's


class TopRate(TypedDict):
    rate: float
    chance: float


class Identification(TypedDict):
    size: int | None  # None where each speaker has one model, and their sizes differ
    tests: int
    candidates: float
    top: dict[int, TopRate]


class TermSum(NamedTuple):
    """A model's scores on some sides add up to the baseline plus every term's contribution."""

    baseline: float  # what the background's mean would score in their place, and the streams without terms
    terms: pl.DataFrame  # counts (the output of count-ngrams), key, contribution, and whether it is overused


class _Stream(NamedTuple):
    trained: ModelSet
    norm: Normalisation
    weights: dict[str, float]  # in the system's score, for each model
    counts: Path | None

    def scores(self, models: Sequence[str], sides: Sequence[str]) -> Array:
        """(models, sides), with its weight."""
        vectors = self.trained.lineage.vectors
        index, rows = np.array([self.trained.names.index(model) for model in models]), vectors.rows(sides)
        scores = self.trained.score(
            self.norm, vectors, np.repeat(index, len(rows)), np.tile(rows, len(index))
        )
        weights = np.array([[self.weights[model]] for model in models])
        return np.asarray(weights * scores.reshape(len(index), len(rows)))

    def term_sum(self, model: str, sides: Sequence[str]) -> TermSum:
        """A side x scores a (s (w·x + c) + bias) + b, where s scales it to unit length and (a, b) normalise.
        With the background's mean μ, term i therefore adds a s w_i (x_i − μ_i)."""
        trained, index = self.trained, np.array([self.trained.names.index(model)])
        models, vectors = trained.models, trained.lineage.vectors
        rows = vectors.usable(vectors.rows(sides))
        if self.counts is None or vectors.terms is None or not len(rows) or not trained.amounts[index[0]]:
            return TermSum(float(self.scores([model], sides).sum()), pl.DataFrame(schema=_TERMS))
        slope, offset = normalisation(
            model_moments(self.norm, models, index, Cohorts(trained.cohort, vectors, trained.background)),
            side_moments(self.norm, models, trained.cohort, vectors, rows),
        )
        tests, mean = vectors.take(rows), vectors.mean_of(trained.background).astype(float)
        scales = slope * (tests.correction.scale if tests.correction else np.ones(len(rows)))
        weights, constant = linear_weights(models, index[0], trained.lineage.projection)
        typical = scales * (weights @ mean + constant) + slope * models.bias[index[0]] + offset
        empty = [side for side in sides if side not in tests.index]
        neutral = self.scores([model], empty).sum() if empty else 0.0
        unusual = scales @ tests.matrix - scales.sum() * mean
        terms = pl.DataFrame(
            {"key": vectors.terms.keys, "contribution": self.weights[model] * weights * unusual}
        )
        return TermSum(
            float(self.weights[model] * typical.sum() + neutral),
            terms.select(pl.lit(str(self.counts)).alias("counts"), pl.all(), overused=unusual > 0),
        )


class Ranking:
    """One system of a finished experiment, at one enrolment size. An attacker whose scores run the wrong way
    would turn them round, which `reverse` does."""

    def __init__(self, exp: Path, system: str, size: int | None, reverse: bool = False) -> None:
        planned = read_manifest(exp)
        if system not in planned:
            raise InputError(f"{exp} has no system '{system}'. It has: {', '.join(planned)}.")
        self._exp, self._entry, self._sign = exp, planned[system], -1 if reverse else 1
        self._tokens: dict[str, Tokens] = {}
        conditions = Conditions(exp / "protocol")
        self._speakers = conditions.labels("spk")
        self._sessions = conditions.labels("session")
        self._enrolments = conditions.enrolments
        sizes = sorted({len(sides) for sides in self._enrolments.values()})
        if size is not None and size not in sizes:
            raise InputError(f"No model in {exp} has {size} sides. The sizes: {', '.join(map(str, sizes))}.")
        owners = {self._speakers[sides[0]] for sides in self._enrolments.values()}
        takes_all = len(sizes) > 1 and len(owners) == len(self._enrolments)
        self.size = size or (None if takes_all else sizes[0])

    def _streams(self, split: str) -> Iterator[_Stream]:
        for number, stream in enumerate(self._entry["streams"].values()):
            paths = [self._exp / "work" / name for name in stream["outputs"][split]]
            records = {path: store.read_record(path) for path in paths}
            models = [path for path, record in records.items() if record.kind == "models"][-1]
            trained, sizes = ModelSet.read(models), records[models].details.get("sides", {})
            weights = {size: stream_weights(self._entry, size)[number] for size in {1, *sizes.values()}}
            yield _Stream(
                trained,
                options.from_json(Score, stream["scoring"]).normalisation,
                {model: self._sign * weights[sizes.get(model, 1)] for model in trained.names},
                next((path for path, record in records.items() if record.stage == "count-ngrams"), None),
            )

    def scores(self, split: str, models: Sequence[str], sides: Sequence[str]) -> Array:
        """(models, sides): the system's scores, also of the pairs that are no trials."""
        return np.asarray(sum(stream.scores(models, sides) for stream in self._streams(split)))

    def _attempts_in(self, name: str) -> Iterator[Attempt]:
        split = Split(self._exp / "protocol/splits" / name)
        chosen = {
            self._speakers[sides[0]]: model
            for model, sides in reversed(split.enrolments.items())
            if self.size in (None, len(sides))
        }
        row_of = {model: row for row, model in enumerate(chosen.values())}
        targets = split.trials.filter("target").select("model", "side").iter_rows()
        tests = [(model, side) for model, side in targets if model in row_of]
        if len(row_of) < 2 or not tests:
            return
        enrolled_in = defaultdict(list)
        for model, row in row_of.items():
            for side in self._enrolments[model]:
                enrolled_in[self._sessions[side]].append(row)
        scores = self.scores(name, list(row_of), [side for _, side in tests])
        for (model, side), column in zip(tests, scores.T, strict=True):
            # The other party to the same call would give its topic away.
            rivals = np.delete(column, [row_of[model], *enrolled_in[self._sessions[side]]])
            if len(rivals):
                true_score = column[row_of[model]]
                rank = float(1 + (rivals > true_score).sum() + (rivals == true_score).sum() / 2)
                margin = float(true_score - rivals.max())
                yield Attempt(name, model, side, self._speakers[side], rank, len(rivals) + 1, margin)

    def attempts(self) -> list[Attempt]:
        """Each target test side against one model of every speaker enrolled in its split, of either
        gender. There are none if no split has two speakers."""
        splits = store.read_record(self._exp / "protocol").details["splits"]
        tested = [name for name in splits if name != DEPLOYED and not name.startswith(DEVELOPMENT)]
        return [each for name in tested for each in self._attempts_in(name)]

    def term_sum(self, split: str, model: str, sides: Sequence[str]) -> TermSum:
        sums = [stream.term_sum(model, sides) for stream in self._streams(split)]
        terms = pl.concat(part.terms for part in sums).group_by("counts", "key")
        return TermSum(
            sum(part.baseline for part in sums),
            terms.agg(pl.col("contribution").sum(), pl.col("overused").any()),
        )

    def _term_names(self, counts: str, keys: Array, sides: Sequence[str]) -> dict[int, str]:
        record = store.read_record(Path(counts))
        stage = stage_of(record)
        if counts not in self._tokens:
            source = Path(counts).resolve().parent / record.inputs["tokens"]["path"]
            self._tokens[counts] = as_counted(token_source(source, stage.needs_times).whole(), record.details)
        tokens = self._tokens[counts]
        parts = (tokens.part(slice(at, at + 1)) for at in map(tokens.sides.index, sides))
        return {term.key: term.term for part in parts for term in find_terms(stage.families(), part, keys)}

    def exposing_terms(self, attempts: Sequence[Attempt], count: int) -> dict[str, list[str]]:
        """For each speaker, those of their overused terms that added most to their own model's scores."""
        methods = [line for stream in self._entry["streams"].values() for line in stream["method"]]
        if not any(line.startswith("count-ngrams") for line in methods):
            return {}
        groups, exposing = defaultdict(list), {}
        for attempt in attempts:
            groups[attempt.split, attempt.speaker, attempt.model].append(attempt.side)
        for (split, speaker, model), sides in sorted(groups.items()):
            terms = self.term_sum(split, model, sides).terms.filter("overused", pl.col("contribution") > 0)
            best = terms.top_k(count, by=["contribution", "key"]).sort("contribution", "key", descending=True)
            names = {
                counts: self._term_names(counts, np.sort(part["key"].to_numpy()), sides)
                for (counts,), part in best.group_by("counts")
            }
            found = (names[counts].get(key) for counts, key in best.select("counts", "key").iter_rows())
            exposing[speaker] = list(dict.fromkeys(filter(None, found)))
        return exposing


def identification(attempts: Sequence[Attempt], size: int | None, top: Sequence[int]) -> Identification:
    """Rates are in percent."""
    ranks, candidates = np.array([(attempt.rank, attempt.candidates) for attempt in attempts]).T
    rates = {
        k: TopRate(
            rate=100 * float(np.mean(ranks <= k)), chance=100 * float(np.minimum(k / candidates, 1).mean())
        )
        for k in top
    }
    return Identification(size=size, tests=len(attempts), candidates=float(candidates.mean()), top=rates)


def by_speaker(attempts: Sequence[Attempt]) -> dict[str, list[Attempt]]:
    groups = defaultdict(list)
    for attempt in attempts:
        groups[attempt.speaker].append(attempt)
    return dict(groups)


def firsts(attempts: Sequence[Attempt]) -> int:
    return sum(attempt.rank == 1 for attempt in attempts)


def exposure(attempts: Sequence[Attempt]) -> tuple[float, float]:
    """For ordering speakers. One side in doubt is added, so that one lucky test does not top the list."""
    return firsts(attempts) / (len(attempts) + 1), float(np.mean([attempt.margin for attempt in attempts]))


def rank_speakers(ranking: Ranking, top: Sequence[int], listed: int, terms: int) -> dict[str, Any]:
    if not (attempts := ranking.attempts()):
        raise InputError("No split has two speakers enrolled on that many sides. Choose another --size.")
    tried = by_speaker(attempts)
    exposed = sorted(tried, key=lambda speaker: exposure(tried[speaker]), reverse=True)[:listed]
    words = ranking.exposing_terms([attempt for speaker in exposed for attempt in tried[speaker]], terms)
    return {
        **identification(attempts, ranking.size, top),
        "exposed": [
            {"speaker": s, "tests": len(tried[s]), "first": firsts(tried[s]), "terms": words.get(s, [])}
            for s in exposed
        ],
        "ranks": {attempt.side: attempt.rank for attempt in attempts},
    }
