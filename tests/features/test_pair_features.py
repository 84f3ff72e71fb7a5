from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fastgb.features.derived import Derived, Feature
from fastgb.tables import Columns, Schema

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("kind", "factor", "expected"),
    [
        ("sum", -2.0, [2, 1, 1, NAN, NAN, -INF]),
        ("product", 1.0, [12, 0, 0, NAN, INF, INF]),
        ("ratio", 1.0, [3, NAN, NAN, NAN, NAN, 0]),
    ],
)
def test_a_pair_is_missing_where_it_is_undefined(kind, factor, expected):
    table = Columns([np.array([6, 1, 1, NAN, INF, 1], np.float32), np.array([2, 0, -0.0, 1, INF, INF], np.float32)])
    values = Feature(kind, 0, 1, np.array([factor])).column(table, {})
    assert values.dtype == np.float64
    np.testing.assert_array_equal(values, expected)


def test_a_pair_names_two_numeric_columns_and_a_factor():
    schema, table = Schema.infer(pd.DataFrame({"a": [1.0, 2], "text": ["x", "y"], "b": [3.0, 4]}), None, None)
    pair = Feature("ratio", 2, 0, np.ones(1))
    derived = Derived(3, (), (pair,))
    derived.check(schema)
    assert derived.followed_by(derived).keep([1]).columns_behind(3) == (2, 0)
    assert derived.levels(table) == {}
    for fault in ({"detail": 1}, {"detail": 2}, {"source": 3}, {"source": -1}, {"values": np.array([NAN])}):
        with pytest.raises(ValueError, match="a pair"):
            Derived(3, (), (replace(pair, **fault),)).check(schema)
