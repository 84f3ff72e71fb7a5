import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster
from fastgb.booster import predictor_of
from fastgb.formats import container
from fastgb.inference.packing import MASK, MASK_THEN_WALK, TABLE
from tests.reference import losses, prediction
from tests.support import TASKS, leaves_of, make_table

# Symmetric trees are looked up unless sparse, others of up to 256 leaves are masked, and the rest end with a walk.
SHAPES = {
    "stumps": {"max_depth": 1},
    "depthwise": {"max_depth": 6},
    "256 leaves": {"max_leaves": 256},
    "257 leaves": {"max_leaves": 257},
    "symmetric 8": {"grow_policy": "symmetric", "max_depth": 8},
    "symmetric 9": {"grow_policy": "symmetric", "max_depth": 9},
    "symmetric 11": {"grow_policy": "symmetric", "max_depth": 11},
    "sparse symmetric 16": {"grow_policy": "symmetric", "max_depth": 16},
    "depth 12": {"max_depth": 12},
    "symmetric with gaps": {"grow_policy": "symmetric", "max_depth": 8, "min_samples_leaf": 100},
    "no splits": {"min_split_gain": 1e9},
}


def awkward_rows(model, n_rows, n_columns):
    """Values on the thresholds and next to them, beside missing and infinite ones."""
    generator, frame = np.random.default_rng(0), model.trees_to_frame()
    columns = []
    for feature in range(n_columns):
        cuts = frame.threshold[(frame.feature == feature) & np.isfinite(frame.threshold)].to_numpy()
        values = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [np.inf, -np.inf, 0]])
        columns.append(np.where(generator.random(n_rows) < 0.1, np.nan, generator.choice(values, n_rows)))
    return np.column_stack(columns)


@functools.cache
def fitted(shape, task):
    X, y = make_table(4000, task=task, missing=0.05)
    return Booster(loss=TASKS[task], n_estimators=3, reg_lambda=0, **SHAPES[shape]).fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("task", ["amounts", "four classes"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_batch_size_has_the_bits_of_the_twin(shape, task, dtype):
    model = fitted(shape, task)
    X = awkward_rows(model, 4100, 5).astype(dtype)
    expected = prediction.predict_raw(model, X)
    for n_rows in (0, 1, 2, 6, 7, 8, 9, 15, 16, 17, 63, 65, 127, 128, 129, 255, 256, 257, 512, 4096, 4097, 3):
        assert_array_equal(model.predict_raw(X[:n_rows]), expected[:n_rows], strict=True)


def test_the_shapes_lie_on_both_sides_of_the_limits():
    assert len(leaves_of(fitted("256 leaves", "amounts"))) == 3 * 256
    assert len(leaves_of(fitted("257 leaves", "amounts"))) == 3 * 257
    assert leaves_of(fitted("symmetric 9", "amounts")).depth.max() == 9
    for shape, method in (("symmetric 11", TABLE), ("sparse symmetric 16", MASK_THEN_WALK), ("256 leaves", MASK)):
        assert set(predictor_of(fitted(shape, "amounts")).packed.trees["method"]) == {method}


def test_many_trees_of_mixed_shapes():
    X, y = make_table(1500, task="four classes", missing=0.05)
    model = None
    for shape in ("symmetric 8", "257 leaves", "stumps", "symmetric 9", "depthwise"):
        n_rounds = 130 if shape == "stumps" else 2
        model = Booster(loss="log_loss", n_estimators=n_rounds, **SHAPES[shape]).fit(X, y, init_model=model)
    X = awkward_rows(model, 140, 5)
    expected = prediction.predict_raw(model, X)
    assert_array_equal(model.predict_raw(X), expected)
    assert_array_equal(np.vstack([model.predict_raw(some) for some in np.split(X, 28)]), expected)


@pytest.mark.parametrize("shape", [{"max_depth": 6}, {"max_leaves": 300}, {"grow_policy": "symmetric"}], ids=str)
def test_over_255_thresholds_on_a_column(tmp_path, shape):
    """One fit cannot give these, but a model that mixes fits can."""
    n_rounds = 150 if "grow_policy" in shape else 20
    Booster(n_estimators=n_rounds, reg_lambda=0, **shape).fit(*make_table(3000, 2, missing=0.05)).save(tmp_path / "m")
    header, arrays = container.read(tmp_path / "m")
    tree = np.repeat(np.arange(n_rounds), arrays["forest_size"])
    arrays["forest_threshold"] += tree * 1e-6
    container.write(tmp_path / "m", header, arrays)
    model = Booster.load(tmp_path / "m")
    assert model.trees_to_frame().groupby("feature").threshold.nunique().max() > 255
    X = awkward_rows(model, 2000, 2)
    expected = prediction.predict_raw(model, X)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(X[:5]), expected[:5])


@pytest.mark.parametrize("task", ["two classes", "four classes"])
@pytest.mark.parametrize("n_rows", [1, 15, 16, 17, 257])
def test_probabilities_and_labels_follow_from_the_scores(task, n_rows):
    model, (X, _) = fitted("depthwise", task), make_table(n_rows, seed=1)
    expected = losses.probabilities(model.predict_raw(X).reshape(n_rows, -1))
    assert_allclose(model.predict_proba(X), expected, rtol=1e-14)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("task", TASKS)
def test_the_first_rounds_equal_a_shorter_fit(task):
    X, y = make_table(800, task=task)
    params = {"loss": TASKS[task], "subsample": 0.7, "colsample": 0.6}
    long, short = (Booster(n_estimators=n, **params).fit(X, y) for n in (9, 4))
    assert_array_equal(long.predict_raw(X, n_rounds=4), short.predict_raw(X))
    for bad in (-1, 10, 1.5):
        with pytest.raises(ValueError, match="n_rounds"):
            long.predict_raw(X, n_rounds=bad)
