"""Viterbi training of HMMs: phones from transcripts or labels, and units from speech alone."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sv_tools.acoustic.gmm import Gmm, single_gaussian, train_gmm, variance_floor, with_squares
from sv_tools.arrays import Array, Arrays, Mapper, blocks, joined, summed
from sv_tools.errors import InputError
from sv_tools.settings import UnitTraining
from sv_tools.tokens.hmm import Hmm, Recogniser
from sv_tools.tokens.viterbi import force_align

STATES = 3
UNKNOWN = "<unknown>"  # stands in for words with no pronunciation, during training only
PHONE_PENALTY = 12.0  # about the fewest phone errors on English
_UNIT_PENALTY = 0.0
_UNIT_PASSES = 6
_FRAMES_A_SHARD = 60_000
_FLAT_PASSES = 8
_PASSES_A_SIZE = 3
_SPEAKERS_A_GENDER = 5


@dataclass(frozen=True)
class Example:
    """An utterance and its words, each a list of phones. Phone 0 is silence, which is optional between
    words."""

    name: str
    speaker: str
    gender: str | None
    frames: Array
    speech: Array
    words: list[list[int]]
    spans: Array | None = None  # each phone's first and last-plus-one frame, where labels give them


Aligner = Callable[[Hmm, Example], Array]  # each frame's state, or nothing on failure


def _spread(hmm: Hmm, phones: Sequence[int], length: int) -> Array:
    """The phones' states in equal shares of `length` frames."""
    states = (np.array(phones)[:, None] + np.arange(hmm.states) * len(hmm.phones)).ravel()
    return np.asarray(states[np.arange(length) * len(states) // max(length, 1)])


def _first_guess(hmm: Hmm, example: Example) -> Array:
    """From labels' times or, for a flat start, equal shares of the frames that hold speech."""
    phones = [phone for word in example.words for phone in word]
    states = np.arange(len(example.frames)) % hmm.states * len(hmm.phones)
    if example.spans is None:
        states[example.speech] = _spread(hmm, phones, int(example.speech.sum()))
    else:
        for phone, (first, last) in zip(phones, example.spans.clip(0, len(states)), strict=True):
            states[first:last] = _spread(hmm, [phone], last - first)
    return states


def _forced(hmm: Hmm, example: Example) -> Array:
    phones, jumps = [0], [False]
    for number, word in enumerate(example.words):
        phones += [*word, 0]
        jumps += [number > 0] + [False] * len(word)
    chain = _spread(hmm, phones, len(phones) * hmm.states)
    may_jump = np.zeros(len(chain), bool)
    may_jump[:: hmm.states] = jumps
    parts = [
        hmm.gaussian_scores(example.frames[part]).max(axis=1) for part in blocks(len(example.frames), 256)
    ]
    return np.asarray(
        chain[force_align(np.concatenate(parts), chain, may_jump, *hmm.transitions, hmm.states)]
    )


def _decoded(hmm: Hmm, example: Example) -> Array:
    path = hmm.decode(example.frames, _UNIT_PENALTY)
    states = path[:, :1] + np.arange(hmm.states) * len(hmm.phones)
    return np.repeat(states.ravel(), np.diff(path[:, 1:].ravel(), append=len(example.frames)))


def _accumulate(hmm: Hmm, align: Aligner, examples: Sequence[Example]) -> Arrays:
    paths = [align(hmm, example) for example in examples]
    states = np.concatenate(paths)
    frames = np.concatenate(
        [example.frames[: len(path)] for example, path in zip(examples, paths, strict=True)]
    )
    frames, counts = frames[np.argsort(states, kind="stable")], np.bincount(states, minlength=len(hmm.loops))
    groups = np.split(frames, counts.cumsum()[:-1])
    if hmm.gmm.weights.shape[1] == 1:
        statistics = np.array([with_squares(own).sum(axis=0, dtype=float)[None] for own in groups])
    else:
        statistics = np.array([hmm.gmm[state].statistics(own) for state, own in enumerate(groups)])
    visits = np.bincount(states[np.diff(states, prepend=-1) != 0], minlength=len(counts))
    return {"statistics": statistics, "visits": visits, "failed": np.array([not len(path) for path in paths])}


def _shards(examples: Sequence[Example]) -> list[Sequence[Example]]:
    mean = sum(len(example.frames) for example in examples) / len(examples)
    return [examples[part] for part in blocks(len(examples), max(int(_FRAMES_A_SHARD / mean), 1))]


def _reestimate(
    hmm: Hmm, align: Aligner, examples: Sequence[Example], floor: Array, mapper: Mapper
) -> tuple[Hmm, Array]:
    """One pass, and which examples failed to align."""
    parts = mapper(partial(_accumulate, hmm, align), _shards(examples))
    failed = joined([{"failed": part.pop("failed")} for part in parts])["failed"]
    if failed.all():
        raise InputError(
            "No utterance could be aligned: each has more phones than its frames allow. "
            "Check that text and audio match."
        )
    total = summed(parts)
    frames = total["statistics"][..., -1].sum(axis=1)
    loops = np.clip(1 - (total["visits"] + 1) / (frames + 2), 0.05, 0.95)
    return Hmm(hmm.phones, hmm.gmm.updated(total["statistics"], floor), loops), failed


def _alike(phones: list[str], states: int, means: Array, variances: Array) -> Hmm:
    """HMMs whose states start as their phone's one Gaussian."""
    means, variances = (
        np.tile(np.broadcast_to(a, (len(phones), a.shape[1])), (states, 1))[:, None]
        for a in (means, variances)
    )
    return Hmm(phones, Gmm(np.ones((len(means), 1)), means, variances), np.full(len(means), 0.6))


def _without_unknown(hmm: Hmm) -> Hmm:
    kept = np.tile(np.array(hmm.phones) != UNKNOWN, hmm.states)
    return Hmm([phone for phone in hmm.phones if phone != UNKNOWN], hmm.gmm[kept], hmm.loops[kept])


def train_phones(
    phones: list[str], examples: Sequence[Example], gaussians: int, mapper: Mapper
) -> tuple[Recogniser, list[str]]:
    """The recogniser, and the utterances that failed to align."""
    overall = single_gaussian(np.concatenate([example.frames[::10] for example in examples]))
    floor, rng = variance_floor(overall), np.random.default_rng(0)
    hmm, _ = _reestimate(
        _alike(phones, STATES, overall.means, overall.variances), _first_guess, examples, floor, mapper
    )
    for _ in range(_FLAT_PASSES):
        hmm, failed = _reestimate(hmm, _forced, examples, floor, mapper)
    while hmm.gmm.weights.shape[1] < gaussians:
        hmm = replace(hmm, gmm=hmm.gmm.split(gaussians, rng))
        for _ in range(_PASSES_A_SIZE):
            hmm, failed = _reestimate(hmm, _forced, examples, floor, mapper)
    variants = {"any": hmm}
    by_gender = {gender: [example for example in examples if example.gender == gender] for gender in "fm"}
    if all(len({example.speaker for example in own}) >= _SPEAKERS_A_GENDER for own in by_gender.values()):
        variants |= dict.fromkeys(by_gender, hmm)
        for gender in 2 * list(by_gender):
            variants[gender], _ = _reestimate(variants[gender], _forced, by_gender[gender], floor, mapper)
    return Recogniser({name: _without_unknown(own) for name, own in variants.items()}, PHONE_PENALTY), [
        example.name for example in itertools.compress(examples, failed)
    ]


def train_units(options: UnitTraining, speech: Sequence[Array], mapper: Mapper) -> Recogniser:
    """Each Gaussian of a mixture starts a unit; decoding and re-estimation then give it a course in time."""
    frames = np.concatenate(speech)
    options = replace(options, units=int(np.clip(len(frames) // (100 * options.states), 2, options.units)))
    start = train_gmm(
        frames[:: max(len(frames) // (500 * options.units), 1)], options.units, options.seed, mapper
    )
    hmm = _alike(
        [f"u{number}" for number in range(options.units)], options.states, start.means, start.variances
    )
    examples = [
        Example("", "", None, own, np.ones(len(own), bool), [])
        for own in speech
        if len(own) >= options.states
    ]
    floor = variance_floor(single_gaussian(frames[::10]))
    for _ in range(_UNIT_PASSES):
        hmm, _ = _reestimate(hmm, _decoded, examples, floor, mapper)
    return Recogniser({"any": hmm}, _UNIT_PENALTY)
