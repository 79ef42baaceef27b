"""Dense vectors: expand-glds, expand-gmm and read-vectors."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from sv_tools.acoustic.features import SideFeatures
from sv_tools.acoustic.glds import mean_monomials, monomial_count
from sv_tools.acoustic.gmm import Gmm
from sv_tools.acoustic.supervector import supervector
from sv_tools.arrays import Array, Arrays, digest, joined
from sv_tools.errors import InputError, some
from sv_tools.formats import dense
from sv_tools.formats.features import FeatureSet, is_data_dir, read_features
from sv_tools.formats.mixtures import read_gmms
from sv_tools.memory import require_memory
from sv_tools.settings import Glds, NoOptions, Supervector
from sv_tools.stages.work import Product, Work, content_order, require_same_chain, shards_of, warn_empty

Side = tuple[Arrays, float, int]  # its vectors by name, its amount of speech and its digest


def _stored(
    work: Work, sides: Sequence[str], names: Sequence[str], vectors_of: Callable[[int], Side]
) -> Product:
    def expand(shard: tuple[int, slice]) -> Arrays:
        number, part = shard
        vectors, amounts, digests = zip(*map(vectors_of, range(part.start, part.stop)), strict=True)
        index = {
            "sides": np.array(sides[part]),
            "amounts": np.array(amounts),
            "digests": np.array(digests, np.int64),
        }
        for name in names:
            entries = zip(sides[part], (own.get(name, np.zeros(0)) for own in vectors), strict=True)
            index |= dense.write_shard(work.folder, name, number, entries)
        return index | {"widths": np.array([len(own.get("vectors", ())) for own in vectors])}

    index = joined(work.map(expand, shards_of(len(sides))))
    details = warn_empty(sides, index["amounts"], "speech")
    order = content_order(index)
    index = {name: values[order] for name, values in index.items()}
    widths = index.pop("widths")
    if not index["amounts"].any():
        raise InputError(f"No side of {work[work.step.stage.inputs[-1]]} has any speech. Check the audio.")
    if odd := index["sides"][(widths != widths.max()) & (index["amounts"] > 0)].tolist():
        raise InputError(
            f"The vectors of {some(odd)} are shorter than the others ({widths.max()}). "
            "Compute them all alike."
        )
    return Product(
        index,
        dense.script_file(work.step.output.resolve(), index),
        details=details | {"dimension": int(widths.max())},
    )


def _expansion(
    work: Work, features: FeatureSet, names: Sequence[str], expand: Callable[[Array], Arrays]
) -> Product:
    def vectors_of(index: int) -> Side:
        side: SideFeatures = features.read(index)
        return expand(side.speech_frames()) if side.seconds else {}, side.seconds, side.digest

    return _stored(work, features.sides, names, vectors_of)


def expand_glds(options: Glds, work: Work) -> Product:
    features = read_features(work["features"])

    def expand(frames: Array) -> Arrays:
        needed = 14.0 * monomial_count(frames.shape[1], options.degree) * len(features.sides)
        require_memory(
            needed,
            f"Degree {options.degree} on {frames.shape[1]} features",
            "Lower --degree, or use fewer features.",
        )
        # A monomial's square is the same monomial of the squared features.
        return {
            "vectors": mean_monomials(frames, options.degree),
            "squares": mean_monomials(frames * frames, options.degree),
        }

    product = _expansion(work, features, ["vectors", "squares"], expand)
    product.chain = work.extended("features", **work.step.content)
    return product


def fitting(gmm: Gmm, frames: Array, model: Path) -> Array:
    if frames.shape[1] != gmm.means.shape[-1]:
        raise InputError(
            f"{model} takes {gmm.means.shape[-1]} features a frame, and these have {frames.shape[1]}. "
            "Compute them as for its training."
        )
    return frames


def expand_gmm(options: Supervector, work: Work) -> Product:
    (gmm,) = read_gmms(work["gmm"], "gmm").values()
    require_same_chain(work.chain_of("gmm"), work.chain_of("features"), work["gmm"], work["features"])
    features = read_features(work["features"])
    product = _expansion(
        work,
        features,
        ["vectors"],
        lambda frames: {"vectors": supervector(options, gmm, fitting(gmm, frames, work["gmm"]))},
    )
    product.chain = work.extended("features", gmm=work.records["gmm"].fingerprint, **work.step.content)
    return product


def read_vectors(options: NoOptions, work: Work) -> Product:
    """A data directory's vectors may be keyed by side, or by utterance: a side is then their mean."""
    source = work["data"]
    if is_data_dir(source):
        from sv_tools.formats.datadir import read_data_dir

        data = read_data_dir(source)
        path = (
            source / "embeddings.npz"
            if not data.has("embeddings.scp") and data.has("embeddings.npz")
            else data.require("embeddings.scp", "the embedding system")
        )
        vectors = dense.read_foreign(path)
        grouped = data.utterances.group_by("side", maintain_order=True).agg("utterance").iter_rows()
        members = {
            side: [side] if side in vectors else [name for name in names if name in vectors]
            for side, names in grouped
        }
        if not any(members.values()):
            raise InputError(
                f"{path} has no vector for any side or utterance, such as '{next(iter(members))}'. "
                "Use the same ids."
            )
    else:
        vectors = dense.read_foreign(source)
        members = {side: [side] for side in sorted(vectors)}
    sides = list(members)

    def vectors_of(index: int) -> Side:
        if not (own := [vectors[name] for name in members[sides[index]] if vectors[name].any()]):
            return {}, 0.0, 0
        mean = np.mean(own, axis=0)
        return {"vectors": mean}, 1.0, digest(mean.tobytes())

    product = _stored(work, sides, ["vectors"], vectors_of)
    product.chain = [{"stage": work.step.name, "dimension": product.details["dimension"]}]
    return product
