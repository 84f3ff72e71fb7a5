"""What the first pass over batches learns: the columns' types and levels, and the rows that bin edges come from.

Rows are numbered across the batches, without those of zero weight. A survey depends on the rows and their numbers
alone, so neither the sizes of the batches nor the grouping of merges changes the model.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fastgb.binning.edges import EDGE_BITS, sample_rows
from fastgb.runtime.structs import Array
from fastgb.tables import Source, Summary


@dataclass(frozen=True)
class Survey:
    """The summary of a range of rows, in a table whose length is not known yet."""

    end: int  # the number after that of its last row
    sampled: Array  # the numbers of the rows in the summary's sample
    summary: Summary

    @classmethod
    def of(cls, X: Source, first_row: int, categorical_features: Any = None) -> Survey:
        """`X` is that of a `Batch` with rows. It is sampled as if the table ended here; more rows only thin that."""
        end = first_row + X.shape[0]
        sampled = sample_rows(end, EDGE_BITS, first_row)
        return cls(end, sampled, Summary.of(X, categorical_features, sampled - first_row))

    def followed_by(self, later: Survey) -> Survey:
        """The survey of both ranges, without the sampled rows that the longer table no longer samples."""
        if not len(self.sampled):
            return Survey(later.end, later.sampled, self.summary.followed_by(later.summary))
        sampled = sample_rows(later.end, EDGE_BITS, int(self.sampled[0]))
        kept = np.flatnonzero(np.isin(self.sampled, sampled))
        earlier = self.summary if len(kept) == len(self.sampled) else self.summary.thinned(kept)
        return Survey(later.end, sampled, earlier.followed_by(later.summary))


def merge[Merged: (Survey, Summary)](surveys: Iterable[Merged]) -> Merged:
    """One survey, or summary, from those of ranges that follow each other.

    As in a merge sort, those of equally many batches are merged first, so that no level is copied once for every batch.
    """
    stack: list[Merged] = []
    for count, survey in enumerate(surveys, 1):
        stack.append(survey)
        while len(stack) > count.bit_count():  # the stack keeps an entry for each binary digit 1 of the count
            stack[-2:] = [stack[-2].followed_by(stack[-1])]
    if not stack:
        raise ValueError("The batches have no rows, or none with a weight above zero.")
    return reduce(type(stack[0]).followed_by, stack)
