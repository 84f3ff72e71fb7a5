"""The work order and the memory of one step of growth."""

from typing import Annotated, NamedTuple

import numpy as np

from fastgb.kernels.layout import Places
from fastgb.runtime.structs import Array, Bytes, Ints, Longs, Struct

NOBODY = -1
# One node's histogram is built from its rows. Its sibling's may be derived, by subtraction from the parent's.
JOB = np.dtype([("built", np.int32), ("derived", np.int32), ("partial", np.int32)])
CANDIDATE = np.dtype(
    [
        ("gain", np.float64),
        ("middle", np.float64),
        ("rank", np.int64),
        ("column", np.int32),
        ("low", np.int16),
        ("high", np.int16),
    ]
)


class Variant(NamedTuple):
    """What the scanning kernels are compiled for."""

    width: int  # words in a histogram cell
    has_l1: bool
    is_monotone: bool


class Scales(Struct):
    """A tree's settings, in the integer steps of its sums."""

    hessian: float = 0.0  # steps in a unit
    gradient: float = 0.0
    hessian_noise: float = 0.0  # 0 if hessians are whole steps, else 1
    count_bits: int = 0  # a wide hessian's low bits count the rows
    least_count: int = 0
    least_hessian: int = 0
    least_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    key: int = 0  # for rounding and for ties


class Histograms(Struct):
    """A group's histogram is [code][lane]. A cell is one word (hessian low, gradient high), or two when wide."""

    starts: Longs  # [group] -> its first cell
    lanes: Bytes  # [group]: a bit for each lane that this tree may use
    pool: Annotated[Array, np.int64, 2]  # [slot]: running sums over the codes
    partials: Annotated[Array, np.int64, 3]  # [thread][partial]
    stamps: Annotated[Array, np.int64, 2]  # [thread][unit]: the last step in which it added to its partials
    spare: Annotated[Array, np.int64, 2]  # [thread]: for one unit of one node
    free: Ints
    n_free: int = 0
    least_rows_to_keep: int = 0
    least_rows_to_sweep: int = 0


class Step(Struct):
    scales: Scales
    histograms: Histograms
    jobs: Annotated[Array, JOB]
    swept: Ints  # the jobs whose rows are added up by several threads, block by block
    offsets: Annotated[Array, np.uint32, 2]  # [block][job] -> its rows in `places`; a last block holds the ends
    places: Places
    amounts: Longs
    faint: Longs  # [block]: the hessian of rows whose gradient is under one step
    candidates: Annotated[Array, CANDIDATE, 2]  # [unit][job][built, derived]
    level_gains: Annotated[Array, np.float32, 3]  # [chunk of jobs][low][cell], for symmetric trees
    block_size: int
    n_rows: int
    n_shards: int  # a sweep cuts the blocks into shards, and each into pieces that idle threads can take over
    n_pieces: int
    stamp: int = 0
    is_unbroken: bool = False  # the one job holds every row
    n_gathered: int = 0
    n_jobs: int = 0
    n_swept: int = 0
    n_sweeps: int = 0
    n_scans: int = 0
