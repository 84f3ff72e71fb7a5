import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb.runtime.arithmetic import exact_log, exp32, exp64, gauss_legendre, log64, to_float32
from fastgb.runtime.compiler import kernel
from fastgb.runtime.exact_sums import exact_sum
from fastgb.runtime.structs import Doubles, Floats, Struct
from fastgb.runtime.vectors import load, store


class Results(Struct):
    x: Doubles
    exp32: Floats
    exp64: Doubles
    log64: Doubles


@kernel
def evaluate(results: Results) -> None:
    for at in range(0, len(results.x), 8):
        x = load(results.x, at, 8)
        store(results.exp32, at, exp32(to_float32(x)))
        store(results.exp64, at, exp64(x))
        store(results.log64, at, log64(x))


def results_for(x):
    results = Results(x=x, exp32=np.empty(len(x), np.float32), exp64=np.empty(len(x)), log64=np.empty(len(x)))
    evaluate(results)
    return results


def test_exp_is_within_a_few_last_places():
    x = np.linspace(-50, 50, 80_000, dtype=np.float32).astype(np.float64)
    assert_allclose(results_for(x).exp32, np.exp(x), rtol=4e-7)
    x = np.linspace(-700, 700, 80_000)
    assert_allclose(results_for(x).exp64, np.exp(x), rtol=1e-15)


def test_exp_levels_off_at_normal_numbers():
    results = results_for(np.array([-np.inf, -1e30, -800, 0, 0, 800, 1e30, np.inf]))
    for values in (results.exp32, results.exp64):
        assert np.finfo(values.dtype).tiny < values[0] == values[1] == values[2] < 1e-20
        assert values[3] == 1
        assert 1e20 < values[5] == values[6] == values[7] < np.inf


@pytest.mark.parametrize(
    "x", [np.geomspace(1e-300, 1e300, 80_000), np.linspace(0.5, 2, 80_000), 1 + np.arange(8) * 1e-15]
)
def test_log_is_within_a_few_last_places(x):
    assert_allclose(results_for(x).log64, np.log(x), rtol=1e-15)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_exact_sums_do_not_depend_on_the_order(scale):
    generator = np.random.default_rng(0)
    values = generator.lognormal(0, 2, 70_000) * scale
    assert exact_sum(values) == exact_sum(generator.permutation(values)) == exact_sum(np.sort(values))
    assert_allclose(exact_sum(values), math.fsum(values), rtol=1e-11)


def test_the_logarithm_is_the_nearest_float():
    """The series of atanh, in fractions, is exact far past the last bit."""
    for value in np.random.default_rng(0).uniform(0.5, 2, 200):
        ratio = (Fraction(value) - 1) / (Fraction(value) + 1)
        assert exact_log(value) == float(sum(2 * ratio**power / power for power in range(1, 60, 2)))


@pytest.mark.parametrize("n_points", [1, 2, 3, 8, 33, 500])
def test_the_gauss_legendre_rule_integrates_polynomials(n_points):
    points, weights = gauss_legendre(n_points)
    powers = np.arange(2 * n_points)
    assert_allclose(weights / 2 @ ((points[:, None] + 1) / 2) ** powers, 1 / (powers + 1), rtol=1e-12)
