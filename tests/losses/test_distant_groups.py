"""A group whose labels lie far from the others' is reached, and outliers are not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster
from tests.support import POLICIES, make_weights

N_ROWS = 1500
ROUNDS = {"n_estimators": 100}
FITS = [
    *(ROUNDS | {"grow_policy": policy} for policy in POLICIES),
    ROUNDS | {"subsample": 0.6},
    ROUNDS | {"subsample": 0.6, "sampling": "gradient"},
    ROUNDS | {"monotone_constraints": {0: 1}},
    {},
]


def with_group(size):
    """The last column marks the first `size` rows. The first column's signal competes with it for splits."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(N_ROWS, 4))
    X[:, 3] = np.arange(N_ROWS) < size
    return X, X[:, 0] + generator.normal(0, 0.5, N_ROWS)


@pytest.mark.parametrize("distance", [1e3, -1e7])
@pytest.mark.parametrize("params", FITS, ids=str)
def test_huber_reaches_every_row_of_a_distant_group(params, distance):
    X, y = with_group(20)
    y[:20] += distance
    predicted = Booster(loss="huber", **params).fit(X, y).predict(X)
    assert_allclose(predicted[:20], distance, rtol=0.01)
    assert np.abs(predicted - X[:, 0])[20:].mean() < 0.3


@pytest.mark.parametrize("scale", [1e-6, 1, 1e3])
def test_huber_counts_a_groups_rows_at_any_scale_of_the_weights(scale):
    for size, expected in (20, 1e7), (3, 0):
        X, y = with_group(size)
        y[:size] += 1e7
        model = Booster(loss="huber", reg_lambda=scale, **ROUNDS).fit(X, y, sample_weight=scale * make_weights(N_ROWS))
        assert_allclose(model.predict(X[:size]), expected, rtol=0.01, atol=50)


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("params", [*FITS, ROUNDS | {"subsample": 0.1, "sampling": "gradient"}], ids=str)
def test_huber_is_not_dragged_by_a_few_outliers_that_a_split_could_isolate(params, size):
    X, y = with_group(size)
    y[:size] += 1e6
    assert np.abs(Booster(loss="huber", **params).fit(X, y).predict(X)).max() < 100


@pytest.mark.parametrize("params", FITS, ids=str)
def test_huber_withstands_a_tenth_of_scattered_outliers(params):
    X, y = with_group(0)
    y[::10] += 1e6
    fresh = np.random.default_rng(1).normal(size=X.shape)
    errors = Booster(loss="huber", **params).fit(X, y).predict(fresh) - fresh[:, 0]
    assert np.sqrt(np.mean(errors**2)) < 1.5


@pytest.mark.parametrize(("usual", "distant"), [(20, 2e5), (2e5, 20)])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_a_log_link_reaches_a_group_ten_thousand_times_larger_or_smaller(loss, usual, distant):
    X, _ = with_group(50)
    y = np.random.default_rng(0).poisson(np.where(X[:, 3], distant, usual))
    predicted = Booster(loss=loss, n_estimators=150).fit(X, y).predict(X)
    assert_allclose([predicted[:50].mean(), predicted[50:].mean()], [distant, usual], rtol=0.1)
