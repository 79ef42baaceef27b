"""Each linear model's score laid out as the sum that it is, and for audio along the recording's time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array
from sv_tools.casework.deployed import DeployedStream, Scored
from sv_tools.casework.exhibits import clock
from sv_tools.casework.timeline import Stretch, timeline
from sv_tools.casework.verdict import Verdict, two_figures
from sv_tools.casework.weighing import Weighed
from sv_tools.evaluation.tables import Table
from sv_tools.stages.registry import stage_of
from sv_tools.tokens.ngrams import find_terms
from sv_tools.tokens.streams import Tokens

_PLACES_SHOWN = 3
_CONTEXT = 4
_RATE_TOKENS = 1000
RATES = (
    f"Rates are per {_RATE_TOKENS:,} words or phones of the known speech, the questioned and the population."
)


@dataclass(frozen=True)
class Term:
    term: str
    contribution: float
    count: int
    places: list[str]  # times, or positions in the transcript
    context: str  # the tokens round its first occurrence
    known_rate: float | None  # speakers of formats 1 and 2 were stored without their counts
    questioned_rate: float
    population_rate: float

    def row(self) -> list[str]:
        places = ", ".join(self.places[:_PLACES_SHOWN]) + "…" * (self.count > _PLACES_SHOWN)
        rates = (self.known_rate, self.questioned_rate, self.population_rate)
        shown = ["–" if rate is None else two_figures(rate) for rate in rates]
        return [self.term, self.context, places, str(self.count), *shown, f"{self.contribution:+.4f}"]


_HEADER = ["term", "first seen in", "where", "count", "known", "questioned", "population", "contribution"]


@dataclass(frozen=True)
class StreamSum:
    """score = baseline + absent + rest + the listed terms' contributions."""

    system: str
    stream: str
    weight: float  # of this stream in its system's score
    score: float
    baseline: float  # what the background's mean would score in the test's place
    absent: float  # the terms that the test lacks
    rest: float  # its terms that are not listed; for a stream without terms, the whole recording's part
    terms: list[Term]

    @property
    def heading(self) -> str:
        return (
            self.system
            if self.weight == 1
            else f"{self.system}, stream {self.stream} (weight {self.weight:.2g})"
        )

    @property
    def sum(self) -> str:
        parts = {"an average side": self.baseline, "this recording's difference": self.rest + self.absent}
        if self.terms:
            listed = sum(term.contribution for term in self.terms)
            parts = {
                "an average side": self.baseline,
                "listed terms": listed,
                "other terms": self.rest,
                "terms not used": self.absent,
            }
        return f"score {self.score:.4f} = " + " ".join(
            f"{value:+.4f} ({name})" for name, value in parts.items()
        )

    def tables(self) -> list[Table]:
        tables = []
        for title, sign in [("For the claim", 1), ("Against the claim", -1)]:
            if rows := [term.row() for term in self.terms[::sign] if term.contribution * sign > 0]:
                tables.append(Table(title, [_HEADER, *rows], 3))
        return tables


@dataclass(frozen=True)
class Explanation:
    verdict: Verdict
    streams: list[StreamSum]
    timelines: dict[str, list[Stretch]]  # for the systems that work on the sound itself

    def _parts(self) -> Iterator[object]:
        yield self.verdict
        if any(stream.terms for stream in self.streams):
            yield RATES
        for stream in self.streams:
            yield f"== {stream.heading}\n{stream.sum}"
            yield from stream.tables()
        for system, stretches in self.timelines.items():
            rows = [[clock(part.start), clock(part.end), f"{part.score:+.4f}"] for part in stretches]
            yield Table(f"== {system}, each stretch scored by itself", [["from", "to", "score"], *rows], 2)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self._parts()))


def _place(tokens: Tokens, at: int) -> str:
    return f"word {at + 1}" if tokens.starts is None else clock(float(tokens.starts[at]))


def _named(stream: DeployedStream, scored: Scored, columns: Array, contributions: Array) -> Iterator[Term]:
    """The terms of these columns."""
    tokens, terms, model = scored.test.described.tokens, stream.lineage.vectors.terms, scored.model
    assert tokens is not None and terms is not None
    population = stream.population
    population_rates = stream.term_counts(population)[columns] * _RATE_TOKENS / population.amounts.sum()
    known_rates = np.zeros(len(terms.keys))
    if "counts" in model:
        known_rates[model["columns"]] = model["counts"] * _RATE_TOKENS / model["amount"]
    place_of = {key: at for at, key in enumerate(terms.keys[columns].tolist())}
    counting = next(stage_of(record) for record in stream.records if record.stage == "count-ngrams")
    for found in find_terms(counting.families(), tokens, terms.keys[columns]):
        near = tokens.ids[max(found.tokens[0] - _CONTEXT + 1, 0) : found.tokens[0] + _CONTEXT]
        place = place_of[found.key]
        yield Term(
            term=found.term,
            contribution=float(contributions[place]),
            count=len(found.tokens),
            places=[_place(tokens, at) for at in found.tokens],
            context=" ".join(tokens.vocabulary[at] for at in near),
            known_rate=float(known_rates[columns[place]]) if "counts" in model else None,
            questioned_rate=len(found.tokens) * _RATE_TOKENS / len(tokens.ids),
            population_rate=float(population_rates[place]),
        )


def _stream_sum(
    system: str, name: str, weight: float, stream: DeployedStream, scored: Scored, top: int
) -> StreamSum:
    """A term counts by how far the test departs from the background's mean, so what everyone says counts
    little."""
    typical, weights = stream.typical, scored.scale * scored.model["weights"].astype(float)
    columns = np.arange(len(weights))[scored.test.columns]
    baseline = scored.offset + float(weights @ typical)
    contributions = weights[columns] * (scored.test.values - typical[columns])
    terms = []
    if stream.lineage.vectors.terms is not None:
        order = np.argsort(contributions)
        against, favouring = order[:top], order[::-1][:top]
        chosen = np.r_[against[contributions[against] < 0], favouring[contributions[favouring] > 0]]
        terms = sorted(
            _named(stream, scored, columns[chosen], contributions[chosen]),
            key=lambda term: -term.contribution,
        )
    absent = float(weights[columns] @ typical[columns] - weights @ typical)
    rest = float(contributions.sum()) - sum(term.contribution for term in terms)
    return StreamSum(system, name, weight, scored.score, baseline, absent, rest, terms)


def explanation_of(weighed: Weighed, verdict: Verdict, top: int) -> Explanation:
    folder = weighed.questioned.folder
    sums = [
        _stream_sum(system, name, weight, stream, scored, top)
        for system, scores in weighed.scored.items()
        for (name, stream), weight, scored in zip(
            folder.streams[system].items(), folder.stream_weights(system, scores), scores, strict=True
        )
    ]
    timelines = {system: stretches for system in weighed.scored if (stretches := timeline(weighed, system))}
    return Explanation(verdict, sums, timelines)
