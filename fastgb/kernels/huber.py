"""Reaching many rows that lie far from their scores, under Huber's loss.

A row that is r deltas away has a hessian of 1 / r, so L2 outweighs any number of such rows. That rightly keeps a few
outliers from dragging their leaf. But enough rows that pull one way are no outliers. Three things let such *distant
rows* through, and `growers/settings.py` sets them up:

- In choosing splits, each row's hessian has a bonus, with which they meet the default `min_child_weight`.
- A split that sets them apart is scored without its L2 (gains.py), so it comes before those that would divide them.
  Small parts would be left behind as outliers.
- Their leaf has a smaller L2.
"""

from typing import Any

from fastgb.runtime.compiler import inline

FEWEST_DISTANT_ROWS = 10  # fewer are outliers
FEWEST_DELTAS = 8  # in the step of the rows that a split sets apart; nearer rows are reached in a few rounds anyway


@inline
def huber_l2_share(gradient: float, hessian: float, node: Any, delta: float, fewest_rows: float) -> float:
    """The share of L2 that a node keeps. For distant rows it shrinks with their hessians, as under squared error."""
    pulling_weight = abs(gradient) / delta  # a row beyond delta counts in full, and opposite rows cancel
    if pulling_weight * node.count <= fewest_rows * node.cover:
        return 1.0
    return min(hessian / pulling_weight, 1.0)
