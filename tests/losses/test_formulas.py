from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, huber
from sklearn import metrics

from fastgb import Booster, Dataset
from tests.mixed import LEVELS, LOSSES, answers, assert_travels, labels_for, make_frame
from tests.reference.prediction import route
from tests.support import POLICIES, make_table, make_weights

X, signal = make_table(500)
signal, weights = (signal - 2) / 2, make_weights(500)
offsets = np.random.default_rng(5).normal(0, 0.5, 500)


def tweedie(power):
    def derivatives(y, raw):
        expected, observed = np.exp((2 - power) * raw), y * np.exp((1 - power) * raw)
        return expected - observed, (2 - power) * expected + (power - 1) * observed

    return derivatives, partial(metrics.mean_tweedie_deviance, power=power)


def pinball(level):
    return lambda y, raw: ((raw > y) * (1 - level) - (raw < y) * level, np.ones(len(y)))


# The settings, the derivatives at a score, and the value at a prediction.
FORMULAS = {
    "squared_error": ({}, lambda y, raw: (raw - y, np.ones(len(y))), metrics.mean_squared_error),
    "absolute_error": ({}, pinball(0.5), metrics.mean_absolute_error),
    "quantile": ({"quantiles": 0.8}, pinball(0.8), partial(metrics.mean_pinball_loss, alpha=0.8)),
    "huber": (
        {"huber_delta": 0.3},
        lambda y, raw: (np.clip(raw - y, -0.3, 0.3), 0.3 / np.maximum(np.abs(raw - y), 0.3)),
        lambda y, predicted, sample_weight: np.average(huber(0.3, predicted - y), weights=sample_weight),
    ),
    "poisson": ({}, *tweedie(1)),
    "gamma": ({}, *tweedie(2)),
    "tweedie": ({"tweedie_power": 1.3}, *tweedie(1.3)),
    "log_loss": ({}, lambda y, raw: (expit(raw) - y, expit(raw) * expit(-raw)), metrics.log_loss),
}


@pytest.mark.parametrize("offset", [None, offsets], ids=["plain", "offset"])
@pytest.mark.parametrize("loss", FORMULAS)
def test_derivatives_value_and_start(internals, loss, offset):
    settings, derivatives, value = FORMULAS[loss]
    y, shift = labels_for("two classes" if loss == "log_loss" else loss, signal)["y"], 0 if offset is None else offset
    data = Dataset(X, y, sample_weight=weights, offset=offset)
    model = Booster(loss=loss, n_estimators=3, **settings).fit(data, eval_set=data)
    gradients, hessians = derivatives(y, model.predict_raw(X, n_rounds=2) + shift)
    is_clear = np.abs(model.predict_raw(X, n_rounds=2) + shift - y) > 1e-9  # rounding decides a sign at the kink
    expected = np.c_[hessians, gradients] * weights[:, None]
    assert_allclose(internals.trees[2].derivatives[is_clear], expected[is_clear], rtol=1e-5, atol=1e-6)

    expected = value(y, answers(model, X, offset=offset), sample_weight=weights)
    assert_allclose([model.history_.iloc[-1, 0], model.evaluate(data)[loss]], expected, rtol=1e-9)

    start = model.predict_raw(X, n_rounds=0)
    if loss in ("absolute_error", "quantile", "huber"):
        level = settings.get("quantiles", 0.5)
        assert_allclose(start, np.quantile(y - shift, level, weights=weights, method="inverted_cdf"))
    else:
        assert abs(np.average(derivatives(y, start + shift)[0], weights=weights)) < 1e-10


@pytest.mark.parametrize(("is_weighted", "subsample"), [(False, 1), (True, 1), (True, 0.5)])
@pytest.mark.parametrize("policy", POLICIES)
def test_quantile_leaves_are_quantiles_of_the_residuals(policy, is_weighted, subsample):
    levels, w = [0.05, 0.5, 0.9], weights if is_weighted else np.ones(500)
    settings = {"n_estimators": 2, "max_depth": 3, "learning_rate": 0.5, "subsample": subsample}
    model = Booster(loss="quantile", quantiles=levels, grow_policy=policy, **settings).fit(X, signal, sample_weight=w)
    for (round_, output), tree in model.trees_to_frame().groupby(["round", "output"]):
        residuals = signal - model.predict_raw(X, n_rounds=round_)[:, output]
        for leaf, rows in (each for each in route(tree, X) if each[0].is_leaf):
            expected = np.quantile(residuals[rows], levels[output], weights=w[rows], method="inverted_cdf")
            assert_allclose(leaf.value, expected / 2, rtol=1e-6, atol=1e-12)  # found in float32


