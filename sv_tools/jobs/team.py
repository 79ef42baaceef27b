"""Sharing one step between jobs.

Every job on a step runs the same code. At each `map`, they divide the pieces by taking file locks, and
exchange the results as arrays. The pieces never depend on who is there, so results do not either.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from sv_tools.arrays import Arrays, T
from sv_tools.jobs.locks import locked


class ShareDoneError(Exception):
    """Raised in a helping job that has nothing more to give."""


class Team:
    def __init__(self, folder: Path, last_map: int | None = None) -> None:
        self._folder, self._last_map, self._calls = folder, last_map, 0

    def __call__(self, function: Callable[[T], Arrays], pieces: Sequence[T]) -> list[Arrays]:
        self._calls += 1
        results: dict[int, Arrays] = {}
        # The second round waits for other jobs' pieces, and redoes any whose job has died.
        for wait in (False, True):
            for number, piece in enumerate(pieces):
                if number in results:
                    continue
                stem = self._folder / f"{self._calls}-{number}"
                with locked(stem.with_suffix(".lock"), wait=wait) as got:
                    if got and not stem.with_suffix(".npz").exists():
                        results[number] = function(piece)
                        np.savez(stem.with_suffix(".new.npz"), allow_pickle=False, **results[number])
                        stem.with_suffix(".new.npz").rename(stem.with_suffix(".npz"))
                    elif wait:
                        with np.load(stem.with_suffix(".npz")) as stored:
                            results[number] = dict(stored)
            if self._calls == self._last_map:
                raise ShareDoneError
        return [results[number] for number in range(len(pieces))]
