"""The one object through which growers see rows. It hands out the stages that touch them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastgb.binning.binned import join
from fastgb.data.examples import Examples
from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.scales import check_ruler
from fastgb.kernels.bins import BINNING_TILE, pad_rows, padded
from fastgb.kernels.gradients import HESSIAN_STEPS, RULER, Gradients, measure, merge_bounds, weigh
from fastgb.kernels.leaves import SUMS, LeafSums, Scores, sum_leaves, update_scores
from fastgb.kernels.partition import MAX_BLOCK, MIN_BLOCK, SLACK, STRETCH, RowPartition, list_rows, route
from fastgb.kernels.quantiles import BYTES, Selection, count_residuals, next_byte, pick_bytes
from fastgb.kernels.tree import Tree
from fastgb.losses.base import Loss
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.arithmetic import power_of_two_above
from fastgb.runtime.program import Call, Part, Pause, Repeat, Stage
from fastgb.runtime.structs import Array, aligned
from fastgb.runtime.thread_pool import ThreadPool

MOST_SCORES = 2**22  # in a block, so that one task cannot keep Ctrl-C waiting
NEAR_ROWS = 100_000  # for each thread: so many stay in a cache, and need no prefetching


def pack_members(is_member: Array) -> Array:
    return np.packbits(pad_rows(is_member, np.bool_), bitorder="little")


class Rows:
    """Binned rows with their labels and running scores. As they are, they only follow trees grown on others."""

    def __init__(self, binned: BinnedFeatures, examples: Examples, loss: Loss, tree: Tree, threads: ThreadPool) -> None:
        """`examples` has its labels as `loss` encodes them."""
        self.features, self.examples, self.loss, self.threads = binned, examples, loss, threads
        self.bins = join(binned.parts(0), len(examples))
        choices = (join(binned.parts(target), len(examples)) for target in range(len(binned.by_target)))
        self._choices = [(each.addresses, each.n_codes) for each in choices]
        self.most_codes: Array = np.max([n_codes for _, n_codes in self._choices], axis=0)
        self.n_shared_columns = sum(
            len(part.features) for part in binned.parts(0)[: len(binned.fixed) if binned.by_target[1:] else None]
        )
        self.n_rows, n_tiles = len(examples), padded(len(examples) or 1) // BINNING_TILE  # a peer may have none
        self.tree = tree
        # Small blocks stay in cache, and large ones give each of many nodes enough rows.
        wanted = min(max(MIN_BLOCK, 64 * tree.max_leaves), MAX_BLOCK, max(BINNING_TILE, MOST_SCORES // loss.n_outputs))
        even_blocks = -(-n_tiles * BINNING_TILE // (wanted * threads.n_threads)) * threads.n_threads
        self.block_size = -(-n_tiles // even_blocks) * BINNING_TILE
        self.n_blocks = -(-self.n_rows // self.block_size)
        self.targets = loss.targets(examples, self.block_size)
        self.scores = Scores(values=self.targets.scores)
        self.members = pack_members(np.ones(self.n_rows, bool))

    @property
    def raw(self) -> Array:
        """The scores, as [output][row]."""
        return self.scores.values[:, : self.n_rows]

    def start_from(self, scores: Array) -> None:
        for own, given in zip(self.raw, scores, strict=True):  # an output at a time, so that Ctrl-C is heard
            own[:] = given

    def select(self, output: int) -> None:
        """Show the kernels the statistics that this tree sees."""
        self.bins.addresses[:], self.bins.n_codes[:] = self._choices[output]

    def each_block(self, *calls: Call) -> Stage:
        return Stage(self.n_blocks, *calls)

    def partition(self, members: Array, is_passive: bool) -> RowPartition:
        return RowPartition(
            members=members,
            order=aligned((self.n_blocks, self.block_size + SLACK), np.uint16),
            stretches=aligned((self.n_blocks, -(-len(self.tree.nodes) // 16) * 16), STRETCH),
            spare=aligned((self.threads.n_threads, self.block_size + SLACK), np.uint16),
            spare_codes=aligned(
                (self.threads.n_threads, self.block_size * (len(self.bins.entry_starts) > 0)), np.uint8
            ),
            block_size=self.block_size,
            ahead=self.block_size if self.n_rows > NEAR_ROWS * self.threads.n_threads else 0,
            is_passive=is_passive,
        )

    def follow(self) -> Stage:
        """Add a finished tree to the scores."""
        tree, rows = self.tree, self.partition(self.members, True)
        return self.each_block(
            (list_rows, rows), (route, self.bins, tree, rows), (update_scores, tree, rows, self.scores)
        )


class TrainingRows(Rows):
    """Rows that shape trees, or if passive only their values. Those that `is_member` leaves out play no part."""

    def __init__(self, *rows: Any, is_member: Array | None, is_sampled: bool = False, is_passive: bool = False) -> None:
        super().__init__(*rows)
        self.all_rows = all_rows = self.examples.all_rows
        all_rows.combine(peaks=[self.bins.has_missing])
        self.differentiate = self.loss.differentiator(self.targets, self.examples, is_member, self.threads)
        self.n_members = self.n_rows
        if is_member is not None:
            self.members, self.n_members = pack_members(is_member), int(np.count_nonzero(is_member))
        weights = self.examples.weights
        self.weight_unit = 1.0 if weights is None else power_of_two_above(all_rows.max(weights.max()))
        self.gradients = Gradients(
            derivatives=self.targets.derivatives,
            weights=pad_rows(np.empty(0) if weights is None else weights / self.weight_unit, np.float32),
            rulers=np.ones(self.loss.n_outputs, RULER),
            bounds=aligned((self.n_blocks, 8), np.int64),
            merged=aligned(8, np.int64),
            n_rows=all_rows.sum(self.n_members),
        )
        self.drawn = self.partition(self.members.copy(), is_passive)
        if self.examples.numbers is not None:
            self.drawn.numbers = pad_rows(self.examples.numbers, np.uint32)
        self.undrawn = self.partition(np.zeros_like(self.members), True) if is_sampled else None
        if self.undrawn:
            self.undrawn.is_undrawn = True
        self.measuring: list[Call] = [(measure, self.gradients, self.tree, self.drawn), (list_rows, self.drawn)]

    def check_ruler(self) -> list[Part]:
        """After `measuring`: measure again until the ruler suits the gradients."""
        peaks, sums = np.split(self.gradients.merged, [HESSIAN_STEPS])
        checking = [
            Stage(1, (merge_bounds, self.gradients)),
            *self._with_peers(lambda all_rows: all_rows.combine([sums], [peaks])),
            Stage(1, (check_ruler, self.gradients, self.tree)),
        ]
        return [*checking, Repeat((self.gradients, "is_stale"), self.each_block(self.measuring[0]), *checking)]

    def _with_peers(self, function: Callable[[AllRows], None]) -> list[Stage | Pause]:
        return [Pause(partial(function, self.all_rows))] if self.all_rows.is_distributed else []

    def weighing(self, output: int) -> list[Call]:
        """The calls that give a tree its weighted gradients. A round's first tree computes those of all outputs."""
        calls: list[Call] = [(self.loss.gradients, self.targets)] if self.loss.gradients and not output else []
        return calls if self.examples.weights is None else [*calls, (weigh, self.gradients, self.tree, self.drawn)]

    def route(self) -> Stage:
        return self.each_block((route, self.bins, self.tree, self.drawn))

    def sum_leaves(self, sums: LeafSums) -> list[Part]:
        calls: list[Call] = [(list_rows, self.undrawn)] if self.undrawn else []
        for rows in filter(None, (self.drawn, self.undrawn)):
            calls += [(route, self.bins, self.tree, rows), (sum_leaves, self.gradients, self.tree, rows, sums)]
        pooling = self._with_peers(
            lambda all_rows: combine_threads(all_rows, sums.sums[:, : SUMS * self.tree.n_leaves])
        )
        return [self.each_block(*calls), *pooling]

    def find_quantiles(self, sums: LeafSums) -> list[Part]:
        tree, n_leaves = self.tree, self.tree.max_leaves
        job = Selection(
            labels=self.targets.labels,
            scores=self.targets.scores,
            levels=self.targets.settings,
            unit=power_of_two_above(max(self.all_rows.max(np.abs(self.examples.residuals()).max()) or 1.0, 1e-100)),
            keys=aligned(self.drawn.order.shape, np.int32),
            counts=aligned((self.threads.n_threads, n_leaves, 256), np.int64),
            prefixes=aligned(n_leaves, np.int64),
            wanted=aligned(n_leaves, np.int64),
        )
        partitions = filter(None, (self.drawn, self.undrawn))  # a drawn few would bias an outer quantile
        counting = self.each_block(*[(count_residuals, self.gradients, tree, rows, job) for rows in partitions])
        pooling = self._with_peers(lambda all_rows: combine_threads(all_rows, job.counts[:, : tree.n_leaves]))
        picking = Stage((tree, "n_leaves"), (pick_bytes, tree, job, sums))
        return [counting, *pooling, picking, Stage(1, (next_byte, job))] * BYTES

    def update(self) -> Stage:
        partitions = filter(None, (self.drawn, self.undrawn))
        return self.each_block(*[(update_scores, self.tree, rows, self.scores) for rows in partitions])


def combine_threads(all_rows: AllRows, by_thread: Array) -> None:
    by_thread[0], by_thread[1:] = all_rows.sum(by_thread.sum(axis=0)), 0
