"""The answer to a claim: the bounded ratio, the validation that fits the case, and perhaps a decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sv_tools.casework.names import printable
from sv_tools.casework.ratios import LN10, Calibrations, Claim
from sv_tools.errors import InputError
from sv_tools.evaluation.metrics import Cost

DEFAULT_COST = Cost(1, 1, 0.01)


def two_figures(value: float) -> str:
    """As 0.034, 5.2 or 1,300: a ratio is not known more finely."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"


@dataclass(frozen=True)
class Verdict:
    speaker: str
    scores: dict[str, float]  # each system's raw score
    unused: dict[str, str]  # the other systems, each with the reason
    log10_lr: float  # within the bounds
    unbounded_log10_lr: float
    log10_bounds: tuple[float, float]
    system_log10_lrs: dict[str, float]  # each system's by itself, within its own bounds
    log10_threshold: float | None  # None where no cost was given
    accepted: bool | None  # None then too, and where no evidence could have changed the decision
    validation: dict[str, float]
    notes: list[str]

    def decision(self) -> str:
        if self.accepted is None:
            return (
                f"No decision: the base-10 threshold of {self.log10_threshold:+.2f} lies beyond the bounds, "
                "so no "
                "evidence could have changed one. Use the ratio, another --cost, or a larger population."
            )
        decision = "accept" if self.accepted else "reject"
        return (
            f"Decision: {decision} '{self.speaker}', at a base-10 threshold of {self.log10_threshold:+.2f}."
        )

    def validation_line(self) -> str:
        figures = "EER {eer:.1f}%, Cllr {cllr:.2f}, on {trials:,} trials of {target speakers} speakers"
        sides = self.validation.get("enrolment sides")
        if sides is None:
            return f"Validation, pooled over enrolment sizes: {figures.format(**self.validation)}."
        return (
            f"Validation with {sides} enrolment {'side' if sides == 1 else 'sides'}: "
            f"{figures.format(**self.validation)}."
        )

    def lines(self) -> list[str]:
        ratio, odds = 10**self.log10_lr, 10 ** abs(self.log10_lr)
        favoured, other = ("are the same", "differ") if ratio >= 1 else ("differ", "are the same")
        low, high = self.log10_bounds
        lines = [
            *(f"Score of {system}: {score:.4f}" for system, score in self.scores.items()),
            *(f"Not used: {system} {reason}." for system, reason in self.unused.items()),
            f"Likelihood ratio: {ratio:.3g} (base-10 logarithm {self.log10_lr:+.2f}, within bounds of "
            f"{low:+.2f} to {high:+.2f}).",
            f"These scores are {two_figures(odds)} times more probable if the speakers "
            f"{favoured} than if they {other}, for speakers like the reference population's.",
            *([] if self.log10_threshold is None else [self.decision()]),
            self.validation_line(),
            *(f"Note: {note}" for note in self.notes),
        ]
        return [printable(line) for line in lines]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def checked_cost(cost: Sequence[float]) -> Cost:
    if len(cost) != 3 or not all(0 < value < math.inf for value in cost) or cost[2] >= 1:
        raise InputError(
            "The cost needs a miss cost, a false-alarm cost and a prior between 0 and 1, as in 1,1,0.01."
        )
    return Cost(*cost)


def verdict_on(calibrations: Calibrations, claim: Claim, cost: Cost | None) -> Verdict:
    """With no cost there is no decision."""
    calibrated = calibrations.calibrated(claim)
    low, high = calibrated.entry["bounds"]
    notes = list(claim.notes)
    if calibrated.bounded != calibrated.ratio:
        notes.append("The ratio is held at a bound: the validation data cannot support a stronger one.")
    if claim.questioned_condition:
        notes.append(
            "The known speech is taken as {}, and the questioned as {}.".format(
                *calibrated.entry["conditions"]
            )
        )
    unfused = [system for system in claim.scores if system not in calibrated.entry["systems"]]
    return Verdict(
        speaker=claim.speaker,
        scores={name: system.score for name, system in claim.scores.items()},
        unused=claim.unused | dict.fromkeys(unfused, "has no validated fusion with the others alone"),
        log10_lr=calibrated.bounded / LN10,
        unbounded_log10_lr=calibrated.ratio / LN10,
        log10_bounds=(low / LN10, high / LN10),
        system_log10_lrs={
            system: calibrations.calibrated(claim.by_one_system(system)).bounded / LN10
            for system in claim.scores
        },
        log10_threshold=cost.threshold / LN10 if cost else None,
        accepted=calibrated.bounded >= cost.threshold if cost and low < cost.threshold <= high else None,
        validation=calibrated.validation,
        notes=notes,
    )
