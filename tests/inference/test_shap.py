import functools
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastgb import Booster
from fastgb.booster import fit_of
from fastgb.formats import model_file
from fastgb.inference.shap import explainer
from fastgb.model.derived import Derived, Feature
from tests.mixed import LEVELS, LIBRARIES, LOSSES, labels_for, make_frame, splits_of
from tests.reference.shap import by_enumeration
from tests.support import POLICIES, TASKS, leaves_of, make_table, make_weights

SHAPES = {
    "no splits": {"min_split_gain": 1e9},
    "stumps": {"max_depth": 1},
    "three levels": {"max_depth": 3},
    "depthwise": {"max_depth": 6},
    "leafwise": {"max_leaves": 150},
    "symmetric": {"grow_policy": "symmetric", "max_depth": 6},
    "9 levels": {"grow_policy": "symmetric", "max_depth": 9},
    "levels with gaps": {"grow_policy": "symmetric", "max_depth": 8, "min_samples_leaf": 40},
}
CLOSE = {"rtol": 0, "atol": 1e-12}  # for scores of size about 1, added in another order


@functools.cache
def fitted(shape, task="amounts"):
    X, y = make_table(3000, 7, task, missing=0.05)
    model = Booster(loss=TASKS[task], n_estimators=3, reg_lambda=0, **SHAPES[shape])
    return model.fit(X, y, sample_weight=make_weights(len(y)))


def new_rows(n_rows):
    X = make_table(n_rows, 7, missing=0.1, seed=1)[0]
    X[::11, 0], X[::13, 1] = np.inf, -np.inf
    return X


def assert_exact(model, X, n_enumerated=12):
    values = model.shap_values(X)
    assert_allclose(values.sum(axis=-1), model.predict_raw(X), **CLOSE)
    assert_allclose(values[:n_enumerated], by_enumeration(model, X[:n_enumerated]), **CLOSE, strict=True)


@pytest.mark.parametrize("task", ["amounts", "four classes"])
@pytest.mark.parametrize("shape", SHAPES)
def test_values_equal_enumeration(shape, task):
    assert_exact(fitted(shape, task), new_rows(1100))


@pytest.mark.parametrize("shape", SHAPES)
def test_values_of_shared_trees_equal_enumeration(shape):
    model = Booster(loss="log_loss", multi_output="shared", n_estimators=3, **SHAPES[shape])
    assert_exact(model.fit(*make_table(3000, 7, "four classes", missing=0.05)), new_rows(1100))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_row_has_the_same_bits_in_any_batch(shape):
    """Small batches are walked, and large ones use tables where the trees have few tests."""
    model, X = fitted(shape, "four classes"), new_rows(1100)
    expected = model.shap_values(X)
    for n_rows in (0, 1, 3, 4, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 257, 513, 1024):
        assert_array_equal(model.shap_values(X[len(X) - n_rows :]), expected[len(X) - n_rows :], strict=True)


