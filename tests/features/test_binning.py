import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset
from fastgb.features.bands import bands_from_codes
from fastgb.features.binned import first_cells
from fastgb.features.edges import sample_rows
from fastgb.features.sampled import Sample
from fastgb.runtime.team import Team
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
    column = [-np.inf, -most, -1e39, -5e-324, 0, 5e-324, 1e-50, 1, np.nextafter(1, 2), 1e39, most, np.inf, np.nan]
    X, y = np.array(column)[:, None], np.arange(len(column), dtype=float)
    model = Booster(**STUMP | {"max_depth": 12}).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-5)
    assert model.predict([[-0.0]]) == model.predict([[0.0]])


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
def test_bands_equal_the_twin(n_rows):
    X, y = make_table(n_rows, 11, n_values=50, missing=0.02)
    (part,) = Dataset(np.where(X < 45, 47, X), y).parts
    part = bands_from_codes(part, n_rows, None, Team(1))
    codes = np.column_stack([part.column(column)[:n_rows] for column in range(11)])
    starts, cells = binning.band(
        codes, part.defaults[:11], first_cells(part.n_codes)[:2].repeat(8)[:11] + np.arange(11) % 8
    )
    assert_array_equal(part.bands[0].starts, starts)
    assert_array_equal(part.bands[0].cells, cells)
