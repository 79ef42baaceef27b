"""What scikit-learn asks of an estimator, without depending on it."""

import dataclasses
from typing import Any, ClassVar, Self

import click
import numpy as np

from sv_tools import options
from sv_tools.api.inputs import ArrayError, labels_of


class NotFittedError(ArrayError, AttributeError):
    """It has the same bases as scikit-learn's."""


@dataclasses.dataclass(eq=False)
class Estimator:
    """A subclass's fields are its parameters. They are checked by `fit`, and never changed."""

    _takes_sparse: ClassVar[bool] = True

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, value in list(params.items()):
            if deep and isinstance(value, Estimator):
                params |= {f"{name}__{inner}": setting for inner, setting in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        for key in sorted(params):  # a nested estimator comes before its own parameters
            if key not in (known := self.get_params()):
                raise ArrayError(
                    f"{type(self).__name__} has no parameter '{key}'. It has: {', '.join(known)}."
                )
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def _as_stage[Stage](self, stage: type[Stage]) -> Stage:
        """The stage with these parameters as its options, held to the same limits."""
        params, settings = self.get_params(deep=False), {}
        for field in options.fields_of(stage).values():
            if field.name in params and (value := params[field.name]) is not field.default:
                text = options.as_text(value.item() if isinstance(value, np.generic) else value)
                try:
                    settings[field.name] = options.click_type(field).convert(text, None, None)
                except click.BadParameter as error:
                    raise ArrayError(f"{type(self).__name__}'s {field.name}: {error.message}") from None
        return stage(**settings)

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is installed."""
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags, TransformerTags

        is_classifier = isinstance(self, Classifier)
        return Tags(
            estimator_type="classifier" if is_classifier else None,
            target_tags=TargetTags(required=True),
            transformer_tags=TransformerTags(preserves_dtype=[]) if hasattr(self, "transform") else None,
            classifier_tags=ClassifierTags() if is_classifier else None,
            input_tags=InputTags(sparse=self._takes_sparse),
        )


class Classifier(Estimator):
    def predict(self, X: Any) -> Any:
        raise NotImplementedError

    def score(self, X: Any, y: Any) -> float:
        """The share of rows that `predict` labels rightly."""
        predicted = self.predict(X)
        classes, places = labels_of(y, "y", len(predicted))
        return float(np.mean(predicted == classes[places]))
