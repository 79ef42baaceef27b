"""Nuisance attribute projection of arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sv_tools import options
from sv_tools.api.estimator import Estimator
from sv_tools.api.inputs import ArrayError, as_array_errors, labels_of, vectors_of
from sv_tools.arrays import Array, codes
from sv_tools.backend.nap import Nap, fit_projection
from sv_tools.backend.vectors import Vectors
from sv_tools.memory import require_memory
from sv_tools.stages.train_nap import TrainNap


@dataclass(eq=False, kw_only=True)
class NAP(Estimator):
    """x → (I − U diag(1 − √(1 − gains_)) Uᵀ)(x − mean_), then perhaps to unit length.

    U minimises Σ_ij W_ij ‖P(x_i − x_j)‖² for W = α W_channel + β W_ss − γ W_speaker. The parameters are the
    options of `train-nap`. X is (sides, dimensions), dense or sparse, and y holds the speakers.

    Fitted: `components_` (corank_, dimensions), which is Uᵀ; `gains_` (corank_,), which are 1 unless `soft`;
    and `mean_` (dimensions,), which is 0 unless `centre`.
    """

    corank: int | None = TrainNap.corank
    max_corank: int = TrainNap.max_corank
    alpha: float = TrainNap.alpha
    beta: float = TrainNap.beta
    gamma: float = TrainNap.gamma
    by_side: bool = TrainNap.by_side
    normalise: bool = TrainNap.normalise
    channel_means: bool = TrainNap.channel_means
    soft: bool = TrainNap.soft
    centre: bool = TrainNap.centre
    centre_speakers: int = TrainNap.centre_speakers
    unit_length: bool = TrainNap.unit_length

    def fit(self, X: Any, y: Any, channels: Any = None) -> Self:
        """`channels` holds a label for each side, for `alpha` and `channel_means`."""
        vectors, nap = vectors_of(X), options.taken_from(self._as_stage(TrainNap), Nap)
        count = len(vectors.ids)
        speakers, rows = labels_of(y, "y", count)[1], vectors.usable(np.arange(count))
        uses_channels = nap.alpha or nap.channel_means
        channels = labels_of(channels, "channels", count)[1] if uses_channels else np.zeros(count, int)
        if len(rows) < 2:
            raise ArrayError(f"NAP needs two sides that are not all zeros, and has {len(rows)}.")
        with as_array_errors():
            self._projection, _ = fit_projection(
                nap, vectors, rows, codes(speakers[rows]), codes(channels[rows])
            )
        self._example = vectors.take(rows[:1])
        self.gains_ = self._projection.gains
        self.corank_, self.n_features_in_ = len(self.gains_), vectors.matrix.shape[1]
        return self

    @property
    def components_(self) -> Array:
        self._require_fitted()
        return self._projection.combination(np.eye(self.corank_ + 1)[1:])

    @property
    def mean_(self) -> Array:
        self._require_fitted()
        return np.asarray(self._projection.combination(np.eye(self.corank_ + 1)[:1])[0])

    def _factored(self, vectors: Vectors) -> Vectors:
        """The projection is carried beside the rows, so sparse ones stay sparse."""
        return self._projection.apply(vectors)

    def transform(self, X: Any) -> Array:
        """Dense float32 rows, (sides, dimensions), even for sparse X."""
        self._require_fitted()
        vectors = vectors_of(X, like=self._example)
        with as_array_errors():
            require_memory(
                12.0 * len(vectors.ids) * self.n_features_in_,
                "Projecting these sides to dense rows",
                "Transform fewer at a time, or use SpeakerSVM(nap=...), which keeps them sparse.",
            )
        return self._projection.explicit(self._factored(vectors))

    def fit_transform(self, X: Any, y: Any, channels: Any = None) -> Array:
        return self.fit(X, y, channels).transform(X)
