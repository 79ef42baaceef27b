"""Features by side: stored by a front end, or from any Kaldi `feats.scp`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.acoustic.features import SideFeatures, Utterance, frames_digest
from sv_tools.arrays import Array, Arrays, offsets_of
from sv_tools.errors import InputError, some
from sv_tools.formats import kaldi, store


@dataclass(frozen=True)
class FeatureSet:
    sides: list[str]
    read: Callable[[int], SideFeatures]
    digests: Array | None = None  # where they are known without reading
    origins: Array | None = None  # hashes of all that each side's features depend on, where they are known

    def content_order(self, chosen: Sequence[int]) -> list[int]:
        """The chosen sides in an order that does not depend on their names."""
        return sorted(
            chosen, key=lambda side: self.read(side).digest if self.digests is None else self.digests[side]
        )


def write_shard(
    folder: Path, shard: int, sides: Iterable[tuple[str, tuple[list[str], SideFeatures]]], compress: bool
) -> Arrays:
    """Store sides, each with its utterances' names, one at a time. Returns their part of the index."""
    index: dict[str, list[Any]] = defaultdict(list)
    marks = []

    def entries() -> Iterator[tuple[str, Array]]:
        for side, (names, features) in sides:
            for name, value in {
                "sides": side,
                "sizes": len(names),
                "digests": features.digest,
                "amounts": features.seconds,
            }.items():
                index[name].append(value)
            for name, utterance in zip(names, features.utterances, strict=True):
                index["utterances"].append(name)
                index["starts"].append(utterance.start)
                marks.extend([] if utterance.speech is None else [(name, utterance.speech)])
                yield name, utterance.frames

    offsets = kaldi.write_archive(folder / f"feats.{shard}.ark", entries(), compress=compress)
    vad_offsets = kaldi.write_archive(folder / f"vad.{shard}.ark", marks) if marks else offsets[:0]
    arrays = {name: np.array(values) for name, values in index.items()}
    return arrays | {"shards": np.full(len(offsets), shard), "offsets": offsets, "vad_offsets": vad_offsets}


def script_files(output: Path, index: Arrays) -> dict[str, str]:
    """`feats.scp`, and `vad.scp` where speech is marked, in Kaldi's order."""
    scripts = {}
    for name, offsets in [("feats", index["offsets"]), ("vad", index["vad_offsets"])]:
        if len(offsets):
            entries = sorted(
                zip(index["utterances"].tolist(), index["shards"].tolist(), offsets.tolist(), strict=True)
            )
            scripts[f"{name}.scp"] = "".join(
                f"{key} {output}/{name}.{shard}.ark:{offset}\n" for key, shard, offset in entries
            )
    return scripts


def _stored(path: Path) -> FeatureSet:
    shift = store.read_record(path, "features").chain[0]["frame_shift"] / 1000
    index = store.load_arrays(path)
    firsts = offsets_of(index["sizes"])

    def utterance(at: int) -> Utterance:
        shard, marked = index["shards"][at], len(index["vad_offsets"]) > 0
        speech = kaldi.read_own(path / f"vad.{shard}.ark", index["vad_offsets"][at]) > 0 if marked else None
        return Utterance(
            float(index["starts"][at]),
            kaldi.read_own(path / f"feats.{shard}.ark", index["offsets"][at]),
            speech,
        )

    def read(side: int) -> SideFeatures:
        return SideFeatures(
            [utterance(at) for at in range(firsts[side], firsts[side + 1])],
            int(index["digests"][side]),
            shift,
        )

    return FeatureSet(index["sides"].tolist(), read, index["digests"], index.get("origins"))


def _from_kaldi(path: Path) -> FeatureSet:
    from sv_tools.formats import tables
    from sv_tools.formats.datadir import read_data_dir

    data = read_data_dir(path)
    script = data.require("feats.scp", "this stage; run extract-mfcc and give its output instead")

    def locations_in(table: Path) -> dict[str, str]:
        return dict(tables.read_keyed_lines(table, "utterance", "location").drop("line").iter_rows())

    locations, marked = locations_in(script), locations_in(path / "vad.scp") if data.has("vad.scp") else {}
    if missing := [name for name in data.utterances["utterance"] if name not in locations]:
        raise InputError(
            f"{script} has no line for {some(missing)}. Compute their features, or remove them from utt2spk."
        )
    sides = data.utterances.group_by("side", maintain_order=True).agg("utterance", "start").rows()
    widths: set[int] = set()

    def utterance(name: str, start: float) -> Utterance:
        frames = kaldi.read_entry(name, locations[name])
        speech = kaldi.read_entry(name, marked[name], vector=True) > 0 if name in marked else None
        widths.update(frames.shape[1:] if len(frames) else [])
        if len(widths) > 1 or (speech is not None and len(speech) != len(frames)):
            raise InputError(
                f"{script}: '{name}' differs in size from the other features, or from vad.scp. "
                "Compute them all alike."
            )
        return Utterance(start, frames, speech)

    def read(side: int) -> SideFeatures:
        utterances = [utterance(name, start) for name, start in zip(*sides[side][1:], strict=True)]
        return SideFeatures(utterances, frames_digest(u.frames for u in utterances))

    return FeatureSet([side for side, *_ in sides], read)


def is_data_dir(path: Path) -> bool:
    return (path / "utt2spk").exists()


def read_features(path: Path) -> FeatureSet:
    return _from_kaldi(path) if is_data_dir(path) else _stored(path)
