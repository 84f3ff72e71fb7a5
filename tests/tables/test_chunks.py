"""Arrow columns whose chunks have dictionaries of their own."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastgb.tables import Schema, read_keys, read_labels


def chunk(cells, levels, ordered=False):
    indices = pa.array([levels.index(cell) if cell in levels else None for cell in cells], pa.int8())
    return pa.DictionaryArray.from_arrays(indices, pa.array(levels, pa.string()), ordered=ordered)


def decoded(column, rows=None):
    schema, table = Schema.infer({"x": column}, rows=rows)
    return np.array([None, *schema.column(0).levels])[table.column(0)].tolist()


@pytest.mark.parametrize("rows", [None, np.arange(0, 300, 2)], ids=["all", "some"])
@pytest.mark.parametrize("wrap", [lambda column: column, pd.arrays.ArrowExtensionArray], ids=["arrow", "pandas"])
def test_the_levels_may_outgrow_the_index_type(wrap, rows):
    names = [f"shop {number:03}" for number in range(300)]
    parts = [names[first : first + 100] for first in (0, 100, 200)]
    column = wrap(pa.chunked_array([chunk(part, part) for part in parts]))
    kept = np.arange(300) if rows is None else rows
    assert decoded(column, rows) == [names[row] for row in kept]
    assert read_labels(column, 300, rows).tolist() == [names[row] for row in kept]
    assert read_keys(column, 300, "groups", rows).tolist() == list(range(len(kept)))


CELLS = st.sampled_from([None, "a", "b", "c", "d"])


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(st.lists(CELLS), st.lists(CELLS))))
def test_chunks_read_as_arrow_decodes_them(parts):
    column = pa.chunked_array([*(chunk(cells, levels) for cells, levels in parts), chunk(["a"], ["a", None])])
    assert decoded(column) == column.to_pylist()


def test_the_chunk_that_lists_all_levels_gives_the_order():
    parts = [["low", "high"], [], ["low", "mid", "high"]]
    column = pa.chunked_array([chunk(part, part, ordered=True) for part in parts])
    assert Schema.infer({"x": column})[0].column(0).levels.tolist() == ["low", "mid", "high"]
    assert read_keys(column, 5, "time").tolist() == [0, 2, 0, 1, 2]


@pytest.mark.parametrize("other", [["high", "low"], ["low", "mid"]])
def test_orders_that_differ_are_refused_only_where_the_order_counts(other):
    column = pa.chunked_array([chunk(part, part, ordered=True) for part in (["low", "high"], other)])
    with pytest.raises(ValueError, match="'x' has ordered levels that differ"):
        Schema.infer({"x": column})
    with pytest.raises(ValueError, match="time has ordered levels that differ"):
        read_keys(column, 4, "time")
    schema, _ = Schema.infer({"x": ["high", "low", "mid"]})
    assert schema.read({"x": column}).column(0).tolist() == schema.read({"x": column.to_pylist()}).column(0).tolist()
    assert read_labels(column, 4).tolist() == column.to_pylist()
