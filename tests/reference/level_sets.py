"""One tree of squared error on categorical columns, with splits on one level and on sets of them."""

import numpy as np

from tests.reference import trees


class Problem(trees.Problem):
    """`codes` are levels from 0. A split is a column, whether it is on a set, and a level or a place in their order."""

    def _sums(self, rows, column):
        return np.array([np.bincount(self.codes[rows, column], each, self.n_codes) for each in self.amounts[:, rows]])

    def _deciding_rows(self, rows):
        return np.arange(len(self.codes)) if self.params["grow_policy"] == "symmetric" else rows

    def order(self, rows, column):
        """The levels by their mean gradient, with 20 more rows of the node's mean. Those that it lacks come last."""
        gradients, hessians, counts = self._sums(self._deciding_rows(rows), column)
        surplus = gradients - hessians * gradients.sum() / hessians.sum()
        keys = surplus / (hessians + 20 * hessians.sum() / counts.sum())
        return np.argsort(np.where(counts > 0, keys, np.inf))

    def gains(self, rows):
        gains = np.zeros((self.codes.shape[1], 2, self.n_codes))
        for column, n_levels in enumerate(self.codes.max(axis=0) + 1):
            sums = self._sums(rows, column)
            totals = sums.sum(axis=1, keepdims=True)
            gains[column, 0] = self.gain(sums, totals - sums)
            if n_levels >= 4 and len(self._deciding_rows(rows)) >= 500 + 30 * n_levels:
                below = sums[:, self.order(rows, column)].cumsum(axis=1)
                gains[column, 1] = self.gain(below, totals - below)
        return gains

    def divide(self, rows, split):
        column, is_on_set, last = split
        goes_left = np.isin(self.codes[rows, column], self.order(rows, column)[: last + 1] if is_on_set else last)
        return rows[goes_left], rows[~goes_left]


def scores(codes, y, params):
    """Those of the training rows after one round."""
    problem = Problem(codes, y.mean() - y, np.ones(len(y)), params)
    out = np.full(len(y), y.mean())
    for rows in trees.grow(problem):
        out[rows] += problem.value(rows)
    return out
