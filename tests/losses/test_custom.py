from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, xlogy

from fastgb import Booster, Dataset
from tests.mixed import LEVELS, LOSSES, answers, labels_for, make_frame
from tests.support import make_weights

X, signal = make_frame(600)
OWN = {
    "squared_error": SimpleNamespace(gradients=lambda y, raw: (raw - y, 1.0), loss=lambda y, raw: (raw - y) ** 2),
    "two classes": SimpleNamespace(
        link="logit",
        gradients=lambda y, raw: (expit(raw) - y, expit(raw) * expit(-raw)),
        loss=lambda y, raw: np.logaddexp(0, raw) - y * raw,
    ),
    "poisson": SimpleNamespace(
        link="log",
        gradients=lambda y, raw: (np.exp(raw) - y, np.exp(raw)),
        loss=lambda y, raw: 2 * (xlogy(y, y) - y * raw - y + np.exp(raw)),
    ),
}


@pytest.mark.parametrize("offset", [None, np.sin(np.arange(600))], ids=["plain", "offset"])
@pytest.mark.parametrize("task", OWN)
def test_a_users_loss_equals_the_built_in_one(tmp_path, task, offset):
    y = labels_for(task, signal)["y"]
    y = np.array(["no", "yes"])[y] if task == "two classes" else y
    data = Dataset(X, y, sample_weight=make_weights(600), offset=offset)
    own, built_in = (
        Booster(loss=loss, n_estimators=8, max_depth=3, **LEVELS).fit(data, eval_set=data)
        for loss in (OWN[task], LOSSES[task]["loss"])
    )
    assert_allclose(answers(own, data), answers(built_in, data), atol=1e-5)  # the gradients are float32
    assert_allclose(own.history_, built_in.history_, rtol=1e-5)
    own.save(tmp_path / "own")
    assert_array_equal(Booster.load(tmp_path / "own").predict(data), own.predict(data))


@pytest.mark.parametrize("centre", [0, 15, -500, 1e9])
@pytest.mark.parametrize(
    "gradients",
    [
        lambda y, raw: (np.tanh(raw - y), 1 - np.tanh(raw - y) ** 2),
        lambda y, raw: ((raw - y) / np.hypot(1, raw - y), np.hypot(1, raw - y) ** -3),
    ],
    ids=["log cosh", "pseudo-Huber"],
)
def test_a_loss_that_is_flat_far_from_the_labels_finds_its_start_and_learns(gradients, centre):
    y = signal + centre
    model = Booster(loss=gradients, n_estimators=20, **LEVELS).fit(X, y)
    assert abs(gradients(y, model.predict_raw(X, n_rounds=0))[0].mean()) < 1e-3
    assert np.abs(model.predict(X) - y).mean() < 0.6 * np.abs(signal).mean()


def test_a_steep_loss_finds_its_start_without_overflow():
    y = 5000 * np.exp(signal)
    model = Booster(loss=OWN["poisson"].gradients, n_estimators=1).fit(X, y)
    assert_allclose(model.predict_raw(X, n_rounds=0), np.log(y.mean()))


def test_a_loss_may_change_its_arguments():
    def gradients(y, raw):
        raw -= y
        y[:] = 1
        return raw, y

    first, second = (Booster(loss=loss, n_estimators=3).fit(X, signal) for loss in (gradients, OWN["squared_error"]))
    assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda y, raw: raw - y, TypeError, "pair"),
        (lambda y, raw: (raw[:5], 1), ValueError, r"shape \(5,\)"),
        (lambda y, raw: (raw * np.nan, 1), ValueError, "NaN or infinite gradients for 600"),
        (lambda y, raw: (raw - y, -1), ValueError, "negative hessians"),
        (lambda y, raw: (np.sign(raw - y), 0), ValueError, "hessians.* all 0"),
        (lambda y, raw: (raw - y, 1), ValueError, "eval_metric"),
        (SimpleNamespace(gradients=print, link="probit"), ValueError, "probit"),
        (OWN["two classes"], ValueError, "class"),
    ],
)
def test_a_faulty_loss_is_named(loss, error, message):
    with pytest.raises(error, match=message):
        Booster(loss=loss, n_estimators=2).fit(X, signal, eval_set=(X, signal) if message == "eval_metric" else None)


def test_a_file_does_not_go_on_under_another_loss_unasked(tmp_path):
    Booster(loss=OWN["squared_error"], n_estimators=2).fit(X, signal).save(tmp_path / "own")
    with pytest.raises(ValueError, match="user's loss"):
        Booster(n_estimators=2).fit(X, signal, init_model=tmp_path / "own")
    model = Booster(loss=OWN["squared_error"], n_estimators=2).fit(X, signal, init_model=tmp_path / "own")
    assert model.n_rounds_ == 4
