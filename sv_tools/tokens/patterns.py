"""Families of terms. A pattern such as `word[-1]+word+duration` joins attributes of neighbouring tokens.

An n-gram is the pattern `word+word[1]+…`. No attribute is fitted to data: each is a function of one side.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array
from sv_tools.errors import InputError
from sv_tools.tokens.streams import Tokens, hashes_of

type Pattern = tuple[tuple[str, int], ...]  # (attribute, offset from the token)

_PAUSES = (0.025, 0.155, 0.305, 0.605, 1.205, 3.005)  # edges lie between the usual 10 ms steps
_BREAKS = (0.025, 1.005)


@dataclass(frozen=True)
class Binned:
    measure: Callable[[Tokens], Array]
    edges: Array
    label: str  # with {} for the range
    timed: bool = True

    def bins(self, tokens: Tokens) -> Array:
        return np.digitize(self.measure(tokens), self.edges)

    def describe(self, index: int) -> str:
        if self.edges.dtype.kind == "i":  # a count, whose first value lies just below the first edge
            first, after = np.r_[self.edges[0] - 1, self.edges, 0][index : index + 2]
            span = f"{first}–{after - 1}" if after else f"{first} or more"
            return self.label.format(first if after == first + 1 else span)
        low, high = (
            f"{self.edges[i]:.2g}" if self.edges[i] < 10 else f"{self.edges[i]:.0f}"
            for i in np.clip([index - 1, index], 0, len(self.edges) - 1)
        )
        return self.label.format(
            f"under {high}" if index == 0 else f"over {low}" if index == len(self.edges) else f"{low}–{high}"
        )


def _durations(tokens: Tokens) -> Array:
    assert tokens.durations is not None
    return tokens.durations


def _letters(tokens: Tokens) -> Array:
    return np.asarray(np.array([len(word) for word in tokens.vocabulary], int)[tokens.ids])


def _finished_letters(tokens: Tokens) -> Array:
    is_broken_off = np.array([word.endswith("-") for word in tokens.vocabulary], bool)
    return np.where(is_broken_off[tokens.ids], 0, _letters(tokens))


def _recency(tokens: Tokens) -> Array:
    """How many tokens ago the side last had the same one; infinite for a new one."""
    words, side = hashes_of(tokens.vocabulary)[tokens.ids], tokens.side_of_token
    order = np.argsort(words, kind="stable")
    earlier, later = order[:-1], order[1:]
    again = (words[earlier] == words[later]) & (side[earlier] == side[later])
    distances = np.full(len(words), np.inf)
    distances[later[again]] = (later - earlier)[again]
    return distances


def _paced_durations(tokens: Tokens) -> Array:
    """Durations at a standard speaking rate: the side's typical time for each letter is divided out."""
    side, letters, durations = tokens.side_of_token, _letters(tokens), np.maximum(_durations(tokens), 0.02)
    slowness = np.bincount(side, np.log(durations / (0.06 * (letters + 1)))) / np.maximum(
        np.bincount(side), 1
    )
    return np.asarray(durations * np.exp(-slowness[side]))


def _before(tokens: Tokens) -> Array:
    return np.roll(tokens.pauses(), 1)


def _run_lengths(tokens: Tokens) -> Array:
    run = np.cumsum(_before(tokens) > 0.105)
    return np.asarray(np.bincount(run)[run])


BINNED = {
    "duration": Binned(_durations, np.exp(np.arange(-10, 2) / 3 + 0.003), "lasting {} s"),
    "paced": Binned(_paced_durations, np.exp(np.arange(-10, 2) / 3), "lasting {} s at a standard rate"),
    "pause": Binned(Tokens.pauses, np.array(_PAUSES), "then a pause of {} s"),
    "break": Binned(Tokens.pauses, np.array(_BREAKS), "then a pause of {} s"),
    "prior-pause": Binned(_before, np.array(_PAUSES), "after a pause of {} s"),
    "prior-break": Binned(_before, np.array(_BREAKS), "after a pause of {} s"),
    "run": Binned(
        _run_lengths,
        1.5 * 2 ** (np.arange(9) / 1.5),
        "in a run of {} tokens",
    ),
    # The last bin holds new tokens too, since their share depends on the side's length.
    "recency": Binned(_recency, np.array([2, 3, 4, 6, 12, 50]), "last said {} tokens before", timed=False),
    "letters": Binned(_finished_letters, np.arange(1, 11), "a whole word of {} letters", timed=False),
}


def _parse(text: str) -> Pattern:
    parts = []
    for part in text.split("+"):
        found = re.fullmatch(r"([a-z-]+)(?:\[(-?\d)\])?", part)
        if not found or found[1] not in ("word", *BINNED):
            raise InputError(
                f"'{part}' in a pattern is not NAME or NAME[OFFSET]. The names: word, {', '.join(BINNED)}."
            )
        parts.append((found[1], int(found[2] or 0)))
    return tuple(parts)


def patterns_of(orders: Sequence[int], written: Sequence[str] = ()) -> list[Pattern]:
    """The n-grams of these orders, then the written patterns. Each is one family of terms."""
    ngrams = [tuple(("word", offset) for offset in range(order)) for order in sorted(set(orders))]
    patterns = list(dict.fromkeys(ngrams + [_parse(text) for text in written]))
    if not patterns:
        raise InputError("There is nothing to count. Give n-gram orders or patterns.")
    return patterns


def needs_times(patterns: Sequence[Pattern]) -> bool:
    return any(name in BINNED and BINNED[name].timed for pattern in patterns for name, _ in pattern)
