"""What a sample of rows says of each column."""

from typing import NamedTuple

import numpy as np

from fastgb.features.edges import VALUES_A_TASK, find_cuts, sample_rows
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
from fastgb.tables import Table


class Sample(NamedTuple):
    """Some `rows` of a table that is in memory. They stand for `n_rows` rows."""

    table: Table
    rows: Array
    n_rows: int

    @classmethod
    def of(cls, table: Table) -> "Sample":
        return cls(table, sample_rows(table.n_rows), table.n_rows)


class Sampled(NamedTuple):
    features: Array
    edges: Array
    tops: Array
    n_bins: Array
    n_distinct: Array
    commonest: Array  # the share of the commonest value
    may_have_rare: Array  # each value that was seen has a bin to itself, and some rows were not seen

    def take(self, columns: Array) -> "Sampled":
        return Sampled(*(each[columns] for each in self))


def sample_columns(sample: Sample, features: Array, max_bins: int | Array, team: Team) -> Sampled:
    table, rows, n_rows = sample
    most_bins = np.broadcast_to(max_bins, table.n_columns)

    def cut(chunk: Array) -> tuple[Array, ...]:
        cuts = find_cuts(np.stack([table.column(j)[rows] for j in chunk.tolist()]), most_bins[chunk])
        may_have_rare = (cuts.n_distinct <= cuts.max_bins) & (len(rows) < n_rows)
        return cuts.edges, cuts.tops, cuts.n_bins, cuts.n_distinct, cuts.commonest, may_have_rare

    chunks = np.array_split(features, min(len(features), -(-len(features) * len(rows) // VALUES_A_TASK)))
    return Sampled(features, *map(np.concatenate, zip(*team.map(cut, chunks), strict=True)))
