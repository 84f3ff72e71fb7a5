"""Work out and bin the features that `pair_features` asks for, for the `Encoder`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.binning.dense import bin_arrays
from fastgb.binning.edges import SAMPLE_BITS
from fastgb.data.dataset import Dataset
from fastgb.kernels.bins import LANES
from fastgb.model.constraints import Rules
from fastgb.model.derived import Feature, check_pair
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Schema


def columns_in_pairs(features: Iterable[Feature]) -> list[int]:
    """The numeric columns that any pair among the `features` reads, rising."""
    return sorted({column for feature in features if feature.is_pair for column in (feature.source, feature.detail)})


def bin_pairs(
    pairs: list[Feature], first_feature: int, dataset: Dataset, max_bins: int, threads: ThreadPool
) -> list[Binned]:
    """The bins of all of the Dataset's rows, as features numbered from `first_feature` on.

    There is a part for each column group, so that only eight pairs are held as floats at a time.
    """
    used = columns_in_pairs(pairs)
    table = Columns(dataset.numeric_columns(used))

    def values_of(pair: Feature) -> Array:
        in_table = replace(pair, source=used.index(pair.source), detail=used.index(pair.detail))
        return in_table.column(table, {})

    sampled_rows = dataset.examples.sample(SAMPLE_BITS)
    parts = []
    for first in range(0, len(pairs), LANES):
        columns = threads.map(values_of, pairs[first : first + LANES])
        samples = dataset.examples.sampled_values(sampled_rows, columns)
        numbers = [first_feature + first + lane for lane in range(len(columns))]
        parts.append(bin_arrays(columns, samples, max_bins, threads).renumbered(numbers))
    return parts


def read_pair(entry: tuple[str, Any, Any, float], schema: Schema, rules: Rules) -> Feature:
    """The feature for an entry of `pair_features`, or an error if it does not suit the columns or the constraints."""
    kind, first, second, factor = entry
    try:
        columns = schema.position(first), schema.position(second)
        pair = Feature(kind, *columns, np.array([factor]))
        check_pair(pair, schema)
    except ValueError as error:
        raise ValueError(f"In pair_features, at {entry!r}: {error}") from None
    if rules.signs.keys() & columns or not rules.allows(columns):
        raise ValueError(f"In pair_features, {entry!r} would break a constraint on its columns. Drop one or the other.")
    return pair
