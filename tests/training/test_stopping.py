import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset, Metric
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
    train, first, last = make_table(400), make_table(300, seed=1), make_table(20, seed=2)
    model = Booster(**OVERFITS).fit(*train, eval_set=[first, last])
    assert model.n_rounds_ == model.history_.iloc[:, 1].idxmin() != model.history_.iloc[:, 0].idxmin()


TRAINING_ROWS = {
    "all": lambda X, y: (X, y),
    "a Dataset": Dataset,
    "shuffled": lambda X, y: (X[::-1].tolist(), y[::-1].astype(float)),
    "some": lambda X, y: (X[::3], y[::3]),
    "batches": lambda X, y: Dataset.from_batches(lambda: [(X[:99], y[:99]), (X[99:], y[99:])]),
}


@pytest.mark.parametrize("form", TRAINING_ROWS)
@pytest.mark.parametrize("params", [OVERFITS, {"learning_rate": 0.5}], ids=["given", "automatic"])
def test_the_training_rows_never_decide(form, params):
    train, valid = make_table(400, task="two classes"), make_table(300, task="two classes", seed=1)
    own = TRAINING_ROWS[form](*train)
    for others in [valid], []:
        model = Booster(**params).fit(*train, eval_set=[*others, own])
        assert_same_model(model, Booster(**params).fit(*train, eval_set=others or None), valid[0], with_history=False)
        assert model.history_.shape[1] == 2


def test_new_rows_of_a_table_of_few_cells_do_decide():
    (X, y), valid = (make_table(n_rows, 2, "two classes", n_values=2, seed=n_rows) for n_rows in (2000, 50))
    assert list(Booster(**OVERFITS).fit(X, y, eval_set=valid).history_) == ["valid_log_loss"]


@pytest.mark.parametrize("metric", ["auc", "average_precision", "accuracy", "f_score"])
@pytest.mark.parametrize("params", [{"n_estimators": 150, "early_stopping_rounds": 10}, {}], ids=["given", "automatic"])
@pytest.mark.parametrize("distance", [2.8, 7])
def test_a_metric_that_peaks_at_once_still_gives_useful_probabilities(metric, params, distance):
    generator = np.random.default_rng(4)
    y = generator.random(5000) < 0.06
    X = generator.normal(size=(5000, 3)) + distance * y[:, None]
    model = Booster(eval_metric=metric, **params).fit(X[:1500], y[:1500])
    assert np.median(model.predict_proba(X[1500:][y[1500:]])[:, 1]) > 0.8


def test_the_loss_breaks_the_ties_of_a_users_metric():
    train, valid = make_table(400), make_table(300, seed=1)
    flat = Metric(lambda y, predicted: 1.0, higher_is_better=True)
    by_loss, by_ties = (Booster(**OVERFITS, eval_metric=each).fit(*train, eval_set=valid) for each in ("loss", flat))
    assert by_ties.n_rounds_ == by_loss.n_rounds_ > 1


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
