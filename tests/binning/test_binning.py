import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset
from fastgb.binning.column_sample import Sample
from fastgb.binning.edges import EDGE_BITS, sample_rows
from fastgb.binning.sparse_panels import panels_from_codes
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Matrix
from tests.reference import binning
from tests.support import LENGTHS, POLICIES, assert_same_model, make_table

STUMP = {"loss": "squared_error", "n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", LENGTHS)
def test_edges_and_codes_equal_the_twin(internals, n_rows, dtype):
    generator = np.random.default_rng(n_rows)
    few = [generator.integers(n, size=n_rows) for n in (1, 2, 15, 16, 17, 18, 33, 254, 255)]
    X = (np.column_stack([*few, generator.permutation(n_rows)]) * 0.37 - 20).astype(dtype)
    X[generator.random(X.shape) < 0.1] = np.nan
    dataset = Dataset(X, np.zeros(n_rows))
    for feature, column in enumerate(X.T):
        edges, codes = internals.bins(dataset, feature)
        assert_array_equal(edges, binning.edges(column, 255))
        assert_array_equal(codes, binning.codes(column, edges))


@pytest.mark.parametrize("max_bins", [2, 3, 16, 17, 127, 128, 254])
def test_max_bins_gives_equal_shares_between_the_tails(internals, max_bins):
    X, y = make_table(3000, 1)
    edges, _ = internals.bins(Dataset(X, y, max_bins=max_bins), 0)
    assert_array_equal(edges, binning.edges(X[:, 0], max_bins))


@pytest.mark.parametrize("common", [0.0, 0.5, 1.0])
def test_a_common_value_has_its_own_bin_and_the_rest_share_the_others(internals, common):
    X, y = make_table(20_000, 1)
    X[:15_000] = common
    _, codes = internals.bins(Dataset(X, y, max_bins=32), 0)
    counts = np.bincount(codes)[1:]
    assert np.count_nonzero(codes == codes[0]) == 15_000
    assert len(counts) >= 31
    assert np.sort(counts)[-2] < 2 * 5000 / 31