def test_several_quantiles_never_cross_and_are_scored_as_predicted(tmp_path):
    levels, (new, new_y) = [0.45, 0.5, 0.55], make_table(2000, seed=1)
    model = Booster(loss="quantile", quantiles=levels, n_estimators=30).fit(*make_table(500), eval_set=(new, new_y))
    predicted = model.predict(new)
    assert (np.diff(model.predict_raw(new)) < 0).any()
    assert (np.diff(predicted) >= 0).all()
    each = [metrics.mean_pinball_loss(new_y, predicted[:, k], alpha=level) for k, level in enumerate(levels)]
    assert_allclose(model.history_.iloc[-1, 0], np.mean(each))
    assert_travels(model, new, tmp_path)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_doubling_the_exposure_doubles_the_prediction(tmp_path, loss):
    frame, signal = make_frame(500)
    model = Booster(loss=loss, n_estimators=5, **LEVELS).fit(frame, **labels_for(loss, signal), offset=offsets)
    assert_allclose(model.predict(frame, offset=offsets + np.log(2)), 2 * model.predict(frame, offset=offsets))
    assert_travels(model, frame, tmp_path, offset=offsets)
    with pytest.raises(ValueError, match="offset"):
        Booster.load(tmp_path / "model.fastgb").predict(frame)


@pytest.mark.parametrize(
    ("loss", "rows", "message"),
    [
        ("poisson", {"y": np.r_[-1, -2, np.ones(498)]}, "negative in 2 row"),
        ("gamma", {"y": np.r_[0, np.ones(499)]}, "zero or negative in 1 row"),
        ("poisson", {"y": np.ones(500), "offset": np.full(500, 3650.0)}, "log of the exposure"),
        ("huber", {"y": signal, "offset": np.r_[np.nan, np.inf, offsets[2:]]}, "offset.* 2 row"),
        ("squared_error", {"y": signal, "offset": offsets * 1e300}, "offset"),
        ("log_loss", {"y": np.arange(500) % 3, "offset": offsets}, "offset.*two classes"),
        ("squared_error", {"y": signal, "offset": offsets, "eval_set": (make_frame(500)[0], signal)}, "offset"),
    ],
)
def test_rows_that_do_not_suit_the_loss(loss, rows, message):
    with pytest.raises(ValueError, match=message):
        Booster(loss=loss, n_estimators=1).fit(make_frame(500)[0], **rows)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "absolute_error", "poisson", "tweedie"])
def test_labels_that_are_all_zero(tmp_path, loss):
    model = Booster(loss=loss, n_estimators=3).fit(X, np.zeros(500))
    assert_allclose(model.predict(X), 0, atol=1e-9)
    assert_travels(model, X, tmp_path)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "absolute_error", "poisson", "tweedie"])
def test_continuing_on_labels_that_are_all_zero_moves_towards_them(loss):
    first = Booster(loss=loss, n_estimators=3).fit(X, np.exp(signal))
    predicted = Booster(n_estimators=60).fit(X, np.zeros(500), init_model=first).predict(X)
    assert np.abs(predicted).mean() < 0.05


@pytest.mark.parametrize(
    ("task", "factor", "shift"),
    [(task, *change) for task in ("squared_error", "huber", "quantiles") for change in ((1, 1e9), (1e-6, 0))]
    + [(task, factor, 0) for task in ("gamma", "poisson", "tweedie") for factor in (1e-6, 1e9)],
)
def test_the_scale_of_the_labels_does_not_matter(task, factor, shift):
    frame, signal = make_frame(1500)
    y, errors = np.exp(signal), []
    for times, plus in ((1, 0), (factor, shift)):
        model = Booster(**LOSSES[task], **LEVELS, n_estimators=25, max_depth=4).fit(frame, y * times + plus)
        errors.append(np.abs((model.predict(frame).T - plus) / times - y).mean())
    assert errors[1] < 1.1 * errors[0]


def test_class_weights_are_row_weights_in_training_and_validation(tmp_path):
    frame, signal = make_frame(900)
    y = np.array(["low", "mid", "high"], object)[np.digitize(signal, [-1, 0.4])]
    factors = {label: 600 / (3 * np.sum(y[:600] == label)) for label in set(y)}
    w = np.array([factors[label] for label in y])
    settings = {"n_estimators": 8, "early_stopping_rounds": 3, "reg_lambda": 1, "min_child_weight": 0, **LEVELS}
    expected = Booster(**settings).fit(
        frame[:600], y[:600], sample_weight=w[:600], eval_set=Dataset(frame[600:], y[600:], sample_weight=w[600:])
    )
    for class_weight in ("balanced", factors):
        model = Booster(class_weight=class_weight, **settings)
        model.fit(frame[:600], y[:600], eval_set=(frame[600:], y[600:]))
        assert_allclose(model.history_, expected.history_)
        assert_array_equal(model.predict(frame), expected.predict(frame))
        assert_travels(model, frame, tmp_path)
        assert Booster.load(tmp_path / "model.fastgb").params_["class_weight"] == pytest.approx(factors)
    with pytest.raises(ValueError, match=r"class_weight names \['hihg'\]"):
        Booster(class_weight={"hihg": 2}).fit(frame, y)
