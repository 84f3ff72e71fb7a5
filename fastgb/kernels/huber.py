"""Reaching a group of rows that lie far from their scores, under Huber's loss.

A row that is r deltas away has a hessian of 1 / r, so L2 outweighs any number of distant rows. That rightly keeps a few
outliers from dragging their leaf. But enough rows that pull one way are a *group*, and three things let it through:

- In choosing splits, each row's hessian has a bonus, with which a group meets the default `min_child_weight`.
- A split that sets a group apart is scored without its L2 (gains.py), so it comes before those that would cut the group
  in pieces. Small pieces would be left behind as outliers.
- The group's leaf has a smaller L2.
"""

from typing import Any

from fastgb.runtime.compiler import inline

FEWEST_ROWS = 10  # in a group
FEWEST_DELTAS = 8  # in the step of a group that a split sets apart


@inline
def huber_l2_share(gradient: float, hessian: float, node: Any, delta: float, group_rows: float) -> float:
    """In a group L2 shrinks as the hessians do, so it holds the step back as much as it would under squared error."""
    pulling_weight = abs(gradient) / delta  # a row beyond delta counts in full, and opposite rows cancel
    if pulling_weight * node.count <= group_rows * node.cover:
        return 1.0
    return min(hessian / pulling_weight, 1.0)
