"""Calibration and fusion of score arrays."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse, special

from sv_tools.api.estimator import Classifier
from sv_tools.api.inputs import ArrayError, numbers, require_width, trial_labels
from sv_tools.arrays import Array
from sv_tools.backend.calibration import Evidence, fit_calibrator
from sv_tools.stages.train_fusion import TrainFusion


def _evidence(scores: Array) -> Evidence:
    unknown = np.broadcast_to(1.0, scores.shape)
    return Evidence(scores, unknown, unknown, unknown)


@dataclass(eq=False, kw_only=True)
class Fusion(Classifier):
    """LLR = coef_ · scores + intercept_, in nats, by the logistic regression of `train-fusion`.

    X is (trials, systems), and y marks the target trials. `prior` weights the regression, and serves
    `predict` and `predict_proba`. The ratios are not bounded, since that needs the trials' speakers.

    Fitted: `coef_` (systems,), `intercept_`, `classes_` (the non-targets' label, then the targets').
    """

    prior: float = TrainFusion.prior

    _takes_sparse: ClassVar[bool] = False

    def _scores(self, X: Any) -> Array:
        scores: Array = numbers(X, "X", np.float64)
        if sparse.issparse(scores) or scores.ndim > 2:
            raise ArrayError(f"X has the shape {scores.shape}, but must be dense, and (trials, systems).")
        return scores.reshape(len(scores), -1)

    def fit(self, X: Any, y: Any) -> Self:
        scores, prior = self._scores(X), self._as_stage(TrainFusion).prior
        classes, is_target = trial_labels(y, "y", len(scores))
        if np.bincount(is_target).min() < 2:
            raise ArrayError("y must hold at least two targets and two non-targets.")
        if len(constant := np.flatnonzero(np.ptp(scores, axis=0) == 0)):
            raise ArrayError(f"Column {constant[0]} of X has one score for all trials. Leave it out.")
        calibrator = fit_calibrator(_evidence(scores), is_target, prior)
        # With no amounts of speech the map is affine, so a step in each score from the centre gives it all.
        centre, steps = calibrator.centre[:, 0], calibrator.spread[:, 0]
        ratios = calibrator(_evidence(np.vstack([centre, centre + np.diag(steps)])))
        self.coef_: Array = (ratios[1:] - ratios[0]) / steps
        self.intercept_ = float(ratios[0] - self.coef_ @ centre)
        self.classes_, self.n_features_in_ = classes, scores.shape[1]
        return self

    def decision_function(self, X: Any) -> Array:
        """Natural-log likelihood ratios, (trials,)."""
        self._require_fitted()
        require_width(scores := self._scores(X), "X", self.n_features_in_)
        return np.asarray(scores @ self.coef_ + self.intercept_)

    def transform(self, X: Any) -> Array:
        """The ratios as one column, (trials, 1)."""
        return self.decision_function(X)[:, None]

    def fit_transform(self, X: Any, y: Any) -> Array:
        return self.fit(X, y).transform(X)

    def predict_proba(self, X: Any) -> Array:
        """The posterior probabilities of `classes_` at `prior`, (trials, 2)."""
        log_odds = self.decision_function(X) + special.logit(self.prior)
        return np.asarray(special.expit(np.column_stack([-log_odds, log_odds])))

    def predict(self, X: Any) -> Array:
        """The more probable label at `prior`, (trials,)."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])


class Calibrator(Fusion):
    """The fusion of one system: X is (trials,) or (trials, 1)."""

    def _scores(self, X: Any) -> Array:
        if (scores := super()._scores(X)).shape[1] > 1:
            raise ArrayError(f"X has {scores.shape[1]} columns. Give one system's scores, or use Fusion.")
        return scores
