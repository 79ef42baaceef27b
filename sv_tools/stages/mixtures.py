"""train-gmm, and the channel classifier: train-channels and label-channels."""

import logging
from collections.abc import Iterable

import numpy as np

from sv_tools.acoustic.gmm import Gmm, train_gmm
from sv_tools.arrays import Array, Arrays, joined
from sv_tools.errors import InputError, some
from sv_tools.formats import tables
from sv_tools.formats.features import FeatureSet, read_features
from sv_tools.formats.mixtures import named_arrays, read_gmms
from sv_tools.formats.splits import Split
from sv_tools.settings import GmmTraining, NoOptions
from sv_tools.stages.expansions import fitting
from sv_tools.stages.work import Product, Work, require_same_chain, shards_of

log = logging.getLogger(__name__)

_FRAMES_A_GAUSSIAN = 2000
_LEAST_A_GAUSSIAN = 100
_LABELLING_FRAMES = 2000


def speech_sample(
    features: FeatureSet, sides: Iterable[str], frames: int, *, contiguous: bool = False
) -> list[Array]:
    """About this many frames of speech, shared equally between the sides. Memory does not grow with the
    corpus."""
    index = {side: number for number, side in enumerate(features.sides)}
    if missing := [side for side in sides if side not in index]:
        raise InputError(
            f"The background sides {some(missing)} have no features. "
            "Use the data that the split was made from."
        )
    chosen = features.content_order([index[side] for side in sides])[: max(frames // 200, 1)]
    share, sample = frames // len(chosen), []
    for number in chosen:
        if len(speech := features.read(number).speech_frames()):
            start = max(len(speech) - share, 0) // 2
            sample.append(
                (
                    speech[start : start + share]
                    if contiguous
                    else speech[:: max(len(speech) // share, 1)][:share]
                ).copy()
            )
    if not sample:
        raise InputError("The background has no speech. Check the audio.")
    return sample


def _mixture(options: GmmTraining, features: FeatureSet, sides: list[str]) -> Gmm:
    frames = np.concatenate(speech_sample(features, sides, _FRAMES_A_GAUSSIAN * options.gaussians))
    size = int(np.clip(len(frames) // _LEAST_A_GAUSSIAN, 1, options.gaussians))
    if size < options.gaussians:
        log.warning(
            "%d frames support only %d Gaussians of the %d asked for.", len(frames), size, options.gaussians
        )
    return train_gmm(frames, size, options.seed)


def _stored(mixtures: dict[str, Gmm], speakers: Iterable[str]) -> Product:
    arrays = named_arrays({name: gmm.arrays() for name, gmm in mixtures.items()})
    return Product(arrays, details={"names": list(mixtures)}, fitted_on=set(speakers))


def train_background(options: GmmTraining, work: Work) -> Product:
    background = Split(work["split"]).background
    return _stored(
        {"background": _mixture(options, read_features(work["features"]), list(background))},
        background.values(),
    )


def train_channels(options: GmmTraining, work: Work) -> Product:
    split, features = Split(work["split"]), read_features(work["features"])
    labels = {side: label for side, label in split.labels("channel").items() if side in split.background}
    if len(names := sorted(set(labels.values()))) < 2:
        raise InputError(
            f"The background in {split.path} has {len(names)} channel labels, and a classifier needs "
            "two. Label some sides of each in side2channel."
        )
    # Adapted from one root, the mixtures differ only where the channels do, and not by the luck of training.
    root, mixtures = _mixture(options, features, list(labels)), {}
    for name in names:
        own = [side for side in labels if labels[side] == name]
        frames = np.concatenate(speech_sample(features, own, _FRAMES_A_GAUSSIAN * options.gaussians))
        mixtures[name] = root.updated(root.statistics(frames), 0.1 * root.variances)
    return _stored(mixtures, (split.background[side] for side in labels))


def label_channels(options: NoOptions, work: Work) -> Product:
    mixtures, features = read_gmms(work["channels"], "channels"), read_features(work["features"])
    require_same_chain(
        work.chain_of("channels"), work.chain_of("features"), work["channels"], work["features"]
    )

    def likeliest(index: int) -> str:
        frames = features.read(index).speech_frames()
        frames = frames[:: len(frames) // _LABELLING_FRAMES + 1]
        return (
            max(
                mixtures,
                key=lambda name: mixtures[name].log_likelihood(
                    fitting(mixtures[name], frames, work["channels"])
                ),
            )
            if len(frames)
            else ""
        )

    def label(shard: tuple[int, slice]) -> Arrays:
        return {"labels": np.array([likeliest(index) for index in range(shard[1].start, shard[1].stop)])}

    labels = joined(work.map(label, shards_of(len(features.sides))))["labels"].tolist()
    return Product(
        text=tables.table_text(pair for pair in zip(features.sides, labels, strict=True) if pair[1])
    )
