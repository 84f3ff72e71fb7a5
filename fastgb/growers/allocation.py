"""The memory in which trees grow, allocated once for a fit. Most of it is never touched, and then costs nothing."""

import numpy as np

from fastgb.growers.leafwise import SPLITS_PER_LEAF
from fastgb.growers.panels import Arrangement
from fastgb.growers.rows import TrainingRows
from fastgb.growers.scales import Scaler
from fastgb.kernels.bins import LANES, MAX_CODES
from fastgb.kernels.histograms import CACHED_ROWS
from fastgb.kernels.huber import FEWEST_DELTAS, FEWEST_ROWS
from fastgb.kernels.leaves import SUMS, LeafSums
from fastgb.kernels.partition import SLACK
from fastgb.kernels.tree import NODE, Tree
from fastgb.kernels.workspace import CANDIDATE, JOB, MAX_RUN, MAX_SWEPT, Histograms, Scales, Step
from fastgb.params import MAX_DEPTH, MAX_LEAVES, Params
from fastgb.runtime.arithmetic import exact_mean
from fastgb.runtime.structs import aligned, scratch

POOL_BYTES = 512 * 2**20  # past this, histograms are not kept, and both children are built from their rows
PARTIAL_BYTES = 256 * 2**20
CACHED_BYTES = 12 * 2**20  # below this, asking for bins ahead of time costs more than it saves
LEAST_PIECES = 4  # of a shard, for idle threads to take over
ROWS_A_SHARD, MOST_SHARDS = 2**13, 16  # past these, clearing and merging partial histograms outweighs the adds


def make_tree(params: Params, n_rows: int) -> Tree:
    max_depth, is_symmetric = params.max_depth or MAX_DEPTH, params.grow_policy == "symmetric"
    max_leaves = min(MAX_LEAVES if is_symmetric else params.max_leaves or MAX_LEAVES, 2**max_depth, max(2, n_rows))
    max_splits = max_leaves * (SPLITS_PER_LEAF if params.grow_policy == "leafwise" else 1)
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


def make_scaler(params: Params, rows: TrainingRows) -> Scaler:
    tree, loss = rows.tree, rows.loss
    is_reweighted = rows.examples.weights is not None or (rows.undrawn is not None and params.sampling == "gradient")
    # The stored gradients and hessians are in units that keep them within float32.
    hessian_unit, gradient_unit = loss.hessian_unit * rows.weight_unit, loss.gradient_unit * rows.weight_unit
    sums = LeafSums(
        sums=aligned((rows.threads.n_threads, SUMS * (tree.max_leaves + tree.max_leaves % 2)), np.int64),
        lean=aligned(tree.max_depth * tree.is_symmetric, np.float64),
        own_steps=aligned(tree.max_leaves * loss.leaves_are_quantiles, np.float64),
        l1=params.reg_alpha / gradient_unit,
        l2=params.reg_lambda / hessian_unit,
        max_step=loss.max_step * min(max(0.3 / params.learning_rate, 1), 3),  # a low rate is a brake of its own
        step_unit=gradient_unit / hessian_unit,
        learning_rate=params.learning_rate,
    )
    scaler = Scaler(
        scales=Scales(),
        sums=sums,
        least_count=params.min_samples_leaf,
        least_hessian=params.min_child_weight / hessian_unit,
        least_gain=params.min_split_gain / (gradient_unit * sums.step_unit),
        gain_unit=gradient_unit * sums.step_unit,
        hessians_count_rows=loss.has_equal_hessians and not is_reweighted,
    )
    if loss.name == "huber":
        _let_huber_reach_groups(scaler, params, rows)
    return scaler


