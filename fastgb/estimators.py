"""scikit-learn estimators. Each hands its parameters and its work to a `Booster`."""

import inspect
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastgb.booster import Booster
from fastgb.data.dataset import Dataset
from fastgb.metrics import is_higher_better
from fastgb.params import NAMES, Params, refuse_unknown_names
from fastgb.runtime.structs import Array
from fastgb.tables import count_rows, refuse_misaligned

# scikit-learn tells what an estimator is by the methods it has, so only the classifier may show predict_proba.
_BORROWED = frozenset(name for name in dir(Booster) if not name.startswith("_")) - {"load", "predict_proba"}


class Estimator(BaseEstimator):
    """What the three estimators share. Once fitted, they also have the methods and attributes of `booster_`."""

    _default_loss: ClassVar[str]

    def __init__(self, **params: Any) -> None:
        # Only the names are checked here: scikit-learn wants the values kept untouched until `fit`.
        refuse_unknown_names(params)
        self.__dict__.update(Params().as_dict() | params)

    # scikit-learn finds an estimator's parameters in this signature.
    __init__.__signature__ = inspect.signature(Params.__init__)  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        if name not in _BORROWED:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self._fitted_booster(), name)
        if name == "feature_names_in_" and not all(isinstance(column, str) for column in value):
            raise AttributeError("An estimator has feature_names_in_ only if all its columns are named by strings.")
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # The one parameter that a fitted model obeys. `set_params` comes through here too.
        if name == "n_jobs" and "booster_" in self.__dict__:
            self.booster_.set_params(n_jobs=value)
        super().__setattr__(name, value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _fitted_booster(self) -> Booster:
        if "booster_" not in self.__dict__:  # the check costs more than a prediction
            check_is_fitted(self)
        return self.booster_

    def make_booster(self) -> Booster:
        """An unfitted `Booster` with these settings."""
        loss = self._default_loss if self.loss is None else self.loss
        booster = Booster(**{name: getattr(self, name) for name in NAMES} | {"loss": loss})
        if isinstance(loss, str) and (loss == "log_loss") != isinstance(self, ClassifierMixin):
            other = "FastGBClassifier" if loss == "log_loss" else "FastGBRegressor or FastGBRanker"
            raise ValueError(f"{type(self).__name__} cannot fit loss={loss!r}. Use {other}.")
        return booster

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
        eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
    ) -> Self:
        """As `Booster.fit`. `init_model` may also be a fitted estimator."""
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        rows = {"sample_weight": sample_weight, "offset": offset, "groups": self._groups(X, groups), "time": time}
        self.booster_ = self.make_booster().fit(
            X, y, **rows, eval_set=eval_set, callbacks=callbacks, init_model=booster_of(init_model)
        )
        self.n_features_in_ = len(self.booster_.feature_importances_)
        return self

    def _groups(self, X: Any, groups: Any) -> Any:
        """The groups to fit or score with. The ranker supplies some if there are none."""
        return groups

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Each row's most probable class, its value on the scale of `y`, or its ranking score."""
        return self._fitted_booster().predict(X, offset=offset)

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """As `Booster.predict_one`: a value, or a classifier's probabilities."""
        return self._fitted_booster().predict_one(row, offset=offset)


def booster_of(model: Any) -> Any:
    """A fitted estimator's `Booster`. Anything else comes back as it is."""
    return model._fitted_booster() if isinstance(model, Estimator) else model


class FastGBClassifier(ClassifierMixin, Estimator):
    """Gradient-boosted trees for two or more classes. The parameters are those of `Booster`."""

    _default_loss = "log_loss"

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """`(rows, classes)`, in the order of `classes_`."""
        return self._fitted_booster().predict_proba(X, offset=offset)

    def decision_function(self, X: Any) -> Array:
        """Scores before the link and the offset: the log-odds of the second of two classes, or a column a class."""
        return self._fitted_booster().predict_raw(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)


class FastGBRegressor(RegressorMixin, Estimator):
    """Gradient-boosted trees for numbers, by default under `squared_error`. The parameters are those of `Booster`."""

    _default_loss = "squared_error"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R squared of `predict`."""
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)


class FastGBRanker(Estimator):
    """Gradient-boosted trees that order the rows of each of `groups`. The parameters are those of `Booster`."""

    _default_loss = "lambdarank"

    def _groups(self, X: Any, groups: Any) -> Any:
        if groups is not None or isinstance(X, Dataset):
            return groups
        # Not an error, because scikit-learn expects fit(X, y) and score(X, y) to work.
        warnings.warn("No groups were given, so all rows count as one query. Pass each row's query.", stacklevel=3)
        return np.zeros(count_rows(X), np.int8)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> float:
        """The first `eval_metric`, by default the loss, negated if lower is better."""
        scores = self._fitted_booster().evaluate(X, y, sample_weight=sample_weight, groups=self._groups(X, groups))
        first, *_ = scores.values()
        return first if is_higher_better(self.eval_metric) else -first
