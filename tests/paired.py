"""A model whose trees use every kind of pair, whichever a fit would choose."""

from dataclasses import replace

import numpy as np

from fastgb import Booster
from fastgb.booster import fit_of, set_fit
from fastgb.model.derived import PAIR_KINDS, Derived, Feature
from fastgb.tables import Schema

PAIRS = tuple(Feature(kind, 0, 1, np.array([-0.3 if kind == "sum" else 1.0])) for kind in PAIR_KINDS)


def with_model(booster, model):
    copy = Booster()
    set_fit(copy, replace(fit_of(booster), model=model))
    return copy


def fit_with_pairs(X):
    """For a table of two columns: the model, and the raw scores that it must give those rows."""
    schema, table = Schema.infer(X)
    spelled = np.column_stack([X, *(pair.column(table, {}) for pair in PAIRS)])
    y = np.nan_to_num(np.tanh(spelled[:, 2:]), nan=2).sum(axis=1)
    plain = Booster(n_estimators=20, max_depth=4).fit(spelled, y)
    model = fit_of(plain).model
    assert not model.derived.features
    assert plain.feature_importances_[2:].all()
    return with_model(plain, replace(model, schema=schema, derived=Derived(2, (), PAIRS))), plain.predict(spelled)
