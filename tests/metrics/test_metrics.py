from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import fastgb
from fastgb import Booster, Dataset
from fastgb.metrics import Metric
from tests.mixed import LEVELS, LOSSES, answers, assert_travels, labels_for, make_frame
from tests.support import make_weights

(X, signal), (new, new_signal) = make_frame(400), make_frame(300, 1)


def fit(task, eval_metric, weights=None, **settings):
    valid = Dataset(new, **labels_for(task, new_signal), sample_weight=weights)
    model = Booster(
        **LOSSES[task] | LEVELS | {"n_estimators": 3, "max_depth": 2, "eval_metric": eval_metric} | settings
    )
    return model.fit(X, **labels_for(task, signal), eval_set=valid), valid


def assert_scores(model, valid, expected):
    assert model.evaluate(valid) == pytest.approx(expected, rel=1e-10)
    assert model.history_.iloc[-1].to_dict() == pytest.approx({f"valid_{k}": v for k, v in expected.items()}, rel=1e-10)


@pytest.mark.parametrize("weights", [None, make_weights(300)], ids=["plain", "weighted"])
@pytest.mark.parametrize("task", ["two classes", "three classes"])
def test_metrics_of_classes_equal_scikit_learns(task, weights):
    """Such small trees leave many tied scores."""
    model, valid = fit(task, ["loss", "auc", "average_precision", "accuracy", "f_score"], weights)
    y, p, is_binary = labels_for(task, new_signal)["y"], model.predict_proba(new), task == "two classes"
    ranked = (y, p[:, 1]) if is_binary else (np.eye(3)[y], p)
    functions = {
        "log_loss": partial(metrics.log_loss, y, p),
        "auc": partial(metrics.roc_auc_score, *ranked),
        "average_precision": partial(metrics.average_precision_score, *ranked),
        "accuracy": partial(metrics.accuracy_score, y, model.predict(new)),
        "f_score": partial(metrics.f1_score, y, model.predict(new), average="binary" if is_binary else "macro"),
    }
    assert_scores(model, valid, {name: function(sample_weight=weights) for name, function in functions.items()})


@pytest.mark.parametrize("weights", [None, make_weights(300)], ids=["plain", "weighted"])
@pytest.mark.parametrize("task", ["huber", "poisson"])
def test_metrics_of_values_equal_scikit_learns(task, weights):
    model, valid = fit(task, ["rmse", "mae"], weights)
    pair = labels_for(task, new_signal)["y"], model.predict(new)
    functions = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
    assert_scores(model, valid, {name: function(*pair, sample_weight=weights) for name, function in functions.items()})


@pytest.mark.parametrize("top", [None, 1, 4, 50])
def test_ndcg_equals_scikit_learns(top):
    rows, name = labels_for("lambdarank", signal), f"ndcg@{top}" if top else "ndcg"
    offset, weights = np.sin(np.arange(400)), make_weights(40)  # the offset breaks ties
    data = Dataset(X, **rows, offset=offset, sample_weight=np.repeat(weights, 10))
    model = Booster(loss="lambdarank", n_estimators=2, eval_metric=name).fit(data, eval_set=data)
    grids = (each.reshape(40, 10) for each in (2.0 ** rows["y"] - 1, model.predict(X, offset=offset)))
    assert_scores(model, data, {name: metrics.ndcg_score(*grids, k=top, sample_weight=weights)})


def test_tied_scores_gain_nothing_from_rows_sorted_by_relevance():
    data = Dataset(np.ones((2000, 1)), np.arange(2000) % 10 == 0, groups=np.arange(2000) // 10)
    assert Booster(loss="lambdarank", n_estimators=1, eval_metric="ndcg@1").fit(data).evaluate(data)["ndcg@1"] < 0.2


@pytest.mark.parametrize(
    ("task", "metric", "sign"),
    [
        *(("two classes", name, 1) for name in ("auc", "average_precision", "accuracy", "f_score")),
        *(("squared_error", name, -1) for name in ("rmse", "mae", "loss", "squared_error")),
        ("lambdarank", "ndcg@3", 1),
        ("lambdarank", "loss", -1),
        ("squared_error", Metric(metrics.r2_score, higher_is_better=True), 1),
        ("squared_error", Metric(metrics.median_absolute_error, higher_is_better=False), -1),
    ],
)
def test_the_first_metric_stops_the_fit_in_its_own_direction(tmp_path, task, metric, sign):
    model, valid = fit(task, [metric, "rmse"], n_estimators=500, early_stopping_rounds=4, learning_rate=0.5)
    scores = sign * model.history_.iloc[:, 0]
    assert (model.stop_reason_, model.n_rounds_, len(scores)) == (
        "early_stopping",
        scores.idxmax(),
        scores.idxmax() + 4,
    )
    assert_allclose(list(model.evaluate(valid).values()), model.history_.loc[model.n_rounds_])
    assert_travels(model, new, tmp_path)


def test_metrics_of_one_name_are_all_kept():
    error = Metric(lambda y, predicted: np.abs(y - predicted).mean(), higher_is_better=False)
    constant = Metric(lambda y, predicted: 7, higher_is_better=True)
    model = fit("squared_error", [error, constant, "mae", Metric(constant.function, True, "mae")])[0]
    last = model.history_.iloc[-1].tolist()
    assert_allclose(last, [last[2], 7, last[2], 7])


@pytest.mark.parametrize("task", ["two classes", "three classes", "poisson", "quantiles"])
def test_a_users_metric_sees_predictions_and_may_change_them(task):
    seen = []

    def spoil(y, predicted, sample_weight):
        seen.append((y.copy(), predicted.copy(), sample_weight.copy()))
        y[:], predicted[:], sample_weight[:] = 0, 0, 1
        return 0

    model = fit(task, [Metric(spoil, True, "first"), Metric(spoil, True, "second")], make_weights(300))[0]
    predicted = answers(model, new)
    expected = labels_for(task, new_signal)["y"], predicted[:, 1] if task == "two classes" else predicted
    for got, wanted in zip(seen[-1], (*expected, make_weights(300)), strict=True):
        assert_array_equal(got, wanted)


def test_a_users_metric_sees_the_labels_as_given():
    y, seen = np.where(signal > 0, "yes", "no"), []
    metric = Metric(lambda labels, predicted: seen.append(labels) or 0, higher_is_better=True)
    Booster(n_estimators=1, eval_metric=metric).fit(X, y, eval_set=(X, y))
    assert_array_equal(seen[0], y)


@pytest.mark.parametrize(
    ("task", "metric", "error", "message"),
    [
        ("two classes", "acuracy", ValueError, "Did you mean 'accuracy'"),
        ("squared_error", "auc", ValueError, "auc needs classes"),
        ("quantiles", "rmse", ValueError, "rmse needs one prediction"),
        ("squared_error", "ndcg", ValueError, "groups"),
        ("squared_error", metrics.r2_score, TypeError, "higher_is_better"),
        ("squared_error", Metric(lambda y, predicted: np.nan, True, "odd"), ValueError, "odd returned NaN"),
        ("squared_error", Metric(lambda y, predicted: y - predicted, True, "odd"), TypeError, "odd.*one number"),
    ],
)
def test_a_metric_that_does_not_suit(task, metric, error, message):
    with pytest.raises(error, match=message):
        fit(task, metric)


def test_a_misspelt_metric_is_refused_without_validation_too():
    with pytest.raises(ValueError, match="Did you mean 'rmse'"):
        Booster(n_estimators=1, eval_metric="rsme").fit(X, signal)


def test_metric_is_where_the_messages_say():
    assert fastgb.Metric is Metric
