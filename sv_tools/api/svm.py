"""The SVM back end on arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sv_tools.api.estimator import Classifier
from sv_tools.api.inputs import ArrayError, as_array_errors, labels_of, vectors_of
from sv_tools.api.nap import NAP
from sv_tools.arrays import Array
from sv_tools.backend.models import Models, linear_weights
from sv_tools.backend.svm import Enrolment
from sv_tools.backend.vectors import stacked
from sv_tools.errors import some
from sv_tools.stages.train_svm import TrainSvm

_IMPOSTOR_MARGIN = -1.0


@dataclass(eq=False, kw_only=True)
class SpeakerSVM(Classifier):
    """For each speaker, the w and b that minimise (‖w‖² + b²) / 2 + cost Σ_i max(0, 1 − y_i (w·x_i + b)).

    X is (sides, dimensions), dense or sparse, and y holds the speakers. A copy of `nap` is fitted on the
    impostors and applied to all sides, with no need to make sparse rows dense.

    Fitted: `classes_` (speakers,), `intercept_` (speakers,), `nap_`, and with no NAP `coef_`.
    """

    cost: float = TrainSvm.cost
    nap: NAP | None = None

    def fit(
        self, X: Any, y: Any, background: Any = None, background_speakers: Any = None, channels: Any = None
    ) -> Self:
        """The impostors are the rows of `background`, (sides, dimensions), or else X's other speakers.

        `background_speakers` and `channels` label the impostors' rows, for `nap`.
        """
        stage, vectors = self._as_stage(TrainSvm), vectors_of(X)
        classes, speakers = labels_of(y, "y", len(vectors.ids))
        rows = impostors = vectors.usable(np.arange(len(speakers)))
        enrolments = [Enrolment(rows[speakers[rows] == place]) for place in range(len(classes))]
        if empty := classes[np.bincount(speakers[rows], minlength=len(classes)) == 0].tolist():
            raise ArrayError(f"Every row of {some(empty)} is all zeros. Leave them out.")
        if background is not None:
            vectors = stacked([vectors, vectors_of(background, "background", vectors)])
            impostors = vectors.usable(np.arange(len(speakers), len(vectors.ids)))
        if not len(impostors) or (background is None and len(classes) < 2):
            raise ArrayError(
                "There are no impostors. Give a second speaker, or a background that is not zeros."
            )
        nap = None
        if self.nap is not None:
            if not isinstance(self.nap, NAP):
                raise ArrayError(f"nap is {self.nap!r}, but must be a NAP or None.")
            if background is None:
                nap = replace(self.nap).fit(X, y, channels)
            else:
                sides = vectors.matrix[len(speakers) :]
                numbered = labels_of(background_speakers, "background_speakers", sides.shape[0])[1]
                nap = replace(self.nap).fit(sides, numbered, channels)
            vectors = nap._factored(vectors)
        with as_array_errors():
            models = stage.train(vectors, enrolments, impostors)
        used = np.unique(models.coefficients.indices)  # the rest, and the Gram matrix, need not be kept
        self._models = Models(models.coefficients[:, used], models.bias, models.support.take(used))
        self._is_binary = background is None and len(classes) == 2
        self.classes_, self.intercept_, self.nap_ = classes, models.bias, nap
        self.n_features_in_ = vectors.matrix.shape[1]
        return self

    @property
    def coef_(self) -> Array:
        """Each speaker's w, (speakers, dimensions)."""
        self._require_fitted()
        if self.nap_ is not None:
            raise AttributeError("There is no coef_ with nap. Project first, with NAP.transform.")
        return np.array([linear_weights(self._models, at, None)[0] for at in range(len(self.classes_))])

    def _scores(self, X: Any) -> Array:
        self._require_fitted()
        tests = vectors_of(X, like=self._models.support)
        scores = self._models.scores(self.nap_._factored(tests) if self.nap_ else tests).T.astype(float)
        scores[tests.amounts == 0] = _IMPOSTOR_MARGIN
        if not np.isfinite(scores).all():
            raise ArrayError("Some scores overflowed. Scale the vectors.")
        return scores

    def decision_function(self, X: Any) -> Array:
        """Raw scores, (sides, speakers). Two speakers and no background make one problem, so the result is
        then the second's scores, (sides,)."""
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if self._is_binary else scores

    def predict(self, X: Any) -> Array:
        """The speaker with the highest score, (sides,). It never answers that the side is a stranger's."""
        places = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[places])
