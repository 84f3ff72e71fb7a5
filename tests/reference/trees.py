"""Gains, leaf values, the three growers and boosting, in float64, with a bin for every distinct value."""

from dataclasses import dataclass

import numpy as np

from tests.reference import histograms, losses
from tests.reference.binning import ranks


class Problem:
    """What one tree is fitted to. `params` is a Booster's `params_`, and a node is an array of row numbers."""

    def __init__(self, codes, gradients, hessians, params):
        self.codes, self.params = codes, params
        self.amounts = np.stack([gradients, hessians, np.ones(len(codes))])
        self.n_codes = max(2, codes.max() + 1)
        self.grids = None  # of the coarse search: [column][code]

    def _shrunk(self, gradient):
        return np.sign(gradient) * np.maximum(np.abs(gradient) - self.params["reg_alpha"], 0)

    def _score(self, sums):
        return self._shrunk(sums[0]) ** 2 / np.maximum(sums[1] + self.params["reg_lambda"], 1e-300)

    def value(self, rows):
        gradient, hessian, _ = self.amounts[:, rows].sum(axis=1)
        step = -self._shrunk(gradient) / (hessian + self.params["reg_lambda"])
        cap = np.clip(0.9 / self.params["learning_rate"], 3, 9)
        return self.params["learning_rate"] * (np.clip(step, -cap, cap) if self.params["loss"] == "log_loss" else step)

    def gain(self, left, right):
        """From the children's sums. It is 0 where the split is not allowed."""
        with np.errstate(over="ignore", invalid="ignore"):  # in empty children, which are not allowed
            gain = self._score(left) + self._score(right) - self._score(left + right)
        _, hessian, count = np.minimum(left, right)
        allowed = (count >= self.params["min_samples_leaf"]) & (hessian >= self.params["min_child_weight"])
        return np.where(allowed & (gain > self.params["min_split_gain"]), gain, 0)

    def gains(self, rows):
        """[column][missing values go right][the last code that goes left, less 1]"""
        sums = np.array(
            [
                [np.bincount(column, amounts, self.n_codes) for column in self.codes[rows].T]
                for amounts in self.amounts[:, rows]
            ]
        )
        missing, values = sums[..., :1], sums[..., 1:]
        below = values.cumsum(axis=-1)
        above = np.concatenate([values[..., :0:-1].cumsum(axis=-1)[..., ::-1], 0 * missing], axis=-1)
        return np.stack([self.gain(below + missing, above), self.gain(below, above + missing)], axis=1)

    def best_split(self, gains, parents_column):
        """The coarse search tries in full only the column that is best on the grids, and the parent's."""
        if self.grids is not None:
            is_on_grid = np.diff(self.grids)[:, 1 : self.n_codes] > 0
            is_on_grid[np.arange(len(gains)), self.codes.max(axis=0) - 1] = True  # it sets missing values apart
            coarse = (gains * is_on_grid[:, None]).max(axis=(1, 2))
            is_tried = np.arange(len(gains)) == parents_column
            is_tried[coarse.argmax()] |= coarse.max() > 0
            gains = gains * is_tried[:, None, None]
        return gains.max(), np.unravel_index(gains.argmax(), gains.shape)

    def divide(self, rows, split):
        column, missing_right, last = split
        codes = self.codes[rows, column]
        goes_left = np.where(codes == 0, not missing_right, codes <= last + 1)
        return rows[goes_left], rows[~goes_left]


@dataclass(eq=False)
class Leaf:
    rows: np.ndarray
    depth: int
    gains: np.ndarray
    best_gain: float
    best_split: tuple


def _leaf(problem, rows, depth, parents_column):
    gains = problem.gains(rows) * (depth < (problem.params["max_depth"] or np.inf))
    return Leaf(rows, depth, gains, *problem.best_split(gains, parents_column))


def _depthwise(problem, leaves, level, last_column):
    ready = sorted((leaf for leaf in leaves if leaf.best_gain > 0), key=lambda leaf: -leaf.best_gain)
    room = (problem.params["max_leaves"] or 2 * len(leaves)) - len(leaves)
    return [(leaf, leaf.best_split) for leaf in ready[:room]]


def _leafwise(*arguments):
    return _depthwise(*arguments)[:1]


def _symmetric(problem, leaves, level, last_column):
    gain, split = problem.best_split(sum(leaf.gains for leaf in leaves), last_column)
    if gain == 0 or level == problem.params["max_depth"]:
        return []
    return [(leaf, split) for leaf in leaves if leaf.gains[split] > 0]


def grow(problem):
    """The rows of each leaf."""
    choose = {"depthwise": _depthwise, "leafwise": _leafwise, "symmetric": _symmetric}[problem.params["grow_policy"]]
    leaves, level, column = [_leaf(problem, np.arange(len(problem.codes)), 0, None)], 0, None
    while chosen := choose(problem, leaves, level, column):
        for leaf, split in chosen:
            column = split[0]
            leaves.remove(leaf)
            leaves += [_leaf(problem, rows, leaf.depth + 1, column) for rows in problem.divide(leaf.rows, split)]
        level += 1
    return [leaf.rows for leaf in leaves]


def problems(codes, y, weights, scores, params):
    """One for each output."""
    gradients, hessians = losses.derivatives(params["loss"], scores.reshape(len(y), -1), y)
    weights = 1 if weights is None else weights
    return [Problem(codes, g * weights, h * weights, params) for g, h in zip(gradients.T, hessians.T, strict=True)]


def boost(X, y, params, weights=None, grid_keys=None):
    """The training rows' scores, shaped as `predict_raw` has them. A coarse search has a key for each tree."""
    codes, weights = ranks(X), np.ones(len(y)) if weights is None else weights
    scores = np.tile(losses.start(params["loss"], y, weights), (len(y), 1))
    for _ in range(params["n_estimators"]):
        for output, problem in enumerate(problems(codes, y, weights, scores, params)):
            if grid_keys:
                problem.grids = histograms.grids(codes, next(grid_keys))
            for rows in grow(problem):
                scores[rows, output] += problem.value(rows)
    return scores[:, 0] if scores.shape[1] == 1 else scores
