"""A row for each outcome of a cell, weighted by its number of trials."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit

from fastgb import Booster, Dataset, cross_validate
from fastgb.data.divided_counts import deal
from fastgb.data.related.turns import Relation
from tests.mixed import text
from tests.support import assert_same_model, make_table


def make_counts(n_shops, n_trials, n_days=1, rates=(0.05, 0.6)):
    generator = np.random.default_rng(1)
    rate, shop = generator.uniform(*rates, n_shops), np.tile(np.arange(n_shops), n_days)
    trials = 1 + generator.poisson(n_trials, len(shop))
    wins = generator.binomial(trials, rate[shop])
    X = pd.DataFrame({"shop": text(np.r_[shop, shop])})
    return X, np.repeat(["won", "lost"], len(shop)), np.r_[wins, trials - wins], rate


def error_of(probabilities, rate):
    return np.sqrt(np.mean((probabilities[: len(rate), 1] - rate) ** 2))


@pytest.mark.parametrize("is_normalised", [False, True])
@pytest.mark.parametrize("shape", [(3, 200), (25, 2000), (1500, 15), (100, 50, 3), (40, 20, 25)], ids=str)
def test_each_level_gets_its_rate_as_well_as_its_own_share_tells_it(shape, is_normalised):
    X, y, counts, rate = make_counts(*shape)
    model = Booster().fit(X, y, sample_weight=counts / counts.sum() if is_normalised else counts)
    assert error_of(model.predict_proba(X), rate) < 1.6 * np.sqrt(0.2 * len(rate) / counts.sum())


def test_a_rare_event_whose_cells_mostly_have_one_row():
    X, y, counts, rate = make_counts(1500, 30, rates=(0.0, 0.03))
    model = Booster().fit(X, y, sample_weight=counts)
    assert error_of(model.predict_proba(X), rate) < 1.05 * rate.std()
    assert "one of counts" in model._repr_html_()


def test_more_than_two_outcomes():
    generator = np.random.default_rng(0)
    shares = generator.dirichlet(np.full(4, 2), 50)
    X, y, counts = {"shop": text(np.arange(200) // 4)}, np.arange(200) % 4, generator.multinomial(600, shares).ravel()
    by_class = Booster(loss="log_loss").fit(X, y, sample_weight=counts).predict_proba(X)[::4]
    means = Booster(loss="poisson").fit(X, y, sample_weight=counts).predict(X)[::4]
    assert np.abs(by_class - shares).mean() < 0.025
    assert np.abs(means - shares @ np.arange(4)).mean() < 0.06


def test_numeric_cells_dense_or_sparse():
    generator = np.random.default_rng(0)
    cells = np.c_[np.eye(50)[np.arange(200) % 50], np.arange(200) // 50]
    rate = expit(generator.normal(size=51) @ cells.T)
    wins = generator.binomial(300, rate)
    X, rows = np.r_[cells, cells], {"y": np.repeat([1, 0], 200), "sample_weight": np.r_[wins, 300 - wins]}
    settings = {"n_estimators": 400, "early_stopping_rounds": 10, "learning_rate": 0.4, "max_depth": 2}
    dense = Booster(**settings).fit(X, **rows)
    assert error_of(dense.predict_proba(X), rate) < 0.03
    assert_same_model(Booster(**settings).fit(csr_array(X), **rows), dense, X)


@pytest.mark.parametrize("as_levels", [False, True])
def test_the_chosen_parameters_give_the_same_model(as_levels):
    X, y, counts, _ = make_counts(30, 100)
    X = X if as_levels else np.arange(60)[:, None] % 30
    model = Booster().fit(X, y, sample_weight=counts)
    assert_array_equal(Booster(**model.params_).fit(X, y, sample_weight=counts).predict_raw(X), model.predict_raw(X))
    assert_allclose(model.trees_to_frame()["cover"][0], counts.sum(), rtol=1e-6)


def test_folds_divide_the_trials():
    X, y, counts, rate = make_counts(40, 500)
    result = cross_validate(Booster(n_estimators=40, max_depth=3), X, y, sample_weight=counts)
    entropy = -np.mean(rate * np.log(rate) + (1 - rate) * np.log(1 - rate))
    assert result.scores["log_loss"].mean() == pytest.approx(entropy, rel=0.02)
    assert error_of(result.out_of_fold, rate) < 0.04


@pytest.mark.parametrize("form", ["shares", "float32", "scaled by shop"])
def test_weights_that_are_no_whole_numbers_still_give_the_rates(form):
    X, y, counts, rate = make_counts(80, 1000)
    weights = {
        "shares": np.r_[rate, 1 - rate],
        "float32": (counts / counts.sum()).astype(np.float32),
        "scaled by shop": counts * np.tile(np.linspace(0.5, 2, 80) ** 0.5, 2),
    }[form]
    assert error_of(Booster().fit(X, y, sample_weight=weights).predict_proba(X), rate) < 0.035


def test_soft_labels_on_continuous_columns_are_judged_by_other_cells():
    X, y = make_table(300)
    turns = Dataset(np.r_[X, X], np.repeat([1, 0], 300), sample_weight=expit(np.r_[y, -y])).turns
    assert not turns.can_be_divided
    assert_array_equal(turns.keys, np.arange(600) % 300)


def test_next_months_counts_are_a_real_eval_set():
    X, y, counts, _ = make_counts(30, 100)
    model = Booster(n_estimators=9, early_stopping_rounds=2)
    model.fit(X, y, sample_weight=counts, eval_set=Dataset(X, y, sample_weight=counts + 1))
    assert list(model.history_) == ["valid_log_loss"]


@pytest.mark.parametrize("n_values", [3, 10, 40, None])
@pytest.mark.parametrize("task", ["two classes", "amounts"])
def test_whole_weights_on_independent_rows_are_no_counts(n_values, task):
    X, y = make_table(3000, 3, task, n_values=n_values)
    for weights in np.random.default_rng(0).integers(1, 900, 3000), np.where(y > 0, 10, 1):
        assert Dataset(X, y, sample_weight=weights).turns.relation is not Relation.CELL


@pytest.mark.parametrize("n_trials", [1, 5, 64, 65, 10**4, 10**10])
def test_trials_are_dealt_as_by_a_multinomial(n_trials):
    dealt = deal(np.full(2000, n_trials), np.arange(2000), 8)
    table = np.zeros((2000, 8))
    table[dealt.rows, dealt.portions] = dealt.trials
    assert dealt.trials.min() > 0
    assert (table.sum(axis=1) == n_trials).all()
    assert_allclose(table.mean(axis=0), n_trials / 8, atol=4 * np.sqrt(n_trials / 8 / 2000))
    assert_allclose(table.var(), n_trials * 7 / 64, rtol=0.06)
