import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster
from tests.support import POLICIES, TASKS, assert_same_model, make_table, make_weights, nodes_by_path


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("policy", POLICIES)
def test_weights_equal_repeated_rows(policy, task):
    X, y = make_table(1500, task=task, n_values=12, missing=0.05)
    repeats = np.random.default_rng(1).integers(0, 9, len(y))
    params = {"loss": TASKS[task], "grow_policy": policy, "n_estimators": 4, "max_depth": 3, "reg_alpha": 0.3}
    weighted = Booster(**params).fit(X, y, sample_weight=repeats)
    X, y = X.repeat(repeats, axis=0), y.repeat(repeats)
    repeated = Booster(**params).fit(X, y)
    assert_allclose(weighted.predict_raw(X), repeated.predict_raw(X), atol=1e-6)  # gradients are float32
    assert_allclose(nodes_by_path(weighted).cover, nodes_by_path(repeated).cover)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_rows_of_zero_weight_are_as_if_absent(task, is_weighted):
    X, y = make_table(2000, task=task)
    weights = make_weights(len(y)) if is_weighted else np.ones(len(y))
    is_junk = np.random.default_rng(1).random(len(y)) < 0.3
    params = {"loss": TASKS[task], "n_estimators": 8, "early_stopping_rounds": 3, "subsample": 0.6, "colsample": 0.7}
    clean = Booster(**params, min_samples_leaf=9).fit(X[~is_junk], y[~is_junk], sample_weight=weights[~is_junk])
    X[is_junk], y[is_junk], weights[is_junk] = [np.nan, np.inf, -1e300, 0, 7], np.nan if task == "amounts" else 77, 0
    assert_same_model(Booster(**params, min_samples_leaf=9).fit(X, y, sample_weight=weights), clean, X)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("total", [1, 1e-60])
def test_small_weights_learn_as_weights_of_one(task, total):
    X, y = make_table(2000, task=task)
    weights = make_weights(len(y))
    model = Booster(loss=TASKS[task], n_estimators=5, max_depth=3)
    expected = model.fit(X, y, sample_weight=weights / weights.mean()).predict_raw(X)
    assert_allclose(model.fit(X, y, sample_weight=weights / weights.sum() * total).predict_raw(X), expected, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_without_regularisation_huge_weights_change_nothing(task):
    X, y = make_table(2000, task=task)
    weights = make_weights(len(y))
    model = Booster(loss=TASKS[task], n_estimators=5, max_depth=3, reg_lambda=0, min_child_weight=0)
    expected = model.fit(X, y, sample_weight=weights).predict_raw(X)
    assert_allclose(model.fit(X, y, sample_weight=weights * 1e60).predict_raw(X), expected, atol=1e-5)
