"""Viterbi training of HMMs: phones from transcripts or labels, and units from speech alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sv_tools.acoustic.gmm import Gmm, single_gaussian, train_gmm, variance_floor, with_squares
from sv_tools.arrays import Array, blocks
from sv_tools.errors import InputError
from sv_tools.tokens.hmm import Hmm, Recogniser
from sv_tools.tokens.viterbi import force_align

STATES = 3
UNKNOWN = "<unknown>"  # stands in for words with no pronunciation, during training only
PHONE_PENALTY = 12.0  # about the fewest phone errors on English
_UNIT_PENALTY = 0.0
_UNIT_PASSES = 6
_FRAMES_A_BATCH = 60_000
_FLAT_PASSES = 8
_PASSES_A_SIZE = 3
_SPEAKERS_A_GENDER = 5
_GENDER_PASSES = 2
_LEAST_FRAMES_A_STATE = 100
_SEED_FRAMES_A_UNIT = 500


@dataclass(frozen=True)
class Example:
    """An utterance and its words, each a list of phones. Phone 0 is silence, which is optional between
    words."""

    name: str
    speaker: str
    gender: str | None
    frames: Array  # (T, D)
    speech: Array  # (T,): whether each frame holds speech
    words: list[list[int]]
    spans: Array | None = None  # (phones, 2): the first and last-plus-one frame, where labels give them


class TrainedPhones(NamedTuple):
    recogniser: Recogniser
    unaligned: list[str]  # the examples that have more phones than their frames allow


class _Counts(NamedTuple):
    statistics: Array  # (states, Gaussians, 2D + 1), as from `Gmm.statistics`
    visits: Array  # (states,): how often each is entered
    unaligned: list[str]


type Aligner = Callable[[Hmm, Example], Array]  # each frame's state, or nothing on failure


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
        # Each word but the first may be entered straight from the word before, over the silence.
        jumps += [number > 0] + [False] * len(word)
    chain = _spread(hmm, phones, len(phones) * hmm.states)
    may_jump = np.zeros(len(chain), bool)
    may_jump[:: hmm.states] = jumps
    parts = [
        hmm.gaussian_scores(example.frames[part]).max(axis=1) for part in blocks(len(example.frames), 256)
    ]
    stay, leave = hmm.transitions
    places = force_align(np.concatenate(parts), chain, may_jump, stay, leave, hmm.states)
    return np.asarray(chain[places])


def _decoded(hmm: Hmm, example: Example) -> Array:
    path = hmm.decode(example.frames, _UNIT_PENALTY)
    states = path.phones[:, None] + np.arange(hmm.states) * len(hmm.phones)
    return np.repeat(states.ravel(), np.diff(path.first_frames.ravel(), append=len(example.frames)))


def _accumulate(hmm: Hmm, align: Aligner, examples: Sequence[Example]) -> _Counts:
    paths = [align(hmm, example) for example in examples]
    states = np.concatenate(paths)
    frames = np.concatenate(
        [example.frames[: len(path)] for example, path in zip(examples, paths, strict=True)]
    )
    occupancy = np.bincount(states, minlength=len(hmm.self_loops))
    by_state = np.split(frames[np.argsort(states, kind="stable")], occupancy.cumsum()[:-1])
    if hmm.gmm.weights.shape[1] == 1:
        statistics = [with_squares(aligned).sum(axis=0, dtype=float)[None] for aligned in by_state]
    else:
        statistics = [hmm.gmm[state].statistics(aligned) for state, aligned in enumerate(by_state)]
    entered = states[np.diff(states, prepend=-1) != 0]
    return _Counts(
        statistics=np.array(statistics),
        visits=np.bincount(entered, minlength=len(occupancy)),
        unaligned=[example.name for example, path in zip(examples, paths, strict=True) if not len(path)],
    )


def _batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    """Sorting frames by state copies them, so a pass takes a few minutes of speech at a time."""
    mean_length = sum(len(example.frames) for example in examples) / len(examples)
    return [examples[part] for part in blocks(len(examples), max(int(_FRAMES_A_BATCH / mean_length), 1))]


def _reestimate(hmm: Hmm, align: Aligner, examples: Sequence[Example], floor: Array) -> tuple[Hmm, list[str]]:
    """One pass, and the examples that failed to align. A state is left with the probability
    (visits + 1) / (frames + 2)."""
    batches = [_accumulate(hmm, align, batch) for batch in _batches(examples)]
    unaligned = [name for counts in batches for name in counts.unaligned]
    if len(unaligned) == len(examples):
        raise InputError(
            "No utterance could be aligned: each has more phones than its frames allow. "
            "Check that text and audio match."
        )
    statistics = np.sum([counts.statistics for counts in batches], axis=0)
    visits = np.sum([counts.visits for counts in batches], axis=0)
    frames = statistics[..., -1].sum(axis=1)
    self_loops = np.clip(1 - (visits + 1) / (frames + 2), 0.05, 0.95)
    return Hmm(hmm.phones, hmm.gmm.updated(statistics, floor), self_loops), unaligned


def _initial(phones: list[str], states: int, start: Gmm) -> Hmm:
    """HMMs whose states begin as their phone's Gaussian. `start` has one for each phone, or one for all."""

    def for_each_state(values: Array) -> Array:
        by_phone = np.broadcast_to(values, (len(phones), values.shape[1]))
        return np.tile(by_phone, (states, 1))[:, None]

    count = len(phones) * states
    gmm = Gmm(np.ones((count, 1)), for_each_state(start.means), for_each_state(start.variances))
    return Hmm(phones, gmm, np.full(count, 0.6))


