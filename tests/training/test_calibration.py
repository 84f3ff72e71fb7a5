import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Checkpoint, Dataset
from fastgb.errors import NoEffectWarning
from tests.mixed import assert_travels, copies
from tests.support import assert_same_model, make_table

OVERFITS = {"loss": "quantile", "n_estimators": 40, "learning_rate": 0.3}
NEW = make_table(20_000, seed=1)


def shares_below(model, X, y, weights=None):
    return np.average(y[:, None] <= model.predict(X).reshape(len(y), -1), axis=0, weights=weights)


@pytest.mark.parametrize("quantiles", [[0.05, 0.95], [0.1, 0.5, 0.9], [0.8]], ids=str)
def test_each_quantile_has_its_share_of_new_rows_below_it(quantiles):
    plain, calibrated = (
        Booster(**OVERFITS, quantiles=quantiles, calibrate=each).fit(*make_table(5000)) for each in (False, True)
    )
    assert np.abs(shares_below(plain, *NEW) - quantiles).max() > 0.03
    assert_allclose(shares_below(calibrated, *NEW), quantiles, atol=0.02)


@pytest.mark.parametrize("eval_set", [None, make_table(3000, seed=2)], ids=["holdout", "eval_set"])
def test_a_default_interval_covers_its_share_and_is_reproduced(eval_set, tmp_path):
    X, y = make_table(2500)
    model = Booster(loss="quantile", quantiles=[0.1, 0.9], learning_rate=0.3, eval_metric="coverage")
    model.fit(X, y, eval_set=eval_set)
    scores = model.evaluate(*NEW)
    assert list(scores) == ["quantile", "coverage"]
    assert scores["coverage"] == pytest.approx(np.diff(shares_below(model, *NEW))[0])
    assert scores["coverage"] == pytest.approx(0.8, abs=0.02)
    assert_array_equal(Booster(**model.params_).fit(X, y, eval_set=eval_set).predict(X), model.predict(X))
    assert_travels(model, X, tmp_path)


def test_copies_and_weights_are_respected():
    X, y = make_table(2500)
    model = Booster(**OVERFITS, quantiles=[0.1, 0.9], calibrate=True)
    assert_allclose(shares_below(model.fit(np.r_[X, X], np.r_[y, y]), *NEW), [0.1, 0.9], atol=0.02)
    model.fit(X, y, sample_weight=1 + 4 * (y > 3))
    assert_allclose(shares_below(model, *NEW, 1 + 4 * (NEW[1] > 3)), [0.1, 0.9], atol=0.025)


def test_with_time_the_latest_rows_set_the_width():
    X, y = make_table(9000)
    y += np.random.default_rng(5).normal(size=9000) * np.where(np.arange(9000) < 4000, 0, 2)
    model = Booster(**OVERFITS, quantiles=[0.1, 0.9], calibrate=True).fit(X[:5000], y[:5000], time=np.arange(5000))
    assert np.diff(shares_below(model, X[5000:], y[5000:]))[0] > 0.77


def test_a_continued_interval_stays_calibrated(tmp_path):
    X, y = make_table(6000)
    first = Booster(**OVERFITS, quantiles=[0.1, 0.9], calibrate=True).fit(X[:3000], y[:3000])
    for rows in slice(3000), slice(3000, None):
        model = Booster(n_estimators=3).fit(X[rows], y[rows], init_model=copies(first, tmp_path)[0])
        assert_allclose(shares_below(model, *NEW), [0.1, 0.9], atol=0.025)


def make_claims(loss, n_rows, seed):
    """X, the labels, and the log of each row's exposure."""
    generator = np.random.default_rng(seed)
    X, exposure = generator.normal(size=(n_rows, 5)), generator.uniform(0.2, 2, n_rows)
    sizes = np.exp(5 + 0.5 * X[:, 0]) * generator.lognormal(0, 1.2, n_rows)
    return X, sizes * (exposure if loss == "gamma" else generator.poisson(0.15 * exposure)), np.log(exposure)


