"""Which rows and columns shape each tree."""

from typing import Annotated

import numpy as np
from numba import float32, int32, uint32

from fastgb.growers.grower import Grower
from fastgb.kernels.gradients import Gradients
from fastgb.kernels.partition import RowPartition, block_range, row_numbers
from fastgb.kernels.tree import Tree
from fastgb.params import Params
from fastgb.runtime.compiler import kernel
from fastgb.runtime.hashing import Purpose, random_key, scramble
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import as_span
from fastgb.runtime.structs import Array, Bytes, Struct, aligned
from fastgb.runtime.vectors import astype, counting, full, interleave, load, minimum, odds, sqrt, store, to_bits, view

_BUCKET_SHIFT = 21  # a float32's top bits: four buckets to an octave
_BUCKET_SIZES = ((np.arange(1020, dtype=np.int32) << _BUCKET_SHIFT) + 2**20).view(np.float32).astype(np.float64)


class Draw(Struct):
    """A row is drawn with the chance `base`, or by gradient with min(1, sqrt((slope * gradient)^2 + base^2))."""

    members: Bytes
    undrawn: Bytes
    counts: Annotated[Array, np.int64, 2]  # [thread][size of gradient]
    base: float
    slope: float = 0.0
    key: int = 0


@kernel
def count_sizes(gradients: Gradients, tree: Tree, partition: RowPartition, draw: Draw, block: int, thread: int) -> int:
    words, counts = as_span(gradients.derivatives[tree.output], int32), draw.counts[thread]
    first, end = block_range(partition.block_size, block, len(words) >> 1)
    for row in range(first, end):
        counts[words[2 * row + 1] >> _BUCKET_SHIFT & 1023] += draw.members[row >> 3] >> (row & 7) & 1
    return end - first


@kernel
def draw_rows(gradients: Gradients, tree: Tree, partition: RowPartition, draw: Draw, block: int) -> int:
    pairs, base, slope, key = gradients.derivatives[tree.output], draw.base, draw.slope, draw.key
    first, end = block_range(partition.block_size, block, len(pairs) >> 1)
    for row in range(first, end, 8):
        chance = full(base, float32, 8)
        if slope:
            scaled = odds(load(pairs, 2 * row, 16)) * slope
            chance = minimum(sqrt(scaled * scaled + chance * chance), 1)
            store(pairs, 2 * row, load(pairs, 2 * row, 16) / interleave(chance, chance))
        luck = (
            astype(view(scramble(row_numbers(partition, counting(uint32, 8) + row), key) >> 8, int32), float32) * 2**-24
        )
        is_drawn, members = to_bits(luck < chance), draw.members[row >> 3]
        partition.members[row >> 3], draw.undrawn[row >> 3] = members & is_drawn, members & ~is_drawn
    return end - first


def _gradient_chances(counts: Array, share: float) -> tuple[float, float]:
    """The base and slope at which the expected share of rows is drawn."""
    sizes, counts = _BUCKET_SIZES[np.flatnonzero(counts[:1020])][::-1], counts[np.flatnonzero(counts[:1020])][::-1]
    n_rows = np.cumsum(counts)
    floor = max(np.cumsum(sizes * counts)[-1] / n_rows[-1] / 4, 1e-30)  # keeps the weights of calm rows bounded
    sizes = np.sqrt(sizes * sizes + floor * floor)
    # If the buckets before this one are drawn for certain, this slope spends the rest. The right one is the steepest.
    slope = ((share * n_rows[-1] - (n_rows - counts)) / np.cumsum((sizes * counts)[::-1])[::-1]).max()
    return floor * slope, slope


class Sampler:
    """Readies the rows for each tree: their gradients, weighted, drawn and measured in as few passes as can be."""

    def __init__(self, params: Params, grower: Grower) -> None:
        self.params, self.grower = params, grower
        rows = grower.rows
        shared = rows.gradients, grower.tree, rows.drawn
        after, last = list(rows.measuring), grower.scaling()
        self._draw, self._after_counting = None, None
        if rows.undrawn:
            counts = aligned((rows.threads.n_threads, 1024), np.int64)
            self._draw = Draw(members=rows.members, undrawn=rows.undrawn.members, counts=counts, base=params.subsample)
            after.insert(0, (draw_rows, *shared, self._draw))
            if params.sampling == "gradient":
                self._after_counting = Program(rows.each_block(*after), *last)
                after, last = [(count_sizes, *shared, self._draw)], []
        self._programs = [
            Program(rows.each_block(*rows.weighing(output), *after), *self._second(output), *last) for output in (0, 1)
        ]

    def _second(self, output: int) -> list[Stage]:
        """Ordered boosting has a second set of scores, whose rows are not sampled."""
        valued = self.grower.valued
        return [] if valued is self.grower.rows else [valued.each_block(*valued.weighing(output), *valued.measuring)]

    def prepare(self, round_: int, output: int) -> None:
        params, threads, draw = self.params, self.grower.rows.threads, self._draw
        self.grower.select(output)
        for rows in () if output else {self.grower.rows, self.grower.valued}:
            rows.differentiate()
        if draw:
            draw.key = random_key(params.random_state, Purpose.ROWS, round_, output)
        if params.colsample < 1:
            self.grower.lanes.key = random_key(params.random_state, Purpose.COLUMNS, round_, output)
        threads.run(self._programs[output > 0])
        if draw and self._after_counting:
            counts = self.grower.rows.all_rows.sum(draw.counts.sum(axis=0))
            draw.base, draw.slope = _gradient_chances(counts, params.subsample)
            draw.counts[:] = 0
            threads.run(self._after_counting)
