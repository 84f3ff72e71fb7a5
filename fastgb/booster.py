"""The model that users hold."""

import inspect
import os
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, Self

import numpy as np

from fastgb.advice import advice_on_parameter
from fastgb.data.dataset import Dataset
from fastgb.errors import NotFittedError
from fastgb.formats import model_file
from fastgb.inference.predictor import Predictor
from fastgb.model import views
from fastgb.model.forest import Array
from fastgb.model.model import Fit
from fastgb.model.summary import summary_html
from fastgb.params import NAMES, OUR_NAME_OF, Params, read_params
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
            self._refuse_as_parameter(name)
        super().__setattr__(name, value)

    def _refuse_as_parameter(self, name: str) -> None:
        if name in NAMES:
            raise AttributeError(f"{name} is a parameter, and not an attribute. Call set_params({name}=...).")
        if type(self) is Booster:  # a subclass's own `alpha` or `seed` is no mistake
            advice = advice_on_parameter(name, OUR_NAME_OF, self._given.loss)
            if advice:
                raise AttributeError(f"Setting {name} would have no effect: parameters go to set_params. {advice}")

    def __repr__(self) -> str:
        unset = Params().as_dict()
        given = (f"{name}={value!r}" for name, value in self._given.as_dict().items() if value != unset[name])
        return f"Booster({', '.join(given)})"

    def _repr_html_(self) -> str | None:
        return summary_html(self._state[0]) if self._state else None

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
        if isinstance(X, Dataset):
            X = X.beside(**rows)
        else:
            settings = {name: getattr(given, name) for name in ("categorical_features", "max_bins", "n_jobs")}
            if earlier and given.categorical_features is None:
                schema = earlier.model.schema
                listed = [schema.names[schema.position(key)] for key in earlier.params.categorical_features or ()]
                settings["categorical_features"] = listed or None
            X = Dataset.after(earlier.model.schema if earlier else None, X, **rows, **settings)
        fit = train(given, X, eval_set, callbacks, earlier, started)
        self._state = fit, Predictor(fit.model)
        return self

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Each row's most probable class, or its value on the scale of `y`: a column for each of several quantiles."""
        predictor = self._fitted()[1]
        classes = predictor.model.classes
        scores = self._predict(predictor, X, offset, link=classes is None)
        if classes is None:
            return _squeezed(scores)
        return classes.take(scores.argmax(axis=1) if len(classes) > 2 else scores[:, 0] > 0, mode="clip")

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """`(rows, classes)`, in the order of `classes_`."""
        predictor = self._fitted()[1]
        if predictor.model.classes is None:
            raise ValueError("predict_proba needs a model of classes. Use predict, or fit with loss='log_loss'.")
        return self._predict(predictor, X, offset, link=True)

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """One row's value as a float, or an array of its probabilities or quantiles, with the bits of a batch.

        `row` is an array or a list in the order of the columns, or a dict or a pandas Series by their names.
        """
        return self._fitted()[1].predict_one(row, offset)

    def predict_raw(self, X: Any, *, n_rounds: int | None = None) -> Array:
        """Scores before the link and the offset, from the first `n_rounds` rounds or from all.

        Only the scores of all the rounds are calibrated.
        """
        fit, predictor = self._fitted()
        if n_rounds is not None:
            if not isinstance(n_rounds, int | np.integer) or not 0 <= n_rounds <= self.n_rounds_:
                raise ValueError(f"n_rounds must be a whole number from 0 to {self.n_rounds_}, but is {n_rounds!r}.")
            model = fit.model if n_rounds == self.n_rounds_ else fit.uncalibrated()
            predictor = Predictor(replace(model, forest=model.forest.first_rounds(n_rounds)))
        return _squeezed(predictor.read(X).map(partial(predictor.predict, n_jobs=self._given.n_jobs)))

    def _predict(self, predictor: Predictor, X: Any, offset: Any, link: bool) -> Array:
        table = predictor.read(X)
        if offset is not None:
            refuse_misaligned(X=X, offset=offset)
            offset = read_offset(offset, table.n_rows)
        elif isinstance(X, Dataset):
            offset = X.examples.take(X.is_member).offset
        predict = partial(predictor.predict, n_jobs=self._given.n_jobs, link=link)
        return table.map(predict, offset=predictor.model.checked(offset))

    def shap_values(self, X: Any) -> Array:
        """Each column's part in the raw score, then the base value: `(rows, columns + 1)`.

        With several outputs it is `(rows, outputs, columns + 1)`.
        """
        predictor = self._fitted()[1]
        return _squeezed(predictor.read(X).map(partial(predictor.explain, n_jobs=self._given.n_jobs)))

    def evaluate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> dict[str, float]:
        """Score labelled rows, or a `Dataset`, by each of the model's metrics."""
        fit, predictor = self._fitted()
        rows = read_labelled(fit.model.schema, X, y, sample_weight=sample_weight, offset=offset, groups=groups)
        return evaluate(fit, predictor, *rows, self._given.n_jobs)

    def get_params(self) -> dict[str, Any]:
        """The parameters as they were given."""
        return self._given.as_dict()

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next fit; None unsets one. A fitted model stays as it is, but obeys `n_jobs`."""
        self._given = read_params(self._given.as_dict() | params)
        return self

    def trees_to_frame(self) -> Any:
        """A data frame with a row for each node."""
        return views.tree_frame(self._fitted()[0].model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. If that fails, a file that was already there stays whole."""
        model_file.save(self._fitted()[0], path)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph from raw columns to values or probabilities. It needs the `onnx` extra."""
        from fastgb.formats.onnx_file import write_onnx

        write_onnx(self._fitted()[0].model, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, n_jobs: int | None = None) -> Self:
        fit = model_file.load(path)
        booster = cls(**fit.params.as_dict() | {"n_jobs": n_jobs})
        booster._state = fit, Predictor(fit.model)
        return booster

    @property
    def classes_(self) -> Array:
        classes = self._fitted()[0].model.classes
        if classes is None:
            raise AttributeError("Only a model fitted with log_loss has classes_.")
        return classes.copy()

    @property
    def feature_names_in_(self) -> Array:
        schema = self._fitted()[0].model.schema
        if not schema.has_names:
            raise AttributeError("Only a model fitted on named columns has feature_names_in_.")
        return np.fromiter(schema.names, object)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        return views.importances(self._fitted()[0].model)

    @property
    def schema_(self) -> Any:
        """How each column was read, as a data frame."""
        return self._fitted()[0].model.schema.to_frame()

    @property
    def params_(self) -> dict[str, Any]:
        """The settings that were used. `Booster(**params_)` gives the same model on the same data."""
        return self._fitted()[0].params.as_dict()

    @property
    def n_rounds_(self) -> int:
        return self._fitted()[0].model.forest.n_rounds

    @property
    def history_(self) -> Any:
        """A data frame of validation scores, indexed by the number of rounds. It goes on past the best round."""
        import pandas

        history = pandas.DataFrame(self._fitted()[0].history)
        return history.set_axis(pandas.RangeIndex(1, len(history) + 1, name="rounds"))

    @property
    def stop_reason_(self) -> str:
        """`"n_estimators"`, `"early_stopping"`, `"time_limit"` or `"callback"`."""
        return self._fitted()[0].stop_reason


def _earlier(init_model: Any) -> Fit | None:
    if isinstance(init_model, str | os.PathLike):
        return model_file.load(init_model)
    if init_model is not None and not isinstance(init_model, Booster):
        raise TypeError(
            f"init_model must be a fitted Booster or the path of one, but is a {type(init_model).__name__}."
        )
    return None if init_model is None else init_model._fitted()[0]


def _squeezed(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores
