"""Binned rows with their labels and running scores, and the stages of a program that touch them.

`Rows` are validation rows, which only pass through finished trees. `TrainingRows` also have derivatives.
"""

import numpy as np

from fastgb.binning.binned import join
from fastgb.data.examples import Examples
from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.exchange import combine_leaf_sums, combine_measurement
from fastgb.growers.scales import check_measurement
from fastgb.kernels.bins import BINNING_TILE, MAX_CODES, pad_rows, padded
from fastgb.kernels.gradients import (
    MEASUREMENT_WORDS,
    MEASURING_SCALE,
    Gradients,
    apply_weights,
    measure,
    merge_measurements,
)
from fastgb.kernels.leaves import SUMS_PER_LEAF, Leaves, RowLeaves, Scores, sum_leaves
from fastgb.kernels.partition import MAX_BLOCK, MIN_BLOCK, NODE_RANGE, SLACK, RowPartition, list_rows, route
from fastgb.kernels.quantiles import KEY_BYTES, QuantileSearch, count_residuals, next_byte, pick_byte
from fastgb.kernels.tree import Tree
from fastgb.losses.base import Loss
from fastgb.runtime.arithmetic import power_of_two_above
from fastgb.runtime.integers import ceil_div, round_up
from fastgb.runtime.program import Call, Instruction, Pause, Repeat, Stage
from fastgb.runtime.structs import CACHE_LINE, Array, aligned
from fastgb.runtime.thread_pool import ThreadPool

ROWS_PER_LEAF = 64  # in a block, if it may be that large: fewer leave a leaf's loop too short for its set-up
MOST_SCORES = 2**22  # in a block, so that one task cannot keep Ctrl-C waiting
CACHED_ROWS_PER_THREAD = 100_000  # so many stay in a cache, and need no prefetching


def _as_bits(is_member: Array) -> Array:
    return np.packbits(pad_rows(is_member, np.bool_), bitorder="little")


