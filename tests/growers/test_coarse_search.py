"""What users may expect of the coarse search. The other tests of growers compare it with its twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster
from fastgb.kernels.grids import GRID, code_on_grid, last_code, set_grid
from tests.support import POLICIES, assert_same_model, audit, make_table


def test_a_grid_divides_exactly():
    grid = np.zeros(1, GRID).view(np.recarray)[0]
    for spacing in range(1, 129):
        for shift in {0, spacing // 2, spacing - 1}:
            set_grid(grid, spacing, -(-shift * 2**32 // spacing))
            wide = np.rec.fromrecords([grid.tolist()], names=GRID.names)[0]
            found = np.array([code_on_grid(code, wide) for code in range(256)])
            assert found.tolist() == [0, *(1 + (np.arange(255) + shift) // spacing)]
            assert [last_code(each, spacing, wide) for each in range(4)] == [(found <= n).sum() - 1 for n in range(4)]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("threshold", [3, 77, 195])
def test_one_tree_finds_a_step_exactly(policy, threshold):
    X, _ = make_table(20_000, 20, n_values=200)
    y = 1.0 * (X[:, 7] > threshold)
    params = {"loss": "squared_error", "n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 1}
    assert_allclose(Booster(**params, grow_policy=policy, split_search="coarse").fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize("policy", POLICIES)
def test_detail_within_a_coarse_bin_is_found_in_twice_the_rounds(policy):
    X, noise = make_table(20_000, 16)
    y = np.sin(60 * X[:, 5]) + (noise - noise.mean()) / 10
    errors = {}
    for search, n_rounds in (("exact", 60), ("coarse", 120)):
        model = Booster(n_estimators=n_rounds, grow_policy=policy, split_search=search).fit(X[:15_000], y[:15_000])
        errors[search] = np.std(model.predict(X[15_000:]) - y[15_000:])
    assert errors["coarse"] < errors["exact"] < 0.5 * y.std()


@pytest.mark.parametrize("policy", POLICIES)
def test_nodes_have_their_true_gains_and_minimums(policy):
    X, y = make_table(3000, 14, "two classes", n_values=90, missing=0.1)
    model = Booster(n_estimators=3, grow_policy=policy, min_samples_leaf=25, split_search="coarse").fit(X, y)
    audit(model, X, y, is_greedy=False)
    assert model.trees_to_frame()["count"].min() >= 25


@pytest.mark.parametrize("policy", POLICIES)
def test_constraints_hold(policy):
    X, y = make_table(4000, 12, missing=0.05)
    sets = [[0, 1, 3], [2, 4, 5]]
    rules = {"monotone_constraints": {0: 1, 1: -1}, "interaction_constraints": sets}
    model = Booster(n_estimators=30, grow_policy=policy, split_search="coarse", **rules).fit(X, y)

    def along(column):  # [value][row]
        return np.array([model.predict(np.where(np.arange(12) == column, at, X[:200])) for at in np.linspace(0, 1, 60)])

    assert np.diff(along(0), axis=0).min() >= 0 < np.ptp(along(0), axis=0).min()
    assert np.diff(along(1), axis=0).max() <= 0
    before = along(0)
    X[:, 2] = 1 - X[:, 2]
    assert_allclose(np.diff(along(0), axis=0), np.diff(before, axis=0), atol=1e-12)


@pytest.mark.parametrize("policy", POLICIES)
def test_more_rounds_equal_one_fit(policy):
    X, y = make_table(2000, 20)
    params = {"grow_policy": policy, "split_search": "coarse"}
    first = Booster(n_estimators=3, **params).fit(X, y)
    both = Booster(n_estimators=4, **params).fit(X, y, init_model=first)
    assert_same_model(both, Booster(n_estimators=7, **params).fit(X, y), X, with_history=False)


@pytest.mark.parametrize(("n_columns", "n_values", "is_coarse"), [(30, None, True), (4, None, False), (60, 4, False)])
def test_unset_it_follows_the_shape(internals, n_columns, n_values, is_coarse):
    Booster(n_estimators=1).fit(*make_table(5000, n_columns, n_values=n_values))
    assert internals.trees[0].is_coarse == is_coarse
