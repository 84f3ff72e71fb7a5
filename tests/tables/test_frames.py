import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastgb.tables import Schema

NAN = np.nan


def frame(column):
    if isinstance(column, pl.Series):
        return column.to_frame("x")
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"x": column})
    return pd.DataFrame({"x": objects(column) if isinstance(column, list) else column})


def objects(values):
    return pd.Series(values, dtype=object)


def infer(column, listed=False, rows=None):
    schema, table = Schema.infer(frame(column), ["x"] if listed else None, rows)
    assert_array_equal(schema.read(frame(column), rows).column(0), table.column(0), strict=True)
    return schema.columns[0], table.column(0)


def serve(trained, served, listed=False):
    return Schema.infer(frame(trained), ["x"] if listed else None)[0].read(frame(served)).column(0)


def halves(values):
    """Two chunks, each with a dictionary of its own."""
    return pa.chunked_array([pa.array(part, pa.string()).dictionary_encode() for part in (values[:2], values[2:])])


TEXT = [
    objects,
    lambda v: pd.Series(v, dtype="string[python]"),
    lambda v: pd.Series(v, dtype="string[pyarrow]"),
    lambda v: pd.Series(v, dtype=pd.ArrowDtype(pa.string())),
    lambda v: pd.Categorical(v, ["unused", *sorted(set(v) - {None}, reverse=True)]),
    lambda v: pl.Series(v, dtype=pl.String),
    lambda v: pl.Series(v, dtype=pl.Categorical),
    lambda v: pa.array(v, pa.string()),
    lambda v: pa.array(v, pa.string_view()),
    lambda v: pa.array(v, pa.string()).dictionary_encode(null_encoding="encode"),
    lambda v: pl.Series(v, dtype=pl.Categorical).to_arrow(compat_level=pl.CompatLevel.newest()),
    halves,
]


@pytest.mark.parametrize("repeats", [1, 2100])  # short and long columns take different paths
@pytest.mark.parametrize("make", TEXT)
def test_text_is_matched_by_value_and_null_is_its_own_level(make, repeats):
    column, codes = infer(make(["z", None, "nan", "é", ""] * repeats))
    assert (column.kind, column.levels.tolist(), column.ordered) == ("category", ["", "nan", "z", "é"], False)
    assert_array_equal(codes, np.int32([3, 0, 2, 4, 1] * repeats), strict=True)
    for served, expected in (["c", "new", None], [2, -1, 0]), (["c"], [2]), ([None], [0]), ([], []):
        assert serve(["a", "c"], make(served * repeats)).tolist() == expected * repeats
    column, codes = infer(make(["junk", "b", "a"] * repeats), rows=np.flatnonzero([0, 1, 1] * repeats))
    assert (column.levels.tolist(), codes.tolist()) == (["a", "b"], [2, 1] * repeats)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.data(), st.sampled_from(TEXT), st.sampled_from(TEXT))
def test_codes_equal_a_plain_search(data, make_first, make_second):
    first, second = (data.draw(st.lists(st.none() | st.text("abé", max_size=2), min_size=1)) * 3 for _ in range(2))
    levels = [None, *sorted(set(first) - {None})]
    codes = {"": 0 if levels[1:] else -1} | {level: code for code, level in enumerate(levels)}  # blank may be null
    expected = [codes.get(value, -1) for value in second]
    assert serve(make_first(first), make_second(second), listed=True).tolist() == expected


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Series([3, None, 1], dtype=t) for t in ["Int8", "UInt64", "Float32", "float16", "int64[pyarrow]"]),
        *(pl.Series([3, None, 1]).cast(t) for t in [pl.Int8, pl.Int128, pl.Float32, pl.Decimal(9, 2)]),
        *(pa.array([3, None, 1], t) for t in [pa.uint8(), pa.float64(), pa.decimal128(9, 2)]),
        pd.arrays.SparseArray([3, NAN, 1]),
        pl.Series([3, NAN, 1], strict=False),
        [3, None, 1.0],
        [Decimal("3.00"), Decimal("NaN"), np.int8(1)],
        [3, pd.NA, "1"],
    ],
)
def test_numbers_of_every_dtype(column):
    column, values = infer(column)
    assert column.kind == "number"
    assert_array_equal(values, [3, NAN, 1])


