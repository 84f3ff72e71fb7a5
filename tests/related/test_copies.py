"""Copies must not judge each other, and rows that are equal by chance must."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit

from fastgb import Booster, Dataset, cross_validate, random_search
from fastgb.data.related import equal
from fastgb.data.related.hashes import hash_rows
from fastgb.data.related.turns import Relation
from fastgb.runtime.all_rows import IN_ONE_PROCESS
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Matrix, Sparse
from tests.mixed import splits_of, text
from tests.support import LENGTHS, assert_same_model

N_ROWS = 1200
ROWS = np.arange(N_ROWS)


def make_rows(kind, is_classes=True, n_rows=6 * N_ROWS):
    generator = np.random.default_rng(3)
    numbers, digits = generator.normal(size=(n_rows, 5)), generator.integers(10, size=(n_rows, 3))
    level, effects = generator.integers(200, size=n_rows), generator.normal(0, 0.7, 200)
    X, signal = {
        "continuous": (numbers, numbers[:, 0]),
        "one column": (numbers[:, :1], numbers[:, 0]),
        "whole numbers": (np.rint(8 * numbers), numbers[:, 0]),
        "few values": (digits, digits[:, 0] / 3 - 1.5),
        "levels and numbers": ({"level": text(level), "x": numbers[:, 0]}, effects[level] + numbers[:, 0]),
        "levels": ({"level": text(level), "digit": text(digits[:, 0])}, effects[level]),
    }[kind]
    return pd.DataFrame(X), generator.random(n_rows) < expit(signal - 1) if is_classes else signal + generator.normal(
        size=n_rows
    )


def repeat(how, y):
    generator, positive = np.random.default_rng(5), ROWS[y[ROWS] > 0]
    return {
        "twice": np.r_[ROWS, ROWS],
        "13 times": generator.permutation(ROWS.repeat(13)),
        "join": ROWS.repeat(generator.integers(1, 6, N_ROWS)),
        "oversampled": np.r_[ROWS, positive, positive],
    }[how]


def loss_on_new_rows(model, X, y):
    return next(iter(model.evaluate(X[N_ROWS:], y[N_ROWS:]).values()))


KINDS = ["continuous", "one column", "whole numbers", "few values", "levels and numbers", "levels"]


@pytest.mark.parametrize("how", ["twice", "13 times", "join", "oversampled"])
@pytest.mark.parametrize("kind", KINDS)
def test_copies_learn_as_weights_do(kind, how):
    X, y = make_rows(kind)
    rows = repeat(how, y)
    settings = {"n_estimators": 300, "early_stopping_rounds": 10, "max_depth": 4, "validation_fraction": 0.25}
    copied = Booster(**settings).fit(X.iloc[rows], y[rows])
    weighted = Booster(**settings).fit(X[:N_ROWS], y[:N_ROWS], sample_weight=np.bincount(rows))
    assert loss_on_new_rows(copied, X, y) < 1.04 * loss_on_new_rows(weighted, X, y)


@pytest.mark.parametrize("kind", ["continuous", "few values", "levels"])
def test_a_default_fit_on_joined_amounts_is_as_good_as_on_the_distinct_rows(kind):
    X, y = make_rows(kind, is_classes=False)
    rows = repeat("join", y)
    copied, distinct = Booster().fit(X.iloc[rows], y[rows]), Booster().fit(X[:N_ROWS], y[:N_ROWS])
    assert loss_on_new_rows(copied, X, y) < 1.1 * loss_on_new_rows(distinct, X, y)  # uneven weights waste some rows
    assert "copies of others" in copied._repr_html_()


@pytest.mark.parametrize("is_classes", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_independent_rows_have_their_own_turns(kind, is_classes):
    assert Dataset(*make_rows(kind, is_classes)).turns.relation is Relation.NONE


@pytest.mark.parametrize(("n_levels", "n_rows"), [(50, 2000), (400, 2400)])
@pytest.mark.parametrize("is_noisy", [False, True])
def test_returning_levels_with_attributes_are_not_copies(n_levels, n_rows, is_noisy):
    generator = np.random.default_rng(0)
    level, effects = generator.integers(n_levels, size=n_rows), generator.normal(size=n_levels)
    X = pd.DataFrame({"level": text(level), "floor": level % 7, "age": level * 37 % 50})
    y = generator.random(n_rows) < expit(3 * effects[level]) if is_noisy else effects[level]
    assert Dataset(X, y).turns.relation is Relation.NONE


def test_copies_of_which_some_were_labelled_again_stay_together():
    X, y = make_rows("continuous")
    labels = np.tile(y[:N_ROWS], 3) ^ (np.random.default_rng(0).random(3 * N_ROWS) < 0.06)
    copied, distinct = Booster().fit(pd.concat([X[:N_ROWS]] * 3), labels), Booster().fit(X[:N_ROWS], y[:N_ROWS])
    assert loss_on_new_rows(copied, X, y) < 1.04 * loss_on_new_rows(distinct, X, y)


def test_products_whose_orders_nearly_always_agree_are_not_copies():
    generator = np.random.default_rng(0)
    product = generator.integers(500, size=12_000)
    X = pd.DataFrame({"product": text(product), "size": generator.normal(size=500)[product]})
    y = generator.random(12_000) < np.where(product % 20, 0.001, 0.97)
    assert Dataset(X, y).turns.relation is Relation.NONE


def test_a_balanced_grid_of_look_ups_is_learnt():
    cells = np.array([(a, b) for a in range(12) for b in range(11)]).repeat(20, axis=0)
    y = np.random.default_rng(0).normal(size=132).repeat(20)
    assert np.abs(Booster().fit(cells, y).predict(cells) - y).mean() < 0.05


def test_a_group_for_each_row_lets_copies_be_learnt():
    X, y = make_rows("continuous", is_classes=False, n_rows=150)
    X, y = pd.concat([X] * 8), np.tile(y, 8)
    assert np.abs(Booster().fit(X, y, groups=np.arange(len(y))).predict(X) - y).mean() < 0.1


def test_an_oversampled_class_is_not_given_away_by_the_counts_of_its_levels():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"id": text(ROWS), "x": generator.normal(size=N_ROWS)})
    y = generator.random(N_ROWS) < 0.1
    rows = np.r_[ROWS, generator.choice(ROWS[y], 900)]
    assert set(splits_of(Booster(n_estimators=5).fit(X.iloc[rows], y[rows])).kind) == {"value"}


def test_copies_make_no_combination():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({name: text(generator.integers(40, size=N_ROWS)) for name in "abc"})
    dataset = Dataset(pd.concat([X] * 3), np.tile(generator.normal(size=N_ROWS), 3))
    Booster(n_estimators=1).fit(dataset)
    assert list(dataset.combinations.values()) == [[]]


def test_folds_and_trials_keep_copies_together():
    X, y = make_rows("continuous")
    X, y = pd.concat([X[:400]] * 3), np.tile(y[:400], 3)
    model = Booster(n_estimators=40)
    result = cross_validate(model, X, y)
    assert_array_equal(result.out_of_fold[:400], result.out_of_fold[800:])
    assert result.scores["log_loss"].mean() > 0.5
    assert random_search(model, X, y, space={"max_depth": [1, 8]}, cv=3).best_params == {"max_depth": 1}


def test_rows_that_differ_in_their_offset_are_not_copies():
    X, y = make_rows("continuous", n_rows=200)
    X, y = pd.concat([X, X]), np.tile(y, 2)
    assert Dataset(X, y, offset=np.zeros(400)).turns.relation is Relation.COPIES
    assert Dataset(X, y, offset=np.arange(400)).turns.relation is Relation.NONE


def test_copies_give_one_model_dense_sparse_or_in_batches():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, 60)) * (generator.random((600, 60)) < np.linspace(0.01, 0.2, 60))
    rows = np.arange(600).repeat(generator.integers(1, 4, 600))
    X, y = X[rows], (X[:, -9:].sum(axis=1) + generator.logistic(size=600) > 0)[rows]
    forms = Dataset(csr_array(X), y), Dataset.from_batches(lambda: [(X[:501], y[:501]), (X[501:], y[501:])])
    settings = {"n_estimators": 20, "early_stopping_rounds": 3}
    for dataset in forms:
        assert len(np.unique(dataset.turns.keys)) > 590  # a few rows are all zeros, by chance
        assert_same_model(Booster(**settings).fit(dataset), Booster(**settings).fit(X, y), X)


@pytest.mark.parametrize("n_rows", LENGTHS)
def test_rows_share_a_hash_only_if_they_are_equal(n_rows):
    X = np.random.default_rng(n_rows).choice([0.0, -0.0, 1, -0.25, 3, np.nan, -np.nan, np.inf], (n_rows, 4))
    hashes = hash_rows(Matrix(X), ThreadPool(1))
    values = [str(row) for row in (X + 0.0).tolist()]
    assert_array_equal(pd.factorize(hashes)[0], pd.factorize(np.array(values))[0])
    for table in Sparse(csr_array(X)), Columns(list(X.astype(np.float32).T)):
        assert_array_equal(hash_rows(table, ThreadPool(1)), hashes)


@pytest.mark.parametrize("rows_a_range", [10**6, 70])
@pytest.mark.parametrize("most_rows", [1, 2, 10**9])
def test_sets_of_equal_rows_equal_a_row_by_row_reference(monkeypatch, rows_a_range, most_rows):
    monkeypatch.setattr(equal, "ROWS_A_RANGE", rows_a_range)
    generator = np.random.default_rng(0)
    hashes = generator.choice(generator.integers(2**64, size=300, dtype=np.uint64), 500)
    earlier = [np.flatnonzero(hashes[: row + 1] == hashes[row]) for row in range(500)]
    expected = [rows[(len(rows) - 1) // most_rows * most_rows] for rows in earlier]
    assert_array_equal(equal.first_equals(hashes, np.arange(500), np.full(500, most_rows), IN_ONE_PROCESS), expected)
    assert set(equal.repeated_rows(hashes, IN_ONE_PROCESS)) >= set(
        np.flatnonzero(pd.Series(hashes).duplicated(keep=False))
    )