LONG_TAILS = {
    "continuous": lambda values: values,
    "whole": np.rint,
    "mostly zero": lambda values: np.where(np.arange(len(values)) % 5, 0, values),
    "nearly all zero": lambda values: np.where(np.arange(len(values)) % 40, 0, values),
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", LONG_TAILS)
@pytest.mark.parametrize(("n_rows", "most_missed"), [(20_000, 0.15), (1_000_000, 0.3)])  # a sample adds its noise
def test_an_edge_lies_near_any_threshold_in_a_tail(internals, n_rows, most_missed, kind, sign):
    column = sign * LONG_TAILS[kind](np.random.default_rng(0).lognormal(4, 1.5, n_rows))
    edges, codes = internals.bins(Dataset(column[:, None], np.zeros(n_rows)), 0)
    beyond_edges = np.cumsum(np.bincount(codes)[1:][::-sign])
    for beyond in np.rint(n_rows * np.geomspace(0.0003, 0.01, 50)):
        assert np.abs(beyond_edges - beyond).min() <= most_missed * beyond
    assert len(edges) < 255


@pytest.mark.parametrize("sign", [1, -1])
def test_a_class_that_is_the_last_thousandth_of_a_column_is_learned(sign):
    X = np.random.default_rng(0).exponential(size=(300_000, 2))
    y = X[:, 0] > np.log(1000)
    predicted = Booster(n_estimators=50).fit(sign * X[:60_000], y[:60_000]).predict(sign * X[60_000:])
    assert np.count_nonzero(predicted != y[60_000:]) < 0.2 * np.count_nonzero(y[60_000:])


@pytest.mark.parametrize("max_bins", [128, 255])
def test_tails_keep_within_max_bins_however_values_repeat(internals, max_bins):
    generator = np.random.default_rng(0)
    for n_values in [max_bins + 1, max_bins + 2, 2 * max_bins] * 10:
        counts = np.where(generator.random(n_values) < generator.random(), 50, generator.integers(1, 4, n_values))
        column = np.repeat(np.arange(n_values), counts)
        edges, codes = internals.bins(Dataset(column[:, None], np.zeros(len(column)), max_bins=max_bins), 0)
        assert max_bins / 2 < len(edges) < max_bins
        assert (np.diff(edges) > 0).all()
        assert np.bincount(codes)[1:].all()


def test_sampled_edges_are_near_the_quantiles_of_sorted_and_periodic_columns(internals):
    rows = np.arange(300_000)
    X = np.column_stack([rows, rows % 8 + np.random.default_rng(0).random(len(rows))])
    dataset = Dataset(X, np.zeros(len(X)), max_bins=16)
    for feature in range(2):
        assert_allclose(np.bincount(internals.bins(dataset, feature)[1])[1:], len(X) / 16, rtol=0.1)


@pytest.mark.parametrize("usual", [0.0, np.nan])
def test_rare_values_that_the_sample_missed_get_bins(internals, usual):
    X, y = np.full((300_000, 2), usual), np.zeros(300_000)
    rare = np.setdiff1d(np.arange(len(X)), sample_rows(len(X)))[[5, 100_000, -1]]
    X[rare, 1], y[rare] = [-3, 4, 9], [10, 20, 30]
    dataset = Dataset(X, y)
    assert_array_equal(internals.bins(dataset, 1)[0], binning.edges(X[:, 1], 255))
    model = Booster(**STUMP | {"max_depth": 3}).fit(dataset)
    assert_allclose(model.predict(X), y, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_step_among_consecutive_epoch_seconds_is_found(dtype):
    X, y = (1_700_000_000 + np.arange(50)).astype(dtype)[:, None], (np.arange(50) >= 23) * 1.0
    assert_allclose(Booster(**STUMP).fit(X, y).predict(X), y, atol=1e-6)


def test_extreme_and_neighbouring_values_stay_apart():
    most = np.finfo(np.float64).max
    column = [-np.inf, -most, -1e39, -5e-324, 0, 5e-324, 1e-50, 2**53 - 1, 2**53, 1e39, most, np.inf, np.nan]
    X, y = np.array(column)[:, None], np.arange(len(column), dtype=float)
    model = Booster(**STUMP | {"max_depth": 12}).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-5)
    assert model.predict([[-0.0]]) == model.predict([[0.0]])


def in_both_precisions(values):
    return np.where(np.arange(len(values)) % 7 < 3, values.astype(np.float32), values)


def through_running_sums(values):
    return np.diff(np.cumsum(values), prepend=0)


def sine(hours, dtype=np.float64):
    return np.sin(dtype(2 * np.pi) * hours.astype(dtype) / dtype(24))


def rounded_columns(n_rows):
    """By name: a column with rounding errors, and what it would be without them."""
    generator = np.random.default_rng(0)
    first, second = generator.integers(-9, 10, (2, n_rows))
    hours = generator.integers(24, size=n_rows)
    exact_sine = sine(hours).round(9)
    prices = generator.choice([0.01, 0.99, 4.5, 19.99, 120.35, 649.9], n_rows)
    readings = generator.integers(10_100, 10_200, n_rows) / 10
    salaries = generator.choice(generator.uniform(1e4, 1e5, 50).round(2), n_rows)
    return {
        "sums": (first * 0.1 + second * 0.1, first + second),
        "large sums": (1e9 + first * 0.1 + second * 0.1, first + second),
        "tiny sums": (first * 1e-13 + second * 1e-13, first + second),
        "ratios": (first * 0.1 / (second * 0.1 + 1), (first / (second + 10)).round(9)),
        "sine": (sine(hours), exact_sine),
        "sine of running hours": (sine(hours + 24 * generator.integers(400, size=n_rows)), exact_sine),
        "sine in float32": (sine(hours, np.float32), exact_sine),
        "sine in both precisions": (np.where(first > 0, sine(hours), sine(hours, np.float32)), exact_sine),
        "one difference": (np.where(first > 0, 100.1 - 100.0, 0.2 - 0.1), np.zeros(n_rows)),
        "differences": ((100 * first + second * 0.1) - 100 * first, second),
        "running sums": (through_running_sums(prices), prices),
        "one cast": (in_both_precisions(np.full(n_rows, 0.1)), np.zeros(n_rows)),
        "cast readings": (in_both_precisions(readings), readings),
        "cast salaries": (in_both_precisions(salaries), salaries),
        "dust": (np.array([0, 1.2e-16, -2.4e-16, 1])[hours % 4], hours % 4 == 3),
        "mostly dust": (np.sin(np.pi / 2 * hours), np.sin(np.pi / 2 * hours).round()),
        "sentinels": tuple(np.select([first == 0, first == 1], [1e30, -999], x) for x in (sine(hours), exact_sine)),
    }


@pytest.mark.parametrize("n_rows", [800, 100_000])  # the larger is past the sample that edges come from
@pytest.mark.parametrize("name", rounded_columns(1))
def test_values_that_differ_only_by_rounding_share_a_bin(internals, name, n_rows):
    column, exact = rounded_columns(n_rows)[name]
    edges, codes = internals.bins(Dataset(column[:, None], np.zeros(n_rows)), 0)
    assert_array_equal(codes, 1 + np.unique(exact, return_inverse=True)[1])
    assert_array_equal(codes, binning.codes(column, edges))


STEPS = np.arange(100)
CLOSE_VALUES = {
    "epoch seconds": 1.7e9 + STEPS,
    "ids": 2.0**53 - STEPS,
    "ids of all sizes": np.r_[1:4, 2**23 + STEPS, 2**40 + STEPS],
    "milliseconds": 1.7e9 + STEPS / 1e3,
    "microseconds": 1.7e9 + STEPS / 1e6,
    "bursts a year apart": np.r_[1.7e9 + STEPS / 1e6, 1.7e9 + 31_536_000 + STEPS / 1e6],
    "bursts in a day": np.r_[3600 + STEPS / 1e3, 80_000 + STEPS / 1e3],
    "cents": np.r_[STEPS / 100, 1e6 + STEPS / 100],
    "latitudes": np.r_[52.5 + STEPS / 1e7, 52.5612345 + STEPS / 1e7],
    "longitudes and sentinels": np.r_[-999, 0, -122.4194155 + STEPS / 1e7],
    "tiny": 1e-12 * STEPS,
    "tiny and a sentinel": np.r_[-999, 1e-12 * STEPS],
    "few, tiny and a sentinel": np.array([-999, 1e-12, 2e-12]),
    "tinier and a sentinel": np.r_[999, 1e-20 * STEPS],
    "p-values": np.r_[0, 10 ** np.random.default_rng(0).uniform(-300, 0, 200)],
    "few p-values": np.array([1e-50, 1e-20, 0.001, 0.05, 0.5, 1]),
    "decades": np.geomspace(1e-30, 1, 31, dtype=np.float32),
    "penalties": np.array([0, 1e-8, 1e-3, 0.1, 1, 10]),
    "a huge sentinel": np.array([0, 0.001, 1e30]),
    "infinities": np.array([-np.inf, 0, 0.001, np.inf]),
}


@pytest.mark.parametrize("name", CLOSE_VALUES)
def test_real_values_stay_apart_however_close(internals, name):
    column = CLOSE_VALUES[name]
    _, codes = internals.bins(Dataset(column[:, None], np.zeros(len(column))), 0)
    assert len(np.unique(codes)) == len(column)


def test_joined_values_equal_the_twin(internals):
    columns = [column for column, _ in rounded_columns(800).values()]
    columns += [column for column in CLOSE_VALUES.values() if np.isfinite(column).all()]
    columns.append(1 + np.arange(500) * 2.0**-42)  # each is like the next, but they must not all become one
    for column in columns:
        edges, _ = internals.bins(Dataset(column[:, None], np.zeros(len(column))), 0)
        lows, highs = binning.joined(column)
        assert len(edges) == len(lows) - 1
        assert ((highs[:-1] <= edges) & (edges < lows[1:])).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_are_close_by_chance_are_binned_by_rank(internals, dtype):
    X = np.random.default_rng(0).normal(size=(20_000, 5)).astype(dtype)
    plain, ranked = Dataset(X, np.zeros(len(X))), Dataset(binning.ranks(X), np.zeros(len(X)))
    for feature in range(5):
        assert_array_equal(internals.bins(plain, feature)[1], internals.bins(ranked, feature)[1])


def test_rare_values_join_those_that_they_differ_from_by_rounding(internals):
    column = np.resize([0.3, 0.1 + 0.2, 0, 1], 100_000)
    rare = np.setdiff1d(np.arange(len(column)), sample_rows(len(column), EDGE_BITS))[:5]
    column[rare] = np.float32(0.3), 1e-17, 0.65, np.nextafter(0.65, 1), np.nextafter(1, 2)
    _, codes = internals.bins(Dataset(column[:, None], np.zeros(len(column))), 0)
    assert_array_equal(codes, 1 + np.unique(column.round(6), return_inverse=True)[1])


def test_no_edge_parts_the_forms_of_a_value_that_the_sample_missed(internals):
    exact = np.random.default_rng(0).lognormal(3, 1, 500_000).round(1)
    _, codes = internals.bins(Dataset(through_running_sums(exact)[:, None], np.zeros(len(exact))), 0)
    assert len(np.unique(np.column_stack([exact, codes]), axis=0)) == len(np.unique(exact))


@pytest.mark.parametrize("settings", [{}, {"n_estimators": 50, "pair_features": [("ratio", 2, 3), ("sum", 2, 3)]}])
def test_a_model_gives_the_same_answers_to_float32_rows(settings):
    generator = np.random.default_rng(0)
    hours, amounts = generator.integers(24, size=4000), generator.integers(1, 12, (4000, 2)) * 0.1
    X = np.column_stack([sine(hours), sine(hours + 6), amounts])
    y = generator.normal(size=24)[hours] + np.sin(3 * amounts[:, 0] / amounts[:, 1]) + generator.normal(0, 0.1, 4000)
    model = Booster(**settings).fit(X, y)
    assert_array_equal(model.predict(X.astype(np.float32)), model.predict(X))


def test_infinities_are_the_extreme_values_and_survive_saving(tmp_path):
    X, y = make_table(500, n_values=10)
    infinite = np.select([X == 0, X == 9], [-np.inf, np.inf], X)
    Booster(n_estimators=5, max_depth=3).fit(infinite, y).save(tmp_path / "model")
    expected = Booster(n_estimators=5, max_depth=3).fit(X, y).predict(X)
    assert_array_equal(Booster.load(tmp_path / "model").predict(infinite), expected)


def test_a_dataset_serves_many_fits_and_pickles():
    X, y = make_table(1500, missing=0.1)
    dataset = Dataset(X, y, max_bins=32)
    for policy in POLICIES:
        params = {"grow_policy": policy, "n_estimators": 5, "subsample": 0.7, "early_stopping_rounds": 2}
        expected = Booster(**params, max_bins=32).fit(X, y)
        assert_same_model(Booster(**params).fit(dataset), expected, X)
    assert_same_model(Booster(**params).fit(pickle.loads(pickle.dumps(dataset))), expected, X)
    assert_array_equal(expected.predict(dataset), expected.predict(X))


def test_a_dataset_keeps_its_own_labels_and_bins():
    X, y = make_table(100)
    with pytest.raises(TypeError, match="holds its own"):
        Booster().fit(Dataset(X, y), y)
    with pytest.raises(ValueError, match="max_bins is 16"):
        Booster(max_bins=16).fit(Dataset(X, y))


@pytest.mark.parametrize("max_bins", [2, 7, 60])
def test_repeated_values_stay_together_in_equal_shares(internals, max_bins):
    X, y = make_table(3000, 1, n_values=400)
    edges, _ = internals.bins(Dataset(X, y, max_bins=max_bins), 0)
    assert_array_equal(np.floor(edges - 0.25), binning.tops_of_equal_shares(X[:, 0], max_bins)[:-1])


def test_codes_are_mended_to_those_of_the_final_edges(internals):
    generator, n_rows = np.random.default_rng(0), 100_000
    tail = np.rint(generator.standard_t(3, n_rows))
    specks = np.where(generator.random(n_rows) < 0.004, generator.normal(size=n_rows), 0)
    X = np.column_stack([tail, np.abs(tail), specks, np.where(specks > 2, np.inf, np.nan)]).astype(np.float32)
    X[generator.random(X.shape) < 0.01] = np.nan
    dataset = Dataset(X, np.zeros(n_rows))
    for feature, column in enumerate(X.T):
        edges, codes = internals.bins(dataset, feature)
        assert len(edges) >= min(len(np.unique(column[~np.isnan(column)])) - 1, 250)
        assert_array_equal(codes, binning.codes(column, edges))


def test_the_sample_is_gathered_from_any_layout():
    X = make_table(1000, 3)[0]
    rows, mixed = sample_rows(1000, 7), Columns([X[:, 0].astype(np.float32), X[:, 1], X[::-1, 2]])
    for table in Matrix(X), Matrix(np.asfortranarray(X, np.float32)), mixed:
        gathered = Sample(table, rows, 1000).gather(np.array([2, 0]))
        assert_array_equal(gathered, np.stack([table.column(2)[rows], table.column(0)[rows]]), strict=True)


@pytest.mark.parametrize("n_rows", [1, 63, 65, 1024, 1025, 5000])
def test_sparse_panels_equal_the_twin(n_rows):
    X, y = make_table(n_rows, 11, n_values=50, missing=0.02)
    (part,) = Dataset(np.where(X < 45, 47, X), y).parts
    part = panels_from_codes(part, n_rows, None, ThreadPool(1))
    codes = np.column_stack([part.column(column)[:n_rows] for column in range(11)])
    starts, entries = binning.sparse_panel(codes, part.defaults[:11])
    assert_array_equal(part.panels[0].starts, starts)
    assert_array_equal(part.panels[0].entries, entries)