@pytest.mark.parametrize("make", [objects, pd.array, pl.Series, pa.array])
def test_booleans_with_nulls(make):
    column, values = infer(make([True, None, False]))
    assert column.kind == "boolean"
    assert_array_equal(values, [1, NAN, 0])


def test_float_columns_are_not_copied():
    table = pd.DataFrame({"x": [1.5, 2.5], "c": ["a", "b"]})
    assert np.shares_memory(Schema.infer(table)[1].column(0), table["x"].to_numpy())


@pytest.mark.parametrize("make", [objects, pd.array, pl.Series, pa.array])
def test_large_identifiers_stay_exact(make):
    ids = [2**53 + 1, None, 2**53] * 10
    assert infer(make(ids), listed=True)[1].tolist() == [2, 0, 1] * 10
    assert serve(make(ids), make([2**53 + 2, 2**53 + 1]), listed=True).tolist() == [-1, 2]
    with pytest.raises(ValueError, match=r"'x'.*rounded"):
        serve(make(ids), np.array([2.0**53]), listed=True)


def test_columns_are_matched_by_name():
    schema, _ = Schema.infer(pd.DataFrame({"a b": [1.0], "a_b": [2.0]}))
    served = {"extra": [[1, 2]], "a_b": [4.0], "a b": [3.0]}
    for make in pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch:
        assert_array_equal(schema.read(make(served)).arrays, [[3], [4]])
    assert_array_equal(schema.read({"a_b": [4], "a b": [3]}).arrays, [[3], [4]])
    assert_array_equal(schema.read(pd.DataFrame([[0, 0, 4, 3]], columns=["z", "z", "a_b", "a b"])).arrays, [[3], [4]])
    with pytest.raises(ValueError, match=r"lacks.*'a_b'"):
        schema.read(pd.DataFrame({"a b": [1]}))
    for read in schema.read, Schema.infer:
        with pytest.raises(ValueError, match="named 'a b'"):
            read(pd.DataFrame([[1, 2, 3]], columns=["a b", "a b", "a_b"]))


def test_positions():
    schema, _ = Schema.infer(pd.DataFrame([[1, 2, 3]], columns=["a", "b", 0]), ["b", 0])
    assert schema.categorical == (1, 2)
    assert schema.position(np.int64(1)) == 1
    for key in "c", 3, -1, True, ["a"]:
        with pytest.raises(ValueError, match="no column"):
            schema.position(key)


def test_an_ordered_category_keeps_its_order():
    ordered = pd.Categorical(["high", "low", None], ["low", "mid", "high"], ordered=True)
    enum = pl.Series(["high", "low", None], dtype=pl.Enum(["low", "mid", "high"]))
    for cells in pd.Series(ordered), pa.array(ordered), enum, enum.to_arrow(), enum.to_pandas():
        assert serve(["high", "low"], cells).tolist() == [1, 2, 0]
        column, codes = infer(cells)
        assert (column.levels.tolist(), column.ordered, codes.tolist()) == (["low", "mid", "high"], True, [3, 1, 0])
    assert infer(pd.cut([15, 3], [2, 10, 20]))[0].levels.tolist() == ["(2, 10]", "(10, 20]"]


@pytest.mark.parametrize("trained", [[10, 20], [10.0, 20.0], ["10", "20"], ["10.0", "20.0"]])
@pytest.mark.parametrize("served", [[20, 30], [20.0, 30.0], ["20", "30"], ["20.0", "30.0"], pd.Categorical([20, 30])])
def test_levels_are_matched_across_types(trained, served):
    assert serve(trained, served, listed=True).tolist() == [2, -1]


