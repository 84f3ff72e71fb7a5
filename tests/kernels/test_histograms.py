import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster, Dataset
from tests.reference import histograms
from tests.reference.prediction import route
from tests.support import LENGTHS, make_table, make_weights


def check_histograms(internals, n_rows, n_columns, is_wide, depth, sizes=(255, 40, 3, 200), density=1, **params):
    """Symmetric trees keep the histograms of their last level: the root's, or built and derived ones below it."""
    X, y = make_table(n_rows, n_columns, missing=0.1 * (n_rows > 20))
    X = np.floor(X * np.resize(sizes, n_columns))
    X[np.random.default_rng(1).random(X.shape) > density] = 1
    dataset = Dataset(X, y, sample_weight=make_weights(n_rows))
    params = {"split_search": "exact"} | params
    params |= {"grow_policy": "symmetric", "max_depth": depth, "min_samples_leaf": 1 + is_wide, "reg_lambda": 0}
    frame = Booster(loss="squared_error", n_estimators=1, **params).fit(dataset).trees_to_frame()
    tree = internals.trees[-1]
    assert tree.is_wide == is_wide
    amounts = histograms.round_at_random(
        tree.stored * np.array(tree.scales, float if is_wide else np.float32), tree.key
    )
    assert (np.abs(amounts[tree.is_drawn]).sum(axis=0) < (2**51 if is_wide else 2**31)).all()
    if is_wide:
        amounts[:, 0] = (amounts[:, 0] << tree.count_bits) + 1
    all_codes = np.column_stack([internals.bins(dataset, feature)[1] for feature in range(n_columns)]).astype(int)
    if tree.is_coarse:
        all_codes = np.take_along_axis(histograms.grids(all_codes, tree.grids_key).T, all_codes, 0)
    n_checked = 0
    for node, rows in route(frame, X):
        rows = rows[tree.is_drawn[rows]]
        for feature in range(n_columns):
            sums, codes = tree.running_sums(node.node, feature), all_codes[:, feature]
            if sums is not None and len(set(codes)) > 1:
                assert_array_equal(sums, histograms.running_sums(codes[rows], amounts[rows], len(sums)))
                n_checked += 1
    assert n_checked or n_rows < 15
    return tree


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("n_rows", LENGTHS)
def test_rounded_sums_equal_the_twin(internals, n_rows, is_wide, depth):
    check_histograms(internals, n_rows, 3, is_wide, depth, n_jobs=1)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("n_columns", [1, 4, 5, 7, 8, 9, 16, 17])
def test_every_lane_of_every_group(internals, n_columns, is_wide):
    check_histograms(internals, 1500, n_columns, is_wide, 2)


@pytest.mark.parametrize(("depth", "subsample"), [(1, 1), (3, 1), (3, 0.6)])
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(("n_rows", "n_jobs"), [(20_001, 3), (66_003, 1)])
def test_swept_sums_equal_the_twin(internals, n_rows, n_jobs, is_wide, depth, subsample):
    assert check_histograms(internals, n_rows, 9, is_wide, depth, n_jobs=n_jobs, subsample=subsample).can_sweep


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_jobs"), [(2049, 9, 1), (2049, 43, 1), (20_001, 12, 3)])
def test_bundled_sums_equal_the_twin(internals, n_rows, n_columns, n_jobs, is_wide):
    sizes = (2, 3, 15, 2, 7, 127, 2, 4)
    assert check_histograms(internals, n_rows, n_columns, is_wide, 3, sizes, n_jobs=n_jobs).n_bundles


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_jobs"), [(1025, 1, 1), (1025, 5, 1), (2049, 43, 1), (20_001, 33, 3)]
)
def test_coarse_sums_equal_the_twin(internals, n_rows, n_columns, n_jobs, is_wide):
    sizes = (255, 2, 5, 40, 3, 4, 128)
    params = {"split_search": "coarse", "n_jobs": n_jobs}
    assert check_histograms(internals, n_rows, n_columns, is_wide, 3, sizes, **params).is_coarse


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("search", ["exact", "coarse"])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_sparse_sums_equal_the_twin(internals, n_jobs, search, is_wide):
    params = {"split_search": search, "n_jobs": n_jobs}
    assert check_histograms(internals, 20_001, 21, is_wide, 3, (255, 40), density=0.03, **params).n_sparse_panels


@pytest.mark.parametrize(("n_columns", "colsample"), [(3, 0.01), (9, 0.5), (40, 0.8)])
def test_the_drawn_columns_equal_the_twin(internals, n_columns, colsample):
    frame = Booster(n_estimators=5, colsample=colsample).fit(*make_table(300, n_columns)).trees_to_frame()
    for number, tree in enumerate(internals.trees):
        drawn = histograms.draw_columns(n_columns, max(1, round(colsample * n_columns)), tree.features_key)
        assert tree.features.tolist() == drawn
        assert set(frame.feature[(frame.tree == number) & ~frame.is_leaf]) <= set(drawn)


@pytest.mark.parametrize("fraction", [-0.75, 0.01, 0.5])
def test_the_rounding_is_unbiased(fraction):
    means = histograms.round_at_random(np.full((100_000, 2), fraction), key=12345).mean(axis=0)
    assert np.abs(means - fraction).max() < 0.006  # four standard errors at the most
