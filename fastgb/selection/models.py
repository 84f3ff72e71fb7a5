"""The two kinds of model that can be cross-validated, behind one pair of functions."""

from typing import Any

from sklearn.base import clone

from fastgb.booster import Booster
from fastgb.estimators import Estimator
from fastgb.params import Params, read_params

type AnyModel = Booster | Estimator


def params_of(model: AnyModel) -> Params:
    """The settings that the user gave, and an estimator's own loss."""
    if not isinstance(model, Booster | Estimator):
        fault = f"model must be a Booster or a fastgb estimator, but is {model!r}."
        raise TypeError(f"{fault} For others, use sklearn.model_selection.")
    booster = model if isinstance(model, Booster) else model.make_booster()
    return Params(**booster.get_params())


def remake(model: AnyModel, changes: dict[str, Any]) -> AnyModel:
    """An unfitted model of the same kind, with these parameters changed."""
    read_params(changes)  # for its advice on a misspelt name
    if isinstance(model, Booster):
        return type(model)(**model.get_params() | changes)
    return clone(model).set_params(**changes)
