"""The records of `results.json`, which eval-det also prints. Nothing heavy is imported here."""

from typing import Required, TypedDict


class CostSummary(TypedDict):
    miss: float
    false_alarm: float
    prior: float
    min_dcf: float
    actual_dcf: float


class Comparison(TypedDict):
    """One system's measures less another's, on the same trials and resamples."""

    system: str
    differences: dict[str, float]
    intervals: dict[str, list[float]]
    eer_p_value: float


class Summary(TypedDict, total=False):
    """One system on one set of trials. Error rates are in percent. Trials of one class have only counts."""

    targets: Required[int]
    nontargets: Required[int]
    speakers: int  # those with a target trial, where speakers are known
    averaged_over_sizes: list[str]  # the enrolment sizes that were measured apart, if there are several
    eer: float
    hull_eer: float
    min_dcf: float
    actual_dcf: float
    cllr: float
    min_cllr: float
    costs: dict[str, CostSummary]
    intervals: dict[str, list[float]]  # measure -> [low, high]
    against: Comparison
    by: dict[str, dict[str, Summary]]  # breakdown -> group -> summary