def test_fractional_levels_are_matched_across_precisions():
    for first, second in ("f4", "f8"), ("f8", "f4"):
        assert serve(np.array([0.1, 0.2], first), np.array([0.2, 0.3], second), listed=True).tolist() == [2, -1]


@pytest.mark.parametrize(
    ("trained", "served"),
    [
        (["a", "b"], [0, 1]),
        (["07", "7"], [7]),
        (pd.Categorical([1, 2]), ["one"]),
        ([1.5], ["?"]),
        ([1.5], [dt.date(2020, 1, 1)]),
        ([dt.date(2020, 1, 1)], [1.5]),
        ([dt.timedelta(1)], ["1"]),
    ],
)
def test_another_type_at_prediction_is_an_error(trained, served):
    with pytest.raises(ValueError, match="Column 'x' held"):
        serve(trained, served)


def test_an_array_is_read_as_values_never_as_codes():
    schema, _ = Schema.infer(pd.DataFrame({"c": pd.Categorical([5, 1]), "t": ["a", "b"]}))
    assert_array_equal(schema.read(np.array([[5, "b"], [0, "a"]], object)).arrays, [[2, -1], [2, 1]])
    with pytest.raises(ValueError, match="'t'"):
        schema.read(np.array([[1.0, 0.0]]))


@pytest.mark.parametrize(
    "nulls", [[None], np.array([NAN]), pd.Series([pd.NaT]), pl.Series([None]), pa.nulls(1), pd.Categorical([None])]
)
@pytest.mark.parametrize("other", [["a"], [1.5], [True], [dt.date(2020, 1, 1)], [dt.timedelta(1)]])
def test_an_all_null_column_goes_with_any_type(nulls, other):
    assert_array_equal(serve(other, nulls), [0 if other == ["a"] else NAN])
    assert len(serve(nulls, other)) == 1


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.integers(-(2**42), 2**42))
def test_an_instant_is_one_number_in_every_unit_and_zone(milliseconds):
    base = pd.Series(np.array([milliseconds, "NaT"], "M8[ms]"))
    expected = infer(base)[1]
    assert_array_equal(np.round(expected * 1000), [milliseconds, NAN])
    zoned = base.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    forms = [base.astype("M8[ns]"), zoned, zoned.dt.as_unit("us"), zoned.astype(object), zoned.astype("category")]
    forms += [pl.from_pandas(zoned), pa.array(zoned), [zoned[0].to_pydatetime(), None], [zoned[0].isoformat(), None]]
    for form in forms:
        assert_array_equal(serve(base, form), expected)


@pytest.mark.parametrize("make", [objects, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("value", "kind", "seconds"),
    [
        (dt.date(1970, 1, 3), "date", 172800),
        ("1970-01-03", "date", 172800),
        (dt.datetime(1970, 1, 1, 0, 1), "datetime", 60),
        (dt.timedelta(seconds=-1.5), "duration", -1.5),
        (dt.time(1), "duration", 3600),
    ],
)
def test_times_become_seconds(make, value, kind, seconds):
    column, values = infer(make([value, None]))
    assert column.kind == kind
    assert_array_equal(values, np.array([seconds, NAN]), strict=True)


MANY = [str(i) for i in range(40)]


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["1", "2", "?"], "'?'"),
        ([1.5, 2, "n/a"], "'n/a'"),
        (["1", "2.5", "1,5"], "'1,5'"),
        (["1,5", "2,25"], "'2,25'"),
        (["1,200", "950"], "'1,200'"),
        (["$5", "$7.50"], "'$5'"),
        (["1.5", " "], "''"),
        ([*MANY, "twelve", "<5"], "'twelve'"),
        (["03/12/2024", "01/01/2025"], "'03/12/2024'"),
        (["2024-12-31", "?"], "'?'"),
        (["1.5", "\u22122.5"], "2.5'"),
        *(([form.format(i + 0.5) for i in range(101)], "0.5") for form in ("{} kg", "EUR {}", "({})")),
        (["red", "Red ", "blue"], "'Red'"),
    ],
)
def test_doubtful_text_is_an_error_unless_declared(cells, shown):
    with pytest.raises(ValueError, match=r"Column 'x'.*categorical_features") as error:
        infer(cells)
    assert shown in str(error.value)
    assert len(infer(cells, listed=True)[0].levels) == len(infer(pd.Categorical(cells))[0].levels) == len(cells)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["01234", "90210"], "category"),
        (["01234", "90210", "?"], "category"),
        (MANY, "category"),
        ([*MANY, "250.01", "V57", "E909", "?"], "category"),
        (["0", "1", "2", "3+"], "category"),
        (["1.6L", "2.0L", "2.4L"], "category"),
        ([f"A{i}.1" for i in range(200)], "category"),
        ([f"shop {i}" for i in range(200)], "category"),
        (["300", "Impala", "Taurus"], "category"),
        (["Manual"] + ["MANUAL"] * 200, "category"),
        (["1.5", " 2", "-3e2"], "number"),
    ],
)
def test_what_text_is_taken_for(cells, kind):
    assert infer(cells)[0].kind == kind


