"""Jackknife protocols: folds, models and trials."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from sv_tools.errors import InputError

_SPEAKERS_A_FOLD = 8


def deal_folds(
    sides_of: Mapping[str, Sequence[str]], genders: Mapping[str, str], folds: int | None, seed: int
) -> dict[str, int]:
    """Speaker -> fold. Dealing by gender, then by number of sides, balances both."""
    count = folds or int(np.clip(len(sides_of) // _SPEAKERS_A_FOLD, 2, 10))
    if len(sides_of) < 2 * count:
        raise InputError(
            f"{count} folds need {2 * count} speakers, and there are {len(sides_of)}. "
            "Add speakers, or ask for fewer folds."
        )
    luck = dict(zip(sorted(sides_of), np.random.default_rng(seed).random(len(sides_of)), strict=True))
    order = sorted(sides_of, key=lambda s: (genders.get(sides_of[s][0], ""), -len(sides_of[s]), luck[s]))
    return {speaker: rank % count for rank, speaker in enumerate(order)}


def draw_models(
    sides_of: Mapping[str, Sequence[str]], sessions: Mapping[str, str], sizes: Sequence[int], seed: int
) -> dict[str, list[str]]:
    """Up to two models a speaker and size, from opposite ends of its shuffled sessions; each leaves a
    session to test."""
    rng, models = np.random.default_rng([seed, 1]), {}
    for speaker in sorted(sides_of):
        by_session = defaultdict(list)
        for side in sorted(sides_of[speaker]):
            by_session[sessions[side]].append(side)
        groups = list(by_session.values())
        shuffled = [side for index in rng.permutation(len(groups)) for side in groups[index]]
        for size in sorted(set(sizes)):
            for letter, chosen in zip("ab", [shuffled[:size], shuffled[::-1][:size]], strict=True):
                if len(chosen) == size and len({sessions[side] for side in chosen}) < len(groups):
                    models[f"{speaker}-{size:02d}{letter}"] = sorted(chosen)
    return models


def shares_label(trials: pl.DataFrame, enrolments: pl.DataFrame, labels: Mapping[str, str]) -> pl.Series:
    """Whether each trial's test side has a label that one of its model's sides has."""
    table = pl.DataFrame(
        {"side": list(labels), "label": list(labels.values())}, schema={"side": pl.String, "label": pl.String}
    )
    enrolled = enrolments.join(table, on="side").select("model", "label", shared=True).unique()
    tested = trials.select("model", "side").join(table, on="side", how="left", maintain_order="left")
    return tested.join(enrolled, on=["model", "label"], how="left", maintain_order="left")[
        "shared"
    ].is_not_null()


def all_trials(enrolments: pl.DataFrame, sides: pl.DataFrame, sessions: Mapping[str, str]) -> pl.DataFrame:
    """Each model against each side of its fold and gender that shares no session with it.

    `sides` has the columns side, speaker, fold and gender.
    """
    models = (
        enrolments.unique("model").join(sides, on="side").select("model", "fold", "gender", owner="speaker")
    )
    trials = models.join(sides, on=["fold", "gender"]).select(
        "model", "side", target=pl.col("owner") == pl.col("speaker")
    )
    return trials.filter(~shares_label(trials, enrolments, sessions))
