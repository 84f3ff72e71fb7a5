"""Work out and bin the features that `pair_features` asks for, for the `Encoder`."""

from collections.abc import Iterable
from dataclasses import replace

from fastgb.binning.binned import Binned
from fastgb.binning.dense import bin_arrays
from fastgb.binning.edges import SAMPLE_BITS
from fastgb.data.dataset import Dataset
from fastgb.kernels.bins import LANES
from fastgb.model.derived import Feature
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns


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
