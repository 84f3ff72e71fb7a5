import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster
from fastgb.kernels.combination_index import CombinationIndex
from tests.mixed import assert_travels, splits_of, text
from tests.support import POLICIES


def make_crossed(n_rows, n_columns, n_levels, crossed, is_pure=True):
    """Labels with a variance of 1 from a table of effects. If pure, no fewer of the columns hold any signal."""
    generator = np.random.default_rng(0)
    codes = generator.integers(0, n_levels, (n_columns, n_rows))
    effects = generator.normal(size=(n_levels,) * len(crossed))
    for axis in range(len(crossed) * is_pure):
        effects -= effects.mean(axis, keepdims=True)
    X = pd.DataFrame({f"c{j}": pd.Categorical.from_codes(each, text(range(n_levels))) for j, each in enumerate(codes)})
    return X, effects[tuple(codes[crossed])] / effects.std() + generator.normal(0, 0.1, n_rows)


def error_of(model, X, y):
    half = len(y) // 2
    return np.mean((model.fit(X[:half], y[:half]).predict(X[half:]) - y[half:]) ** 2)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_signal_that_only_a_pair_holds_is_found_by_default(tmp_path, policy):
    X, y = make_crossed(12_000, 5, 20, [1, 3])
    model = Booster(n_estimators=40, grow_policy=policy)
    assert error_of(model, X, y) < 0.15
    assert model.feature_importances_[[1, 3]].min() > 0.4
    assert_travels(model, X, tmp_path)


def test_a_size_of_one_combines_nothing():
    X, y = make_crossed(6000, 3, 20, [0, 1])
    model = Booster(n_estimators=10, max_combination_size=1, one_hot_max_size=0)
    assert error_of(model, X, y) > 0.8
    assert set(splits_of(model).feature) <= set(X)


@pytest.mark.parametrize("is_pure", [False, True])
def test_a_signal_that_only_a_triple_holds_is_found(tmp_path, is_pure):
    X, y = make_crossed(16_000, 5, 8, [0, 2, 3], is_pure)
    model = Booster(n_estimators=40, max_combination_size=3, one_hot_max_size=0)
    assert error_of(model, X, y) < 0.15
    assert sorted(splits_of(model).feature.iloc[0]) == ["c0", "c2", "c3"]
    assert_travels(model, X, tmp_path)


def test_forty_columns_are_quick_and_their_one_pair_is_found():
    X, y = make_crossed(40_000, 40, 20, [3, 38])
    Booster(n_estimators=1).fit(X[:5000], y[:5000])  # compiles
    started = time.process_time()
    assert error_of(Booster(n_estimators=40, n_jobs=1), X, y) < 0.15
    assert time.process_time() - started < 10  # it takes under 1


def test_pairs_are_numbered_as_they_first_appear():
    first, second, new_first, new_second = np.random.default_rng(0).integers(0, 70, (4, 3000), np.int32)
    index, numbers = CombinationIndex(first, second), {}
    assert_array_equal(index.numbers, [numbers.setdefault(p, len(numbers)) for p in zip(first, second, strict=True)])
    expected = [numbers.get(pair, -1) for pair in zip(new_first - 1, new_second - 1, strict=True)]
    assert_array_equal(index.look_up(new_first - 1, new_second - 1), expected)