def _without_unknown(hmm: Hmm) -> Hmm:
    kept = np.tile(np.array(hmm.phones) != UNKNOWN, hmm.states)
    return Hmm([phone for phone in hmm.phones if phone != UNKNOWN], hmm.gmm[kept], hmm.self_loops[kept])


def _gender_variants(hmm: Hmm, examples: Sequence[Example], floor: Array) -> dict[str, Hmm]:
    """The model re-estimated on each gender, if both have speakers enough."""
    by_gender = {
        gender: [example for example in examples if example.gender == gender] for gender in ("f", "m")
    }
    if any(len({example.speaker for example in group}) < _SPEAKERS_A_GENDER for group in by_gender.values()):
        return {}
    variants = dict.fromkeys(by_gender, hmm)
    for gender, group in by_gender.items():
        for _ in range(_GENDER_PASSES):
            variants[gender], _ = _reestimate(variants[gender], _forced, group, floor)
    return variants


def train_phones(phones: list[str], examples: Sequence[Example], gaussians: int) -> TrainedPhones:
    """Align and re-estimate in turn: from a flat start or labels' times, and then while doubling each state's
    Gaussians up to `gaussians`."""
    overall = single_gaussian(np.concatenate([example.frames[::10] for example in examples]))
    floor, rng = variance_floor(overall), np.random.default_rng(0)
    hmm, unaligned = _reestimate(_initial(phones, STATES, overall), _first_guess, examples, floor)
    for _ in range(_FLAT_PASSES):
        hmm, unaligned = _reestimate(hmm, _forced, examples, floor)
    while hmm.gmm.weights.shape[1] < gaussians:
        hmm = replace(hmm, gmm=hmm.gmm.split(gaussians, rng))
        for _ in range(_PASSES_A_SIZE):
            hmm, unaligned = _reestimate(hmm, _forced, examples, floor)
    variants = {"any": hmm} | _gender_variants(hmm, examples, floor)
    recogniser = Recogniser(
        {name: _without_unknown(model) for name, model in variants.items()}, PHONE_PENALTY
    )
    return TrainedPhones(recogniser, unaligned)


def train_units(speech: Sequence[Array], units: int, states: int, seed: int) -> Recogniser:
    """Each Gaussian of a mixture starts a unit; decoding and re-estimation then give it a course in time.

    Each stretch of speech is (T, D). With under 100 frames a state, there are fewer `units` than asked for.
    """
    frames = np.concatenate(speech)
    units = int(np.clip(len(frames) // (_LEAST_FRAMES_A_STATE * states), 2, units))
    stride = max(len(frames) // (_SEED_FRAMES_A_UNIT * units), 1)
    hmm = _initial(
        [f"u{number}" for number in range(units)], states, train_gmm(frames[::stride], units, seed)
    )
    examples = [
        Example(
            name="", speaker="", gender=None, frames=stretch, speech=np.ones(len(stretch), bool), words=[]
        )
        for stretch in speech
        if len(stretch) >= states
    ]
    floor = variance_floor(single_gaussian(frames[::10]))
    for _ in range(_UNIT_PASSES):
        hmm, _ = _reestimate(hmm, _decoded, examples, floor)
    return Recogniser({"any": hmm}, _UNIT_PENALTY)
