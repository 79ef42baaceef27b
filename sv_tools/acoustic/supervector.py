"""GMM supervectors: how far one side moves a background mixture under MAP adaptation."""

import numpy as np

from sv_tools.acoustic.gmm import Gmm
from sv_tools.arrays import Array


def supervector(gmm: Gmm, frames: Array, relevance: float, variance_weight: float) -> Array:
    """√weight × (adapted mean − mean) / σ for each Gaussian, at unit length.

    For frames T × D and C Gaussians it has C × D entries, or twice as many with a `variance_weight`: the
    relative change of each variance over √2 then follows, the scale at which both
    parts approximate the Kullback–Leibler divergence.
    """
    width = gmm.means.shape[1]
    statistics = gmm.statistics(frames, squares=bool(variance_weight))
    counts, sums = statistics[:, -1:], statistics[:, :width]
    parts = [(sums - counts * gmm.means) / np.sqrt(gmm.variances)]
    if variance_weight:
        squares = statistics[:, width:-1] - 2 * sums * gmm.means + counts * gmm.means**2
        parts.append((squares / gmm.variances - counts) * variance_weight / np.sqrt(2))
    vector = (np.hstack(parts) * np.sqrt(gmm.weights)[:, None] / (counts + relevance)).ravel()
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-30), np.float32)
