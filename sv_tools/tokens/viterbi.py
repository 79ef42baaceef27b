"""Viterbi searches over left-to-right HMMs."""

import numpy as np

from sv_tools.arrays import Array
from sv_tools.jit import compiled


@compiled
def advance_loop(
    likelihoods: Array,
    stay: Array,
    leave: Array,
    penalty: float,
    scores: Array,
    entered: Array,
    first_frame: int,
    exits: Array,
) -> None:
    """Carry a null-grammar phone loop through a block of frames.

        δₜ(s) = max(δₜ₋₁(s) + stay(s), δₜ₋₁(s − 1) + leave(s − 1)) + the log likelihood of s's best Gaussian

    A phone's first state is entered from the best of all phones' exits, less the penalty.

    `likelihoods` is (frames, Gaussians, states, phones), and `stay` and `leave` are (states, phones). Any
    phone may follow any, so one best exit a frame is all that a traceback needs: `exits`, which is (all
    frames, 1 + states), gets that phone and the frame at which each of its states was entered. Between
    blocks, the search is held in `scores` (states, phones) and `entered` (states, states, phones).
    """
    frames, gaussians, states, phones = likelihoods.shape
    flat = likelihoods.reshape(frames, gaussians, states * phones)
    emitted = np.empty(states * phones, np.float32)
    moved = np.empty(phones, np.bool_)
    best = np.float32(0 if first_frame == 0 else -np.inf)
    for p in range(phones if first_frame else 0):
        best = max(best, scores[-1, p] + leave[-1, p])
    for t in range(frames):
        now = first_frame + t
        for i in range(len(emitted)):
            emitted[i] = flat[t, 0, i]
        for gaussian in range(1, gaussians):
            row = flat[t, gaussian]
            for i in range(len(emitted)):
                emitted[i] = row[i] if row[i] > emitted[i] else emitted[i]
        # Scores are kept relative to the last best exit, or single precision would not last an hour.
        shift = best if best > -1e20 else np.float32(0)
        entry = np.float32(best - penalty)
        for state in range(states - 1, -1, -1):
            current, stays, emits = scores[state], stay[state], emitted[state * phones :]
            earlier, leaves = scores[state - 1], leave[state - 1]
            for p in range(phones):
                coming = earlier[p] + leaves[p] if state else entry
                staying = current[p] + stays[p]
                moved[p] = coming > staying
                current[p] = (coming if coming > staying else staying) + emits[p] - shift
            for passed in range(state):
                history, incoming = entered[state, passed], entered[state - 1, passed]
                for p in range(phones):
                    history[p] = incoming[p] if moved[p] else history[p]
            history = entered[state, state]
            for p in range(phones):
                history[p] = now if moved[p] else history[p]
        winner, best = 0, np.float32(-np.inf)
        last, leaves = scores[states - 1], leave[states - 1]
        for p in range(phones):
            if last[p] + leaves[p] > best:
                winner, best = p, last[p] + leaves[p]
        exits[now, 0] = winner
        for state in range(states):
            exits[now, state + 1] = entered[states - 1, state, winner]


def trace_loop(exits: Array) -> Array:
    """(phones on the best path, 1 + states): each phone and the first frame of each of its states, from the
    `exits` of `advance_loop`."""
    first_frames, last_frames, end = exits[:, 1].data, [], len(exits)
    while end > 0:
        last_frames.append(end - 1)
        end = first_frames[end - 1]
    return exits[last_frames[::-1]]


@compiled
def force_align(
    likelihoods: Array, chain: Array, jumps: Array, stay: Array, leave: Array, skip: int
) -> Array:
    """(frames,): each frame's place on the likeliest path along a chain; empty if the frames are too few.

    `likelihoods` is (frames, states), `stay` and `leave` are (states,), and all are logarithms. `chain`, the
    state at each place, and `jumps` are (places,).

    Where `jumps` is true, a place may also be reached from `skip` + 1 places back: over an optional silence.
    The chain begins and ends with such a silence.
    """
    frames, size = len(likelihoods), len(chain)
    moves = np.zeros((frames, size), np.uint8)
    scores = np.full(size, -np.inf)
    for first in (0, skip):
        scores[first] = likelihoods[0, chain[first]]
    stays, leaves = stay[chain], leave[chain]
    for t in range(1, frames):
        for place in range(size - 1, -1, -1):
            best, move = scores[place] + stays[place], 0
            if place and scores[place - 1] + leaves[place - 1] > best:
                best, move = scores[place - 1] + leaves[place - 1], 1
            if jumps[place] and scores[place - skip - 1] + leaves[place - skip - 1] > best:
                best, move = scores[place - skip - 1] + leaves[place - skip - 1], skip + 1
            scores[place], moves[t, place] = best + likelihoods[t, chain[place]], move
    place = size - 1 if scores[-1] > scores[-1 - skip] else size - 1 - skip
    path = np.empty(frames if scores[place] > -np.inf else 0, np.int64)
    for t in range(len(path) - 1, -1, -1):
        path[t] = place
        place -= moves[t, place]
    return path
