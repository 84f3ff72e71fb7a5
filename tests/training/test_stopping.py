import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset
from tests.reference import losses
from tests.support import POLICIES, TASKS, assert_same_model, make_table, make_weights

OVERFITS = {"n_estimators": 300, "learning_rate": 0.5, "early_stopping_rounds": 4}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("policy", POLICIES)
def test_a_stopped_fit_keeps_its_best_round_everywhere(tmp_path, policy, task):
    (X, y), valid = make_table(600, task=task), make_table(300, task=task, seed=1)
    params = {"loss": TASKS[task], "grow_policy": policy}
    model = Booster(**params, **OVERFITS).fit(X, y, eval_set=valid)
    scores = model.history_[f"valid_{TASKS[task]}"]
    assert model.stop_reason_ == "early_stopping"
    assert model.n_rounds_ == scores.idxmin() == len(scores) - 4
    assert_allclose(losses.mean_loss(TASKS[task], model.predict_raw(valid[0]), valid[1]), scores.min())
    plain = Booster(**params, n_estimators=model.n_rounds_, learning_rate=0.5).fit(X, y)
    assert_array_equal(model.predict_raw(X), plain.predict_raw(X))  # so the validation rows were never trained on
    model.save(tmp_path / "model")
    for other in (Booster.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_same_model(other, model, X)
        assert (other.stop_reason_, other.params_) == ("early_stopping", model.params_)
        assert_array_equal(other.predict(X), model.predict(X), strict=True)


def test_without_patience_every_round_is_run_and_kept():
    X, y = make_table(300)
    model = Booster(n_estimators=40, learning_rate=0.5).fit(X, y, eval_set=make_table(300, seed=1))
    assert model.history_.iloc[:, 0].idxmin() < 40
    assert (model.n_rounds_, len(model.history_), model.stop_reason_) == (40, 40, "n_estimators")


def test_the_last_eval_set_decides():
    train, valid = make_table(400), make_table(300, seed=1)
    params = OVERFITS | {"n_estimators": 30}
    assert Booster(**params).fit(*train, eval_set=[train, valid]).stop_reason_ == "early_stopping"
    assert Booster(**params).fit(*train, eval_set=[valid, Dataset(*train)]).stop_reason_ == "n_estimators"


@pytest.mark.parametrize("task", TASKS)
def test_an_unset_number_of_rounds_is_found(task):
    (X, y), (X_test, y_test) = make_table(800, task=task), make_table(800, task=task, seed=1)
    model = Booster(loss=TASKS[task]).fit(X, y)
    constant = np.tile(losses.start(TASKS[task], y, np.ones(len(y))), (len(y), 1))
    ours, naive = (losses.mean_loss(TASKS[task], scores, y_test) for scores in (model.predict_raw(X_test), constant))
    assert ours < 0.7 * naive


@pytest.mark.parametrize("task", TASKS)
def test_the_holdout_is_stratified_weighted_and_not_trained_on(internals, task):
    X, y = make_table(3000, task=task, missing=0.05)
    weights = make_weights(len(y))
    model = Booster(loss=TASKS[task], **OVERFITS, validation_fraction=0.2).fit(X, y, sample_weight=weights)
    is_held = ~internals.trees[0].is_drawn
    assert (is_held.sum(), model.trees_to_frame()["count"][0]) == (600, 2400)
    if task != "amounts":
        assert_allclose(np.bincount(y[is_held]), np.bincount(y) * 0.2, atol=1)
    expected = losses.mean_loss(TASKS[task], model.predict_raw(X[is_held]), y[is_held], weights[is_held])
    assert_allclose(model.history_[f"holdout_{TASKS[task]}"].min(), expected)
    start = losses.start(TASKS[task], y[~is_held], weights[~is_held])
    assert_allclose(model.predict_raw(X[:1], n_rounds=0).ravel(), start, atol=1e-12)


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.99])
@pytest.mark.parametrize("seed", range(3))
def test_the_holdout_never_takes_the_last_row_of_a_class(internals, fraction, seed):
    y = np.repeat(np.arange(8), [30, 1, 1, 2, 1, 20, 1, 1])
    params = {"n_estimators": 2, "early_stopping_rounds": 1, "validation_fraction": fraction, "random_state": seed}
    Booster(loss="log_loss", **params).fit(make_table(len(y))[0], y)
    assert set(y[internals.trees[0].is_drawn]) == set(y)


@pytest.mark.parametrize("labels", [[0.5], [0.5, 1.5], ["a", "b"], ["a", "b", "c"]], ids=str)
def test_tables_too_small_for_a_holdout(labels):
    X = np.arange(len(labels))[:, None]
    model = Booster().fit(X, labels)
    assert np.isfinite(model.predict_raw(X)).all()
    assert_same_model(Booster(**model.params_).fit(X, labels), model, X)
