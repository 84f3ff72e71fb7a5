"""Dates that come as text."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastgb import Booster, Dataset
from fastgb.tables import Schema, read_times

INSTANTS = pd.Series(pd.date_range("2023-11-01", periods=400, freq="1447min"))
DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y"]
DAYS += ["%b %d, %Y", "%B %d %Y", "%d %B %Y", "%d-%b-%y", " %d/%b/%Y", "%y-%b-%d", "%d%b%Y", "%d. %m. %Y"]
DAYS += ["%a, %d %b %Y", "%A, %B %d, %Y", "%Y-%b-%d", "%b. %d, %Y", "%b-%d-%y", "%dth of %B %Y"]


def read(texts):
    return Schema.infer({"x": list(texts)})[1].column(0)


def seconds(instants):
    return Schema.infer({"x": pd.Series(instants)})[1].column(0)


@pytest.mark.parametrize("day", DAYS)
@pytest.mark.parametrize(
    "clock", ["", " %H:%M", " %I:%M:%S %p", ", %I:%M %p", " %I:%M%p", " %H:%M:%S.%f", " %H:%M:%S UTC"]
)
def test_a_spelling_with_one_reading_gives_the_dates(day, clock):
    texts = INSTANTS.dt.strftime(day + clock)
    schema, table = Schema.infer({"x": texts})
    assert schema.column(0).kind == ("datetime" if clock else "date")
    assert_array_equal(table.column(0), seconds(INSTANTS if clock else INSTANTS.dt.normalize()))
    assert_array_equal(schema.read({"x": texts[:3]}).column(0), table.column(0)[:3])


def test_spellings_may_be_mixed_if_they_keep_one_order():
    texts = [
        "31 Dec 2024",
        "01-JAN-2025",
        "March 3, 2025",
        "2025-04-05",
        "6/5/2025 3:04 pm",
        "13/5/2025 01:00+02:00",
        None,
    ]
    iso = ["2024-12-31", "2025-01-01", "2025-03-03", "2025-04-05", "2025-05-06 15:04", "2025-05-12 23:00", None]
    assert_array_equal(read(texts), read(iso))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.dates(dt.date(1945, 1, 1), dt.date(2035, 1, 1)), min_size=1), st.sampled_from(DAYS))
def test_dates_are_never_misread(dates, spelling):
    try:
        schema, table = Schema.infer({"x": [each.strftime(spelling) for each in dates]})
    except ValueError as error:
        schema, table = None, str(error)
    if schema is None:
        assert "'x' should hold dates" in table
    elif schema.column(0).kind == "category":
        assert spelling == "%d.%m.%y"  # which a code may have too
    else:
        assert_array_equal(table.column(0), seconds(dates))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "12/11/2024"], "could be day first or month first"),
        (["13/02/24", "14/02/24"], "could be day first or year first"),
        (["13/02/2024", "02/13/2024"], "no one order"),
        (["13/02/2024", "31/02/2024"], "'31/02/2024' is no date"),
        ([*INSTANTS.dt.strftime("%d/%m/%y"), "31/02/24"], "'31/02/24' is no date"),
        (["13/02/55", "13/02/85"], "'13/02/55'.*century"),
        (["13/02/2024 10:00 EST"], "time zone"),
        ([*INSTANTS.dt.strftime("%d-%m-%y"), "n/a"], "'n/a' is no date"),
        (["02-Jan-24", "03-Jan-24"], "could be year last or year first"),
        (["25/06/35", "13/06/75", "30/01/99"], "century"),
        (["13/02/2024", "n/a"], "'n/a' is no date"),
    ],
)
def test_doubt_is_an_error_that_names_its_cause(texts, message):
    with pytest.raises(ValueError, match=f"'x' should hold dates.*{message}"):
        read(texts)


@pytest.mark.parametrize(
    "codes",
    [
        ["20-45-67", "10-11-12"],
        ["1.2.3", "1.2.4"],
        ["10.13.06", "10.14.06"],
        ["market 1 20"],
        [""],
        ["Jan", "Feb"],
        ["10:30"],
    ],
)
def test_codes_are_no_dates(codes):
    assert Schema.infer({"x": codes})[0].column(0).kind == "category"


def test_a_model_keeps_the_order_of_its_training_dates(tmp_path):
    y = np.arange(400) + 0.5
    clean = Booster(n_estimators=10).fit({"x": INSTANTS.dt.normalize()}, y)
    texts = INSTANTS.dt.strftime("%d/%m/%Y")
    batches = [({"x": texts[first : first + 10]}, y[first : first + 10]) for first in range(0, 400, 10)]
    model = Booster(n_estimators=10).fit({"x": texts}, y)
    model.save(tmp_path / "model")
    streamed = Booster(n_estimators=10).fit(Dataset.from_batches(lambda: batches))
    expected = clean.predict_one({"x": dt.date(2024, 2, 9)})
    for each in model, streamed, Booster.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert each.predict_one({"x": "09/02/2024"}) == each.predict_one({"x": "2024-02-09"}) == expected
        with pytest.raises(ValueError, match="'02/13/2024' is no date with the day first"):
            each.predict({"x": ["02/13/2024"]})
    assert clean.predict_one({"x": "9 Feb 2024"}) == expected
    with pytest.raises(ValueError, match="day first or month first"):
        clean.predict_one({"x": "09/02/2024"})


@pytest.mark.parametrize("make", [list, pd.Categorical])
@pytest.mark.parametrize(
    "rising",
    [
        ["31/12/2023", "02/01/2024", "01/02/2024"],
        ["Jan 5, 2024", "Feb 1, 2024", "Apr 1, 2024"],
        ["2024-01-01T10:00+02:00", "2024-01-01T09:00Z", "2024-01-02"],
        ["9", "10", "11.5"],
        ["month_01", "month_02", "month_10"],
        ["2024-01-01 09:00 EST", "2024-01-01 10:00 EST", "2024-01-02 08:00 EST"],
        ["2023-Q4", " 2024-Q1", "2024-Q2"],
    ],
)
def test_text_as_time_is_ranked_by_what_it_means(make, rising):
    assert read_times(make([*rising[::-1], rising[0]]), 4).tolist() == [2, 1, 0, 0]


@pytest.mark.parametrize(
    "texts", [["Jan", "Apr"], ["Jan-24", "Apr-24"], ["week 9", "week 10"], ["12/23", "01/24"], ["early", "mid"]]
)
def test_text_whose_order_misleads_is_no_time(texts):
    with pytest.raises(ValueError, match="alphabetical order"):
        read_times(texts, 2)


@pytest.mark.parametrize(
    "text", ["Tue Jan  2 10:00:00 2024", "02/Jan/2024:10:00:00 +0000", "2nd Jan 2024 at 12:00:00 UTC+02:00"]
)
def test_the_spellings_of_logs(text):
    assert_array_equal(read([text, " "]), seconds([dt.datetime(2024, 1, 2, 10), None]))


def test_a_continued_fit_reads_text_as_the_earlier_one_did():
    y, texts = np.arange(400) + 0.5, INSTANTS.dt.strftime("%d/%m/%Y")
    days = INSTANTS.dt.normalize()
    spelled, clean = (Booster(n_estimators=5).fit({"x": each}, y) for each in (texts, days))
    expected = Booster(n_estimators=5).fit({"x": days[:12]}, -y[:12], init_model=clean).predict({"x": days})
    model = Booster(n_estimators=5).fit({"x": texts[:12]}, -y[:12], init_model=spelled)
    assert_array_equal(model.predict({"x": texts}), expected)
    model = Booster(n_estimators=5).fit({"x": texts}, y, init_model=clean)
    assert_array_equal(model.predict({"x": texts[:2]}), model.predict({"x": days[:2]}))
    listed = Booster(n_estimators=5, categorical_features=["x"]).fit({"x": texts[:12]}, y[:12])
    assert Booster(n_estimators=5).fit({"x": texts[:12]}, y[:12], init_model=listed).schema_["kind"][0] == "category"