@pytest.mark.parametrize("policy", POLICIES)
def test_many_sets_of_trees_at_any_thread_count(policy, monkeypatch):
    monkeypatch.setattr(explainer, "WORK_A_TREE_SET", 500)
    X, y = make_table(2000, task="four classes")
    one, three = (Booster(loss="log_loss", n_estimators=6, grow_policy=policy, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_exact(one, X)
    with ThreadPoolExecutor(2) as pool:
        for values in pool.map(three.shap_values, [X, X]):
            assert_array_equal(values, one.shap_values(X))


@pytest.mark.parametrize("task", LOSSES)
def test_every_loss_on_every_kind_of_column(task):
    frame, signal = make_frame(600)
    model = Booster(n_estimators=4, max_depth=4, **LOSSES[task], **LEVELS).fit(frame, **labels_for(task, signal))
    assert_exact(model, make_frame(100, seed=1)[0])


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("policy", POLICIES)
def test_features_of_the_same_columns_are_one_player(policy, size):
    frame, signal = make_frame(3000)
    model = Booster(n_estimators=10, grow_policy=policy, one_hot_max_size=4, max_combination_size=size)
    splits = splits_of(model.fit(frame, signal))
    assert {"level", "statistic"} <= set(splits.kind)
    assert any(isinstance(name, tuple) for name in splits.feature) == (size > 1)
    new = make_frame(300, seed=1)[0]
    new.loc[::3, "city"], new.loc[::4, "colour"] = "unseen", "unseen"
    assert_exact(model, new)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", ["depthwise", "symmetric"])
def test_a_pair_of_numbers_is_one_player_whose_columns_share_its_value(shape, form, tmp_path):
    """A model's first three columns are swapped for features of pairs, two of them of the same pair."""
    fit, X = fit_of(fitted(shape)), new_rows(300)
    pairs = [("sum", 0, 1, -0.5), ("ratio", 1, 0, 2.0), ("product", 2, 4, 1.0)]
    derived = Derived(7, (), tuple(Feature(*pair[:3], np.array(pair[3:])) for pair in pairs))
    forest = replace(fit.model.forest, feature=np.array([7, 8, 9, 3, 0, 5, 6, -1], np.int32)[fit.model.forest.feature])
    model_file.save(replace(fit, model=replace(fit.model, derived=derived, forest=forest)), tmp_path / "m")
    model, X = Booster.load(tmp_path / "m"), form(np.where(X < 0.2, 0, X))
    assert_exact(model, X)
    values = model.shap_values(X)
    assert values[:, 2].any()
    assert_array_equal(values[:, 2], values[:, 4])


@pytest.mark.parametrize("library", LIBRARIES)
def test_values_come_in_the_order_of_the_fitted_columns(library):
    frame, signal = make_frame(300)
    model = Booster(n_estimators=5, **LEVELS).fit(frame, signal)
    shuffled = LIBRARIES[library](frame[frame.columns[::-1]].assign(extra=1.0))
    assert_array_equal(model.shap_values(shuffled), model.shap_values(frame))


def test_averaged_and_continued_models():
    frame, signal = make_frame(500)
    first = Booster(n_estimators=4, n_models=3, subsample=0.7, grow_policy="symmetric", **LEVELS).fit(frame, signal)
    assert_exact(first, frame)
    later, signal = make_frame(500, seed=2)
    later.loc[::5, "city"] = "new"
    assert_exact(Booster(n_estimators=4, max_leaves=20, **LEVELS).fit(later, signal, init_model=first), later)


def test_a_default_model_sums_to_its_score():
    frame, signal = make_frame(400)
    model = Booster().fit(frame, signal)
    assert_allclose(model.shap_values(frame).sum(axis=1), model.predict_raw(frame), **CLOSE)


def test_a_path_of_a_hundred_players():
    """Each split peels off the rows of one column, so the tree is a chain, whose values have a closed form."""
    n, rows = 100, 4
    X = np.repeat(np.eye(n + 1, n), rows, axis=0)
    y = np.repeat([*(-1.05) ** -np.arange(n), 0], rows)
    model = Booster(n_estimators=1, learning_rate=1, max_leaves=n + 1, reg_lambda=0).fit(X, y)
    assert leaves_of(model).depth.max() == n
    assert_allclose(model.shap_values(X).sum(axis=1), model.predict_raw(X), **CLOSE)

    # For a row of zeros, a leaf is reached only if its own player is absent and each one above lets the row by.
    splits, (points, weights) = splits_of(model).sort_values("depth"), np.polynomial.legendre.leggauss(200)
    t, columns, stops = (points[:, None] + 1) / 2, splits.feature.to_numpy(int), rows / splits.cover.to_numpy()
    passes, expected = 1 - (1 - t) * stops, np.zeros(n)
    leaves = model.predict_raw(np.eye(n + 1, n)[[*columns, n]])
    arrives = np.cumprod(np.hstack([np.ones_like(t), passes]), axis=1)
    ends = arrives * np.hstack([1 - passes, np.ones_like(t)]) * leaves
    for depth, column in enumerate(columns):
        slope = ends[:, depth + 1 :].sum(axis=1) / passes[:, depth] - arrives[:, depth] * leaves[depth]
        expected[column] = weights / 2 @ slope * stops[depth]
    assert_allclose(model.shap_values(X[-1:])[0, :-1], expected, **CLOSE)


def test_weights_and_labels_of_extreme_sizes():
    X, y = make_table(2000, 4)
    weights = 10 ** np.random.default_rng(0).uniform(-6, 6, len(y))
    model = Booster(n_estimators=3, max_leaves=100, reg_lambda=0, min_child_weight=0)
    model.fit(X, y + 1e9, sample_weight=weights)
    assert_allclose(model.shap_values(X[:30])[:, :-1], by_enumeration(model, X[:30])[:, :-1], **CLOSE)


def test_the_base_value_is_the_mean_training_score():
    model, (X, y) = fitted("depthwise"), make_table(3000, 7, missing=0.05)
    mean = np.average(model.predict_raw(X), weights=make_weights(len(y)))
    assert_allclose(model.shap_values(X[:3])[:, -1], mean, rtol=1e-7)  # covers are sums of float32 weights


@pytest.mark.parametrize("policy", POLICIES)
def test_sparse_rows_equal_dense_ones(policy):
    X = sparse.csr_array(np.maximum(make_table(600, 300)[0] - 0.95, 0) * 20)
    model = Booster(n_estimators=5, max_depth=3, grow_policy=policy).fit(X, X[:, :20].sum(axis=1))
    assert_exact(model, X)
    values = model.shap_values(X)
    assert_array_equal(values, model.shap_values(X.toarray()))
    assert set(np.flatnonzero(values[:, :-1].any(axis=0))) == set(splits_of(model).feature)


def test_values_too_large_for_memory_are_refused():
    X = sparse.eye_array(50, 100_000, format="csr")
    model = Booster(n_estimators=1).fit(X, np.linspace(0, 1, 50))
    with pytest.raises(ValueError, match=r"10,000,000 rows.*8,000 GB.*slice"):
        model.shap_values(sparse.csr_array((10_000_000, 100_000)))


def test_an_explained_model_can_be_pickled_refitted_and_freed():
    X, y = make_table(300)
    model = Booster(n_estimators=3).fit(X, y)
    values, old = model.shap_values(X), weakref.ref(fit_of(model).model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).shap_values(X), values)
    assert_exact(model.fit(X, -y), X)
    gc.collect()
    assert old() is None
