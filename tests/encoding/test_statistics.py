from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from fastgb import Booster, Dataset
from fastgb.encoding.level_learner import LevelLearner
from fastgb.encoding.target_statistics import FEWEST_PRIOR_ROWS, MOST_PRIOR_ROWS, prior_rows
from tests.mixed import LEVELS, LOSSES, labels_for, make_frame, splits_of, text
from tests.support import POLICIES, assert_same_model, make_weights, stages_of


@pytest.fixture
def passes(monkeypatch):
    """Each statistic that a fit computes."""
    seen, compute = [], LevelLearner.statistics

    def watched(learner, sources, amounts):
        results = compute(learner, sources, amounts)
        seen.extend(
            SimpleNamespace(by_row=each.by_row.copy(), by_level=each.by_level, order=learner.order) for each in results
        )
        return results

    monkeypatch.setattr(LevelLearner, "statistics", watched)
    return seen


def targets(task, y, offset):
    """The amounts and exposures of each statistic."""
    ones = np.ones(len(y))
    if task == "three classes":
        return [(y == number, ones) for number in range(3)]
    if offset is None:
        return [(y, ones)]
    return [(y, np.exp(offset)) if task == "poisson" else (y - (expit(offset) if "class" in task else offset), ones)]


@pytest.mark.parametrize(
    "extra", ["nothing", "weights", "time", "offset", "groups", "time groups", "weights time offset"]
)
@pytest.mark.parametrize("task", ["squared_error", "poisson", "two classes", "three classes"])
def test_statistics_equal_a_row_by_row_reference(passes, task, extra):
    generator, n_rows = np.random.default_rng(0), 150
    codes, y = generator.integers(0, 12, n_rows), labels_for(task, generator.normal(size=n_rows))["y"]
    weights = make_weights(n_rows) if "weights" in extra else np.ones(n_rows)
    time = generator.integers(0, 9, n_rows) if "time" in extra else None
    offset = generator.normal(size=n_rows) if "offset" in extra and task != "three classes" else None
    groups = generator.integers(0, 20, n_rows) if "groups" in extra else np.arange(n_rows)
    model = Booster(**LOSSES[task], **LEVELS, n_estimators=1, n_jobs=1)
    model.fit(
        {"level": text(codes)},
        y,
        sample_weight=weights,
        time=time,
        offset=offset,
        groups=groups if "groups" in extra else None,
    )
    for seen, target in zip(passes, targets(task, y, offset), strict=True):
        amounts, exposures = (each * weights for each in target)
        prior, pseudo = amounts.sum() / exposures.sum(), MOST_PRIOR_ROWS * exposures.mean()
        assert sorted(seen.order.rows) == list(range(n_rows))
        place = stages_of(seen.order) if time is None else time
        masks = [(codes == codes[row]) & (place < place[row]) & (groups != groups[row]) for row in range(n_rows)]
        masks += [codes == level for level in range(-1, 13)]  # null, each level, and an unseen one
        values = [(amounts[mask].sum() + prior * pseudo) / (exposures[mask].sum() + pseudo) for mask in masks]
        assert_allclose(np.r_[seen.by_row, seen.by_level], values, atol=1e-12)


@pytest.mark.parametrize("boosting", ["plain", "ordered"])
@pytest.mark.parametrize("n_levels", [10**6, 1500, 300])
def test_random_identifiers_leak_nothing(n_levels, boosting):
    generator = np.random.default_rng(1)
    X = pd.DataFrame({name: text(generator.integers(0, n_levels, 6000)) for name in "ab"})
    y = generator.integers(0, 2, 6000)
    model = Booster(n_estimators=30, max_depth=4, boosting=boosting, **LEVELS).fit(X[:3000], y[:3000])
    # A leak would make the trees sure of themselves, and wrong on new rows.
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < np.log(2) + 0.02
    assert abs(roc_auc_score(y[3000:], model.predict_raw(X[3000:])) - 0.5) < 0.04


def test_the_holdout_finds_nothing_in_random_identifiers():
    generator = np.random.default_rng(2)
    X, y = {"id": text(generator.integers(0, 2000, 6000))}, generator.integers(0, 2, 6000)
    model = Booster(n_estimators=20, early_stopping_rounds=20, validation_fraction=0.3, eval_metric="auc").fit(X, y)
    assert model.history_.to_numpy().max() < 0.55


@pytest.mark.parametrize("task", ["two classes", "squared_error"])
def test_rows_sorted_by_label_do_no_harm(task):
    (X, signal), (new, new_signal) = make_frame(3000), make_frame(3000, 1)
    y, losses = labels_for(task, signal)["y"], []
    for rows in (np.arange(3000), np.argsort(signal)):
        model = Booster(n_estimators=40, max_depth=4, **LEVELS).fit(X.iloc[rows], y[rows])
        losses += model.evaluate(new, **labels_for(task, new_signal)).values()
    assert losses[1] < 1.1 * losses[0]  # two seeds differ by some percent too


@pytest.mark.parametrize("task", ["squared_error", "three classes"])
def test_the_labels_of_an_eval_set_reach_no_tree(task):
    (X, signal), (new, new_signal) = make_frame(800), make_frame(300, 1)
    model, y = Booster(**LOSSES[task], **LEVELS, n_estimators=5), labels_for(task, signal)["y"]
    alone = Booster(**model.get_params()).fit(X, y)
    model.fit(X, y, eval_set=(new, labels_for(task, new_signal)["y"]))
    assert_same_model(model, alone, new, with_history=False)


