"""NDCG, with gains of 2^label - 1. It is a metric, and `losses/ranking.py` trains on the same groups and gains."""

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.arithmetic import exact_log
from fastgb.runtime.exact_sums import exact_mean
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array

MAX_RELEVANCE = 31


def gains_of(labels: Array) -> Array:
    """Each row's gain, or an error if a label is no grade of relevance."""
    labels = labels.astype(np.float64)
    if count := np.count_nonzero((labels < 0) | (labels > MAX_RELEVANCE) | (labels != np.round(labels))):
        raise ValueError(f"Relevance must be a whole number from 0 to {MAX_RELEVANCE}, and is not in {count} row(s).")
    return np.ldexp(1.0, labels.astype(np.int32)) - 1


def discounts(n_ranks: int) -> Array:
    """[rank]: 1 / log2(rank + 2), where the best rank is 0."""
    return np.array([exact_log(2) / exact_log(rank + 2) for rank in range(n_ranks)])


class Ranking:
    """Examples by group, counting the `top` ranks of each, or all. A hash settles ties, so row order gives no hint."""

    rows: Array  # [position]: the examples' numbers, group after group
    starts: Array  # [group]: its first position; then the end of the last
    shares: Array  # [position]: its gain, as a share of its group's best possible total

    def __init__(self, examples: Examples, top: int | None) -> None:
        if examples.groups is None:
            raise ValueError("Ranking needs groups: give one value a row, to fit() and to each Dataset in eval_set.")
        self.rows = np.lexsort((random_words(np.arange(len(examples)), 0), examples.groups))
        _, self._group, sizes = np.unique(examples.groups[self.rows], return_inverse=True, return_counts=True)
        self.starts = np.append(0, np.cumsum(sizes))

        ranks = np.arange(len(examples)) - self.starts[self._group]
        self._discounts = discounts(int(sizes.max()))[ranks]
        if top is not None:
            self._discounts[ranks >= top] = 0

        gains = gains_of(examples.labels)[self.rows]
        best_totals = self._totals(gains, scores=gains)
        self._has_nothing_relevant = best_totals == 0
        self.shares = gains / np.where(self._has_nothing_relevant, 1, best_totals)[self._group]

        self._group_weights = None
        if examples.weights is not None:
            self._group_weights = np.bincount(self._group, examples.weights[self.rows]) / sizes

    def _totals(self, gains: Array, scores: Array) -> Array:
        """[group]: the sum of its discounted gains, in the order of falling scores. Both arguments are [position]."""
        order = np.lexsort((-scores, self._group))
        return np.bincount(self._group, gains[order] * self._discounts)

    def ndcg(self, scores: Array) -> float:
        """The mean over the groups, for `scores` by row. One with nothing relevant scores 1 in any order."""
        by_group = np.where(self._has_nothing_relevant, 1.0, self._totals(self.shares, scores[self.rows]))
        return exact_mean(by_group, self._group_weights)
