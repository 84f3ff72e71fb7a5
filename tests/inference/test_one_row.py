import datetime as dt
import functools
import pickle
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from fastgb import Booster, FastGBClassifier, FastGBRegressor
from fastgb.errors import NotFittedError
from fastgb.tables import Schema
from fastgb.tables.one_row import RowReader
from tests.mixed import LEVELS, LOSSES, answers, labels_for, make_frame
from tests.paired import fit_with_pairs
from tests.support import make_table, run_python


@functools.cache
def on_frame(task="three classes"):
    frame, signal = make_frame(1500)
    return Booster(n_estimators=20, **LOSSES[task], **LEVELS).fit(frame, **labels_for(task, signal))


@functools.cache
def on_array():
    return Booster(n_estimators=150, max_leaves=20).fit(*make_table(500, missing=0.1))


@pytest.mark.parametrize("task", LOSSES)
def test_every_form_of_a_raw_row_has_the_bits_of_the_batch(task):
    model, (frame, _) = on_frame(task), make_frame(30, seed=1)
    frame.loc[::4, "city"], frame.loc[1::5, "x"], frame.loc[2::7, "when"] = "Atlantis", np.nan, pd.NaT
    for number, (row, expected) in enumerate(zip(frame.to_dict("records"), answers(model, frame), strict=True)):
        shuffled = {"extra": [1, 2]} | dict(reversed(row.items()))
        cells, table = list(row.values()), frame[number : number + 1]
        for form in (row, shuffled, cells, tuple(cells), np.array(cells), frame.iloc[number], table):
            assert_array_equal(model.predict_one(form), expected, strict=True)


def test_a_value_is_a_float_and_probabilities_are_the_callers_own():
    assert type(on_array().predict_one(np.zeros(5))) is float
    rows = make_frame(2)[0].to_dict("records")
    first = on_frame().predict_one(rows[0])
    kept = first.copy()
    assert (on_frame().predict_one(rows[1]) != kept).any()
    assert_array_equal(first, kept)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "g", "i8", "u1", "?", "O", "U30"])
def test_arrays_of_any_dtype_and_stride(dtype):
    X = np.asfortranarray(abs(3 * make_table(20, seed=1)[0]).astype(dtype))
    assert_array_equal([on_array().predict_one(row) for row in X], on_array().predict(X))


def test_masked_sparse_and_structured_rows():
    model, X = on_array(), make_table(12, seed=1)[0]
    masked, sparse = np.ma.masked_less(X, 0), csr_array(X * (X > 0))
    records = np.rec.fromarrays(X.T)
    for table, rows in ((masked, masked), (sparse, [sparse[[i]] for i in range(12)]), (records, records)):
        assert_array_equal([model.predict_one(row) for row in rows], model.predict(table))
    assert model.predict_one(pl.Series(X[0])) == model.predict_one(dict(enumerate(X[0]))) == model.predict(X)[0]


NOON = dt.datetime(2024, 3, 10, 12, 0, 0, 123457)
TRAINED = {
    "number": [0.5, 1.5],
    "boolean": [True, False],
    "datetime": [NOON, NOON.replace(year=1950)],
    "date": [NOON.date(), dt.date(1950, 1, 1)],
    "duration": [dt.timedelta(1), dt.timedelta(-2, 5)],
    "text": ["red", "nan"],
    "digits": ["10", "01"],
    "integers": pd.Categorical([10, 1]),
    "identifiers": pd.Categorical([2**53, 2**53 + 1]),
    "fractions": pd.Categorical([0.1, 10.0]),
    "truths": pd.Categorical([True, False]),
    "days": pd.Categorical(pd.to_datetime(["2024-03-10", "2024-03-11"])),
    "nothing": [None, None],
    "no levels": pd.Categorical([None, None]),
}
CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, np.float32("nan"), np.inf, True, np.False_, 0, 1, 10, 11, 10.0, 10.5, 0.1),
    *(np.float32(0.1), np.float64(10), np.int8(10), np.int64(10), 2**53 + 1, 2.0**53, 2**64 + 1, Decimal("10.0")),
    *(
        "10",
        "10.0",
        " 10",
        "1",
        "true",
        "red",
        "Red ",
        np.str_("red"),
        b"red",
        "nan",
        "",
        "blue",
        "2024-03-10T12:00+01:00",
    ),
    *(NOON, NOON.replace(year=1901), NOON.replace(tzinfo=ZoneInfo("America/New_York")), NOON.date(), NOON.time()),
    *(pd.Timestamp(NOON, tz="Asia/Tokyo"), pd.Timestamp(-1234567891), np.datetime64("2024-03-10")),
    *(dt.timedelta(-1, 7, 13), pd.Timedelta(15), 1j, [1, 2], {"a": 1}, object()),
]


def outcome(read):
    try:
        return repr(float(read()))
    except (ValueError, TypeError) as error:
        return type(error), str(error)


