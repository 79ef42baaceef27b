"""Training Gaussian mixtures on a sample of a background's speech."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from sv_tools.acoustic.gmm import Gmm, train_gmm
from sv_tools.arrays import Array
from sv_tools.errors import InputError, some
from sv_tools.formats.features import FeatureSet
from sv_tools.formats.mixtures import named_arrays
from sv_tools.stages.contract import Output

log = logging.getLogger(__name__)

FRAMES_A_GAUSSIAN = 600
_LEAST_A_GAUSSIAN = 100


def speech_sample(
    features: FeatureSet, sides: Sequence[str], frames: int, *, contiguous: bool = False
) -> list[Array]:
    """About this many frames of speech, shared equally between the sides. Memory does not grow with the
    corpus."""
    index = {side: number for number, side in enumerate(features.sides)}
    if missing := [side for side in sides if side not in index]:
        raise InputError(
            f"The background sides {some(missing)} have no features. Use the data that the split was made "
            "from."
        )
    chosen = features.content_order([index[side] for side in sides])[: max(frames // 200, 1)]
    share, sample = frames // len(chosen), []
    for number in chosen:
        speech = features.read(number).speech_frames()
        start = max(len(speech) - share, 0) // 2 if contiguous else 0
        stride = 1 if contiguous else max(len(speech) // share, 1)
        if len(speech):
            sample.append(speech[start::stride][:share].copy())
    if not sample:
        raise InputError("The background has no speech. Check the audio.")
    return sample


def trained_mixture(features: FeatureSet, sides: Sequence[str], gaussians: int, seed: int) -> Gmm:
    frames = np.concatenate(speech_sample(features, sides, FRAMES_A_GAUSSIAN * gaussians))
    size = int(np.clip(len(frames) // _LEAST_A_GAUSSIAN, 1, gaussians))
    if size < gaussians:
        log.warning("%d frames support only %d Gaussians of the %d asked for.", len(frames), size, gaussians)
    return train_gmm(frames, size, seed)


def mixtures_output(mixtures: dict[str, Gmm], speakers: Iterable[str]) -> Output:
    arrays = named_arrays({name: gmm.arrays() for name, gmm in mixtures.items()})
    return Output(arrays, details={"names": list(mixtures)}, fitted_on=set(speakers))


def require_same_width(gmm: Gmm, frames: Array, model: Path) -> None:
    if frames.shape[1] != gmm.means.shape[-1]:
        raise InputError(
            f"{model} takes {gmm.means.shape[-1]} features a frame, and these have {frames.shape[1]}. "
            "Compute them as for its training."
        )
