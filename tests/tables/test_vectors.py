import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastgb.tables import is_categorical, read_keys, read_labels, read_numbers

FORMS = [
    list,
    np.array,
    pd.Series,
    pd.Index,
    pd.array,
    pd.Categorical,
    pd.DataFrame,
    pl.Series,
    pl.DataFrame,
    pa.array,
    lambda v: pa.chunked_array([v]),
    lambda v: np.array(v, object)[:, None],
]


@pytest.mark.parametrize("make", FORMS)
@pytest.mark.parametrize(
    ("labels", "dtype"),
    [([3, 1, 3], "i8"), ([1.0, 0.5, 2.0], "f8"), ([True, False, True], "?"), (["2", "1", "2"], "O")],
)
def test_labels_come_as_given(make, labels, dtype):
    assert_array_equal(read_labels(make(labels), 3), np.array(labels, dtype), strict=True)
    assert is_categorical(make(labels)) == (make is pd.Categorical)


def test_narrow_labels_keep_their_dtype():
    assert read_labels(pd.Series([1, 2], dtype="Int8"), 2).dtype == np.int8


def test_other_libraries_categories_are_recognised():
    assert is_categorical(pl.Series(["a"], dtype=pl.Categorical))
    assert is_categorical(pl.Series(["a"], dtype=pl.Enum(["b", "a"])))
    assert is_categorical(pa.array(["a"]).dictionary_encode())
    assert is_categorical(pa.chunked_array([pa.array([1]).dictionary_encode()]))


@pytest.mark.parametrize("read", [read_labels, read_numbers, read_keys])
@pytest.mark.parametrize(
    "values", [[1, None, None], [1, np.nan, np.inf], pl.Series([1, None, None]), np.ma.masked_equal([1, 0, 0], 0)]
)
def test_missing_values_are_counted(read, values):
    name = () if read is read_labels else ("name",)
    with pytest.raises(ValueError, match="in 2 row"):
        read(values, 3, *name)
    assert len(read(values, 3, *name, rows=np.array([0]))) == 1


def test_junk_in_other_rows_does_not_decide_the_dtype():
    for junk in "junk", np.nan:
        assert_array_equal(read_labels([1, junk, 2], 3, np.array([0, 2])), np.array([1, 2]), strict=True)


@pytest.mark.parametrize(
    ("y", "message"),
    [([1], "1 values, but X has 2"), (np.ones((2, 2)), "1d array"), (1, "1d array"), (None, "is None")],
)
def test_labels_of_the_wrong_shape(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, 2)


def test_numbers():
    assert_array_equal(read_numbers([True, False], 2, "offset"), np.array([1.0, 0.0]), strict=True)
    with pytest.raises(TypeError, match=r"offset.*'a'"):
        read_numbers(["a"], 1, "offset")


@pytest.mark.parametrize(
    "keys",
    [
        [2**60 + 1, 2**60, 2**60 + 1],
        ["b", "a", "b"],
        [dt.date(2020, 1, 2), dt.date(2020, 1, 1), dt.date(2020, 1, 2)],
        np.array([2**60 + 1, 2**60, 2**60 + 1], "M8[ns]"),
        pd.Categorical(["b", "a", "b"], ["b", "c", "a"]),
        pd.Categorical(["Feb", "Jan", "Feb"], ["Jan", "Feb"], ordered=True),
        pl.Series(["Apr", "Jan", "Apr"], dtype=pl.Enum(["Jan", "Feb", "Mar", "Apr"])),
        pa.DictionaryArray.from_arrays([2, 0, 2], ["Jan", "Feb", "Apr"], ordered=True),
    ],
)
def test_keys_are_dense_ranks(keys):
    assert_array_equal(read_keys(keys, 3, "time"), np.int64([1, 0, 1]), strict=True)
