"""Shards: computing those that are missing, and finding those that an earlier run or another job finished.

A shard is some files and an index, `shard.METHOD.NUMBER.npz`, which appears last. Until the step's output is
whole they wait in `.OUTPUT.shards` beside it. No lock is needed: jobs take different shards, and one that is
computed twice comes out the same.
"""

import os
import shutil
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sv_tools.arrays import blocks, digest
from sv_tools.errors import each_checked
from sv_tools.formats import store
from sv_tools.stages.contract import Shard, Sharded
from sv_tools.stages.step import Step
from sv_tools.threads import threaded_map


class Share(NamedTuple):
    """Job `job` of `jobs`, counted from 1."""

    job: int
    jobs: int


@dataclass(frozen=True)
class _Stored:
    shard: Shard
    items: list[int]
    files: list[str]  # with the index


def waiting_folder(output: Path) -> Path:
    return output.resolve().with_name(f".{output.resolve().name}.shards")


def _read(index: Path) -> _Stored | None:
    """None if the shard is not whole."""
    try:
        with np.load(index) as stored:
            arrays = dict(stored)
        files, sizes, items = (arrays.pop(f"shard_{name}").tolist() for name in ("files", "sizes", "items"))
        if [(index.parent / name).stat().st_size for name in files] != sizes:
            return None
    except FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile:
        return None
    return _Stored(Shard(index.parent, int(index.name.split(".")[2]), arrays), items, [*files, index.name])


def _with_progress(shards: Iterable[_Stored], count: int) -> Iterable[_Stored]:
    if count < 2 or not sys.stderr.isatty():
        return shards
    from tqdm import tqdm

    shown: Iterable[_Stored] = tqdm(shards, total=count, leave=False, delay=0.3, unit="shard")
    return shown


class Shards:
    def __init__(self, step: Step, work: Sharded, scratch: Path) -> None:
        self._step, self._work, self._scratch = step, work, scratch
        self._method = store.fingerprint([step.stage.name, step.stage.changed_in, work.method])[:16]
        self._waiting = waiting_folder(step.output)
        self._stored: list[_Stored] = []

    def _earlier(self) -> Iterator[_Stored]:
        """Also those of outputs beside this one, where an experiment keeps its work on earlier data."""
        output, name = self._step.output.resolve(), self._step.stage.name
        siblings = [
            *sorted(output.parent.glob(f"{name}-*")),
            *sorted(output.parent.glob(f".{name}-*.shards")),
        ]
        for folder in dict.fromkeys([output, *siblings, self._waiting]):
            yield from filter(None, map(_read, sorted(folder.glob(f"shard.{self._method}.*.npz"))))

    def _compute(self, places: list[int]) -> _Stored:
        items = np.array([self._work.items[place] for place in places], np.int64)
        number = digest(self._method.encode(), items.tobytes()) >> 15
        (folder := self._scratch / f"shard-{number}").mkdir()
        arrays = self._work.compute(places, folder, number)
        files = sorted(path.name for path in folder.iterdir())
        sizes = [(folder / name).stat().st_size for name in files]
        index = f"shard.{self._method}.{number}.npz"
        listing = {"shard_items": items, "shard_files": np.array(files, str), "shard_sizes": np.array(sizes)}
        np.savez(folder / index, allow_pickle=False, **arrays, **listing)
        self._waiting.mkdir(exist_ok=True)
        for name in [*files, index]:
            (folder / name).replace(self._waiting / name)
        return _Stored(Shard(self._waiting, number, arrays), items.tolist(), [*files, index])

    def _computed(self, runs: Sequence[list[int]]) -> list[_Stored]:
        self._work.prepare()
        shards = each_checked(self._compute, runs, threaded_map if self._step.stage.threaded else map)
        return list(_with_progress(shards, len(runs)))

    def complete(self, share: Share | None = None) -> list[Shard]:
        """All the shards in the order of their items, or with a `share` only enough for that job's part."""
        place_of = {item: place for place, item in enumerate(self._work.items)}
        missing = set(place_of)
        for stored in self._earlier():
            if missing.issuperset(stored.items):
                missing.difference_update(stored.items)
                self._stored.append(stored)
        size = self._work.items_a_shard or min(max(len(place_of) // 64, 4), 64)
        places = sorted(place_of[item] for item in missing)
        runs = [places[part] for part in blocks(len(places), size)]
        if share:  # by a rule that is the same whichever shards the other jobs have finished meanwhile
            runs = [run for run in runs if run[0] // size % share.jobs == share.job - 1]
        self._stored += self._computed(runs) if runs else []
        return [stored.shard for stored in sorted(self._stored, key=lambda stored: place_of[stored.items[0]])]

    def link_into(self, folder: Path) -> None:
        for stored in self._stored:
            for name in stored.files:
                try:
                    os.link(stored.shard.folder / name, folder / name)
                except OSError:  # a file system without hard links
                    shutil.copyfile(stored.shard.folder / name, folder / name)
