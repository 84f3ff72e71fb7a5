"""The trees of a fit's runs. A fit that starts again passes its rows through them instead of growing them.

All else that a fit knows, such as scores, histories and best rounds, follows from the trees, and so need not be kept.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.grower import Grower
from fastgb.growers.ordered import Ordering, ordered_update
from fastgb.kernels.tree import NODE
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.program import Program
from fastgb.runtime.structs import Array


class Record(NamedTuple):
    """Of one run."""

    signature: str
    trees: list[bytes]  # of whole rounds
    stop_reason: str | None = None  # until it ends


def describe(params: Params) -> str:
    """The settings that shape a model, in words that are the same in every process."""
    loss = params.loss
    if not isinstance(loss, str | None):
        loss = getattr(loss, "__qualname__", type(loss).__qualname__)
    metrics = list(map(catalogue.name_of, catalogue.listed(params.eval_metric)))
    return repr((loss, metrics, replace(params, loss=None, eval_metric=None, n_jobs=None, verbose=None)))


def sign(params: Params, binned: BinnedFeatures, start: Array) -> str:
    """Trees are in terms of bins, and mean nothing under others."""
    digest = hashlib.sha256(f"{describe(params)}{NODE}{start.tolist()}".encode())
    for parts in binned.fixed, *binned.by_target:
        for part in parts:
            digest.update(part.features.tobytes() + part.edges.tobytes())
    return digest.hexdigest()


class Journal:
    def __init__(self, records: list[Record]) -> None:
        self.records, self._n_opened = list(records), 0

    def open(self, signature: str) -> Record:
        """What is known of the next run."""
        number, self._n_opened = self._n_opened, self._n_opened + 1
        if number == len(self.records) or self.records[number].signature != signature:
            self.records[number:] = [Record(signature, [])]
        return self.records[number]

    def add_round(self, trees: list[bytes], so_far: Callable[[], Fit]) -> None:
        """A new round of the open run. Runs that once followed it no longer do."""
        record = self.records[self._n_opened - 1]
        self.records[self._n_opened - 1 :] = [record._replace(stop_reason=None)]
        record.trees.extend(trees)

    def close(self, n_trees: int, outcome: Fit) -> None:
        signature, trees, _ = self.records[number := self._n_opened - 1]
        end = number + 1 if n_trees == len(trees) else None
        self.records[number:end] = [Record(signature, trees[:n_trees], outcome.stop_reason)]


class Replayer:
    def __init__(self, grower: Grower, ordering: Ordering | None) -> None:
        rows, valued, self._grower = grower.rows, grower.valued, grower
        updating = [rows.follow()]
        if ordering:  # these steps depend on the gradients, so the rows must be prepared as for growing
            updating = [valued.route(), valued.update(), *ordered_update(rows, ordering, grower.scaler.sums)]
        self._program = Program(*updating, *(each.follow() for each in grower.followers))

    def replay(self, stored: bytes, output: int) -> bytes:
        """Add a tree to all scores, with the bits that growing it gave."""
        tree, rows, nodes = self._grower.tree, self._grower.rows, np.frombuffer(stored, NODE)
        self._grower.select(output)
        splits, leaves = np.flatnonzero(nodes["left"]), np.flatnonzero((nodes["left"] == 0) & (nodes["is_kept"] != 0))
        lefts, columns = nodes["left"][splits], nodes["column"][splits]
        if not (  # the kernels trust these
            len(nodes) <= len(tree.nodes)
            and len(leaves) <= tree.max_leaves
            and (lefts > splits).all()
            and np.array_equal(np.sort(np.r_[0, lefts, lefts + 1]), np.sort(np.r_[splits, leaves]))
            and np.isin(columns, np.flatnonzero(rows.bins.n_codes)).all()
        ):
            raise ValueError("A stored tree does not fit these rows. Remove the checkpoint.")
        tree.nodes[: len(nodes)], tree.splits[: len(splits)], tree.leaves[: len(leaves)] = nodes, splits, leaves
        tree.n_nodes, tree.n_splits, tree.n_leaves = len(nodes), len(splits), len(leaves)
        rows.threads.run(self._program)
        return stored