def _block_size(n_rows: int, max_leaves: int, n_outputs: int, n_threads: int) -> int:
    """Small blocks stay in the cache, and large ones give each of many nodes enough rows. Threads get equally many."""
    largest = min(MAX_BLOCK, max(BINNING_TILE, MOST_SCORES // n_outputs))
    wanted = min(max(MIN_BLOCK, ROWS_PER_LEAF * max_leaves), largest)
    n_padded = padded(max(n_rows, 1))  # a share of distributed validation rows may be empty
    n_blocks = round_up(ceil_div(n_padded, wanted), n_threads)
    return round_up(ceil_div(n_padded, n_blocks), BINNING_TILE)


class Rows:
    """Rows that follow the trees grown on others. `examples` has their labels as `loss` encodes them."""

    def __init__(
        self, features: BinnedFeatures, examples: Examples, loss: Loss, tree: Tree, threads: ThreadPool
    ) -> None:
        self.features = features
        self.examples = examples
        self.loss = loss
        self.tree = tree
        self.threads = threads
        self.n_rows = len(examples)
        self.block_size = _block_size(self.n_rows, tree.max_leaves, loss.n_outputs, threads.n_threads)
        self.n_blocks = ceil_div(self.n_rows, self.block_size)
        self.members = _as_bits(np.ones(self.n_rows, bool))
        self.targets = loss.targets(examples, self.block_size)
        self.scores = Scores(values=self.targets.scores)
        self.target = 0  # whose statistics `bins` has
        self.bins = join(features.parts(0), self.n_rows)
        self._bins_by_target = [join(features.parts(each), self.n_rows) for each in range(len(features.by_target))]
        self.most_codes: Array = np.max([each.n_codes for each in self._bins_by_target], axis=0)  # [column]

    @property
    def raw(self) -> Array:
        return self.scores.values[:, : self.n_rows]  # [output][row]

    def start_from(self, scores: Array) -> None:
        """Set the scores to these, [output][row] or [output][1]."""
        for own, given in zip(self.raw, scores, strict=True):  # an output at a time, so that Ctrl-C is heard
            own[:] = given

    def select_statistics(self, target: int) -> None:
        """Point `bins` at these of `features.by_target`. It is needed only if there are several."""
        self.target = target
        self.bins.addresses[:] = self._bins_by_target[target].addresses
        self.bins.n_codes[:] = self._bins_by_target[target].n_codes

    def each_block(self, *calls: Call) -> Stage:
        return Stage(self.n_blocks, *calls)

    def partition(self, members: Array, is_passive: bool) -> RowPartition:
        """New lists for the rows whose bits are set in `members`."""
        n_threads = self.threads.n_threads
        n_ranges = round_up(len(self.tree.nodes), CACHE_LINE // NODE_RANGE.itemsize)  # no two blocks share a line
        has_entries = len(self.bins.entry_starts) > 0
        is_cached = self.n_rows <= CACHED_ROWS_PER_THREAD * n_threads
        return RowPartition(
            members=members,
            order=aligned((self.n_blocks, self.block_size + SLACK), np.uint16),
            ranges=aligned((self.n_blocks, n_ranges), NODE_RANGE),
            right_rows=aligned((n_threads, self.block_size + SLACK), np.uint16),
            marks=aligned((n_threads, MAX_CODES), np.uint8),
            expanded_codes=aligned((n_threads, self.block_size if has_entries else 0), np.uint8),
            block_size=self.block_size,
            prefetch_distance=0 if is_cached else self.block_size,
            is_passive=is_passive,
        )

    def row_leaves(self) -> RowLeaves:
        """New room for each row's leaf."""
        n_rows = round_up(self.n_rows, 8)
        return RowLeaves(of_row=np.full(n_rows, self.tree.max_leaves, np.int32), block_size=self.block_size)


class TrainingRows(Rows):
    """Rows that shape trees, or if passive only their values. Those that `is_member` leaves out play no part.

    If they are sampled, each tree divides the members into `drawn` and `undrawn` ones. If they are projected, for
    shared trees, their derivatives have room for one more output.
    """

    def __init__(
        self,
        features: BinnedFeatures,
        examples: Examples,
        loss: Loss,
        tree: Tree,
        threads: ThreadPool,
        is_member: Array | None,
        is_sampled: bool = False,
        is_passive: bool = False,
        is_projected: bool = False,
    ) -> None:
        super().__init__(features, examples, loss, tree, threads)
        self.all_rows = examples.all_rows
        self.all_rows.combine(peaks=[self.bins.has_missing])
        self.n_members = self.n_rows
        if is_member is not None:
            self.members = _as_bits(is_member)
            self.n_members = int(np.count_nonzero(is_member))
        if is_projected:
            self.targets.derivatives = aligned((loss.n_outputs + 1, 2 * padded(self.n_rows)), np.float32)
        self.differentiate_in_python = loss.differentiator(self.targets, examples, is_member, threads)

        self.weight_unit = 1.0  # weights are stored in this unit, so that they are at most 1
        weights = np.empty(0)
        if examples.weights is not None:
            self.weight_unit = power_of_two_above(self.all_rows.max(examples.weights.max()))
            weights = examples.weights / self.weight_unit
        self.gradients = Gradients(
            derivatives=self.targets.derivatives,
            weights=pad_rows(weights, np.float32),
            measuring_scales=np.ones(len(self.targets.derivatives), MEASURING_SCALE),
            block_measurements=aligned((self.n_blocks, MEASUREMENT_WORDS), np.int64),
            measurement=aligned(MEASUREMENT_WORDS, np.int64),
            n_rows=self.all_rows.sum(self.n_members),
        )

        self.drawn = self.partition(self.members.copy(), is_passive)
        if examples.numbers is not None:
            self.drawn.numbers = pad_rows(examples.numbers, np.uint32)
        self.undrawn = None
        self.partitions = [self.drawn]
        if is_sampled:
            self.undrawn = self.partition(np.zeros_like(self.members), is_passive=True)
            self.undrawn.is_undrawn = True
            self.partitions.append(self.undrawn)

    def loss_calls(self) -> list[Call]:
        """For each block: compute the derivatives of all outputs, unless Python does."""
        return [(self.loss.gradients, self.targets)] if self.loss.gradients else []

    def weighting_calls(self) -> list[Call]:
        """For each block: weight the derivatives of `tree.output`."""
        return [] if self.examples.weights is None else [(apply_weights, self.gradients, self.tree, self.drawn)]

    def gradient_calls(self, is_first_output: bool) -> list[Call]:
        """For each block: give a tree its weighted derivatives. A round's first tree computes those of all outputs."""
        if is_first_output:
            return self.loss_calls() + self.weighting_calls()
        return self.weighting_calls()

    def root_calls(self) -> list[Call]:
        """For each block, once its rows are drawn: measure their derivatives, and put them in the root."""
        return [(measure, self.gradients, self.tree, self.drawn), (list_rows, self.drawn)]

    def measurement_stages(self) -> list[Instruction]:
        """After `root_calls`: merge the blocks' measurements, and measure again until the scale suits them."""
        checking: list[Stage | Pause] = [
            Stage(1, (merge_measurements, self.gradients)),
            *combine_measurement(self.all_rows, self.gradients),
            Stage(1, (check_measurement, self.gradients, self.tree)),
        ]
        measuring = self.each_block((measure, self.gradients, self.tree, self.drawn))
        return [*checking, Repeat((self.gradients, "is_stale"), measuring, *checking)]

    def routing_stage(self) -> Stage:
        return self.each_block((route, self.bins, self.tree, self.drawn))

    def leaf_sum_stages(self, leaves: Leaves) -> list[Instruction]:
        """Bring all members to their leaves, and add them up into `leaves.sums`."""
        calls: list[Call] = [(list_rows, self.undrawn)] if self.undrawn else []
        for partition in self.partitions:
            calls.append((route, self.bins, self.tree, partition))
            calls.append((sum_leaves, self.gradients, self.tree, partition, leaves))
        by_leaf = leaves.sums.reshape(len(leaves.sums), -1, SUMS_PER_LEAF)
        return [self.each_block(*calls), *combine_leaf_sums(self.all_rows, by_leaf, self.tree)]

    def quantile_stages(self, leaves: Leaves) -> list[Instruction]:
        """Set `leaves.quantile_steps`, from the undrawn rows too, since a drawn few would bias an outer quantile."""
        tree = self.tree
        largest_residual = self.all_rows.max(np.abs(self.examples.residuals()).max()) or 1.0
        search = QuantileSearch(
            labels=self.targets.labels,
            scores=self.targets.scores,
            alphas=self.targets.settings,
            residual_unit=power_of_two_above(max(largest_residual, 1e-100)),
            keys=aligned(self.drawn.order.shape, np.int32),
            counts=aligned((self.threads.n_threads, tree.max_leaves, 256), np.int64),
            prefixes=aligned(tree.max_leaves, np.int64),
            weight_to_pass=aligned(tree.max_leaves, np.int64),
        )
        one_pass: list[Instruction] = [
            self.each_block(*[(count_residuals, self.gradients, tree, each, search) for each in self.partitions]),
            *combine_leaf_sums(self.all_rows, search.counts, tree),
            Stage((tree, "n_leaves"), (pick_byte, tree, search, leaves)),
            Stage(1, (next_byte, search)),
        ]
        return one_pass * KEY_BYTES
