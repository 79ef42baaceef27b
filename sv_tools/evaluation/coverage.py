"""Whether new speech lies within what a validation covered.

A side is some measures of its conditions, and perhaps further arrays that a check needs. Each check is a
statistic of one side or of a pair. Its limit is set on speakers that were held out of the fit.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sv_tools.arrays import Array, Arrays, runs

_FOLDS = 8
_SHRINKAGE = 0.03  # of standardised measures
_LEAST_DEVIATION = 0.005
_VOICE_DIRECTIONS = 16
_MOST_PAIRS = 12  # of each kind, for one side
# A check's limit is this quantile of the held-out sides or pairs, and never less than the floor.
_LIMITS = {
    "distance": (0.995, 0.0),
    "voices": (0.99, 2.0),
    "probe": (0.995, 0.6),
    "shared probe": (0.99, 0.25),
    "shared departure": (0.98, 0.0),
    "missing": (0.99, 2.5),
    "rare": (0.99, 8.0),
    "passage": (0.998, 8.0),
}
_FEW_SPEAKERS = 5  # limits are widened by this over the number of speakers


@dataclass(frozen=True)
class Measured:
    halves: Array  # 2 × measures, from independent halves of the side; or the same row twice
    amount: float
    extras: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Spread:
    """How a population's measures vary: z = W (x − centre − slope × log amount) has unit covariance."""

    centre: Array
    slope: Array
    deviations: Array
    whitening: Array
    log_determinant: Array
    log_amounts: Array  # the 10th and the 99th percentile
    probes: Array  # probes × measures; each gives 0 for the population and 1 for its degraded copies
    voice_directions: Array  # bands × directions in which sides differ most, beside their own stretches

    def residuals(self, side: Measured) -> Array:
        log_amount = min(np.log(side.amount), self.log_amounts[1])
        return np.asarray((side.halves - self.centre - self.slope * log_amount) / self.deviations)

    def place(self, side: Measured) -> Arrays:
        """All that the checks need of a side."""
        residuals = self.residuals(side)
        # A short side's measures are noisier than the population's, which is no sign of other conditions.
        steadiness = min(np.sqrt(side.amount / np.exp(self.log_amounts[0])), 1)
        placed = {name: values for name, values in side.extras.items() if name != "stretches"}
        placed |= {
            "z": steadiness * residuals @ self.whitening,
            "probes": self.probes @ residuals.mean(axis=0),
        }
        if "stretches" in side.extras:
            placed["voices"] = np.array(_unevenness(side.extras["stretches"] @ self.voice_directions))
        return placed

    def misfit(self, placed: Arrays) -> float:
        """−2 log density, to choose between the conditions of one population."""
        return float(np.sum(placed["z"].mean(axis=0) ** 2) + self.log_determinant)


def _unevenness(stretches: Array) -> float:
    """The largest variance of a side's stretches (n × k) in any direction, over (1 + √(k / n))², which is
    what chance gives. Two voices, or a voice and something else, make it large."""
    count, directions = stretches.shape
    if count < 3:
        return 0.0
    largest = np.linalg.norm(stretches - stretches.mean(axis=0), 2)
    return float(largest**2 / count / (1 + np.sqrt(directions / count)) ** 2)


def _inverse_root(covariance: Array) -> tuple[Array, float]:
    """C^(−1/2), and log det C."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors / np.sqrt(values) @ vectors.T, float(np.log(values).sum())


def _voice_directions(sides: Sequence[Measured]) -> Array:
    stretches = [side.extras["stretches"] for side in sides if len(side.extras.get("stretches", ())) > 1]
    if len(stretches) < 2:
        return np.zeros((sides[0].extras["stretches"].shape[1] if "stretches" in sides[0].extras else 0, 1))
    steps = np.concatenate([np.diff(side, axis=0) for side in stretches])
    whitening, _ = _inverse_root(steps.T @ steps / (2 * len(steps)) + 1e-4 * np.eye(steps.shape[1]))
    means = np.array([side.mean(axis=0) for side in stretches]) @ whitening
    return np.asarray(whitening @ np.linalg.eigh(np.cov(means.T))[1][:, -_VOICE_DIRECTIONS:])


def fit_spread(sides: Sequence[Measured], shifts: Sequence[Array], follows_amount: bool) -> Spread:
    """`shifts` holds, for each probe, how degrading some sides moved their measures (sides × measures)."""
    measures, log_amounts = (
        np.array([side.halves.mean(axis=0) for side in sides]),
        np.log([side.amount for side in sides]),
    )
    relative = log_amounts - log_amounts.mean()
    # The added 1 keeps the slope near zero where the sides are all of one length.
    slope = follows_amount * relative @ measures / (relative @ relative + 1)
    centre = measures.mean(axis=0) - slope * log_amounts.mean()
    residuals = measures - centre - np.outer(log_amounts, slope)
    deviations = np.maximum(residuals.std(axis=0), _LEAST_DEVIATION)
    residuals /= deviations
    covariance = residuals.T @ residuals / len(sides) + _SHRINKAGE * np.eye(len(centre))
    whitening, log_determinant = _inverse_root(covariance)
    probes = np.zeros((len(shifts), len(centre)))
    for probe, moved in zip(probes, shifts, strict=True):
        if len(moved) > 2:  # Fisher's discriminant
            mean = (moved / deviations).mean(axis=0)
            probe[:] = np.linalg.solve(covariance + np.cov((moved / deviations).T) / 2, mean)
            probe /= max(float(probe @ mean), 1e-9)
    return Spread(
        centre=centre,
        slope=slope,
        deviations=deviations,
        whitening=whitening,
        log_determinant=np.array(log_determinant + 2 * np.log(deviations).sum()),
        log_amounts=np.quantile(log_amounts, [0.1, 0.99]),
        probes=probes,
        voice_directions=_voice_directions(sides),
    )


def alone(placed: Arrays) -> dict[str, float]:
    """One side's statistics. The product of its halves is its squared distance, free of sampling noise."""
    statistics = {f"probe {number}": value for number, value in enumerate(placed["probes"].tolist())}
    statistics["distance"] = float(placed["z"][0] @ placed["z"][1])
    if "voices" in placed:
        statistics["voices"] = float(placed["voices"])
    return statistics


