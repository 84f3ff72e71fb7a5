import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster
from tests.reference.prediction import route
from tests.support import LENGTHS, POLICIES, make_table


def check_routing(n_rows, **params):
    """Training rows show in the counts, and validation rows in the history."""
    X, y = make_table(n_rows, 9, missing=0.1)
    X_valid, y_valid = make_table(n_rows, 9, missing=0.2, seed=1)
    model = Booster(loss="squared_error", n_estimators=2, **params).fit(X, y, eval_set=[(X, y), (X_valid, y_valid)])
    for _, tree in model.trees_to_frame().groupby("tree"):
        assert_array_equal(tree["count"], [len(rows) for _, rows in route(tree, X)])
    errors = [np.mean((model.predict(X) - y) ** 2), np.mean((model.predict(X_valid) - y_valid) ** 2)]
    assert_allclose(model.history_.iloc[-1], errors, rtol=1e-10)


@pytest.mark.parametrize("subsample", [1, 0.5])
@pytest.mark.parametrize("n_rows", LENGTHS)
def test_rows_reach_the_nodes_that_the_twin_says(n_rows, subsample):
    check_routing(n_rows, grow_policy=POLICIES[n_rows % 3], subsample=subsample, n_jobs=1)


@pytest.mark.parametrize("n_rows", [32767, 32768, 32769, 65536])
def test_the_largest_blocks(n_rows):
    check_routing(n_rows, max_leaves=512, n_jobs=1)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("label", [0.0, 1.0, 9.0])
def test_a_split_learns_where_missing_values_go(policy, label):
    X = np.repeat([[1.0], [2.0], [np.nan]], [30, 20, 10], axis=0)
    y = np.repeat([0, 1, label], [30, 20, 10])
    params = {"grow_policy": policy, "n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}
    assert_allclose(Booster(loss="squared_error", **params).fit(X, y).predict([[np.nan]]), label, atol=1e-6)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("heavier", [-5.0, 5.0])
@pytest.mark.parametrize("by_weight", [False, True])
def test_an_unforeseen_missing_value_goes_the_heavier_way(policy, heavier, by_weight):
    X = np.repeat([[heavier], [-heavier]], [10, 30] if by_weight else [30, 10], axis=0)
    weights = np.where(X[:, 0] == heavier, 10, 1) if by_weight else None
    model = Booster(grow_policy=policy, n_estimators=3).fit(X, X[:, 0] > 0, sample_weight=weights)
    missing, heavy, light = model.predict_raw([[np.nan], [heavier], [-heavier]])
    assert missing == heavy != light
