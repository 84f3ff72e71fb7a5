"""The work order and the memory of one step of growth."""

from typing import Annotated, NamedTuple

import numpy as np

from fastgb.kernels.bins import RowNumbers
from fastgb.kernels.histogram_layout import Lanes
from fastgb.kernels.partition import RowPartition
from fastgb.runtime.structs import Array, Ints, Longs, Struct

NOBODY = -1
MAX_SWEPT = 64  # jobs in a step
MAX_RUN = 8  # blocks whose rows a sweep gathers at once
# One node's histogram is built from its rows. Its sibling's may be derived, by subtraction from the parent's.
JOB = np.dtype([("built", np.int32), ("derived", np.int32), ("partial", np.int32), ("chunk", np.int32)])
CANDIDATE = np.dtype(
    [
        ("gain", np.float64),
        ("middle", np.float64),
        ("rank", np.int64),
        ("leans_left", np.int64),
        ("lane", np.int32),
        ("low", np.int16),
        ("high", np.int16),
    ]
)


class Variant(NamedTuple):
    """What the scanning kernels are compiled for."""

    width: int  # words in a histogram cell
    has_l1: bool
    is_monotone: bool
    seeks_groups: bool = False  # see distant.py


class Scales(Struct):
    """A tree's settings, in the integer steps of its sums."""

    hessian: float = 0.0  # steps in a unit
    gradient: float = 0.0
    hessian_bonus: float = 0.0  # added to every row's hessian
    hessian_noise: float = 0.0  # 0 if hessians are whole steps, else 1
    count_bits: int = 0  # a wide hessian's low bits count the rows
    least_count: int = 0
    least_hessian: int = 0
    least_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    group_gradient: float = 0.0  # a distant group's gradient, and its step without L2, exceed these
    group_step: float = 0.0
    key: int = 0  # for rounding and for ties
    width: int = 1


class Histograms(Struct):
    pool: Annotated[Array, np.int64, 2]  # [slot]: running sums over the codes
    partials: Annotated[Array, np.int64, 3]  # [thread][partial]
    stamps: Annotated[Array, np.int64, 2]  # [thread][unit]: the last step in which it added to its partials
    spare: Annotated[Array, np.int64, 2]  # [thread]: for one unit of one node
    bundled: Annotated[Array, np.int64, 2]  # [thread]: the same before its bundles are taken apart
    pooled: Longs  # [job]: what all workers have built; empty without workers
    free: Ints
    n_free: int = 0
    least_rows_to_keep: int = 0
    least_rows_to_sweep: int = 0


class Step(Struct):
    scales: Scales
    lanes: Lanes
    partition: RowPartition
    histograms: Histograms
    jobs: Annotated[Array, JOB]
    swept: Ints  # the jobs whose rows are added up by several threads, block by block
    own_rows: Annotated[Array, np.uint32, 2]  # [thread]: those rows, for a run of blocks
    own_amounts: Annotated[Array, np.int64, 2]
    offsets: Annotated[Array, np.uint32, 2]  # [block][other job] -> its `rows`; a last block holds the ends
    rows: RowNumbers
    amounts: Longs
    candidates: Annotated[Array, CANDIDATE, 2]  # [unit][job][left child, right child]
    level_gains: Annotated[Array, np.float32, 3]  # [chunk of jobs][low][cell], for symmetric trees
    block_size: int
    looks_ahead: bool  # the bins do not stay in the cache
    n_spans: int  # a sweep's task is a span of the units in a piece of the blocks
    n_pieces: int
    longest_run: int
    run: int = 1
    stamp: int = 0
    is_pooled: bool = False  # the jobs' histograms are now in `pooled`
    n_chunks: int = 0
    n_cells: int = 0
    n_gathered: int = 0
    n_jobs: int = 0
    n_swept: int = 0
    n_gathers: int = 0  # the stages' numbers of tasks
    n_sweeps: int = 0
    n_parts: int = 0
    n_scans: int = 0
