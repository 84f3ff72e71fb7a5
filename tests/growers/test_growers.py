import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from fastgb import Booster
from fastgb.growers import allocation
from tests.reference import prediction, trees
from tests.support import POLICIES, TASKS, audit, leaves_of, make_table, make_weights, nodes_by_path

ONE_TREE = {"loss": "squared_error", "n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "split_search": "exact"}
FLOAT32 = 2e-6  # what storing gradients as float32 may cost a score


@pytest.mark.parametrize(
    "settings",
    [{}, {"reg_alpha": 1.5, "reg_lambda": 5}, {"min_samples_leaf": 40}, {"min_child_weight": 9, "min_split_gain": 3}],
    ids=str,
)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "shape",
    [
        {"grow_policy": "depthwise", "max_depth": 4},
        {"grow_policy": "depthwise", "max_depth": 5, "max_leaves": 11},
        {"grow_policy": "symmetric", "max_depth": 5},
        {"grow_policy": "leafwise", "max_leaves": 13},
        {"grow_policy": "leafwise", "max_leaves": 13, "max_depth": 4},
    ],
    ids=str,
)
@pytest.mark.parametrize("search", ["exact", "coarse"])
def test_whole_models_equal_the_twin(internals, search, shape, task, settings):
    X, y = make_table(1100, 9, task, n_values=30, missing=0.1)
    X[:, 1] = np.nan_to_num(X[:, 1])
    X[:, 2] //= 10  # too few bins for a grid
    weights = make_weights(len(y))
    model = Booster(loss=TASKS[task], n_estimators=3, learning_rate=0.5, split_search=search, **shape, **settings)
    model.fit(X, y, sample_weight=weights)
    assert_allclose(
        model.predict_raw(X), trees.boost(X, y, model.params_, weights, internals.grid_keys()), atol=FLOAT32
    )


@pytest.mark.parametrize("search", ["exact", "coarse"])
@pytest.mark.parametrize("policy", POLICIES)
def test_swept_models_equal_the_twin(internals, policy, search):
    X, y = make_table(70_000, 9, n_values=255, missing=0.05)
    model = Booster(grow_policy=policy, n_estimators=2, max_depth=4, n_jobs=2, split_search=search).fit(X, y)
    assert internals.trees[0].can_sweep
    assert_allclose(model.predict(X), trees.boost(X, y, model.params_, None, internals.grid_keys()), atol=FLOAT32)


@pytest.mark.parametrize("max_leaves", [2, 3, 4, 5, 7, 16, 31, 100, 257])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_leafwise_is_strictly_best_first(max_leaves, is_skewed):
    X, y = make_table(2000, n_values=200)
    y = np.exp(y) / 50 if is_skewed else y  # the best leaves then lie on one branch, and trials elsewhere are wasted
    model = Booster(**ONE_TREE, max_leaves=max_leaves).fit(X, y)
    assert len(leaves_of(model)) == max_leaves
    assert_allclose(model.predict(X), trees.boost(X, y, model.params_), atol=FLOAT32)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_depth": 6}, {"max_depth": 6}),
        ({"max_depth": 16, "min_samples_leaf": 20}, {"max_depth": 16, "min_samples_leaf": 20}),
        ({"max_leaves": 60}, {"max_leaf_nodes": 60}),
        ({"max_leaves": 1024}, {"max_leaf_nodes": 1024}),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_tree_equals_scikit_learns(ours, theirs, is_weighted):
    X, y = make_table(6000, n_values=100)
    weights = make_weights(len(y)) if is_weighted else None
    expected = DecisionTreeRegressor(**theirs, random_state=0).fit(X, y, sample_weight=weights)
    model = Booster(**ONE_TREE, **ours).fit(X, y, sample_weight=weights)
    assert len(leaves_of(model)) == expected.get_n_leaves()
    assert_allclose(model.predict(X), expected.predict(X), atol=FLOAT32)


@pytest.mark.parametrize("task", TASKS)
def test_boosting_equals_scikit_learns(task):
    """With so much L2 that no Newton step reaches fastgb's cap."""
    X, y = make_table(2000, task=task, n_values=50, missing=0.05)
    weights, shared = make_weights(len(y)), {"learning_rate": 0.2, "min_samples_leaf": 20}
    peer = HistGradientBoostingRegressor if task == "amounts" else HistGradientBoostingClassifier
    expected = peer(**shared, max_iter=4, max_leaf_nodes=8, l2_regularization=99).fit(X, y, sample_weight=weights)
    model = Booster(**shared, loss=TASKS[task], n_estimators=4, max_leaves=8, reg_lambda=99, split_search="exact")
    model.fit(X, y, sample_weight=weights)
    method = "predict" if task == "amounts" else "predict_proba"
    assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=FLOAT32)


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_depth_16(policy):
    X, y = make_table(2500, 6, n_values=60, missing=0.05)
    model = Booster(**ONE_TREE, grow_policy=policy, max_depth=16).fit(X, y)
    assert leaves_of(model).depth.max() == 16
    assert len(leaves_of(model)) > 1024
    audit(model, X, y, is_greedy=policy == "depthwise")


def test_a_full_symmetric_tree_of_65536_leaves():
    X = (np.arange(2**16)[:, None] >> np.arange(16) & 1).astype(np.float32)
    y = X @ np.linspace(1, 2, 16)
    model = Booster(**ONE_TREE, grow_policy="symmetric", max_depth=16).fit(X, y)
    assert len(leaves_of(model)) == 2**16
    assert_allclose(model.predict(X), y, atol=FLOAT32)


def test_a_chain_of_a_hundred_splits():
    X, y = np.eye(101)[:, :100], np.append(1.05 ** np.arange(100), 0) * (-1) ** np.arange(101)
    model = Booster(**ONE_TREE, max_leaves=101).fit(X, y)
    assert leaves_of(model).depth.max() == 100
    assert_allclose(model.predict(X), y, rtol=1e-5, atol=1e-5)


def test_a_symmetric_level_has_one_split():
    X, y = make_table(3000, missing=0.1)
    X[:, 0] = np.nan_to_num(X[:, 0])
    model = Booster(grow_policy="symmetric", n_estimators=10, max_depth=7, min_samples_leaf=30).fit(X, y)
    frame = model.trees_to_frame()
    levels = frame[~frame.is_leaf].groupby(["tree", "depth"])
    assert (levels[["feature", "threshold", "missing_left"]].nunique() == 1).all(axis=None)
    assert (leaves_of(model).depth < 7).any()
    assert (model.predict(X) == prediction.predict_raw(model, X)).all()


@pytest.mark.parametrize("pool_bytes", [0, 100_000, 400_000])
@pytest.mark.parametrize("least_rows", [1, 5])
@pytest.mark.parametrize("policy", POLICIES)
def test_a_tiny_histogram_pool_gives_the_same_trees(internals, monkeypatch, policy, least_rows, pool_bytes):
    X, y = make_table(12_000, 10, "two classes", missing=0.05)
    params = {"grow_policy": policy, "n_estimators": 3, "max_depth": 8, "min_samples_leaf": least_rows, "n_jobs": 2}
    params["split_search"] = "exact"
    expected = Booster(**params).fit(X, y)
    monkeypatch.setattr(allocation, "KEPT_BYTES", pool_bytes)
    assert_frame_equal(nodes_by_path(Booster(**params).fit(X, y)), nodes_by_path(expected), check_exact=True)
    assert internals.trees[-1].n_slots <= 12 < internals.trees[0].n_slots
