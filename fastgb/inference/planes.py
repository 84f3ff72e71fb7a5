"""The bytes that prediction compares, and the tests that splits become. `coding.py` writes the bytes.

Only the thresholds that the trees use become edges. A feature with more than 254 of them fills several columns. Each
column's codes are kept as two *planes* of signed bytes, which differ only in where a missing value lies:

    code                    0 (missing)      1      2    ...    255
    plane 2 * column           -128       -128   -127    ...    126     for splits that send missing values left
    plane 2 * column + 1        127       -128   -127    ...    126     for those that send them right

A tile's planes lie end to end, as [plane][row], with PREDICTION_TILE rows in each. A single row has a byte a plane.

So every split is one comparison, its *test*: a row goes right if its byte in the plane is above the limit.

    bit  31                 8 7      0
        |       plane        | limit  |     the limit of a column's edge k is k - 128

The code of a "set" feature is its value. `set_planes.py` replaces the tests of its splits.
"""

import numpy as np

from fastgb.kernels.bins import MAX_CODES
from fastgb.model.forest import Forest
from fastgb.runtime.structs import Array

PREDICTION_TILE = 256  # rows; more would share each tree's loads among more rows, and crowd the cache with planes
TO_SIGNED = 127  # added to a code, it wraps round to the byte of the second plane
PLANE_SHIFT = 8
NO_LIMIT = 127  # a test that sends no row right
_EDGES_A_COLUMN = MAX_CODES - 2  # one code is for missing values, and one for those above every edge


def splits_as_tests(forest: Forest) -> tuple[Array, Array, Array]:
    """The test of each of `forest.splits`, each column's feature, and `edges[column][edge]` padded with infinity."""
    splits = forest.splits
    # The edges are the distinct (feature, threshold) of the splits, in that order.
    thresholds, rank_of_split = np.unique(forest.threshold[splits], return_inverse=True)
    split_keys = forest.feature[splits].astype(np.int64) * len(thresholds) + rank_of_split
    edge_keys, edge_of_split = np.unique(split_keys, return_inverse=True)
    features, ranks = np.divmod(edge_keys, max(1, len(thresholds)))

    place_in_feature = np.arange(len(features)) - np.searchsorted(features, features)
    place_in_column = place_in_feature % _EDGES_A_COLUMN
    starts_column = place_in_column == 0
    columns = np.cumsum(starts_column) - 1
    edges = np.full((np.count_nonzero(starts_column), MAX_CODES), np.inf)
    edges[columns, place_in_column] = thresholds[ranks]

    planes = 2 * columns[edge_of_split] + np.where(forest.missing_left[splits], 0, 1)
    limits = (place_in_column[edge_of_split] - 128) & 0xFF
    return planes << PLANE_SHIFT | limits, features[starts_column], edges
