"""Which degradations a neural model bears, measured on the reference population.

The checks of audio notice far slighter changes than such a model does. So excerpts of the population are
degraded in many ways and embedded again. A degradation can mislead in two ways. In one recording of a pair,
it lowers a true speaker's score. In both, it raises an impostor's, since the two then have it in common.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sv_tools.arrays import Array, reciprocal
from sv_tools.casework.measures import audio_profile
from sv_tools.corpora.degradations import Condition
from sv_tools.evaluation.coverage import Measured, Spread, alone, fit_coverage
from sv_tools.stages.common.audio_embeddings import Extractor

log = logging.getLogger(__name__)

_CODEC = "more of a speech codec's roughness"
# Each kind at a mild and at a harsh strength, with what a recording that has it is said to have.
DEGRADATIONS = {
    "gsm": _CODEC,
    "g723": _CODEC,
    "g726:16": _CODEC,
    "opus:12": _CODEC,
    "opus:6": _CODEC,
    "mp3:16": _CODEC,
    "noise:20": "more hiss",
    "noise:8": "more hiss",
    "pink:15": "more noise",
    "pink:5": "more noise",
    "reverb:0.3": "more echo",
    "reverb:0.9": "more echo",
    "lowpass:3000": "less treble",
    "highpass:300": "less bass",
}
EXCERPTS, EXCERPT_SECONDS = 32, 20
_EMBEDDED_SECONDS = 8  # of an excerpt, since the network costs far more than the measures
_LEAST_EXCERPTS = 8
_MOST_LOSS = 0.2
_MOST_RISE = 0.3  # takes false alarms from 1% to 2%, if scores are normal
_NORMAL_ONE_PERCENT = 2.33
type Coverage = tuple[Spread, dict[str, float]]  # with each check's limit


@dataclass(frozen=True)
class Excerpt:
    samples: Array  # on the 16-bit scale
    side_vector: Array  # of its whole side


@dataclass(frozen=True)
class Effect:
    """What one degradation did to the excerpts."""

    copies: dict[int, Measured]  # by the number of the side
    shifts: dict[int, Array]  # how their measures moved
    loss: float
    rise: float

    @property
    def is_borne_by_one(self) -> bool:
        return self.loss <= _MOST_LOSS

    @property
    def is_borne_by_both(self) -> bool:
        return self.is_borne_by_one and self.rise <= _MOST_RISE


def harm(sides: Array, clean: Array, degraded: Array) -> tuple[float, float]:
    """(loss, rise), from centred vectors, each speakers × dimensions: of whole sides, of an excerpt of each,
    and of the excerpts' degraded copies. Scores are cosines.

    loss = 1 − mean(degraded·side) / mean(clean·side): the share of a true speaker's score that goes.
    rise = (t_degraded − t_clean) / σ_clean, where t = μ + 2.33 σ over pairs of different speakers: how far
    the score that 1% of impostors pass moves up.
    """
    sides, clean, degraded = (
        vectors * reciprocal(np.linalg.norm(vectors, axis=1, keepdims=True))
        for vectors in (sides, clean, degraded)
    )
    loss = 1 - np.vecdot(degraded, sides).mean() / max(np.vecdot(clean, sides).mean(), 1e-9)
    pairs = np.triu_indices(len(sides), 1)
    before, after = (clean @ clean.T)[pairs], (degraded @ degraded.T)[pairs]
    rise = after.mean() - before.mean() + _NORMAL_ONE_PERCENT * (after.std() - before.std())
    return float(loss), float(rise / max(before.std(), 1e-9))


def effects_on(excerpts: Mapping[int, Excerpt], extractor: Extractor, centre: Array) -> list[Effect]:
    """That of each of DEGRADATIONS. The excerpts are of different speakers, and `centre` is the population's
    mean vector. Where too few can be measured, a degradation counts as harmful."""
    rate = extractor.rate

    def measured(samples: Array) -> tuple[Measured, Array] | None:
        profile = audio_profile([samples], rate)
        embedding = extractor.embedding(lambda: [samples[: _EMBEDDED_SECONDS * rate]])
        return (profile.measured, embedding.vector - centre) if profile and embedding else None

    clean = {at: found for at, excerpt in excerpts.items() if (found := measured(excerpt.samples))}
    effects = []
    for name in DEGRADATIONS:
        copies, shifts, vectors = {}, {}, []
        condition = Condition.parse(name)
        for at, (original, clean_vector) in clean.items():
            samples = condition.degrade(excerpts[at].samples / 32768, rate, np.random.default_rng(at))
            if found := measured(samples * 32768):
                copies[at], vector = found
                shifts[at] = (copies[at].halves - original.halves).mean(axis=0)
                vectors.append([excerpts[at].side_vector - centre, clean_vector, vector])
        loss = rise = np.inf
        if len(vectors) >= _LEAST_EXCERPTS:
            loss, rise = harm(*np.stack(vectors, axis=1))
            log.info(
                "%s: true speakers lose %.0f%%, and impostors rise %.2f deviations", name, 100 * loss, rise
            )
        effects.append(Effect(copies, shifts, loss, rise))
    return effects


def fit_tolerant_coverage(
    sides: Sequence[Measured], speakers: Array, sessions: Array, effects: Sequence[Effect]
) -> tuple[Coverage, Coverage]:
    """As `fit_coverage`: with the limits of one side's checks, and with those of a pair's.

    The copies that the model bears join the population, and each other degradation is looked for by a probe.
    One fit serves both, unless the model bears some degradation in one side but not in two.
    """

    def fit(borne: Sequence[bool]) -> Coverage:
        members, originals, shifts = list(sides), list(range(len(sides))), []
        for effect, is_borne in zip(effects, borne, strict=True):
            shifts.append({} if is_borne else effect.shifts)
            if is_borne:
                # Without their stretches, so that a second voice is still sought where voices differ.
                members += [replace(copy, extras={}) for copy in effect.copies.values()]
                originals += effect.copies
        return fit_coverage(members, speakers[originals], sessions[originals], shifts, follows_amount=False)

    by_one = [effect.is_borne_by_one for effect in effects]
    by_both = [effect.is_borne_by_both for effect in effects]
    spread, limits = fit(by_one)
    pair_spread, pair_limits = (spread, limits) if by_both == by_one else fit(by_both)
    of_one_side = alone(spread.place(sides[0]))
    return (
        (spread, {check: limit for check, limit in limits.items() if check in of_one_side}),
        (pair_spread, {check: limit for check, limit in pair_limits.items() if check not in of_one_side}),
    )
