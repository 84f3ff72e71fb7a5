"""NDCG, with gains of 2^label - 1."""

import math

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.arithmetic import exact_log, exact_mean
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array

MAX_RELEVANCE = 31


def gains_of(labels: Array) -> Array:
    labels = labels.astype(np.float64)
    if count := np.count_nonzero((labels < 0) | (labels > MAX_RELEVANCE) | (labels != np.round(labels))):
        raise ValueError(f"Relevance must be a whole number from 0 to {MAX_RELEVANCE}, and is not in {count} row(s).")
    return np.ldexp(1.0, labels.astype(np.int32)) - 1


def discounts(n_ranks: int) -> Array:
    return np.array([exact_log(2) / exact_log(rank + 2) for rank in range(n_ranks)])


class Ranking:
    """Examples by group, counting the `top` ranks of each, or all. A hash settles ties, so row order gives no hint."""

    def __init__(self, examples: Examples, top: int | None) -> None:
        if examples.groups is None:
            raise ValueError("Ranking needs groups: give one value a row, to fit() and to each Dataset in eval_set.")
        self.rows = np.lexsort((random_words(np.arange(len(examples)), 0), examples.groups))
        _, self._group, sizes = np.unique(examples.groups[self.rows], return_inverse=True, return_counts=True)
        self.starts = np.append(0, np.cumsum(sizes))
        ranks = np.arange(len(examples)) - self.starts[self._group]
        self._discounts = discounts(int(sizes.max()))[ranks] * (ranks < (top or math.inf))
        gains = gains_of(examples.labels)[self.rows]
        best = self._totals(gains, gains)
        self.shares, self._is_empty = gains / np.where(best, best, 1)[self._group], best == 0
        self._weights = (
            None if examples.weights is None else np.bincount(self._group, examples.weights[self.rows]) / sizes
        )

    def _totals(self, gains: Array, scores: Array) -> Array:
        return np.bincount(self._group, gains[np.lexsort((-scores, self._group))] * self._discounts)

    def ndcg(self, scores: Array) -> float:
        """A group with nothing relevant scores 1, as any order is its best."""
        return exact_mean(self._totals(self.shares, scores[self.rows]) + self._is_empty, self._weights)