@pytest.mark.parametrize("boosting", ["plain", "ordered"])
def test_the_labels_of_the_latest_rows_reach_no_tree_that_they_judge(boosting):
    X, y = make_frame(1000)
    settings = {"n_estimators": 1, "early_stopping_rounds": 1, "validation_fraction": 0.2, "boosting": boosting}
    first, second = (
        Booster(**settings, **LEVELS).fit(X, labels, time=np.arange(1000) // 10)
        for labels in (y, np.r_[y[:800], y[800:][::-1]])
    )
    assert_same_model(first, second, X, with_history=False)
    assert_allclose(first.history_.iloc[0, 0], np.mean((first.predict(X[800:]) - y[800:]) ** 2))


@pytest.mark.parametrize("task", ["squared_error", "huber", "poisson", "three classes", "lambdarank"])
def test_the_labels_outside_a_subset_reach_no_tree(task):
    X, signal = make_frame(1000)
    first, second = (
        Booster(**LOSSES[task], **LEVELS, n_estimators=5).fit(Dataset(X, **labels_for(task, each)).subset(range(700)))
        for each in (signal, np.r_[signal[:700], -3 * signal[700:]])
    )
    assert_same_model(first, second, X)


def test_levels_with_equal_means_differ_by_their_exposure():
    generator = np.random.default_rng(3)
    codes = generator.integers(0, 40, 4000)
    offset = np.log(np.linspace(0.25, 4, 40))[codes]
    model = Booster(loss="poisson", n_estimators=60, max_depth=3, **LEVELS)
    model.fit({"level": text(codes)}, generator.poisson(5, 4000), offset=offset)
    assert np.abs(np.log(model.predict({"level": text(codes)}, offset=offset) / 5)).mean() < 0.1


@pytest.mark.parametrize("n_levels", [6, 20])
def test_labels_that_the_level_alone_decides_are_learnt(n_levels):
    codes = np.arange(100 * n_levels) % n_levels
    model = Booster(loss="squared_error", n_estimators=100, **LEVELS).fit({"level": text(codes)}, codes)
    assert_allclose(model.predict({"level": text(range(n_levels))}), range(n_levels), atol=0.3)


def test_a_single_level_offers_no_split_on_the_noise_of_the_order():
    y = np.random.default_rng(0).normal(size=300)
    assert splits_of(Booster(n_estimators=3, one_hot_max_size=0).fit({"level": ["a"] * 300}, y)).empty


def test_an_unseen_level_gets_the_prior_and_no_neighbours_value():
    codes = np.arange(3000) % 30
    model = Booster(n_estimators=60, **LEVELS).fit({"level": text(codes)}, np.linspace(-3, 3, 30)[codes])
    unseen = model.predict({"level": ["a", "v000x", "v028x", "z"]})
    assert np.ptp(unseen) == 0
    assert abs(unseen[0]) < 1


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("task", ["squared_error", "three classes"])
def test_one_hot_splits_equal_splits_of_the_expanded_table(policy, task):
    X, signal = make_frame(1500)
    X = X[["x", "shop", "colour"]]
    expanded = pd.get_dummies(X.fillna("null"), dtype=float)
    settings = LOSSES[task] | {"n_estimators": 4, "max_depth": 3, "grow_policy": policy}
    rows = labels_for(task, signal) | {"sample_weight": make_weights(1500)}
    model = Booster(**settings, one_hot_max_size=6, level_sets=False, max_combination_size=1).fit(X, **rows)
    assert set(splits_of(model).kind) == {"value", "level"}
    assert_allclose(model.predict_raw(X), Booster(**settings).fit(expanded, **rows).predict_raw(expanded), atol=1e-6)


@pytest.mark.parametrize(("size", "is_one_hot"), [(0, False), (5, False), (6, True), (254, True)])
def test_one_hot_max_size_is_the_most_levels(size, is_one_hot):
    codes = np.arange(600) % 6
    model = Booster(n_estimators=2, one_hot_max_size=size).fit({"level": text(codes)}, codes / 7)
    assert set(splits_of(model).kind == "level") == {is_one_hot}


def test_the_widest_one_hot_column_tells_its_last_level_from_an_unseen_one():
    codes = np.arange(2540) % 254
    model = Booster(loss="squared_error", n_estimators=1, learning_rate=1, reg_lambda=0, one_hot_max_size=254)
    new = {"level": ["v253", "v252", "other", None]}
    model.fit({"level": text(codes)}, codes == 253, eval_set=(new, [1, 0, 0, 0]))
    assert_array_equal(model.predict(new).round(6), [1, 0, 0, 0])
    assert model.history_.iloc[0, 0] < 1e-12


@pytest.mark.parametrize(("noise", "expected"), [(0, FEWEST_PRIOR_ROWS), (0.7, 0.49), (5, MOST_PRIOR_ROWS)])
def test_the_prior_weighs_the_variance_within_levels_over_that_between(noise, expected):
    generator = np.random.default_rng(0)
    levels = generator.integers(0, 2000, 20_000)
    labels = generator.normal(size=2000)[levels] + noise * generator.normal(size=len(levels))
    assert prior_rows(levels, labels - labels.mean(), np.ones(len(levels))) == pytest.approx(expected, rel=0.1)
