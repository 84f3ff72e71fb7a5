"""Integer sums must cost next to nothing beside float64, however the labels and weights are spread."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster
from tests.reference import losses, trees
from tests.support import POLICIES, make_table


def loss_ratio(X, y, weights=None, rows=slice(None), **params):
    """fastgb's training loss over the twin's."""
    model = Booster(**{"n_estimators": 12, "max_depth": 4, "learning_rate": 0.5} | params)
    scores = model.fit(X, y, sample_weight=weights).predict_raw(X)
    expected = trees.boost(X, y, model.params_, weights)
    ours, twins = (
        losses.mean_loss(model.params_["loss"], each[rows], y[rows], None if weights is None else weights[rows])
        for each in (scores, expected)
    )
    return ours / twins


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-6), (0, 1e-60), (0, 1e60)])
def test_shifted_and_scaled_labels_fit_as_well(policy, shift, scale):
    X, y = make_table(2000)
    model = Booster(loss="squared_error", grow_policy=policy, n_estimators=20, max_depth=4)
    expected = np.mean((model.fit(X, y).predict(X) - y) ** 2)
    restored = (model.fit(X, y * scale + shift).predict(X) - shift) / scale
    assert_allclose(np.mean((restored - y) ** 2), expected, rtol=0.01)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_few_huge_labels(policy):
    X, y = make_table(4000, n_values=30)
    y[:8] *= 1e6
    assert loss_ratio(X, y, grow_policy=policy) < 1.01


@pytest.mark.parametrize("policy", ["depthwise", "leafwise"])
@pytest.mark.parametrize("size", [1e6, 1e8])
def test_rows_of_huge_noise_do_not_drown_the_others(internals, policy, size):
    X, y = make_table(8000, n_values=30)
    X[:200] = -1  # no tree can tell these rows apart, so their gradients stay huge
    y[:200] = np.resize([size, -size], 200)
    assert loss_ratio(X, y, rows=slice(200, None), grow_policy=policy, loss="squared_error") < 1.01
    assert internals.trees[-1].is_wide or size < 1e8


@pytest.mark.parametrize("policy", POLICIES)
def test_a_label_step_a_million_times_the_signal(policy):
    """Once one split differs, full steps take the two losses a few percent apart either way, hence the mean."""
    tables = (make_table(4000, n_values=30, seed=seed) for seed in range(6))
    params = {"grow_policy": policy, "learning_rate": 1, "reg_lambda": 0}
    assert np.mean([loss_ratio(X, y + 1e6 * (X[:, 4] < 2), **params) for X, y in tables]) < 1.01


@pytest.mark.parametrize("task", ["amounts", "two classes"])
@pytest.mark.parametrize("policy", POLICIES)
def test_weights_over_twelve_orders_of_magnitude(policy, task):
    X, y = make_table(4000, task=task, n_values=30)
    assert loss_ratio(X, y, 10 ** np.random.default_rng(1).uniform(-6, 6, len(y)), grow_policy=policy) < 1.01


@pytest.mark.parametrize("policy", POLICIES)
def test_one_positive_in_ten_thousand(policy):
    X, y = make_table(50_000, 3, n_values=20)
    assert loss_ratio(X, (y >= np.sort(y)[-5]).astype(int), grow_policy=policy, n_estimators=8, max_depth=3) < 1.01


def test_ordinary_tables_keep_narrow_sums(internals):
    for task in ("amounts", "two classes"):
        Booster(n_estimators=10).fit(*make_table(5000, task=task))
    assert not any(tree.is_wide for tree in internals.trees)
