"""Storing one dense vector a side, whichever front end made it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sv_tools.acoustic.features import SideFeatures
from sv_tools.arrays import Array, Arrays, digest, joined
from sv_tools.errors import InputError, each_checked, some
from sv_tools.formats import dense
from sv_tools.formats.features import FeatureSet
from sv_tools.stages.common.checks import warn_empty
from sv_tools.stages.contract import Chain, Output, Run, Shard, Sharded

if TYPE_CHECKING:
    from sv_tools.backend.vectors import Vectors


@dataclass(frozen=True)
class SideVector:
    vectors: Arrays  # by name; none for an empty side
    amount: float
    digest: int

    @classmethod
    def of_speech(cls, features: SideFeatures, expand: Callable[[Array], Arrays]) -> SideVector:
        return cls(
            expand(features.speech_frames()) if features.seconds else {}, features.seconds, features.digest
        )

    @classmethod
    def of_embeddings(cls, embeddings: Sequence[Array]) -> SideVector:
        """Their mean. Extractors give a vector of zeros where they found no speech."""
        if not (heard := [embedding for embedding in embeddings if embedding.any()]):
            return cls({}, 0.0, 0)
        mean = np.mean(heard, axis=0)
        return cls({"vectors": mean}, 1.0, digest(mean.tobytes()))

    def as_row(self, side: str, dimension: int) -> Vectors:
        from sv_tools.backend.vectors import Vectors  # which loads scipy

        vector = self.vectors.get("vectors", np.zeros(dimension, np.float32))
        return Vectors([side], vector[None], np.array([self.amount]), np.array([self.digest]))


def content_order(sides: Arrays) -> Array:
    """The order in which vectors are stored. It ignores their names, so those cannot change even the
    rounding."""
    return sides["digests"].argsort(kind="stable")


def side_keys(run: Run, features: FeatureSet) -> list[int]:
    """For each side, a hash of all that decides its features."""
    if features.origins is not None:
        return list(features.origins.tolist())
    return [digest(run.step.input_prints["features"].encode(), side.encode()) for side in features.sides]


def write_vectors(folder: Path, number: int, names: Sequence[str], sides: Mapping[str, SideVector]) -> Arrays:
    """Write an archive for each name. Returns the sides' part of the index."""
    index = {
        "sides": np.array(list(sides)),
        "amounts": np.array([side.amount for side in sides.values()]),
        "digests": np.array([side.digest for side in sides.values()], np.int64),
        "widths": np.array([len(side.vectors.get("vectors", ())) for side in sides.values()]),
    }
    for name in names:
        entries = ((key, side.vectors.get(name, np.zeros(0))) for key, side in sides.items())
        index |= dense.write_shard(folder, name, number, entries)
    return index


def vectors_output(run: Run, index: Arrays, chain: Chain) -> Output:
    details = warn_empty(index["sides"].tolist(), index["amounts"], "speech")
    order = content_order(index)
    index = {name: values[order] for name, values in index.items()}
    widths = index.pop("widths")
    if not index["amounts"].any():
        raise InputError(f"No side of {run[run.step.stage.inputs[-1]]} has any speech. Check the audio.")
    if odd := index["sides"][(widths != widths.max()) & (index["amounts"] > 0)].tolist():
        raise InputError(
            f"The vectors of {some(odd)} are shorter than the others ({widths.max()}). Compute them all "
            "alike."
        )
    script = dense.script_file(run.step.output.resolve(), index)
    return Output(index, script, details=details | {"dimension": int(widths.max())}, chain=chain)


def expansion(
    run: Run, features: FeatureSet, names: Sequence[str], expand: Callable[[Array], Arrays], chain: Chain
) -> Sharded:
    """`expand` takes a side's speech frames to its vectors of these names."""

    def compute(places: Sequence[int], folder: Path, number: int) -> Arrays:
        vectors = list(each_checked(lambda place: SideVector.of_speech(features.read(place), expand), places))
        sides = [features.sides[place] for place in places]
        return write_vectors(folder, number, names, dict(zip(sides, vectors, strict=True)))

    def merge(shards: Sequence[Shard]) -> Output:
        return vectors_output(run, joined([shard.arrays for shard in shards]), chain)

    return Sharded(side_keys(run, features), chain, compute, merge, kept=True)