def test_many_whole_numbers_as_text_are_not_levels_silently():
    with pytest.warns(UserWarning, match=r"'x'.*500 levels"):
        infer([str(i) for i in range(500)])


def test_numbers_and_text_in_one_column_are_spelled_alike():
    assert infer([428, "428", "V57", 7.0, "E9"])[1].tolist() == [1, 1, 4, 2, 3]


def test_spacing_and_case_at_prediction():
    assert serve(["red", "ab", "AB"], [" Red", "AB", "Ab"], listed=True).tolist() == [3, 1, -1]


CLEAN = "size,colour\n1.5,red\n2.25,blue\n3,red\n"


@pytest.mark.parametrize(
    ("text", "options", "error"),
    [
        (CLEAN.replace("\n", "\n\n"), {}, None),
        (CLEAN.replace(",", " , "), {}, None),
        (CLEAN.upper(), {}, None),
        (CLEAN.replace(",", ";").replace(".", ","), {"sep": ";"}, "'size'"),
        (CLEAN.replace(",", ";"), {}, "'size;colour'"),
        (CLEAN.replace(",", "\t"), {}, r"'size\\tcolour'"),
        (CLEAN.replace("3,red", "3, RED"), {}, "'colour'"),
    ],
)
def test_untidy_files_read_the_same_or_name_the_column(text, options, error):
    table = pd.read_csv(io.StringIO(text), **options)
    if error:
        with pytest.raises(ValueError, match=error):
            Schema.infer(table)
    else:
        assert_array_equal(Schema.infer(table)[1].arrays, [[1.5, 2.25, 3], [2, 1, 2]])


def test_rows_left_out_decide_nothing():
    column, values = infer([1, "?", [1j], 2.5], rows=np.array([3, 0]))
    assert (column.kind, values.tolist()) == ("number", [2.5, 1])
    with pytest.raises(ValueError, match="0 sample"):
        infer([1], rows=np.array([], int))


@pytest.mark.parametrize("make", [objects, pl.Series, pa.array])
@pytest.mark.parametrize("cell", [[1, 2], (1, 2), {"a": 1}])
def test_nested_values_are_refused(make, cell):
    with pytest.raises(TypeError, match="Column 'x'"):
        infer(make([cell, cell]))


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="Collect"):
        Schema.infer(pl.LazyFrame({"x": [1]}))


def test_the_summary():
    summary = Schema.infer(pd.DataFrame({"a": [1, 1], "b": ["y", "x"]}))[0].to_frame()
    assert summary[["name", "kind", "n_levels"]].to_numpy().tolist() == [["a", "number", 0], ["b", "category", 2]]
    assert summary["levels"][1].tolist() == ["x", "y"]
