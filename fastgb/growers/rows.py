"""The one object through which growers see rows. It hands out the stages that touch them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastgb.features.binned import join
from fastgb.features.encoding import Layers
from fastgb.features.examples import Examples
from fastgb.growers.scaling import check_ruler
from fastgb.kernels.gradients import HESSIAN_STEPS, RULER, Gradients, measure, merge_bounds, weigh
from fastgb.kernels.layout import TILE, pad_rows, padded
from fastgb.kernels.leaves import SUMS, LeafSums, Scores, sum_leaves, update_scores
from fastgb.kernels.nodes import Tree
from fastgb.kernels.quantiles import BYTES, Selection, count_residuals, next_byte, pick_bytes
from fastgb.kernels.routing import MAX_BLOCK, MIN_BLOCK, SLACK, STRETCH, Partition, list_rows, route
from fastgb.losses.base import Loss
from fastgb.runtime.arithmetic import power_of_two_above
from fastgb.runtime.peers import Peers, combine_threads
from fastgb.runtime.program import Call, Part, Pause, Repeat, Stage
from fastgb.runtime.structs import Array, aligned
from fastgb.runtime.team import Team

MOST_SCORES = 2**22  # in a block, so that one task cannot keep Ctrl-C waiting
NEAR_ROWS = 100_000  # for each thread: so many stay in a cache, and need no prefetching


def pack_members(is_member: Array) -> Array:
    return np.packbits(pad_rows(is_member, np.bool_), bitorder="little")


class Rows:
    """Binned rows with their labels and running scores. As they are, they only follow trees grown on others."""

    def __init__(self, layers: Layers, examples: Examples, loss: Loss, tree: Tree, team: Team) -> None:
        """`examples` has its labels as `loss` encodes them."""
        self.layers, self.examples, self.loss, self.team = layers, examples, loss, team
        self.bins = join(layers.parts(0), len(examples))
        choices = (join(layers.parts(target), len(examples)) for target in range(len(layers.by_target)))
        self._choices = [(each.addresses, each.n_codes) for each in choices]
        self.most_codes: Array = np.max([n_codes for _, n_codes in self._choices], axis=0)
        self.n_shared_columns = sum(
            len(part.features) for part in layers.parts(0)[: len(layers.fixed) if layers.by_target[1:] else None]
        )
        self.n_rows, n_tiles = len(examples), padded(len(examples) or 1) // TILE  # a peer may have none
        self.tree = tree
        # Small blocks stay in cache, and large ones give each of many nodes enough rows.
        wanted = min(max(MIN_BLOCK, 64 * tree.max_leaves), MAX_BLOCK, max(TILE, MOST_SCORES // loss.n_outputs))
        even_blocks = -(-n_tiles * TILE // (wanted * team.n_threads)) * team.n_threads
        self.block_size = -(-n_tiles // even_blocks) * TILE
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

    def partition(self, members: Array, is_passive: bool) -> Partition:
        return Partition(
            members=members,
            order=aligned((self.n_blocks, self.block_size + SLACK), np.uint16),
            stretches=aligned((self.n_blocks, -(-len(self.tree.nodes) // 16) * 16), STRETCH),
            spare=aligned((self.team.n_threads, self.block_size + SLACK), np.uint16),
            spare_codes=aligned((self.team.n_threads, self.block_size * (len(self.bins.entry_starts) > 0)), np.uint8),
            block_size=self.block_size,
            ahead=self.block_size if self.n_rows > NEAR_ROWS * self.team.n_threads else 0,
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
        self.peers = peers = self.examples.peers
        peers.combine(peaks=[self.bins.has_missing])
        self.differentiate = self.loss.differentiator(self.targets, self.examples, is_member, self.team)
        self.n_members = self.n_rows
        if is_member is not None:
            self.members, self.n_members = pack_members(is_member), int(np.count_nonzero(is_member))
        weights = self.examples.weights
        self.weight_unit = 1.0 if weights is None else power_of_two_above(peers.most(weights.max()))
        self.gradients = Gradients(
            pairs=self.targets.pairs,
            weights=pad_rows(np.empty(0) if weights is None else weights / self.weight_unit, np.float32),
            rulers=np.ones(self.loss.n_outputs, RULER),
            bounds=aligned((self.n_blocks, 8), np.int64),
            merged=aligned(8, np.int64),
            n_rows=peers.total(self.n_members),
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
            *self._with_peers(lambda peers: peers.combine([sums], [peaks])),
            Stage(1, (check_ruler, self.gradients, self.tree)),
        ]
        return [*checking, Repeat((self.gradients, "is_stale"), self.each_block(self.measuring[0]), *checking)]

    def _with_peers(self, function: Callable[[Peers], None]) -> list[Stage | Pause]:
        return [Pause(partial(function, self.peers))] if self.peers else []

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
        pooling = self._with_peers(lambda peers: combine_threads(peers, sums.sums[:, : SUMS * self.tree.n_leaves]))
        return [self.each_block(*calls), *pooling]

    def find_quantiles(self, sums: LeafSums) -> list[Part]:
        tree, n_leaves = self.tree, self.tree.max_leaves
        job = Selection(
            labels=self.targets.labels,
            scores=self.targets.scores,
            levels=self.targets.settings,
            unit=power_of_two_above(max(self.peers.most(np.abs(self.examples.residuals()).max()) or 1.0, 1e-100)),
            keys=aligned(self.drawn.order.shape, np.int32),
            counts=aligned((self.team.n_threads, n_leaves, 256), np.int64),
            prefixes=aligned(n_leaves, np.int64),
            wanted=aligned(n_leaves, np.int64),
        )
        partitions = filter(None, (self.drawn, self.undrawn))  # a drawn few would bias an outer quantile
        counting = self.each_block(*[(count_residuals, self.gradients, tree, rows, job) for rows in partitions])
        pooling = self._with_peers(lambda peers: combine_threads(peers, job.counts[:, : tree.n_leaves]))
        picking = Stage((tree, "n_leaves"), (pick_bytes, tree, job, sums))
        return [counting, *pooling, picking, Stage(1, (next_byte, job))] * BYTES

    def update(self) -> Stage:
        partitions = filter(None, (self.drawn, self.undrawn))
        return self.each_block(*[(update_scores, self.tree, rows, self.scores) for rows in partitions])
