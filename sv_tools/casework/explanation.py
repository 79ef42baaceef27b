"""Each linear model's score laid out as the sum that it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sv_tools.casework.deployed import DeployedStream, Scored
from sv_tools.casework.verdict import Verdict
from sv_tools.evaluation.tables import Table
from sv_tools.stages.registry import stage_of
from sv_tools.tokens.ngrams import find_terms
from sv_tools.tokens.streams import Tokens

_PLACES_SHOWN = 4
_CONTEXT = 4


@dataclass(frozen=True)
class Term:
    term: str
    contribution: float
    count: int
    places: list[str]  # times, or positions in the transcript
    context: str  # the tokens round its first occurrence


@dataclass(frozen=True)
class StreamSum:
    """score = baseline + absent + rest + the listed terms' contributions."""

    system: str
    stream: str
    weight: float  # of this stream in its system's score
    score: float
    baseline: float  # what the background's mean would score in the test's place
    absent: float  # the terms that the test lacks
    rest: float  # its terms that are not listed; for acoustic streams, whose dimensions have no names, all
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
        parts = {"an average side": self.baseline, "unnamed dimensions": self.rest}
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
            rows = [
                [
                    t.term,
                    t.context,
                    ", ".join(t.places[:_PLACES_SHOWN]) + "…" * (t.count > _PLACES_SHOWN),
                    str(t.count),
                    f"{t.contribution:+.4f}",
                ]
                for t in self.terms[::sign]
                if t.contribution * sign > 0
            ]
            tables += (
                [Table(title, [["term", "first seen in", "where", "count", "contribution"], *rows], 3)]
                if rows
                else []
            )
        return tables


@dataclass(frozen=True)
class Explanation:
    verdict: Verdict
    streams: list[StreamSum]

    def __str__(self) -> str:
        parts = (
            part
            for stream in self.streams
            for part in (f"== {stream.heading}\n{stream.sum}", *stream.tables())
        )
        return "\n\n".join(map(str, [self.verdict, *parts]))


def _place(tokens: Tokens, at: int) -> str:
    if tokens.starts is None:
        return f"word {at + 1}"
    minutes, seconds = divmod(round(float(tokens.starts[at]), 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}"


def _named(stream: DeployedStream, tokens: Tokens, contributions: dict[int, float]) -> Iterator[Term]:
    counting = next(stage_of(record) for record in stream.records if record.stage == "count-ngrams")
    for found in find_terms(counting.families(), tokens, np.array(list(contributions), np.uint64)):
        near = tokens.ids[max(found.tokens[0] - _CONTEXT + 1, 0) : found.tokens[0] + _CONTEXT]
        places = [_place(tokens, at) for at in found.tokens]
        yield Term(
            found.term,
            contributions[found.key],
            len(places),
            places,
            " ".join(tokens.vocabulary[at] for at in near),
        )


def explain_stream(
    system: str, name: str, weight: float, stream: DeployedStream, scored: Scored, top: int
) -> StreamSum:
    """A term counts by how far the test departs from the background's mean, so what everyone says counts
    little."""
    typical, weights = stream.typical, scored.scale * scored.model["weights"].astype(float)
    test, columns = scored.test, np.arange(len(weights))[scored.test.columns]
    baseline = scored.offset + float(weights @ typical)
    contributions = weights[columns] * (test.values - typical[columns])
    tokens, known, terms = test.described.tokens, stream.lineage.vectors.terms, []
    if tokens is not None and known is not None:
        order = np.argsort(contributions)
        against, favouring = order[:top], order[::-1][:top]
        chosen = np.r_[against[contributions[against] < 0], favouring[contributions[favouring] > 0]]
        listed = dict(zip(known.keys[columns[chosen]].tolist(), contributions[chosen].tolist(), strict=True))
        terms = sorted(_named(stream, tokens, listed), key=lambda term: -term.contribution)
    absent = float(weights[columns] @ typical[columns] - weights @ typical)
    rest = float(contributions.sum()) - sum(term.contribution for term in terms)
    return StreamSum(system, name, weight, scored.score, baseline, absent, rest, terms)
