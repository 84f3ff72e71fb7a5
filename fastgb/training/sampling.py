"""Ready the rows for each tree: compute their gradients, weight them, draw rows and columns, and measure them.

Those are separate kernels, but a task calls them all on one block while that is in the cache.
"""

import numpy as np

from fastgb.growers.grower import Grower
from fastgb.kernels.sampling import BUCKET_SHIFT, N_BUCKETS, Draw, count_sizes, draw_rows
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.program import Call, Instruction, Program
from fastgb.runtime.structs import Array, aligned

_N_FINITE_BUCKETS = 1020
_MIDDLE_BITS = (np.arange(_N_FINITE_BUCKETS, dtype=np.int32) << BUCKET_SHIFT) + (1 << BUCKET_SHIFT - 1)
_BUCKET_SIZES = _MIDDLE_BITS.view(np.float32).astype(np.float64)
FLOOR_SHARE = 1 / 4  # of the mean gradient: no row counts as calmer, which keeps the weights of drawn rows bounded


def _gradient_chances(counts: Array, share: float) -> tuple[float, float]:
    """The base and slope of a `Draw` that takes this share of the rows, from their counts by bucket."""
    buckets = np.flatnonzero(counts[:_N_FINITE_BUCKETS])[::-1]  # the largest gradients first
    sizes = _BUCKET_SIZES[buckets]
    counts = counts[buckets]
    n_rows = counts.sum()
    floor = max(np.cumsum(sizes * counts)[-1] / n_rows * FLOOR_SHARE, 1e-30)
    sizes = np.sqrt(sizes * sizes + floor * floor)
    # If the buckets before one are drawn for certain, one slope spends the rest. The right one is the steepest.
    n_before = np.cumsum(counts) - counts
    size_from_here = np.cumsum((sizes * counts)[::-1])[::-1]
    slope = ((share * n_rows - n_before) / size_from_here).max()
    return floor * slope, slope


class Sampler:
    def __init__(self, params: Params, grower: Grower) -> None:
        self._params = params
        self._grower = grower
        rows = grower.rows
        self._draw = None
        drawing: list[Call] = []
        counting: list[Call] = []
        if rows.undrawn:
            counts = aligned((rows.threads.n_threads, N_BUCKETS), np.int64)
            self._draw = Draw(members=rows.members, undrawn=rows.undrawn.members, counts=counts, base=params.subsample)
            arguments = rows.gradients, grower.tree, rows.drawn, self._draw
            drawing = [(draw_rows, *arguments)]
            if params.sampling == "gradient":
                counting = [(count_sizes, *arguments)]

        # Drawing by gradient must wait until all sizes are counted, so it takes a second program.
        calls = [*drawing, *rows.root_calls()]
        stages = grower.setup_stages()
        self._after_counting = None
        if counting:
            self._after_counting = Program(rows.each_block(*calls), *stages)
            calls, stages = counting, []
        self._for_first_output = self._program(True, calls, stages)
        self._for_other_outputs = self._program(False, calls, stages)

    def _program(self, is_first_output: bool, calls: list[Call], stages: list[Instruction]) -> Program:
        """The gradients, then `calls` on each block, and then `stages`."""
        rows = self._grower.rows
        parts = [rows.each_block(*self._grower.gradient_calls(is_first_output), *calls)]
        if self._grower.ordering:  # its second scores have gradients too, and their rows are not sampled
            second = self._grower.leaf_rows
            parts.append(second.each_block(*second.gradient_calls(is_first_output), *second.root_calls()))
        return Program(*parts, *stages)

    def compute_gradients_and_sample(self, round_: int, output: int) -> None:
        """Do all that must precede `Grower.grow` for this tree."""
        params = self._params
        grower = self._grower
        grower.select_tree(round_, output)
        if output == 0:
            grower.rows.differentiate_in_python()
            if grower.ordering:
                grower.leaf_rows.differentiate_in_python()
        if self._draw:
            self._draw.key = random_key(params.random_state, Purpose.ROWS, round_, output)
        grower.split_finder.seed_layout(round_, output)
        grower.rows.threads.run(self._for_first_output if output == 0 else self._for_other_outputs)
        if self._draw and self._after_counting:
            counts = grower.rows.all_rows.sum(self._draw.counts.sum(axis=0))
            self._draw.base, self._draw.slope = _gradient_chances(counts, params.subsample)
            self._draw.counts[:] = 0
            grower.rows.threads.run(self._after_counting)
