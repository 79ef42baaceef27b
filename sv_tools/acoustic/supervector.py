"""GMM supervectors: how far one side moves a background mixture under MAP adaptation."""

import numpy as np

from sv_tools.acoustic.gmm import Gmm
from sv_tools.arrays import Array
from sv_tools.settings import Supervector


def supervector(options: Supervector, gmm: Gmm, frames: Array) -> Array:
    """√weight × (adapted mean − mean) / σ for each Gaussian, at unit length.

    With `options.variances`, the relative change of each variance over √2 follows: the scale at which
    both parts approximate the Kullback–Leibler divergence.
    """
    width = gmm.means.shape[1]
    statistics = gmm.statistics(frames, squares=bool(options.variances))
    counts, sums = statistics[:, -1:], statistics[:, :width]
    parts = [(sums - counts * gmm.means) / np.sqrt(gmm.variances)]
    if options.variances:
        squares = statistics[:, width:-1] - 2 * sums * gmm.means + counts * gmm.means**2
        parts.append((squares / gmm.variances - counts) * options.variances / np.sqrt(2))
    vector = (np.hstack(parts) * np.sqrt(gmm.weights)[:, None] / (counts + options.relevance)).ravel()
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-30), np.float32)
