"""However a column is stored, the model is the same."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastgb import Booster, Dataset
from fastgb.binning import table as storage
from fastgb.binning.rare_values import bins_for_rare_values
from fastgb.runtime.thread_pool import ThreadPool

SETTINGS = [
    {},
    {"grow_policy": "symmetric", "min_samples_leaf": 3, "colsample": 0.6},
    {"max_leaves": 90, "subsample": 0.7, "early_stopping_rounds": 50},
]


def thinning(n_rows, n_columns=90):
    """Columns from nearly empty to full; some few-valued, and some with missing values."""
    generator, number = np.random.default_rng(0), np.arange(n_columns)
    X = generator.normal(size=(n_rows, n_columns))
    X *= generator.random(X.shape) < np.geomspace(1e-4, 1, n_columns)
    X[:, ::3] = X[:, ::3].round()
    X[(X > 1.5) & (number % 5 == 0)] = np.nan
    return X, np.nan_to_num(X) @ np.geomspace(30, 0.3, n_columns) + generator.normal(size=n_rows)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("n_rows", [300, 70_000])  # the larger is past the sample that edges come from
def test_bytes_panels_and_entries_give_the_same_bits(n_rows, settings, monkeypatch):
    X, y = thinning(n_rows)
    matrix = sparse.csr_array(X)
    monkeypatch.setattr(storage, "FEWEST_ROWS_FOR_PANELS", np.inf)
    plain = Dataset(X, y > 0)
    monkeypatch.setattr(storage, "FEWEST_ROWS_FOR_PANELS", 0)
    monkeypatch.setattr("fastgb.binning.sparse_panels.COLUMNS_A_PANEL", 16)
    with_panels = Dataset(X, y > 0)
    entries = Dataset(matrix, y > 0)
    assert not plain.parts[-1].panels
    assert len(with_panels.parts[-1].panels) > 1
    assert entries.parts[0].codes is None
    expected = Booster(n_estimators=6, **settings).fit(plain)
    for dataset in (with_panels, entries):
        model = Booster(n_estimators=6, **settings).fit(dataset)
        assert_array_equal(model.predict_raw(matrix), expected.predict_raw(X))
        assert model.history_.equals(expected.history_)


@pytest.mark.parametrize("n_rows", [3000, 70_000])
def test_rounding_errors_give_one_model_dense_sparse_and_from_batches(n_rows):
    exact, y = thinning(n_rows, 30)
    exact = exact.round(1)
    shifts = np.random.default_rng(1).choice([0, 0.7, 100.1], exact.shape)
    X = np.where(exact == 0, 0, exact + shifts - shifts)
    X[::500] += 0.1 + 0.2 - 0.3  # dust, where there was a zero
    matrix = sparse.csr_array(X)

    def in_batches(table):
        return Dataset.from_batches(
            lambda: [(table[at : at + 9000], y[at : at + 9000]) for at in range(0, n_rows, 9000)]
        )

    expected = Booster(n_estimators=6).fit(Dataset(X, y)).predict(X)
    for dataset in Dataset(matrix, y), in_batches(X), in_batches(matrix):
        model = Booster(n_estimators=6).fit(dataset)
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(model.predict(exact), expected)


@pytest.mark.parametrize("train", [np.array, sparse.csr_array])
@pytest.mark.parametrize("valid", [np.array, sparse.csc_matrix])
def test_validation_rows_may_be_stored_either_way(train, valid):
    X, y = thinning(3000)
    model = Booster(n_estimators=5).fit(train(X[:2000]), y[:2000], eval_set=(valid(X[2000:]), y[2000:]))
    assert model.history_.iloc[-1, 0] == pytest.approx(np.mean((model.predict(X[2000:]) - y[2000:]) ** 2))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_streamed_table_is_coded_once_and_its_codes_go_with_it(form):
    X, y = thinning(3000)
    dataset = Dataset(form(X), y)
    table = Dataset.from_batches(lambda: [(form(X), y)]).read_as(dataset.schema)
    recoded = weakref.ref(storage.recode_numeric(dataset.parts[0], table, ThreadPool(1)))
    assert storage.recode_numeric(dataset.parts[0], table, ThreadPool(1)) is recoded()
    del table
    gc.collect()
    assert recoded() is None


def test_a_matrix_with_no_entries_gives_the_mean():
    empty = sparse.csr_array((4, 50))
    assert Booster(n_estimators=2).fit(empty, [0.5, 1, 2, 4.5]).predict(empty) == pytest.approx(2)


def test_memory_follows_the_entries():
    n_rows, n_columns, generator = 20_000, 200_000, np.random.default_rng(0)
    columns = generator.integers(1, n_columns, (n_rows, 3))
    columns[::40, 0] = 0
    matrix = sparse.csr_array((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 3)))
    y = columns[:, 0] == 0
    tracemalloc.start()
    dataset = Dataset(matrix, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a byte a cell would be 4 GB
    assert_array_equal(Booster(n_estimators=5, learning_rate=1).fit(dataset).predict(matrix), y)


def test_only_very_wide_tables_limit_the_bins_of_rare_values():
    assert bins_for_rare_values(np.array([1, 200]), 255, 10_000).tolist() == [255, 255]
    assert bins_for_rare_values(np.array([1, 200]), 255, 1_000_000).tolist() == [18, 255]