def shared_rare_words(known: Arrays, questioned: Arrays) -> tuple[Array, Array]:
    """The three words that both sides overuse most, and the lesser surprise at each."""
    words, here, there = np.intersect1d(
        known["rare_words"], questioned["rare_words"], True, return_indices=True
    )
    surprises = np.minimum(known["rare_surprise"][here], questioned["rare_surprise"][there])
    strongest = np.argsort(-surprises)[:3]
    return words[strongest], surprises[strongest]


def shared_passage(known: Arrays, questioned: Arrays) -> slice:
    """The longest run of the questioned side's phrases that are all in the known side."""
    starts, ends = runs(np.isin(questioned["phrases"], known["phrases"]))
    if not len(starts):
        return slice(0, 0)
    longest = np.argmax(ends - starts)
    return slice(int(starts[longest]), int(ends[longest]))


def together(known: Arrays, questioned: Arrays) -> dict[str, float]:
    """What two sides have in common that the population lacks. That is what passes for a shared speaker."""
    probes = np.minimum(known["probes"], questioned["probes"]).tolist()
    statistics = {f"shared probe {number}": value for number, value in enumerate(probes)}
    statistics["shared departure"] = float(known["z"].mean(axis=0) @ questioned["z"].mean(axis=0))
    if "phrases" in known:
        passage = shared_passage(known, questioned)
        statistics["passage"] = passage.stop - passage.start
        statistics["rare"] = float(shared_rare_words(known, questioned)[1].sum())
    if "missing" in known:
        statistics["missing"] = float(np.minimum(known["missing"], questioned["missing"]).max(initial=0))
    return statistics


def _pairs(speakers: Array, sessions: Array, *, same_speaker: bool) -> list[tuple[int, int]]:
    pairs = []
    for side in range(len(speakers)):
        partners = np.flatnonzero(
            ((speakers == speakers[side]) == same_speaker) & (sessions != sessions[side])
        )
        later = partners[partners > side]
        pairs += [(side, int(other)) for other in later[:: len(later) // _MOST_PAIRS + 1]]
    return pairs


def fit_coverage(
    sides: Sequence[Measured],
    speakers: Array,
    sessions: Array,
    shifts: Sequence[Mapping[int, Array]],
    follows_amount: bool,
) -> tuple[Spread, dict[str, float]]:
    """A population's spread, and each check's limit. `shifts` holds each probe's effect, by side.

    A true speaker's two sides share oddities too, so a pair's limit covers both kinds of pair.
    """

    def fit(chosen: Array) -> Spread:
        moved = [np.array([shift for side, shift in probe.items() if chosen[side]]) for probe in shifts]
        return fit_spread([sides[side] for side in np.flatnonzero(chosen).tolist()], moved, follows_amount)

    speaker_count = len(np.unique(speakers))
    folds = np.unique(speakers, return_inverse=True)[1] % min(_FOLDS, speaker_count // 2)
    seen: dict[tuple[str, str], list[float]] = defaultdict(list)
    for fold in np.unique(folds):
        spread, held_out = fit(folds != fold), np.flatnonzero(folds == fold)
        placed = [spread.place(sides[side]) for side in held_out.tolist()]
        found = [("side", alone(side)) for side in placed]
        for kind, same in [("target", True), ("impostor", False)]:
            pairs = _pairs(speakers[held_out], sessions[held_out], same_speaker=same)
            found += [(kind, together(placed[first], placed[second])) for first, second in pairs]
        for kind, statistics in found:
            for check, value in statistics.items():
                seen[check, kind].append(value)
    limits: dict[str, float] = {}
    for (check, _), values in seen.items():
        quantile, floor = _LIMITS[check.rstrip(" 0123456789")]
        limit = float(np.quantile(values, quantile)) * (1 + _FEW_SPEAKERS / speaker_count)
        limits[check] = max(limit, floor, limits.get(check, 0))
    return fit(np.ones(len(sides), bool)), limits
