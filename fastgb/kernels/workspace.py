"""The memory and the plan of one *expansion*: finding the best split of each node that was opened.

A tree grows by repeating that. `growers/allocation.py` makes a `Workspace` once for a run, and `growers/planning.py`
fills in its list of *builds* before each expansion.

Sums of derivatives are integers. The `width` of a histogram's bin is the int64 words that it takes: one, with the
hessian in the low half and the gradient in the high half; or in a *wide* tree two, one for each.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastgb.kernels.bins import RowNumbers
from fastgb.kernels.histogram_layout import HistogramLayout
from fastgb.kernels.partition import RowPartition
from fastgb.kernels.tree import SET_BYTES
from fastgb.runtime.structs import Array, Ints, Longs, Struct

NARROW = 1
WIDE = 2
NOT_SWEPT = -1
MAX_SWEPT = 64  # builds in an expansion: each costs every thread a partial histogram to clear and merge

# One node's histogram is built from its rows. Its sibling's may be derived, by subtraction from the parent's.
BUILD = np.dtype(
    [
        ("built", np.int32),  # a node, or NO_NODE if `derived` still has its histogram from the last expansion
        ("derived", np.int32),  # a node, or NO_NODE
        ("partial", np.int32),  # which of the threads' partial histograms is the built node's, or NOT_SWEPT
        ("subtotal", np.int32),  # which of `depth_gains` a symmetric tree adds its gains to
    ]
)
# The best split that one panel offers one node.
CANDIDATE = np.dtype(
    [
        ("gain", np.float64),  # 0 if there is none
        ("middle", np.float64),  # this and `leans_left`, `low` and `high` are as in a node
        ("rank", np.int64),  # breaks ties
        ("leans_left", np.int64),
        ("place", np.int32),  # its column's, in the layout
        ("low", np.int16),
        ("high", np.int16),
        ("left_codes", np.uint8, SET_BYTES),
    ]
)


class Variant(NamedTuple):
    """What the kernels that search for splits are compiled for. A plain fit pays for none of the options."""

    width: int
    has_l1: bool
    is_monotone: bool
    seeks_distant_rows: bool = False  # see huber.py
    has_sets: bool = False  # see level_sets.py


class Scales(Struct):
    """How the present tree quantises its derivatives, and its settings in those terms. See `growers/scales.py`."""

    hessian: float = 0.0  # a row's hessian is multiplied by this, and then rounded
    gradient: float = 0.0  # likewise
    hessian_bonus: float = 0.0  # added to every row's scaled hessian
    hessian_noise: float = 0.0  # 0 if scaled hessians are whole numbers already, else 1
    count_bits: int = 0  # so many low bits of a wide hessian count the rows
    min_count: int = 0
    min_hessian: int = 0
    min_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    distant_gradient: float = 0.0  # the gradient of a node of distant rows, and its step without L2, exceed these
    distant_step: float = 0.0
    key: int = 0  # for rounding and for ties
    width: int = NARROW


class Histograms(Struct):
    """Each array's last axis is words, `width` to a bin."""

    kept: Annotated[Array, np.int64, 2]  # [slot]: a node's running sums over the codes, for subtraction
    partials: Annotated[Array, np.int64, 3]  # [thread][swept build]: what that thread has added up
    cleared_in: Annotated[Array, np.int64, 2]  # [thread][panel]: the last expansion in which it used its partials
    current: Annotated[Array, np.int64, 2]  # [thread]: the one panel of one node that it is working on
    bundled: Annotated[Array, np.int64, 2]  # [thread]: the same, before its bundles are taken apart
    combined: Longs  # [build]: the sums over all rows, if those are distributed; else it is empty
    free_slots: Ints
    n_free_slots: int = 0
    least_rows_to_keep: int = 0  # a smaller node's children are built from their rows, which is cheaper
    least_rows_to_sweep: int = 0


class Workspace(Struct):
    """All that an expansion reads and writes, apart from the bins, the derivatives and the tree."""

    scales: Scales
    layout: HistogramLayout
    partition: RowPartition
    histograms: Histograms
    builds: Annotated[Array, BUILD]
    quantised: Longs  # [row][word]: the derivatives

    # Large nodes are swept. A task takes a share of the panels in a share of the blocks.
    swept_builds: Ints  # [partial]
    n_panel_shares: int
    n_block_shares: int
    most_blocks_at_once: int
    prefetches: bool  # the bins do not stay in the cache

    # The rows of smaller nodes are gathered, build after build.
    gather_offsets: Annotated[Array, np.uint32, 2]  # [block][build]: where they go; one more block holds the ends
    gathered_rows: RowNumbers

    # For splits on sets of levels.
    level_orders: Annotated[Array, np.int32, 2]  # [thread], or one for a symmetric tree: laid out as a histogram
    ordered_sums: Annotated[Array, np.int64, 2]  # [thread]

    # What the search for splits finds.
    candidates: Annotated[Array, CANDIDATE, 2]  # [panel][2 * build + side], where the left child is side 0
    depth_gains: Annotated[Array, np.float32, 3]  # [subtotal][low][bin]: summed over a symmetric tree's nodes

    # The plan of this expansion.
    expansion: int = 0  # its number
    n_builds: int = 0
    n_swept: int = 0
    n_swept_rows: int = 0
    n_subtotals: int = 0
    n_bins: int = 0  # in a histogram
    blocks_at_once: int = 1
    is_combined: bool = False  # the builds' histograms are now in `histograms.combined`
    n_gather_tasks: int = 0
    n_sweep_tasks: int = 0
    n_collect_tasks: int = 0
    n_scan_tasks: int = 0
