"""The start value of a user's loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from fastgb import Booster
from fastgb.data.examples import Examples
from fastgb.losses.start import newton_start
from tests.support import make_table, make_weights

X, signal = make_table(501)
WEIGHTS = make_weights(501)
LABELS = {
    "tiny": 1e-9 * signal,
    "plain": signal + 500,
    "negative": -1e6 * signal,
    "huge": 1e12 * signal,
    "huge and close": 1e12 + signal,
    "mostly zero": np.where(signal > 3.5, signal, 0),
}


def start_of(gradient, hessian, weights=None, most_calls=100):
    scores = []

    def derivatives(score):
        scores.append(score)
        return gradient(score), np.full(501, hessian)

    start = newton_start(derivatives, Examples(np.zeros(501), weights))
    assert len(scores) <= most_calls
    return start


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("hessian", [0, 1e-12, 0.6, 1, 1.3, 1e12])
@pytest.mark.parametrize("kind", LABELS)
def test_the_root_is_found_whatever_the_hessians(kind, hessian, weights):
    y = LABELS[kind]
    assert_allclose(start_of(lambda score: score - y, hessian, weights), np.average(y, weights=weights), rtol=1e-13)
    for level in 0.5, 0.9:
        start = start_of(lambda score, level=level: (score > y) - level, hessian, weights)
        expected = np.quantile(y, level, weights=weights, method="inverted_cdf")
        assert_allclose(start, expected, rtol=1e-15, atol=1e-300)  # the sign changes between two floats


@pytest.mark.parametrize("kind", LABELS)
def test_true_hessians_save_calls(kind):
    start_of(lambda score: score - LABELS[kind], 1, most_calls=20)


def test_a_loss_that_overflows_past_its_root():
    y = signal + 5000
    model = Booster(loss=lambda y, raw: (np.exp(raw - y) - 1, 1), n_estimators=1).fit(X, y)
    assert_allclose(model.predict_raw(X, n_rounds=0), np.log(501) - logsumexp(-y))


def test_a_loss_that_is_flat_past_its_root_starts_at_the_edge():
    assert start_of(lambda score: np.minimum(score - signal, 0), 1) == signal.max()


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_a_loss_that_ignores_a_common_shift_starts_at_zero(weights):
    shares = softmax(signal)
    assert start_of(lambda score: softmax(np.full(501, score)) - shares, 1, weights) == 0


def test_a_users_absolute_error_starts_at_the_weighted_median_of_the_residuals():
    y, offset = LABELS["plain"], 100 * X[:, 0]
    model = Booster(loss=lambda y, raw: (np.sign(raw - y), 1), n_estimators=1)
    model.fit(X, y, sample_weight=WEIGHTS, offset=offset)
    expected = np.quantile(y - offset, 0.5, weights=WEIGHTS, method="inverted_cdf")
    assert_allclose(model.predict_raw(X, n_rounds=0), expected, rtol=1e-14)
