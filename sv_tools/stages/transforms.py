"""weight, train-nap, trim-nap and apply-transform."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from sv_tools.arrays import Array, codes
from sv_tools.backend.nap import fit_projection
from sv_tools.backend.vectors import Vectors
from sv_tools.backend.weighting import fit_rms_weights, fit_term_weights
from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.splits import Split
from sv_tools.formats.vectors import Lineage, projection_arrays, read_dense, weights_arrays
from sv_tools.settings import Nap, NapTrimming, NoOptions, Weighting
from sv_tools.stages.work import Product, Work, require_same_chain, warn_empty

log = logging.getLogger(__name__)

TRANSFORMS = ("weight", "train-nap", "trim-nap")


def background_of(split: Split, vectors: Vectors) -> tuple[Array, Array]:
    """The background's rows that are not empty, and their speakers' numbers."""
    rows = vectors.usable(vectors.rows(split.background, split.path))
    if len(rows) < 2:
        raise InputError(
            f"The background of {split.path} has {len(rows)} sides that are not empty. Add data."
        )
    return rows, codes(split.background[vectors.ids[row]] for row in rows)


def _fitted(work: Work, split: Split, lineage: Lineage, product: Product) -> Product:
    work.memory.reader.hold(work.step.fingerprint, lineage)
    return replace(
        product,
        fitted_on=set(split.background.values()),
        chain=work.extended("vectors", fitted=work.step.fingerprint),
    )


def weight(options: Weighting, work: Work) -> Product:
    split, lineage = Split(work["split"]), work.memory.reader.lineage(work["vectors"])
    source, origin = lineage.source, work.records["vectors"].stage
    if lineage.weights or lineage.projection:
        raise InputError(
            f"{work['vectors']} is already weighted or projected. Weight once, before train-nap."
        )
    suited = {"expand-glds": options.scheme in (None, "rms"), "count-ngrams": options.scheme != "rms"}
    if not suited.get(origin):
        raise InputError(
            f"--scheme={options.scheme or 'auto'} does not suit vectors from {origin}: "
            "rms is for expand-glds, the others for count-ngrams."
        )
    background, speakers = background_of(split, source)
    if source.terms is None:
        weights = fit_rms_weights(read_dense(work["vectors"], "squares"), background)
        vectors = weights.apply(source)
    else:
        weights, vectors = fit_term_weights(options, source, background, speakers)
        log.info("%d of %d terms kept", len(weights.weights), source.matrix.shape[1])
    empty = warn_empty(
        source.ids, (vectors.amounts > 0) | (source.amounts == 0), "term that the background knows"
    )
    return _fitted(
        work,
        split,
        Lineage(source, vectors, weights),
        Product(weights_arrays(weights), details={"scheme": weights.scheme, **empty}),
    )


def _channels(options: Nap, split: Split, guessed: Path | None, sides: list[str]) -> Array:
    if not (options.alpha or options.channel_means):
        return np.zeros(len(sides), int)
    labels = (tables.read_map(guessed, "side", "label") if guessed else {}) | split.labels(
        options.channel_label
    )
    if missing := sorted(side for side in sides if side not in labels):
        raise InputError(
            f"{len(missing)} of {len(sides)} background sides have no label in "
            f"side2{options.channel_label} ({some(missing)}). "
            "Add the labels, have label-channels guess them, or use speakers alone with --alpha=0 --beta=1."
        )
    return codes(labels[side] for side in sides)


def train_nap(options: Nap, work: Work) -> Product:
    split, lineage = Split(work["split"]), work.memory.reader.lineage(work["vectors"])
    if lineage.projection:
        raise InputError(f"{work['vectors']} is already projected. Give one train-nap all the terms.")
    vectors = lineage.vectors
    background, speakers = background_of(split, vectors)
    channels = _channels(
        options, split, work.step.inputs.get("labels"), [vectors.ids[row] for row in background]
    )
    projection, coordinates = fit_projection(options, vectors, background, speakers, channels)
    log.info("corank %d, from %d sides", len(projection.gains), len(background))
    projected = replace(lineage, vectors=projection.apply(vectors, coordinates), projection=projection)
    return _fitted(
        work,
        split,
        projected,
        Product(projection_arrays(projection, coordinates), details={"corank": len(projection.gains)}),
    )


def trim_nap(options: NapTrimming, work: Work) -> Product:
    record = work.records.get("vectors")
    if record is None or record.stage != "train-nap":
        raise InputError(f"{work['vectors']} is not from train-nap, so it has no projection to trim.")
    corank = record.details["corank"] if options.corank is None else options.corank
    if corank > record.details["corank"]:
        raise InputError(
            f"--corank={options.corank} is more than the {record.details['corank']} of "
            f"{work['vectors']}. Lower it, or train with more."
        )
    return Product(chain=work.extended("vectors", corank=corank))


def apply_transform(options: NoOptions, work: Work) -> Product:
    for role in ("vectors", "transform"):
        work.memory.reader.lineage(work[role])
    chain = work.chain_of("transform")
    front_end = [link for link in chain if link["stage"] not in TRANSFORMS]
    require_same_chain(front_end, work.chain_of("vectors"), work["transform"], work["vectors"])
    return Product(chain=chain)
