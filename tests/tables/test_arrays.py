import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastgb
from fastgb.tables import Matrix, Schema, Sparse, count_rows

X = np.arange(12.0).reshape(4, 3)


def dense(table):
    return np.column_stack([table.column(j) for j in range(table.n_columns)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_of_any_layout_are_not_copied(dtype, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for array in mapped, np.asfortranarray(mapped), np.array(mapped)[::-2, ::2]:
        schema, table = Schema.infer(array)
        for values in table.values, schema.read(array).values:
            assert type(values) is np.ndarray
            assert np.shares_memory(values, array)
            assert_array_equal(values, array)


@pytest.mark.parametrize(
    ("given", "read"),
    [("?", "f4"), ("i1", "f4"), ("u2", "f4"), ("f2", "f4"), (">f4", "f4"), ("i4", "f8"), (">i8", "f8"), ("g", "f8")],
)
def test_other_dtypes_become_the_narrowest_exact_float(given, read):
    values = Schema.infer(X.astype(given))[1].values
    assert values.dtype == read
    assert_array_equal(values, X.astype(given))


@pytest.mark.parametrize("cells_at_once", [1, 7, 20])
def test_large_arrays_are_converted_in_parts(monkeypatch, cells_at_once):
    monkeypatch.setattr("fastgb.tables.table._CELLS_AT_ONCE", cells_at_once)
    X = np.arange(33).reshape(11, 3)
    assert_array_equal(Schema.infer(X)[1].values, X.astype(float), strict=True)


def test_unaligned_arrays_are_aligned():
    array = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    assert Schema.infer(array)[1].values.flags.aligned


def test_masked_cells_are_missing():
    masked = np.ma.masked_equal(X.astype(int), 3)
    assert_array_equal(Schema.infer(masked)[1].values, np.where(X == 3, np.nan, X))
    assert Schema.infer(masked, [0])[1].column(0).tolist() == [1, 0, 2, 3]


def test_lists_keep_each_cells_type():
    assert isinstance(Schema.infer(X.tolist())[1], Matrix)
    schema, table = Schema.infer([[1, "b", 2**53 + 1], [None, "a", 2**53]], [2])
    assert [column.kind for column in schema.columns] == ["number", "category", "category"]
    assert_array_equal(dense(table), [[1, 2, 2], [np.nan, 1, 1]])
    schema, _ = Schema.infer([[0.5, 2**53 + 1], [0.5, 2**53]], [1])
    assert schema.read([[0.5, 2**53 + 1]]).column(1).tolist() == [2]


def test_text_and_structured_arrays():
    schema, table = Schema.infer(np.array([["1.5", "b"], ["2", "a"]]))
    assert_array_equal(dense(table), [[1.5, 2], [2, 1]])
    schema, table = Schema.infer(np.array([(1.5, b"b"), (2, b"a")], [("x", "f8"), ("c", "S1")]))
    assert schema.names == ("x", "c")
    assert schema.columns[1].levels.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X + 1j, "Complex data not supported"),
        (np.array([[1j, "a"]], object), "Complex data not supported"),
        (X[0], "Reshape your data"),
        (X[None], "Reshape your data"),
        ([[1, 2], [3]], "rows of equal length"),
        (np.empty((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required"),
        (np.empty((0, 3)), r"0 sample\(s\)"),
        (np.array([[{"a": 1}, 1]], object), "Column 0 .*argument must be .* string.* number"),
        ("train.csv", "not str"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Schema.infer(data)


def test_the_column_count_must_match():
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 3 features as input"):
        Schema.infer(X)[0].read(X[:, :2])


@pytest.mark.parametrize("make", [np.array, sparse.csr_array, lambda x: dict(enumerate(x.T))])
@pytest.mark.parametrize("rows", [np.array([3, 0]), slice(1, 3)])
def test_take_and_rows(make, rows):
    schema, table = Schema.infer(make(X))
    part = table.take(rows)
    assert type(part) is type(table)
    assert (part.n_rows, part.n_columns, count_rows(make(X))) == (2, 3, 4)
    assert_array_equal(dense(part), X[rows])
    assert_array_equal(dense(schema.read(make(X), np.arange(4)[rows])), X[rows])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("make", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_equals_dense(make, form):
    schema, table = Schema.infer(make(X.astype(int)).asformat(form))
    assert isinstance(table, Sparse)
    assert (table.matrix.format, table.matrix.dtype) == ("csr", np.float64)
    assert schema == Schema.infer(X)[0]
    assert_array_equal(dense(table), X)


def test_sparse_is_made_canonical_without_changing_the_users():
    given = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    matrix = Schema.infer(given)[1].matrix
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 2], [2, 5])
    assert (given.indices.tolist(), given.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int16, np.int64, np.float32])
@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_duplicate_entries_add_up_without_overflow_and_booleans_stay_booleans(form, dtype):
    generator = np.random.default_rng(0)
    values = generator.integers(0, 120, 60).astype(dtype)
    places = generator.integers(0, 4, 60)
    if form == "coo":
        given = sparse.coo_array((values.copy(), (np.arange(60) // 15, places)))
    else:
        given = getattr(sparse, f"{form}_array")((values.copy(), places, np.arange(0, 61, 15)))
    expected = np.zeros((4, 4), bool if dtype is bool else float)
    np.add.at(expected.T if form == "csc" else expected, (np.arange(60) // 15, places), values)
    schema, table = Schema.infer(given)
    assert_array_equal(dense(table), expected)
    assert_array_equal(dense(schema.read(given, np.array([1, 3]))), expected[[1, 3]])
    assert_array_equal(given.data, values)


def test_a_wide_sparse_table_is_cheap():
    wide = sparse.eye_array(100, 1_000_000, format="csr")
    tracemalloc.start()
    Schema.from_parts(*Schema.infer(wide)[0].to_parts()).read(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_sparse_has_no_categories():
    with pytest.raises(TypeError, match="sparse"):
        Schema.infer(sparse.csr_array(X), [0])


def test_plain_arrays_import_no_other_library():
    code = """if True:
        import sys, numpy as np
        from fastgb.tables import *
        X = np.arange(200.0).reshape(100, 2)
        for listed in None, [0]:
            Schema.infer(X, listed)[0].read(X.tolist())
        read_labels([1, 2], 2), read_keys(X[:, 0], 100, "time"), is_categorical(X[:, 0])
        assert not {"pandas", "narwhals", "scipy.sparse"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(fastgb.__file__).parents[1])
