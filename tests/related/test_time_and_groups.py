import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.model_selection import KFold

from fastgb import Booster, Dataset, cross_validate
from fastgb.encoding.level_learner import LevelLearner
from fastgb.encoding.target_statistics import LevelSource
from fastgb.params import Params
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.selection.folds import Folds
from tests.mixed import copies, splits_of, text
from tests.support import assert_same_model, stages_of

STOPPED = {"n_estimators": 30, "early_stopping_rounds": 3, "max_depth": 3}


def make_days(n_rows=1500):
    """Each day has a level of its own, which a random holdout would reward learning."""
    generator = np.random.default_rng(0)
    day = np.arange(n_rows) // 10
    X = pd.DataFrame({"when": np.datetime64("2026-01-01", "s") + day * 86400, "x": generator.normal(size=n_rows)})
    X["shop"] = text(generator.integers(30, size=n_rows))
    return X, generator.normal(size=day.max() + 1)[day] + X.x.to_numpy()


def with_late_rows(X):
    return X.assign(when=X.when - pd.to_timedelta((np.arange(len(X)) % 397 == 5) * 3, "D"))


ORDERS = {
    "rising": lambda X: X,
    "falling": lambda X: X[::-1],
    "appended": lambda X: pd.concat([X[700:], X[:700]]),
    "by shop": lambda X: X.sort_values(["shop", "when"]),
    "late rows": with_late_rows,
    "text": lambda X: X.assign(when=X.when.dt.strftime("%Y-%m-%d")),
    "levels": lambda X: X.assign(when=X.when.astype("category")),
    "beside a coarser date": lambda X: X.assign(month=X.when.dt.to_period("M").dt.start_time).iloc[:, ::-1],
}


@pytest.mark.parametrize("order", ORDERS)
def test_rows_in_the_order_of_a_date_are_fitted_as_with_time(order):
    X, y = make_days()
    X = ORDERS[order](X)
    y = y[X.index]
    assert_same_model(Booster(**STOPPED).fit(X, y), Booster(**STOPPED).fit(X, y, time=X.when), X)


def test_the_order_is_seen_in_polars_and_in_batches():
    X, y = make_days()
    expected = Booster(**STOPPED).fit(X, y, time=X.when)
    batches = Dataset.from_batches(lambda: [(X[:333], y[:333]), (X[333:], y[333:])])
    for dataset in batches, Dataset(pl.from_pandas(X), y):
        assert_same_model(Booster(**STOPPED).fit(dataset), expected, X)


def test_a_missing_date_is_never_held_out():
    X, y = make_days()
    X.loc[::7, "when"] = pd.NaT
    held = Dataset(X, y).turns.hold_out(np.arange(len(y)), None, 0.1, 0).rows
    assert_array_equal(held, np.flatnonzero(X.when >= X.when[held].min()))


@pytest.mark.parametrize("n_rows", [12, 100, 1500])
def test_shuffled_or_constant_dates_are_no_order(n_rows):
    X, y = make_days()
    for seed in range(5):
        assert Dataset(X.sample(n_rows, random_state=seed), y[:n_rows]).clues.date_order is None
    assert Dataset(X[:n_rows].assign(when=X.when[0]), y[:n_rows]).clues.date_order is None


def test_a_date_that_few_rows_have_or_that_most_rows_share_is_no_order():
    X, y = make_days()
    assert Dataset(X.assign(when=X.when.where(X.index % 50 == 0)), y).clues.date_order is None
    assert Dataset(X.assign(when=X.when.clip(X.when[1400])), y).clues.date_order is None


def test_a_shuffled_splitter_turns_the_order_off():
    (X, y), cv = make_days(), KFold(2, shuffle=True, random_state=0)
    plain, told = (cross_validate(Booster(**STOPPED), X, y, cv=cv, time=time).out_of_fold for time in (None, False))
    assert_array_equal(plain, told)


def test_the_order_is_reported_and_can_be_turned_off(capsys, tmp_path):
    X, y = make_days()
    X = X.rename(columns={"when": "<day>"})
    model = Booster(**STOPPED, verbose=True).fit(X, y)
    assert "order of the dates in '<day>'" in capsys.readouterr().err
    for each in model, *copies(model, tmp_path):
        assert "&lt;day&gt;&#x27;, which serve as their time" in each._repr_html_()
    off = Booster(**STOPPED).fit(X, y, time=False)
    assert "order of the dates" not in off._repr_html_()
    assert not np.array_equal(off.predict(X), model.predict(X))
    assert_same_model(Booster(**STOPPED).fit(Dataset(X, y), time=False), off, X)
    with pytest.raises(ValueError, match="time is False"):
        Booster().fit(Dataset(X, y, time=X["<day>"]), time=False)


def test_folds_follow_the_order_of_a_date():
    (X, y), model = make_days(), Booster(n_estimators=2)
    assert_array_equal(cross_validate(model, X, y).out_of_fold, cross_validate(model, X, y, time=X.when).out_of_fold)
    assert np.isfinite(cross_validate(model, X, y, time=False).out_of_fold).all()
    assert len(cross_validate(model, X[:40], y[:40]).scores) == 3  # of four dates


@pytest.mark.parametrize("kinds", [["time"], ["groups"], ["time", "groups"]], ids=str)
def test_counts_equal_a_row_by_row_reference(kinds):
    generator = np.random.default_rng(0)
    levels, time, groups = generator.integers([[9], [14], [25]], size=(3, 200), dtype=np.int32)
    given = {name: values for name, values in {"time": time, "groups": groups}.items() if name in kinds}
    learner = LevelLearner(Dataset(levels[:, None], time, **given).turns, None, [], None, 0, ThreadPool(1))
    ((by_row, by_level),), stages = learner.counts([LevelSource(levels, 9)]), stages_of(learner.order)
    is_earlier = stages < stages[:, None]
    is_seen = is_earlier & (levels == levels[:, None]) & ((groups != groups[:, None]) | ("groups" not in kinds))
    assert_allclose(by_row, 200 * is_seen.sum(axis=1) / np.maximum(is_earlier.sum(axis=1), 1))
    assert_array_equal(by_level, np.bincount(levels, minlength=10))


