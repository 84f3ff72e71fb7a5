"""How columns are stored and how the work is shared out change the speed of a fit, but no bit of its model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastgb import Booster, Dataset
from tests.support import POLICIES, assert_same_model

PLAIN = {
    "growers.panels.FEWEST_ROWS_TO_BUNDLE": np.inf,
    "binning.table.FEWEST_ROWS_FOR_PANELS": np.inf,
    "growers.allocation.PARTIAL_BYTES": 0,
}
# With these, a few thousand rows take the paths of millions.
LAYOUTS = {
    "growers.panels.FEWEST_ROWS_TO_BUNDLE": [0, 0, np.inf],
    "binning.table.FEWEST_ROWS_FOR_PANELS": [0, np.inf],
    "binning.table.ROW_COST": [0],
    "binning.table.ENTRY_COST": [0, 3],
    "binning.sparse_panels.COLUMNS_A_PANEL": [8, 2048],
    "growers.rows.MAX_BLOCK": [1024, 2048],
    "growers.rows.CACHED_ROWS_PER_THREAD": [0, 10**5],
    "growers.allocation.CACHED_ROWS": [2048, 4096, 2**16],
    "growers.allocation.CACHED_BYTES": [0, 2**18],
    "growers.allocation.LEAST_ROWS_PER_ADDER": [2**9, 2**15],
    "growers.allocation.KEPT_BYTES": [0, 2**18, 2**29, 2**29],
}
SETTINGS = {
    "max_depth": [2, 5, 8],
    "max_leaves": [None, 7, 40],
    "max_bins": [255, 255, 15],
    "split_search": ["exact", "coarse", "coarse"],
    "colsample": [1, 1, 0.7, 0.15],
    "subsample": [1, 1, 0.6],
    "min_samples_leaf": [1, 1, 4],  # beside unequal hessians it makes the sums wide
    "one_hot_max_size": [4, 40],
    "early_stopping_rounds": [None, None, 9],
    "boosting": ["plain"] * 3 + ["ordered"],
}


def pick(generator, choices):
    return {name: values[generator.integers(len(values))] for name, values in choices.items()}


def draw_table(generator, has_levels):
    n_rows, columns = generator.choice([700, 4097, 9001]), {}
    for j in range(generator.choice([3, 17, 45])):
        n_values = generator.choice([1, 2, 2, 3, 3, 4, 7, 15, 16, 17, 128, 1000])
        values = generator.integers(n_values, size=n_rows) - generator.choice([0.0, 1.0])
        values[generator.random(n_rows) < generator.choice([0, 0, 0.05, 0.95])] = np.nan
        values[generator.random(n_rows) < generator.choice([0, 0, 0.9, 0.99])] = 0
        columns[j] = values
    signal = np.sin(np.nan_to_num(np.column_stack([*columns.values()]), nan=2.0)) @ generator.normal(size=len(columns))
    X = pd.DataFrame(columns)
    X = X.astype(dict.fromkeys(X.columns[::3], "category")) if has_levels else X.to_numpy()
    return X, signal + generator.normal(size=n_rows)


def compare_layouts(generator, policy, has_levels):
    X, y = draw_table(generator, has_levels)
    n_classes = generator.choice([0, 2, 3])
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    weights = generator.choice([0, 0.5, 3], len(y)) if generator.random() < 0.3 else None
    share = generator.choice([1, 1, 0.6])
    params = pick(generator, SETTINGS) | {"grow_policy": policy, "loss": "log_loss" if n_classes else "squared_error"}
    params |= {"n_estimators": 3, "max_combination_size": 1} | ({"max_leaves": None} if policy == "symmetric" else {})

    def fit(table, constants, n_jobs):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in constants.items():
                patch.setattr(f"fastgb.{name}", value)
            data = Dataset(table, y, sample_weight=weights, max_bins=params["max_bins"], n_jobs=n_jobs)
            rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < share)
            return Booster(**params, n_jobs=n_jobs).fit(data if share == 1 else data.subset(rows))

    expected = fit(X, PLAIN, 1)
    for n_jobs, table in ((1, X), (2, X if has_levels else sparse.csr_array(X)), (5, X)):
        assert_same_model(fit(table, pick(generator, LAYOUTS), n_jobs), expected, X[:300])


@pytest.mark.parametrize("policy", POLICIES)
def test_every_layout_gives_the_bits_of_the_plainest(internals, policy):
    for seed in range(12):
        compare_layouts(np.random.default_rng([seed, POLICIES.index(policy)]), policy, has_levels=seed % 2)
    taken = {(each.is_wide, each.can_sweep, each.n_bundles > 0, each.n_sparse_panels > 0) for each in internals.trees}
    assert len(taken) >= 10  # of the 16 combinations