def _let_huber_reach_groups(scaler: Scaler, params: Params, rows: TrainingRows) -> None:
    """Set what kernels/huber.py describes."""
    delta = rows.loss.settings[0] / rows.loss.gradient_unit
    weights = rows.examples.weights
    mean_weight = 1.0 if weights is None else exact_mean(weights, None, rows.all_rows)
    n_rows = FEWEST_ROWS - 0.5  # so that rounding does not decide
    default_minimum = min(params.min_child_weight, 1e-3 * min(mean_weight, 1))
    scaler.hessian_bonus = default_minimum / n_rows / rows.weight_unit
    if rows.undrawn is not None and params.sampling == "gradient":  # a drawn row is weighted to stand for several
        n_rows /= params.subsample
    scaler.group_gradient = n_rows * delta * mean_weight / rows.weight_unit
    scaler.group_step = FEWEST_DELTAS * delta
    scaler.sums.huber_delta = delta
    scaler.sums.group_rows = n_rows


def make_step(rows: TrainingRows, arrangement: Arrangement, scales: Scales, width: int) -> Step:
    tree, n_threads, n_blocks = rows.tree, rows.threads.n_threads, rows.n_blocks
    lanes, units = arrangement.lanes, arrangement.units
    n_cells, n_raw_words, max_jobs = int(units["size"].sum()), int(units["raw_size"].sum()) * width, tree.max_leaves
    mean_codes, n_units = n_cells // (LANES * int(units["end"][-1])), len(units)
    # Threads share out the rows while those are many, and then the units too.
    n_drawn_units = max(1, n_units * lanes.n_drawn // max(len(lanes.usable), 1))
    n_spans = min(n_drawn_units, -(-n_threads // min(MOST_SHARDS, max(1, rows.n_rows // ROWS_A_SHARD))))
    n_shards = min(n_blocks, -(-n_threads // n_spans))
    # Sweeping pays for nodes that fill their histograms several times over in a shard, and to some degree in a block.
    least_swept = max((1 if rows.n_rows > 4 * CACHED_ROWS else 4) * mean_codes * n_shards, rows.n_rows // 1024, 1024)
    max_swept = min(MAX_SWEPT, max_jobs, rows.n_members // least_swept, PARTIAL_BYTES // (8 * n_raw_words * n_threads))
    max_swept *= rows.n_rows > CACHED_ROWS or (n_shards > 1 and n_drawn_units < 4 * n_threads)
    n_slots = min(len(tree.splits), POOL_BYTES // (8 * n_cells * width))
    run = min(MAX_RUN, CACHED_ROWS // rows.block_size)
    histograms = Histograms(
        pool=scratch((n_slots, n_cells * width), np.int64),
        partials=scratch((n_threads, max_swept, n_raw_words), np.int64),
        stamps=aligned((n_threads, n_units + 8), np.int64),
        spare=scratch((n_threads, int(units["size"].max()) * width), np.int64),
        bundled=scratch((n_threads, MAX_CODES * LANES * width), np.int64),
        pooled=aligned(max_jobs * n_cells * width if rows.all_rows.is_distributed else 0, np.int64),
        free=aligned(n_slots, np.int32),
        least_rows_to_keep=0 if tree.is_symmetric or rows.all_rows.is_distributed else mean_codes // 2,
        least_rows_to_sweep=least_swept,
    )
    return Step(
        scales=scales,
        lanes=lanes,
        partition=rows.drawn,
        histograms=histograms,
        jobs=aligned(max_jobs, JOB),
        swept=aligned(max_swept, np.int32),
        own_rows=scratch((n_threads, run * rows.block_size + SLACK), np.uint32),
        own_amounts=scratch((n_threads, (run * rows.block_size + SLACK) * width), np.int64),
        offsets=aligned((n_blocks + 1, max_jobs), np.uint32),
        rows=scratch(rows.n_members, np.uint32),
        amounts=scratch(rows.n_members * width, np.int64),
        candidates=aligned((n_units, 2 if tree.is_symmetric else 2 * max_jobs), CANDIDATE),
        level_gains=scratch((-(-64 // max(8, lanes.n_drawn)) * tree.is_symmetric, 2, n_cells), np.float32),
        block_size=rows.block_size,
        looks_ahead=rows.n_rows * (lanes.n_drawn + 8) > CACHED_BYTES,
        n_spans=n_spans,
        n_pieces=min(n_blocks, n_shards * max(-(-n_blocks // (n_shards * run)), LEAST_PIECES)),
        longest_run=run,
    )