def test_a_customers_last_month_is_not_given_away():
    generator = np.random.default_rng(0)
    first, length = generator.integers(20, size=1500), generator.geometric(0.15, 1500)
    customer = np.arange(1500).repeat(length)
    age = np.arange(len(customer)) - (np.cumsum(length) - length)[customer]
    X = pd.DataFrame({"customer": text(customer), "age": age})
    month, left = first[customer] + age, age == length[customer] - 1
    model = Booster(n_estimators=40).fit(X[month < 18], left[month < 18], time=month[month < 18])
    assert model.predict_proba(X[month == 18])[:, 1].mean() == pytest.approx(0.15, abs=0.05)


def make_visits(n_patients, n_visits):
    generator = np.random.default_rng(0)
    patient = np.arange(n_patients).repeat(n_visits)
    X = pd.DataFrame({"x": generator.normal(size=len(patient))})
    return X, generator.random(len(X)) < expit(X.x + 3 * generator.normal(size=n_patients)[patient]), patient


NAMES = {
    "text": text,
    "nested": lambda patient: text(2 * patient + np.arange(len(patient)) % 2),
    "number": lambda patient: 1000 + 17 * patient,
}


@pytest.mark.parametrize("shape", [(11, 60), (150, 6)])
@pytest.mark.parametrize("name", NAMES)
def test_a_column_that_only_names_the_groups_teaches_nothing(name, shape):
    X, y, patient = make_visits(*shape)
    model = Booster(n_estimators=10).fit(X.assign(patient=NAMES[name](patient)), y, groups=patient)
    assert set(splits_of(model).feature) == {"x"}


def test_a_groups_own_number_is_told_from_its_measurements():
    X, y, patient = make_visits(60, 5)
    generator = np.random.default_rng(1)
    X["number"], X["income"] = generator.permutation(60)[patient], generator.choice(10**5, 60, replace=False)[patient]
    model = Booster(n_estimators=10).fit(X, y, groups=text(patient))
    assert set(splits_of(model).feature) == {"x", "income"}
    assert "only numbers the groups" in model._repr_html_()


@pytest.mark.parametrize("n_groups", [3, 12, 100])
def test_a_groups_number_that_means_something_is_kept(n_groups):
    week = np.arange(n_groups).repeat(20)
    model = Booster(loss="squared_error", n_estimators=60).fit(week[:, None], week / n_groups, groups=week)
    assert_allclose(model.predict(week[:, None]), week / n_groups, atol=0.05)


def test_a_groups_number_is_left_out_of_a_sparse_matrix_too():
    X, y, patient = make_visits(50, 8)
    X = np.c_[X, patient]
    dense, sparse = (Booster(n_estimators=5).fit(each, y, groups=patient) for each in (X, csr_array(X)))
    assert_same_model(dense, sparse, X)


def test_a_level_that_spans_groups_is_still_learnt():
    X, _, patient = make_visits(300, 5)
    X["ward"], effects = text(patient % 20), np.linspace(-2, 2, 20)[patient % 20]
    assert np.abs(Booster().fit(X, effects + X.x, groups=patient).predict(X) - effects - X.x).mean() < 0.3


def test_a_combination_must_hold_across_groups():
    _, y, patient = make_visits(400, 8)
    X = pd.DataFrame(
        {name: text(np.random.default_rng(seed).integers(30, size=400)[patient]) for seed, name in enumerate("ab")}
    )
    for groups, expected in (None, [(0, 1)]), (patient, []):
        dataset = Dataset(X, y + np.random.default_rng(0).normal(0, 0.1, len(y)), groups=groups)
        Booster(n_estimators=1).fit(dataset)
        assert list(dataset.combinations.values()) == [expected]


@pytest.mark.parametrize("is_given", [True, False])
def test_with_time_and_groups_folds_respect_both(is_given):
    X, y = make_days()
    time = X.when if is_given else None
    for train, test in Folds(Params(), X, 3, y=y, groups=X.shop, time=time).splits:
        assert X.when[train].max() < X.when[test].min()
        assert not set(X.shop[train]) & set(X.shop[test])


@given(
    n_rows=st.integers(1, 60),
    n_keys=st.integers(1, 30),
    fraction=st.floats(0.01, 0.99),
    kind=st.sampled_from(["time", "groups", "copies", "nothing"]),
    seed=st.integers(0, 99),
)
def test_a_holdout_never_divides_a_turn_or_takes_a_whole_class(n_rows, n_keys, fraction, kind, seed):
    generator = np.random.default_rng(seed)
    keys, classes = generator.integers(n_keys, size=n_rows), generator.integers(4, size=n_rows)
    X = generator.normal(size=(n_rows, 3))
    if kind == "copies":
        X, classes = generator.normal(size=(n_keys, 3))[keys], keys % 4
    turns = Dataset(X, classes, **({kind: keys} if kind in ("time", "groups") else {})).turns
    holdout = turns.hold_out(np.arange(n_rows), classes, fraction, seed)
    if holdout is None:
        return
    training, held = np.flatnonzero(holdout.is_training), holdout.rows
    assert sorted([*training, *held]) == list(range(n_rows))
    assert not set(turns.keys_of(training)) & set(turns.keys_of(held))
    if kind == "time":
        assert keys[training].max() < keys[held].min()
    else:
        assert set(classes[training]) == set(classes)
