import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster, Dataset
from fastgb.metrics import Metric
from tests.mixed import LEVELS, LOSSES, QUANTILE_LOSSES, assert_travels, labels_for, make_frame
from tests.support import POLICIES, assert_same_model, make_weights

X, y = make_frame(600)


def test_callbacks_see_every_round_and_one_may_stop_the_fit(tmp_path):
    seen, callbacks = [], [lambda round_: round_.n_rounds == 4, lambda round_: round_]
    model = Booster(n_estimators=10).fit(X, y, eval_set=(X, y), callbacks=[*callbacks, seen.append])
    assert (model.stop_reason_, model.n_rounds_) == ("callback", 4)
    assert {each.n_rounds: each.scores for each in seen} == model.history_.to_dict("index")
    assert_same_model(model, Booster(n_estimators=4).fit(X, y, eval_set=(X, y)), X)
    assert_travels(model, X, tmp_path)


def test_a_callback_stops_a_fit_that_chooses_its_rounds():
    model = Booster().fit(X, y, callbacks=lambda round_: round_.n_rounds >= 3)
    assert model.stop_reason_ == "callback"
    assert 0 < model.n_rounds_ <= 3


def test_an_error_in_a_callback_leaves_the_earlier_fit():
    model = Booster(n_estimators=2).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, -y, callbacks=[lambda round_: 1 / 0])
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("n_estimators", [10**6, None])
@pytest.mark.parametrize("time_limit", [1e-9, 0.1])
def test_no_round_starts_after_the_time_limit(n_estimators, time_limit):
    model = Booster(n_estimators=n_estimators, time_limit=time_limit)
    model.fit(X, y, callbacks=[lambda round_: time.sleep(0.02)])
    assert model.stop_reason_ == "time_limit"
    assert 1 <= model.n_rounds_ <= 1 + time_limit / 0.02


def held_out(seed=0, **rows):
    """The numbers of the rows that judge a fit."""
    seen = []
    metric = Metric(lambda labels, predicted: seen.append(labels) or 0, higher_is_better=True)
    settings = {"n_estimators": 1, "early_stopping_rounds": 1, "validation_fraction": 0.2, "random_state": seed}
    Booster(loss="squared_error", eval_metric=metric, **settings).fit(X, np.arange(600), **rows)
    return np.isin(np.arange(600), seen[0])


@pytest.mark.parametrize("form", [lambda when: when, lambda when: when.dt.date, lambda when: when.astype("int64")])
def test_the_holdout_is_the_latest_rows(form):
    is_held = held_out(time=form(X.when), groups=np.arange(600) % 7)
    assert X.when[is_held].min() > X.when[~is_held].max()
    assert abs(is_held.sum() - 120) < 15


def test_the_holdout_is_whole_groups_that_the_seed_picks():
    groups = X.city.fillna("none")
    is_held = held_out(groups=groups)
    assert not set(groups[is_held]) & set(groups[~is_held])
    assert abs(is_held.sum() - 120) < 20
    assert (is_held != held_out(1, groups=groups)).any()


@pytest.mark.parametrize("rows", [{"time": np.zeros(600)}, {"groups": np.zeros(600)}])
def test_one_time_or_group_leaves_nothing_to_hold_out(rows):
    assert np.isfinite(Booster().fit(X, y, **rows).predict(X)).all()


def test_time_replaces_the_random_order():
    first, second = (
        Booster(n_estimators=1, max_depth=1, random_state=seed, boosting="ordered", **LEVELS).fit(
            X[["city"]], y, time=X.when
        )
        for seed in (0, 1)
    )
    assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize("task", ["three classes", "huber", "lambdarank"])
def test_the_chosen_parameters_give_the_same_model(task):
    data = Dataset(X, **labels_for(task, y), time=X.when)
    model = Booster(**LOSSES[task], learning_rate=0.3, class_weight="balanced" if "class" in task else None).fit(data)
    assert_same_model(model, Booster(**model.params_).fit(data), X, with_history=False)


@pytest.mark.parametrize("eval_set", [(X, y, y), [X], X], ids=["three", "list", "table"])
def test_an_eval_set_of_another_shape_says_what_to_pass(eval_set):
    with pytest.raises(TypeError, match=r"eval_set must be .*weights"):
        Booster(n_estimators=1).fit(X, y, eval_set=eval_set)


@pytest.mark.parametrize(("number", "task"), list(enumerate(LOSSES)))
def test_the_same_bits_at_any_thread_count(number, task):
    frame, signal = make_frame(20_000)
    data = Dataset(frame, **labels_for(task, signal), sample_weight=make_weights(20_000))
    settings = LOSSES[task] | {
        "n_estimators": 3,
        "early_stopping_rounds": 3,
        "subsample": 0.8,
        "max_combination_size": 3,
        "grow_policy": POLICIES[number % 3],
        "boosting": "plain" if number % 2 or task in QUANTILE_LOSSES else "ordered",
        "monotone_constraints": {"x": number % 2},
    }
    assert_same_model(Booster(**settings, n_jobs=1).fit(data), Booster(**settings, n_jobs=3).fit(data), frame[:500])
