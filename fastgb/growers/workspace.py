"""The memory in which trees grow, allocated once for a fit. Most of it is never touched, and then costs nothing."""

import numpy as np

from fastgb.features.binned import first_cells
from fastgb.growers.leafwise import SPLITS_PER_LEAF
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.histograms import CACHED_BYTES
from fastgb.kernels.layout import LANES
from fastgb.kernels.leaves import SUMS
from fastgb.kernels.nodes import NODE, Tree
from fastgb.kernels.step import CANDIDATE, JOB, Histograms, Scales, Step
from fastgb.params import MAX_DEPTH, MAX_LEAVES, Params
from fastgb.runtime.structs import Array, aligned

POOL_BYTES = 512 * 2**20  # past this, histograms are not kept, and both children are built from their rows
PARTIAL_BYTES = 256 * 2**20
MAX_SWEPT = 64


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


def leaf_sums(tree: Tree, n_threads: int) -> Array:
    return aligned((n_threads, SUMS * (tree.max_leaves + tree.max_leaves % 2)), np.int64)


def make_step(tree: Tree, rows: TrainingRows, scales: Scales, lanes: Array, width: int) -> Step:
    n_threads, n_blocks, n_groups = rows.team.n_threads, rows.n_blocks, len(rows.bins.groups)
    n_units, n_usable = len(rows.bins.bands), int(np.bitwise_count(lanes).sum())
    starts = first_cells(rows.most_codes)
    n_words, max_jobs = int(starts[-1]) * width, tree.max_leaves
    mean_codes = int(starts[-1]) // (LANES * n_groups)
    n_shards = min(n_blocks, n_threads, -(-4 * n_threads // n_units))
    # Sweeping pays for nodes that fill their histograms several times over in a shard, and to some degree in a block.
    least_swept = max(4 * mean_codes * n_shards, rows.n_rows // 1024, 1024)
    max_swept = min(MAX_SWEPT, max_jobs, rows.n_members // least_swept, PARTIAL_BYTES // (8 * n_words * n_threads))
    max_swept = max_swept if n_shards > 1 or rows.bins.group_size > CACHED_BYTES else 0
    n_slots = min(len(tree.splits), POOL_BYTES // (8 * n_words))
    histograms = Histograms(
        starts=starts,
        lanes=lanes,
        pool=aligned((n_slots, n_words), np.int64),
        partials=aligned((n_threads, max_swept, n_words), np.int64),
        stamps=aligned((n_threads, n_units + 8), np.int64),
        spare=aligned((n_threads, int(np.diff(starts[rows.bins.units]).max()) * width), np.int64),
        free=aligned(n_slots, np.int32),
        least_rows_to_keep=0 if tree.is_symmetric else mean_codes // 2,
        least_rows_to_sweep=least_swept,
    )
    return Step(
        scales=scales,
        histograms=histograms,
        jobs=aligned(max_jobs, JOB),
        swept=aligned(max_swept, np.int32),
        offsets=aligned((n_blocks + 1, max_jobs), np.uint32),
        places=aligned(rows.n_members, np.uint32),
        amounts=aligned(rows.n_members * width, np.int64),
        faint=aligned(n_blocks, np.int64),
        candidates=aligned((n_units, 2 if tree.is_symmetric else 2 * max_jobs), CANDIDATE),
        level_gains=aligned((-(-64 // max(8, n_usable)) * tree.is_symmetric, 2, int(starts[-1])), np.float32),
        block_size=rows.block_size,
        n_rows=rows.n_rows,
        n_shards=n_shards,
        n_pieces=min(32, max(1, n_blocks // n_shards)),
    )
