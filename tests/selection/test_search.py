import math
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform, randint
from sklearn.model_selection import ShuffleSplit

from fastgb import Booster, FastGBClassifier, FastGBRegressor, cross_validate, random_search
from fastgb.data import dataset
from fastgb.selection import search
from fastgb.selection.trial import ceiling, hoped_loss

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2] + RANDOM.normal(0, 0.3, 600)
ROWS = np.arange(600)
SPACE = {"learning_rate": [0.001, 0.01, 0.2], "max_depth": [1, 2, 4]}


def fail_at_call(monkeypatch, owner, name, number):
    real, calls = getattr(owner, name), iter(range(1, 1000))

    def interrupted(*args, **options):
        if next(calls) == number:
            raise KeyboardInterrupt
        return real(*args, **options)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("kind", [Booster, FastGBRegressor])
def test_the_best_is_found_scored_and_refitted_with_all_row_arguments(kind):
    rows = {"sample_weight": ROWS % 3, "offset": X[:, 2], "groups": ROWS // 5, "time": ROWS // 20}
    result = random_search(kind(n_estimators=60), X, Y, space=SPACE, cv=3, **rows)
    assert result.best_params == {"learning_rate": 0.2, "max_depth": 4}
    best = kind(n_estimators=60, **result.best_params)
    assert result.best_score == pytest.approx(cross_validate(best, X, Y, cv=3, **rows).scores.iloc[:, 0].mean())
    assert type(result.best_model) is kind
    np.testing.assert_array_equal(result.best_model.predict_raw(X), best.fit(X, Y, **rows).predict_raw(X))


def test_hopeless_trials_are_dropped_after_a_fold_or_within_one():
    trials = random_search(Booster(n_estimators=60), X, Y, space=SPACE).trials
    assert (trials["score"].isna() == trials["dropped"]).all()
    assert trials["fold_0"].isna().any()
    trials = random_search(Booster(n_estimators=60, eval_metric="mae"), X, Y, space=SPACE).trials
    assert trials["fold_0"].notna().all()
    assert trials["fold_1"].isna().any()


def test_noisy_folds_raise_the_ceiling():
    assert ceiling([[1, 2, 3]], []) == math.inf
    assert ceiling([[2, 3, 4], [1, 2, 3]], []) == 1
    assert ceiling([[2, 3, 4], [1, 2, 3]], [0.5]) == 2.5
    assert ceiling([[0, 5, 4], [1, 2, 3]], []) > 2


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.1])
def test_a_slow_starter_is_not_written_off(rate):
    curve = list(np.exp(-rate * np.arange(1, 2001)))
    assert all(hoped_loss(curve[:n_done], 2000) <= curve[-1] for n_done in range(2000))


def test_a_metric_that_rises_is_maximised():
    result = random_search(FastGBClassifier(n_estimators=20, eval_metric="auc"), X, Y > 0, space=SPACE, cv=3)
    assert result.best_score == result.trials["score"].max() > 0.9


@pytest.mark.parametrize(("space", "count"), [(SPACE, 9), ({"max_depth": randint(1, 4)}, 3), ([SPACE, SPACE], 9)])
def test_no_setting_is_tried_twice(space, count):
    trials = random_search(Booster(n_estimators=2), X, Y, space=space, cv=ShuffleSplit(1, random_state=0)).trials
    assert len(trials) == len(trials.filter(SPACE).drop_duplicates()) == count


@pytest.mark.parametrize("space", [SPACE, {"learning_rate": loguniform(0.01, 1)}])
def test_the_seed_decides_the_result(space):
    def trials(**params):
        result = random_search(Booster(n_estimators=30, **params), X, Y, space=space, n_trials=6, cv=3)
        return result.trials.drop(columns="seconds")

    assert trials(n_jobs=1).equals(trials(n_jobs=2))
    assert not trials().filter(SPACE).equals(trials(random_state=1).filter(SPACE))


@pytest.mark.parametrize("given", [{}, {"learning_rate": 0.3}, {"max_leaves": 5}, {"grow_policy": "leafwise"}])
def test_the_default_space_respects_the_given_settings(given):
    result = random_search(Booster(**given), X, Y, n_trials=3, cv=2)
    assert len(result.trials) == 3
    assert not given.keys() & set(result.trials)
    assert given.items() | result.best_params.items() <= result.best_model.params_.items()


def test_the_refit_keeps_what_the_trials_took_for_unset_parameters():
    chosen = random_search(Booster(), X[:200], Y[:200], space={"learning_rate": [0.5]}, cv=2).best_model.params_
    tried = Booster(n_estimators=1, learning_rate=0.5).fit(X, Y).params_
    for name in ("grow_policy", "max_depth", "max_leaves", "learning_rate", "reg_lambda", "colsample"):
        assert chosen[name] == tried[name]


