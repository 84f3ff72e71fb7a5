"""From a run's parameters to the tree and the settings that kernels read."""

import numpy as np

from fastgb.data.examples import Examples
from fastgb.growers.leafwise import SPLITS_PER_LEAF
from fastgb.growers.rows import TrainingRows
from fastgb.growers.scales import SplitSettings
from fastgb.kernels.huber import FEWEST_DELTAS, FEWEST_DISTANT_ROWS
from fastgb.kernels.leaves import SUMS_PER_LEAF, Leaves
from fastgb.kernels.tree import NODE, Tree
from fastgb.kernels.workspace import Scales
from fastgb.params import MAX_DEPTH, MAX_LEAVES, Params
from fastgb.runtime.exact_sums import exact_mean
from fastgb.runtime.integers import round_up
from fastgb.runtime.structs import aligned

DEFAULT_MIN_CHILD_WEIGHT = 1e-3  # LightGBM's, for weights of 1
# A loss's `max_step` holds from this learning rate up. A lower rate is a brake of its own, so it allows longer steps.
FULL_BRAKE_RATE = 0.3
MOST_STEP_FACTOR = 3


def make_tree(params: Params, n_rows: int) -> Tree:
    """Room for the largest tree that the parameters allow on so many rows."""
    is_symmetric = params.grow_policy == "symmetric"
    max_depth = params.max_depth or MAX_DEPTH
    max_leaves = min(MAX_LEAVES, 2**max_depth, max(2, n_rows))
    if params.max_leaves and not is_symmetric:
        max_leaves = min(max_leaves, params.max_leaves)
    max_splits = max_leaves * SPLITS_PER_LEAF if params.grow_policy == "leafwise" else max_leaves
    splits, opened, queue, leaves = aligned((4, max_splits + 1), np.int32)
    return Tree(
        nodes=aligned(2 * max_splits + 1, NODE),
        splits=splits,
        opened=opened,
        queue=queue,
        leaves=leaves,
        max_depth=max_depth,
        max_leaves=max_leaves,
        is_symmetric=is_symmetric,
    )


def make_settings(params: Params, rows: TrainingRows) -> SplitSettings:
    """The parameters in the units of the stored derivatives, which keep those within float32."""
    loss = rows.loss
    hessian_unit = loss.hessian_unit * rows.weight_unit
    gradient_unit = loss.gradient_unit * rows.weight_unit
    n_leaves = round_up(rows.tree.max_leaves, 2)  # two leaves' sums fill a cache line, which threads must not share
    leaves = Leaves(
        sums=aligned((rows.threads.n_threads, SUMS_PER_LEAF * n_leaves), np.int64),
        lean=aligned(rows.tree.max_depth if rows.tree.is_symmetric else 0, np.float64),
        quantile_steps=aligned(rows.tree.max_leaves if loss.leaves_are_quantiles else 0, np.float64),
        l1=params.reg_alpha / gradient_unit,
        l2=params.reg_lambda / hessian_unit,
        max_step=loss.max_step * min(max(FULL_BRAKE_RATE / params.learning_rate, 1), MOST_STEP_FACTOR),
        step_unit=gradient_unit / hessian_unit,
        learning_rate=params.learning_rate,
    )
    by_gradient = rows.undrawn is not None and params.sampling == "gradient"  # a drawn row then stands for several
    is_weighted = rows.examples.weights is not None or by_gradient
    settings = SplitSettings(
        scales=Scales(),
        leaves=leaves,
        min_count=params.min_samples_leaf,
        min_hessian=params.min_child_weight / hessian_unit,
        min_gain=params.min_split_gain / (gradient_unit * leaves.step_unit),
        gain_unit=gradient_unit * leaves.step_unit,
        hessians_count_rows=loss.has_equal_hessians and not is_weighted,
    )
    if loss.linear_beyond:
        _let_huber_reach_distant_rows(settings, params, rows, params.subsample if by_gradient else 1.0)
    return settings


def _let_huber_reach_distant_rows(settings: SplitSettings, params: Params, rows: TrainingRows, share: float) -> None:
    """Set what kernels/huber.py describes. If rows are drawn by gradient, `share` of them are; else it is 1."""
    delta = rows.loss.linear_beyond / rows.loss.gradient_unit
    mean_weight = mean_weight_of(rows.examples)
    n_rows = FEWEST_DISTANT_ROWS - 0.5  # so that rounding does not decide
    default_minimum = min(params.min_child_weight, DEFAULT_MIN_CHILD_WEIGHT * min(mean_weight, 1))
    settings.hessian_bonus = default_minimum / n_rows / rows.weight_unit
    n_rows /= share
    settings.distant_gradient = n_rows * delta * mean_weight / rows.weight_unit
    settings.distant_step = FEWEST_DELTAS * delta
    settings.leaves.huber_delta = delta
    settings.leaves.fewest_distant_rows = n_rows


def mean_weight_of(examples: Examples) -> float:
    """Over all rows; 1 without weights."""
    return 1.0 if examples.weights is None else exact_mean(examples.weights, None, examples.all_rows)
