import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster
from tests.support import POLICIES, TASKS, audit, leaves_of, make_table, make_weights

SETTINGS = [
    {"reg_lambda": 0},
    {"reg_lambda": 30},
    {"reg_lambda": 0, "reg_alpha": 4},
    {"reg_lambda": 10, "reg_alpha": 4},
    {"reg_lambda": 10, "reg_alpha": 4, "min_samples_leaf": 25},
    {"min_samples_leaf": 60},
    {"min_child_weight": 21.3},
    {"min_split_gain": 6},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("task", ["amounts", "two classes"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_splits_gains_and_values_equal_the_twin(is_weighted, task, settings):
    X, y = make_table(900, 10, task, n_values=40, missing=0.15)
    weights = make_weights(len(y)) if is_weighted else None
    model = Booster(split_search="exact", n_estimators=2, max_depth=4, learning_rate=0.5, **settings).fit(
        X, y, sample_weight=weights
    )
    assert len(leaves_of(model)) > 6
    audit(model, X, y, weights)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_min_samples_leaf_is_an_exact_count(policy, task, is_weighted):
    X, y = make_table(1500, task=task, missing=0.05)
    weights = make_weights(len(y)) ** 8 if is_weighted else None
    params = {"grow_policy": policy, "n_estimators": 8, "max_depth": 9, "learning_rate": 0.5, "min_samples_leaf": 17}
    assert leaves_of(Booster(loss=TASKS[task], **params).fit(X, y, sample_weight=weights))["count"].min() == 17


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("loss", "name", "just_met", "just_missed"),
    [
        ("squared_error", "min_samples_leaf", 10, 11),
        ("log_loss", "min_samples_leaf", 10, 11),
        ("squared_error", "min_child_weight", 10, 10.001),
        ("log_loss", "min_child_weight", 2.5, 2.501),
        ("squared_error", "min_split_gain", 4.999, 5.001),
        ("log_loss", "min_split_gain", 19.99, 20.01),
    ],
)
def test_minimums_at_their_boundaries(policy, loss, name, just_met, just_missed):
    y = np.repeat([0, 1], 10)
    for value, n_leaves in ((just_met, 2), (just_missed, 1)):
        model = Booster(loss=loss, grow_policy=policy, n_estimators=1, reg_lambda=0, **{name: value})
        assert len(leaves_of(model.fit(y[:, None], y))) == n_leaves


def test_l1_shrinks_leaves_to_zero():
    X, y = np.array([[0.0], [0], [1], [1]]), np.array([-3.0, -3, 3, 3])
    params = {"loss": "squared_error", "n_estimators": 1, "learning_rate": 1, "reg_lambda": 2}
    assert_allclose(Booster(**params, reg_alpha=4).fit(X, y).predict(X), y / 6)
    assert not Booster(**params, reg_alpha=6).fit(X, y).predict(X).any()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_pure_nodes_are_not_split_on_rounding_noise(policy, is_weighted):
    X, _ = make_table(5000, n_values=50)
    y, weights = np.where(X[:, 0] < 17, 0.1, 0.73), make_weights(len(X)) if is_weighted else None
    model = Booster(loss="squared_error", grow_policy=policy, n_estimators=3, reg_lambda=0)
    assert len(leaves_of(model.fit(X, y, sample_weight=weights))) == 2 * 3


@pytest.mark.parametrize("policy", POLICIES)
def test_ties_do_not_always_go_to_one_column(policy):
    X, y = make_table(500, 1)
    model = Booster(grow_policy=policy, n_estimators=40, max_depth=3).fit(X.repeat(10, axis=1), y)
    assert np.count_nonzero(model.feature_importances_) >= 9