def test_an_average_is_not_dropped_for_the_loss_of_its_first_run():
    strong = [{"max_depth": 4, "learning_rate": 0.3, "pair_features": [("product", 0, 1)]}] * 3
    model = Booster(n_estimators=30, learning_rate=0.001, max_depth=1)
    space = {"variants": [strong, *([{"learning_rate": rate}] for rate in (0.1, 0.2, 0.3, 0.4, 0.5))]}
    for seed in range(3):  # in some wave after the first
        result = random_search(Booster(**model.get_params() | {"random_state": seed}), X, Y, space=space, cv=3)
        assert result.best_params == {"variants": strong}


def test_the_table_is_binned_once_unless_the_space_holds_max_bins(monkeypatch):
    binning = Mock(wraps=dataset.bin_in_memory)
    monkeypatch.setattr(dataset, "bin_in_memory", binning)
    random_search(Booster(n_estimators=2), X, Y, space=SPACE)
    assert binning.call_count == 1
    result = random_search(Booster(n_estimators=30), X, Y, space={"max_bins": [2, 32, 3]})
    assert result.best_model.params_["max_bins"] == 32


@pytest.mark.parametrize("n_estimators", [None, 30])
def test_random_identifiers_score_an_auc_of_a_half(n_estimators):
    random = np.random.default_rng(1)
    table, y = pd.DataFrame({"id": pd.Categorical(random.integers(1500, size=3000))}), random.random(3000) < 0.5
    result = random_search(Booster(n_estimators=n_estimators, eval_metric="auc"), table, y, n_trials=4, cv=3)
    assert result.best_score == pytest.approx(0.5, abs=0.04)  # three standard errors


def test_test_folds_never_choose_the_rounds():
    model, space = Booster(n_estimators=200, early_stopping_rounds=5), {"learning_rate": [0.9, 0.8, 0.7, 0.2]}
    for trial in random_search(model, X, Y, space=space, cv=2).trials.itertuples():
        alone = Booster(**model.get_params() | {"learning_rate": trial.learning_rate})
        assert trial.fold_0 == cross_validate(alone, X, Y, cv=2).scores.iloc[0, 0]


def test_ctrl_c_keeps_finished_trials(monkeypatch):
    fail_at_call(monkeypatch, search, "run_trial", 3)
    result = random_search(Booster(n_estimators=2, n_jobs=1), X, Y, space=SPACE)
    assert (result.stop_reason, result.best_model.n_rounds_) == ("interrupt", 2)
    assert result.trials.index.tolist() in ([0, 1], [0, 1, 3])  # the next may finish before the news arrives


def test_trials_side_by_side_give_the_same_search():
    one, three = (random_search(Booster(n_estimators=40, n_jobs=n), X, Y, space=SPACE).trials for n in (1, 3))
    assert one["dropped"].any()
    assert one.drop(columns="seconds").equals(three.drop(columns="seconds"))


def test_ctrl_c_in_the_refit_keeps_them_too(monkeypatch):
    fail_at_call(monkeypatch, FastGBRegressor, "fit", 1)
    with pytest.warns(UserWarning, match="refit was interrupted"):
        result = random_search(FastGBRegressor(n_estimators=2), X, Y, space=SPACE)
    assert (len(result.trials), result.best_model) == (9, None)


def test_ctrl_c_with_nothing_to_keep_is_raised(monkeypatch):
    fail_at_call(monkeypatch, search, "run_trial", 1)
    with pytest.raises(KeyboardInterrupt):
        random_search(Booster(n_jobs=1), X, Y, n_trials=1)


def test_the_first_trial_outlasts_any_time_limit():
    result = random_search(Booster(n_estimators=5), X, Y, time_limit=1e-6)
    assert (len(result.trials), result.stop_reason, result.best_model.n_rounds_) == (1, "time_limit", 5)


@pytest.mark.parametrize("verbose", [True, None])
def test_progress_shows_on_request(capsys, verbose):
    random_search(Booster(n_estimators=2, verbose=verbose), X, Y, n_trials=3)
    assert ("3/3" in capsys.readouterr().err) == bool(verbose)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"num_leaves": [7]}}, "Did you mean 'max_leaves'"),
        ({"space": {"max_depth": [3, -1]}}, "max_depth must be"),
        ({"space": {"max_depth": 3}}, "max_depth"),
        ({"space": {"max_depth": []}}, "max_depth"),
        ({"space": "wide"}, "space must be"),
        ({"space": {"loss": ["huber", "squared_error"]}}, "Set eval_metric"),
        ({"space": {"class_weight": ["balanced", None]}}, "how trials are scored"),
        ({"n_trials": 0}, "n_trials"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        random_search(FastGBRegressor(), X, Y, **options)
