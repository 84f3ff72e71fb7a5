"""Rows are paired by position, unless pandas indexes show that to be wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastgb
from fastgb import Booster, Dataset, FastGBClassifier, FastGBRegressor
from fastgb.dask.shard import count_rows
from tests.support import make_table

values, labels = make_table(60, 2, "two classes")
X = pd.DataFrame(values, columns=["a", "b"])
y = pd.Series(labels)
ONES = pd.Series(np.ones(60))
ROWS = np.arange(60)
INDEXES = {
    "range": pd.RangeIndex(60),
    "text": pd.Index(ROWS.astype(str)),
    "repeats": pd.Index(ROWS // 7),
    "nulls": pd.Index(np.where(ROWS < 5, np.nan, ROWS)),
    "mixed": pd.Index([*range(59), "last"]),
    "times": pd.date_range("2024-01-01", periods=60, tz="UTC"),
    "intervals": pd.interval_range(0, 60),
    "categorical": pd.CategoricalIndex(ROWS % 9),
    "levels": pd.MultiIndex.from_arrays([ROWS // 7, np.where(ROWS % 2, "odd", None)]),
}


def small():
    return Booster(n_estimators=2)


def refused(name):
    return pytest.raises(ValueError, match=f"index of {name} holds .* another order.*to_numpy")


@pytest.mark.parametrize("kind", INDEXES)
def test_any_kind_of_index(kind):
    table, series = X.set_axis(INDEXES[kind]), y.set_axis(INDEXES[kind].copy(deep=True))
    assert_array_equal(Dataset(table, series).examples.labels, labels)
    with refused("y"):
        Dataset(table, series.iloc[::-1])


@pytest.mark.parametrize("kind", INDEXES)
def test_indexes_with_different_labels_are_paired_by_position(kind):
    for other in INDEXES.keys() - {kind}:
        data = Dataset(X.set_axis(INDEXES[kind]), y.set_axis(INDEXES[other][::-1]))
        assert_array_equal(data.examples.labels, labels)


def test_the_same_labels_in_other_numbers_are_no_reordering():
    Dataset(X[:3].set_axis([0, 0, 1]), y[:3].set_axis([1, 1, 0]))


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "groups", "time"])
@pytest.mark.parametrize("form", [pd.Series, pd.DataFrame])
def test_every_row_argument(name, form):
    rows = {"y": y, name: form(ONES.iloc[::-1])}
    with refused(name):
        small().fit(X, **rows)


@pytest.mark.parametrize(
    "use",
    [
        lambda y: small().fit(X, labels, eval_set=(X, y)),
        lambda y: small().fit(X, labels).evaluate(X, y),
        lambda y: small().fit(dict(X.items()), y),
        lambda y: fastgb.cross_validate(small(), X, y),
        lambda y: fastgb.random_search(small(), X, y, n_trials=1),
        lambda y: FastGBClassifier(n_estimators=2).fit(X, y),
        lambda y: FastGBClassifier(n_estimators=2).fit(X, labels).score(X, y),
        lambda y: FastGBRegressor(n_estimators=2).fit(X, labels).score(X, y),
        lambda y: Dataset.from_batches(lambda: [(X, labels), (X, y)]),
        lambda y: count_rows((X, y)),
    ],
)
def test_every_way_in(use):
    use(y)
    with refused("y"):
        use(y.iloc[::-1])


def test_an_offset_at_prediction():
    model = small().fit(X, y, offset=ONES)
    with refused("offset"):
        model.predict_proba(X, offset=ONES.iloc[::-1])


@pytest.mark.parametrize("table", [values, X.set_axis(ROWS + 100)], ids=["no index", "other labels"])
def test_series_must_agree_among_themselves(table):
    with refused("sample_weight"):
        Dataset(table, y, sample_weight=ONES.iloc[::-1])


def test_the_series_of_a_dict_must_agree():
    with refused(r"X\['b'\]"):
        small().fit(X, y).predict({"a": X.a, "b": X.b.sort_values()})


def test_a_report():
    with refused("y_pred"):
        fastgb.classification_report(y, y.sort_values())
