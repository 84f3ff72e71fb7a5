"""The model that users hold. It reads their arguments and leaves the work to `training/`, `inference/` and `formats/`.

The rest of the package reaches what a Booster holds through `fit_of`, `predictor_of` and `set_fit`. They are functions,
so that users do not meet them among its methods.
"""

import inspect
import os
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, Self

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.errors import NotFittedError
from fastgb.formats import model_file
from fastgb.inference.predictor import Predictor
from fastgb.model import views
from fastgb.model.forest import Array
from fastgb.model.model import Fit
from fastgb.model.summary import summary_html
from fastgb.params import NAMES, Params, advice_on_name, read_params
from fastgb.tables import read_offset, refuse_misaligned
from fastgb.training.fitting import train
from fastgb.training.validation import evaluate, read_labelled


class Booster:
    """Gradient-boosted trees. Parameters are keywords, described in docs/parameters.md; None lets fastgb choose."""

    __signature__ = inspect.signature(Params).replace(return_annotation=inspect.Signature.empty)

    def __init__(self, **params: Any) -> None:
        self._given = read_params(params)
        self._state: tuple[Fit, Predictor] | None = None  # one attribute, so that a refit replaces it at once

    def __setattr__(self, name: str, value: Any) -> None:
        # An attribute with a parameter's name would be ignored. A subclass may declare one and make use of it.
        if not name.startswith("_") and not hasattr(type(self), name):
            if name in NAMES:
                raise AttributeError(f"{name} is a parameter, and not an attribute. Call set_params({name}=...).")
            # A subclass's own `alpha` or `seed` is no mistake.
            if type(self) is Booster and (advice := advice_on_name(name, self._given.loss)):
                raise AttributeError(f"Setting {name} would have no effect: parameters go to set_params. {advice}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        unset = Params().as_dict()
        given = (f"{name}={value!r}" for name, value in self._given.as_dict().items() if value != unset[name])
        return f"Booster({', '.join(given)})"

    def _repr_html_(self) -> str | None:
        return None if self._state is None else summary_html(fit_of(self))

    def _fitted(self) -> tuple[Fit, Predictor]:
        if self._state is None:
            raise NotFittedError("This Booster is not fitted yet. Call fit, or Booster.load.")
        return self._state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
        eval_set: Any = None,
        callbacks: Any = None,
        init_model: Booster | str | os.PathLike[str] | None = None,
    ) -> Self:
        """Fit to a table and its labels, or to a `Dataset`.

        `eval_set` is `(X, y)`, a `Dataset` or a list of those. New rounds are added to those of `init_model`.
        `groups` says that the model is for other groups, and `time` that it is for later rows. Without `time`, a date
        column that the rows are in the order of stands in for it, unless `time` is False.
        """
        started = monotonic()
        given = self._given.seeded()
        earlier = _earlier(init_model)
        rows = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups, "time": time}
        # X is rebound, so that a table which only this call holds can be freed once it is binned.
        X = X.beside(**rows) if isinstance(X, Dataset) else _binned(X, rows, given, earlier)
        set_fit(self, train(given, X, eval_set, callbacks, earlier, started))
        return self

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Each row's most probable class, or its value on the scale of `y`: a column for each of several quantiles."""
        _, predictor = self._fitted()
        classes = predictor.model.classes
        if classes is None:
            return _squeezed(self._predict(predictor, X, offset, link=True))
        scores = self._predict(predictor, X, offset, link=False)
        numbers = scores.argmax(axis=1) if len(classes) > 2 else scores[:, 0] > 0
        return classes.take(numbers, mode="clip")  # a model may have seen only one class

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """`(rows, classes)`, in the order of `classes_`."""
        _, predictor = self._fitted()
        if predictor.model.classes is None:
            raise ValueError("predict_proba needs a model of classes. Use predict, or fit with loss='log_loss'.")
        return self._predict(predictor, X, offset, link=True)

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """One row's value as a float, or an array of its probabilities or quantiles, with the bits of a batch.

        `row` is an array or a list in the order of the columns, or a dict or a pandas Series by their names.
        """
        _, predictor = self._fitted()
        return predictor.predict_one(row, offset)

    def predict_raw(self, X: Any, *, n_rounds: int | None = None) -> Array:
        """Scores before the link and the offset, from the first `n_rounds` rounds (then uncalibrated) or from all."""
        fit, predictor = self._fitted()
        if n_rounds is not None:
            if not isinstance(n_rounds, int | np.integer) or not 0 <= n_rounds <= self.n_rounds_:
                raise ValueError(f"n_rounds must be a whole number from 0 to {self.n_rounds_}, but is {n_rounds!r}.")
            model = fit.model if n_rounds == self.n_rounds_ else fit.uncalibrated()
            predictor = Predictor(replace(model, forest=model.forest.first_rounds(n_rounds)))
        return _squeezed(predictor.read(X).map(partial(predictor.predict, n_jobs=self._given.n_jobs)))

    def _predict(self, predictor: Predictor, X: Any, offset: Any, link: bool) -> Array:
        """[row][output]: the scores with the offset, or with `link` the values or each class's probability."""
        table = predictor.read(X)
        if offset is not None:
            refuse_misaligned(X=X, offset=offset)
            offset = read_offset(offset, table.n_rows)
        elif isinstance(X, Dataset):
            offset = X.examples.take(X.is_member).offset
        predict = partial(predictor.predict, n_jobs=self._given.n_jobs, link=link)
        return table.map(predict, offset=predictor.model.checked_offset(offset))

    def shap_values(self, X: Any) -> Array:
        """Each column's part in the raw score, then the base value: `(rows, outputs if several, columns + 1)`."""
        _, predictor = self._fitted()
        return _squeezed(predictor.read(X).map(partial(predictor.explain, n_jobs=self._given.n_jobs)))

    def evaluate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> dict[str, float]:
        """Score labelled rows, or a `Dataset`, by each of the model's metrics."""
        fit, predictor = self._fitted()
        schema = fit.model.schema
        table, examples = read_labelled(schema, X, y, sample_weight=sample_weight, offset=offset, groups=groups)
        return evaluate(fit, predictor, table, examples, self._given.n_jobs)

    def get_params(self) -> dict[str, Any]:
        """The parameters as they were given."""
        return self._given.as_dict()

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next fit; None unsets one. A fitted model stays as it is, but obeys `n_jobs`."""
        self._given = read_params(self._given.as_dict() | params)
        return self

    def trees_to_frame(self) -> Any:
        """A data frame with a row for each node."""
        return views.tree_frame(fit_of(self).model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. If that fails, a file that was already there stays whole."""
        model_file.save(fit_of(self), path)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph from raw columns to values or probabilities. It needs the `onnx` extra."""
        from fastgb.formats.onnx_file import write_onnx

        write_onnx(fit_of(self).model, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, n_jobs: int | None = None) -> Self:
        """Read a model that `save` wrote. It predicts on `n_jobs` threads."""
        fit = model_file.load(path)
        booster = cls(**fit.params.as_dict() | {"n_jobs": n_jobs})
        set_fit(booster, fit)
        return booster

    @property
    def classes_(self) -> Array:
        """The distinct training labels, sorted."""
        classes = fit_of(self).model.classes
        if classes is None:
            raise AttributeError("Only a model fitted with log_loss has classes_.")
        return classes.copy()

    @property
    def feature_names_in_(self) -> Array:
        schema = fit_of(self).model.schema
        if not schema.has_names:
            raise AttributeError("Only a model fitted on named columns has feature_names_in_.")
        return np.fromiter(schema.names, object)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        return views.importances(fit_of(self).model)

    @property
    def schema_(self) -> Any:
        """How each column was read, as a data frame."""
        return fit_of(self).model.schema.to_frame()

    @property
    def params_(self) -> dict[str, Any]:
        """The settings that were used. `Booster(**params_)` gives the same model on the same data."""
        return fit_of(self).params.as_dict()

    @property
    def n_rounds_(self) -> int:
        """The number of rounds that the model kept."""
        return fit_of(self).model.forest.n_rounds

    @property
    def history_(self) -> Any:
        """A data frame of validation scores, indexed by the number of rounds. It goes on past the best round."""
        import pandas

        history = pandas.DataFrame(fit_of(self).history)
        return history.set_axis(pandas.RangeIndex(1, len(history) + 1, name="rounds"))

    @property
    def stop_reason_(self) -> str:
        """`"n_estimators"`, `"early_stopping"`, `"time_limit"` or `"callback"`."""
        return fit_of(self).stop_reason


def fit_of(booster: Booster) -> Fit:
    """Its model and the record of its fit, or a NotFittedError."""
    return booster._fitted()[0]


def predictor_of(booster: Booster) -> Predictor:
    return booster._fitted()[1]


def set_fit(booster: Booster, fit: Fit) -> None:
    """Make it a fitted model. Its parameters stay as they were given."""
    booster._state = fit, Predictor(fit.model)


def _earlier(init_model: Any) -> Fit | None:
    if init_model is None:
        return None
    if isinstance(init_model, Booster):
        return fit_of(init_model)
    if isinstance(init_model, str | os.PathLike):
        return model_file.load(init_model)
    raise TypeError(f"init_model must be a fitted Booster or the path of one, but is a {type(init_model).__name__}.")


def _binned(X: Any, rows: dict[str, Any], given: Params, earlier: Fit | None) -> Dataset:
    """A user's table and row arguments as a `Dataset`. A continued fit reads the columns as the earlier one did."""
    schema = None
    categorical = given.categorical_features
    if earlier is not None:
        schema = earlier.model.schema
        if categorical is None and earlier.params.categorical_features:
            # By name, since the new table may have its columns in another order.
            categorical = [schema.names[schema.position(key)] for key in earlier.params.categorical_features]
    settings = {"categorical_features": categorical, "max_bins": given.max_bins, "n_jobs": given.n_jobs}
    return Dataset.after(schema, X, **rows, **settings)


def _squeezed(scores: Array) -> Array:
    """Without the axis of the outputs, if there is only one."""
    return scores[:, 0] if scores.shape[1] == 1 else scores
