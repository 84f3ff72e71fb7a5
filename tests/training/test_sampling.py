import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster
from tests.reference import losses, trees
from tests.reference.binning import ranks
from tests.reference.prediction import route
from tests.support import POLICIES, make_table


@pytest.mark.parametrize("sampling", ["uniform", "gradient"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_each_tree_draws_its_own_share_of_the_rows(internals, sampling, share):
    Booster(n_estimators=3, subsample=share, sampling=sampling).fit(*make_table(20_000, task="two classes"))
    drawn = [tree.is_drawn for tree in internals.trees]
    # Gradients are counted in buckets of a quarter octave, so their share is only near.
    assert_allclose(np.mean(drawn, axis=1), share, rtol=0.07 if sampling == "uniform" else 0.15)
    assert abs(np.corrcoef(drawn)[0, 1]) < 0.05


@pytest.mark.parametrize("policy", POLICIES)
def test_a_sampled_tree_is_the_twins_tree_on_the_drawn_rows(internals, policy):
    X, y = make_table(2000, n_values=20)
    model = Booster(grow_policy=policy, n_estimators=2, max_depth=3, subsample=0.5).fit(X, y)
    drawn, before = internals.trees[1].is_drawn, model.predict_raw(X, n_rounds=1)
    assert_allclose(internals.trees[1].derivatives[:, 1], before - y, atol=1e-6)  # undrawn rows were updated too
    (problem,) = trees.problems(ranks(X[drawn]), y[drawn], None, before[drawn], model.params_)
    for rows in trees.grow(problem):
        assert_allclose((model.predict(X) - before)[drawn][rows], problem.value(rows), atol=1e-6)
    frame = model.trees_to_frame()
    assert all(node.cover == len(rows) for node, rows in route(frame[frame.tree == 1], X))


def test_gradient_sampling_prefers_large_gradients_and_stays_unbiased(internals):
    X, y = make_table(40_000)
    y = np.exp(y)
    Booster(n_estimators=1, subsample=0.3, sampling="gradient").fit(X, y)
    tree, gradients = internals.trees[0], y.mean() - y
    assert tree.is_drawn[np.abs(gradients) > np.quantile(np.abs(gradients), 0.98)].all()
    hessian, gradient = tree.derivatives[tree.is_drawn].sum(axis=0)
    assert_allclose(hessian, len(y), rtol=0.04)
    assert abs(gradient) < 0.03 * np.abs(gradients).sum()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("share", "n_allowed"), [(0.01, 1), (0.25, 3), (0.5, 6)])
def test_each_tree_uses_its_own_share_of_the_columns(policy, share, n_allowed):
    X, y = make_table(1000, 12)
    frame = Booster(grow_policy=policy, n_estimators=60, max_depth=8, colsample=share).fit(X, y).trees_to_frame()
    assert frame.groupby("tree").feature.nunique().max() == n_allowed
    assert frame.feature.nunique() >= 11


@pytest.mark.parametrize(
    "sampling", [{"subsample": 0.5}, {"subsample": 0.3, "sampling": "gradient"}, {"colsample": 0.6}]
)
def test_the_seed_changes_the_draws_but_hardly_the_loss(sampling):
    (X, y), (X_test, y_test) = (make_table(5000, task="two classes", seed=seed) for seed in (0, 1))
    full, first, second = (
        losses.mean_loss(
            "log_loss", Booster(n_estimators=80, max_depth=3, **each).fit(X, y).predict_raw(X_test), y_test
        )
        for each in ({}, sampling, sampling | {"random_state": 2**63 - 1})
    )
    assert first != second
    assert_allclose([first, second], full, rtol=0.07)
