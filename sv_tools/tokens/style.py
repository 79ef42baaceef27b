"""Measures of how a transcript was made: its kind of talk, its spelling, its tidying and its timing."""

from dataclasses import dataclass

import numpy as np

from sv_tools.arrays import Array, Arrays
from sv_tools.tokens.patterns import BINNED
from sv_tools.tokens.phrases import phrases_in_order
from sv_tools.tokens.streams import Tokens, hashes_of

_COMMON_WORDS, _COMMON_SHARE = 300, 0.15  # of the sides
_RARE_SHARE = 0.02
_FILLERS = ("uh", "um")  # in a language without them, a constant

VOCABULARY = "the vocabulary (another kind of talk, language or spelling)"
DISFLUENCY = "the fillers, repeats, broken-off words and tags (another transcriber, or tidying)"
TIMING = "the durations of words and pauses (another aligner or recogniser, or another kind of talk)"


def _words(tokens: Tokens) -> Array:
    """The hashes of one side's words. A corpus's vocabulary is far larger than one side's."""
    used, ids = np.unique(tokens.ids, return_inverse=True)
    return np.asarray(hashes_of([tokens.vocabulary[at] for at in used])[ids])


def _bigrams(words: Array) -> Array:
    return np.asarray(words[:-1] * np.uint64(1_000_003) + words[1:])


def _looked_up(keys: Array, values: Array, wanted: Array) -> Array:
    """The values of the wanted keys, or 0. `keys` is sorted."""
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)


def _absence_curves(is_absent: Array, log_lengths: Array) -> Array:
    """(a, b) for each word, such that P(absent from a side) = σ(a + b log length), by Newton's method.

    `is_absent` is sides × words. A prior keeps b near −2, and each word is absent from half a side more.
    """
    centre = log_lengths.mean()
    design = np.column_stack([np.ones(len(log_lengths)), log_lengths - centre])
    targets = (is_absent * len(design) + 0.5) / (len(design) + 1)
    prior_mean, prior_weight = np.array([0, -2.0]), np.array([1e-3, 1.0])
    curves = np.tile(prior_mean, (is_absent.shape[1], 1))
    for _ in range(15):
        chances = 1 / (1 + np.exp(-design @ curves.T))
        gradients = (targets - chances).T @ design - prior_weight * (curves - prior_mean)
        hessians = np.einsum("nk,ni,nj->kij", chances * (1 - chances), design, design) + np.diag(prior_weight)
        curves += np.linalg.solve(hessians, gradients[:, :, None])[:, :, 0].clip(-1, 1)
    return np.column_stack([curves[:, 0] - curves[:, 1] * centre, curves[:, 1]])


@dataclass(frozen=True)
class Lexicon:
    """How a population uses words, which are known by their hashes."""

    words: Array  # sorted
    counts: Array
    side_shares: Array
    word_speakers: Array  # how many use each word
    bigrams: Array  # sorted
    bigram_speakers: Array
    common_words: Array  # as text, for messages
    absence_curves: Array  # common words × 2

    @classmethod
    def of(cls, sides: list[Tokens], speakers: Array) -> Lexicon:
        said = [_words(side) for side in sides]
        words, counts = np.unique(np.concatenate(said), return_counts=True)
        side_shares = np.unique(np.concatenate([np.unique(side) for side in said]), return_counts=True)[
            1
        ] / len(said)

        def by_speakers(terms: list[Array]) -> tuple[Array, Array]:
            used = [
                np.unique(np.concatenate([terms[at] for at in np.flatnonzero(speakers == speaker)]))
                for speaker in np.unique(speakers)
            ]
            distinct, users = np.unique(np.concatenate(used), return_counts=True)
            return distinct, users.astype(np.int32)

        commonest = np.argsort(-side_shares, kind="stable")[:_COMMON_WORDS]
        common = words[commonest[side_shares[commonest] > _COMMON_SHARE]]
        is_absent = np.array([~np.isin(common, side) for side in said])
        spelling = dict(zip(hashes_of(sides[0].vocabulary).tolist(), sides[0].vocabulary, strict=True))
        bigrams, bigram_speakers = by_speakers([_bigrams(side) for side in said])
        return cls(
            words=words,
            counts=counts,
            side_shares=side_shares,
            word_speakers=by_speakers(said)[1],
            bigrams=bigrams,
            bigram_speakers=bigram_speakers,
            common_words=np.array([spelling[word] for word in common.tolist()], str),
            absence_curves=_absence_curves(is_absent, np.log([len(side) for side in said])),
        )

    def measure(self, tokens: Tokens, *, is_member: bool, timed: bool) -> tuple[dict[str, Array], Arrays]:
        """One side's measures by what they describe, and what it might oddly share with another side.

        A member of the population is measured as if its speaker were new.
        """
        words, total = _words(tokens), self.counts.sum()
        distinct, ids, counts = np.unique(words, return_inverse=True, return_counts=True)
        others = np.maximum(_looked_up(self.words, self.counts, distinct) - is_member * counts, 0)
        is_unknown = _looked_up(self.words, self.word_speakers, distinct) <= is_member
        absence = 1 / (1 + np.exp(-self.absence_curves @ [1, np.log(len(words))]))
        present = {tokens.vocabulary[at] for at in np.unique(tokens.ids)}
        missing = -np.log(absence) * np.array(
            [word not in present for word in self.common_words.tolist()], bool
        )
        spoken = [tokens.vocabulary[at] for at in tokens.ids]

        def rate(count: float) -> float:
            return float(np.sqrt(count / len(words)))  # a root steadies the variance of a count

        vocabulary = [
            rate(int(counts[is_unknown].sum())),
            np.mean(_looked_up(self.bigrams, self.bigram_speakers, _bigrams(words)) <= is_member),
            (missing + absence * np.log(absence)).sum(),
            np.log((others + 0.5) / total)[ids].mean(),
            rate(sum("'" in word for word in spoken)),
        ]
        disfluency = [
            rate((words[1:] == words[:-1]).sum()),
            rate(sum(word.endswith("-") or word.startswith("[") for word in spoken)),
            rate(sum(word in _FILLERS for word in spoken)),
        ]
        measures = {VOCABULARY: np.array(vocabulary), DISFLUENCY: np.array(disfluency)}
        if timed:
            binned = (BINNED[name] for name in ("duration", "pause"))
            shares = [
                np.bincount(kind.bins(tokens), minlength=len(kind.edges) + 1) / len(words) for kind in binned
            ]
            measures[TIMING] = np.sqrt(np.concatenate(shares))
        # Poisson's surprise at a word that is rare in the population and repeated here.
        expected = len(words) * (others + 1) / total
        is_rare = (counts > 1) & (
            is_unknown | (_looked_up(self.words, self.side_shares, distinct) < _RARE_SHARE)
        )
        surprise = counts * np.log(counts / expected) - counts + expected
        return measures, {
            "missing": missing,
            "rare_words": distinct[is_rare],
            "rare_surprise": surprise[is_rare],
            "phrases": phrases_in_order(words),
        }