@pytest.mark.parametrize("params", [{}, {"n_estimators": 60}], ids=["default", "overfitted"])
@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_a_log_link_keeps_the_total(loss, params):
    shares = []
    for seed in range(3):
        X, y, offset = make_claims(loss, 24_000, seed)
        model = Booster(loss=loss, **params).fit(X[:4000], y[:4000], offset=offset[:4000])
        shares.append(model.predict(X[4000:], offset=offset[4000:]).mean() / y[:4000].mean())
    assert np.mean(shares) == pytest.approx(1, abs=0.07 if params else 0.04)


def test_a_few_new_rows_hardly_move_the_total():
    X, y, _ = make_claims("tweedie", 5300, 0)
    first = Booster(loss="tweedie", n_estimators=20, max_depth=2).fit(X[:5000], y[:5000])
    for rows in np.split(np.arange(5000, 5300), 3):
        model = Booster(n_estimators=1, learning_rate=0.001).fit(X[rows], y[rows], init_model=first)
        assert_allclose(model.predict(X), first.predict(X), rtol=0.04)


def test_a_slightly_fitted_total_needs_no_second_fit(internals):
    X, y, _ = make_claims("gamma", 5000, 0)
    weights = 1 + X[:, 1] ** 2
    model = Booster(loss="gamma", n_estimators=20, max_depth=2).fit(X, y, sample_weight=weights)
    assert len(internals.trees) == 20
    assert model.predict(X) @ weights == pytest.approx(y @ weights)


def test_poisson_is_calibrated_when_asked_and_other_losses_warn():
    X, y, _ = make_claims("tweedie", 12_000, 0)
    plain, calibrated = (
        Booster(loss="poisson", n_estimators=100, calibrate=each).fit(X[:2000], y[:2000] > 0).predict(X[2000:]).mean()
        for each in (None, True)
    )
    assert plain < 0.9 * calibrated
    assert calibrated == pytest.approx(np.mean(y[:2000] > 0), rel=0.08)
    with pytest.warns(NoEffectWarning, match="calibrate"):
        Booster(loss="squared_error", n_estimators=1, calibrate=True).fit(X, y)


def test_only_the_whole_model_is_shifted():
    X, y, _ = make_claims("gamma", 500, 0)
    plain, model = (Booster(loss="gamma", n_estimators=9, calibrate=each) for each in (False, True))
    for each in plain, model:
        each.fit(X, y, eval_set=(X[:99] + 1, y[:99]))
    assert_array_equal(model.predict_raw(X, n_rounds=8), plain.predict_raw(X, n_rounds=8))
    shifts = model.predict_raw(X, n_rounds=9) - plain.predict_raw(X)
    assert shifts.min() == pytest.approx(shifts.max())
    assert shifts.min() > 0.05
    assert_allclose(model.shap_values(X).sum(axis=1), model.predict_raw(X))
    assert model.history_.iloc[-1, 0] == pytest.approx(model.evaluate(X[:99] + 1, y[:99])["gamma"])


def test_batches_and_a_resumed_fit_are_calibrated_alike(tmp_path):
    X, y = make_table(600)
    model = Booster(**OVERFITS, quantiles=[0.2, 0.8], calibrate=True)
    expected = Booster(**model.get_params()).fit(X, y)
    batches = Dataset.from_batches(lambda: [(X[:250], y[:250]), (X[250:], y[250:])])
    for _ in range(2):
        assert_same_model(model.fit(batches, callbacks=Checkpoint(tmp_path / "fit")), expected, X)


@pytest.mark.parametrize("n_rows", [1, 2, 7])
@pytest.mark.parametrize("loss", ["quantile", "tweedie"])
def test_tiny_tables_and_labels_of_zero(loss, n_rows):
    X, y = make_table(n_rows)
    for labels in np.abs(y), 0 * y:
        assert np.isfinite(Booster(loss=loss).fit(X, labels).predict(X)).all()