@pytest.mark.parametrize("kind", TRAINED)
def test_any_cell_is_read_or_refused_as_in_a_batch(kind):
    schema = Schema.infer(pd.DataFrame({"a": TRAINED[kind], "b": 0.0}))[0]
    reader, out = RowReader(schema), np.empty(2)
    for cell in CELLS:
        table = {"a": np.fromiter([cell], object), "b": [0]}
        expected = outcome(lambda table=table: schema.read(table).column(0)[0])
        assert outcome(lambda cell=cell: reader.read({"a": cell, "b": 0}, out) or out[0]) == expected, cell


def test_a_wrong_row_is_named_and_spoils_no_later_answer():
    model, row = on_frame(), make_frame(1)[0].to_dict("records")[0]
    expected, partial = model.predict_one(row), {name: cell for name, cell in row.items() if name != "city"}
    for wrong, error, message in (
        (partial, ValueError, "lacks 1 column.*'city'"),
        (defaultdict(str, partial), ValueError, "lacks 1 column.*'city'"),
        (pd.Series([*row.values(), 1], [*row, "x"]), ValueError, "More than one column is named 'x'"),
        (list(partial.values()), ValueError, "X has 5 features, but fastgb is expecting 6"),
        (np.zeros(6), ValueError, "Column 'city' held text"),
        (row | {"x": "abc"}, ValueError, "Column 'x' held number"),
        (make_frame(2)[0], ValueError, "takes one row, but was given 2"),
        ("city", TypeError, "A row must be"),
        (None, TypeError, "A row must be"),
    ):
        with pytest.raises(error, match=message):
            model.predict_one(wrong)
    assert_array_equal(model.predict_one(row), expected)
    with pytest.raises(ValueError, match="X has 1 features"):
        on_array().predict_one(np.zeros(1))
    with pytest.raises(NotFittedError):
        Booster().predict_one([1])


def test_the_offset():
    (X, y), offset = make_table(300), np.linspace(-1, 1, 300)
    model = Booster(loss="poisson", n_estimators=5).fit(X, np.exp(y / 5), offset=offset)
    expected = model.predict(X, offset=offset)
    assert_array_equal([model.predict_one(X[i], offset=offset[i]) for i in range(300)], expected)
    assert_array_equal(model.predict(X[:3], offset=offset[:3]), expected[:3])
    assert model.predict_one(X[0], offset=-1) == model.predict_one(X[0], offset=[-1.0]) == expected[0]
    for wrong, message in ((None, "need their offset"), (np.nan, "NaN or infinite"), ("1", "numbers"), ([1, 2], "2 v")):
        with pytest.raises((ValueError, TypeError), match=message):
            model.predict_one(X[0], offset=wrong)
    with pytest.raises(ValueError, match="fitted without one"):
        on_array().predict_one(X[0], offset=0.0)


def test_the_estimators():
    X, y = make_table(300)
    regressor, classifier = FastGBRegressor(n_estimators=5).fit(X, y), FastGBClassifier(n_estimators=5).fit(X, y > 0)
    assert regressor.predict_one(X[7]) == regressor.predict(X)[7]
    assert_array_equal(classifier.predict_one(X[7]), classifier.predict_proba(X)[7])


def test_threads_share_a_model_from_its_first_call():
    X = make_table(600, seed=1)[0]
    expected, model = on_array().predict(X), pickle.loads(pickle.dumps(on_array()))

    def serve(first):
        rows = X[first::6]
        return [model.predict_one(row) for row in rows], np.concatenate([*map(model.predict, np.split(rows, 10))])

    with ThreadPoolExecutor(6) as pool:
        for first, (single, batched) in enumerate(pool.map(serve, range(6))):
            assert_array_equal(single, expected[first::6])
            assert_array_equal(batched, expected[first::6])


def test_no_thread_is_started(monkeypatch):
    model = pickle.loads(pickle.dumps(on_array()))
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    assert np.isfinite(model.predict_one(np.zeros(5)))


def test_forked_workers_answer_alike():
    run_python("""
        import multiprocessing
        from fastgb import Booster
        from tests.support import make_table

        X, y = make_table(200)
        model = Booster(n_estimators=5).fit(X, y)

        def serve(row):
            return model.predict_one(row)

        expected = list(map(serve, X))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(serve, X, 1) == expected
    """)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pairs_of_columns_in_every_form(dtype):
    generator = np.random.default_rng(0)
    odd = generator.choice([0, 0, -0.0, np.nan, np.inf, -np.inf], (4500, 2))
    X = np.where(generator.random(odd.shape) < 0.2, odd, generator.normal(size=odd.shape)).astype(dtype)
    model, expected = fit_with_pairs(X)
    for form in (np.asarray, csr_array, pd.DataFrame):
        for n_rows in (3, 300, 4500):
            assert_array_equal(model.predict(form(X[:n_rows])), expected[:n_rows])
    assert_array_equal([model.predict_one(row) for row in X], expected)
