"""The trees of a fit's runs, in the order of the runs. A run opens its record, adds rounds to it and closes it."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.grower import Grown
from fastgb.kernels.tree import NODE
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.structs import Array


class Record(NamedTuple):
    signature: str
    trees: list[Grown]  # of whole rounds
    stop_reason: str | None = None  # until it ends


def describe(params: Params) -> str:
    """The settings that shape a model, in words that are the same in every process."""
    loss = params.loss
    if not isinstance(loss, str | None):
        loss = getattr(loss, "__qualname__", type(loss).__qualname__)
    metrics = list(map(catalogue.name_of, catalogue.listed(params.eval_metric)))
    return repr((loss, metrics, replace(params, loss=None, eval_metric=None, n_jobs=None, verbose=None)))


def _signature(params: Params, features: BinnedFeatures, start: Array) -> str:
    """Trees are in terms of bins, and mean nothing under others."""
    digest = hashlib.sha256(f"{describe(params)}{NODE}{start.tolist()}".encode())
    for parts in features.fixed, *features.by_target:
        for part in parts:
            digest.update(part.features.tobytes() + part.edges.tobytes())
    return digest.hexdigest()


class Journal:
    """It keeps its `records` in memory. Once a run differs from its record, those of later runs are dropped."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records = list(records)
        self._open = -1  # the number of the present run

    def open(self, params: Params, features: BinnedFeatures, start: Array) -> Record:
        """Begin the next run, and return what is recorded of it."""
        self._open += 1
        signature = _signature(params, features, start)
        if self._open == len(self.records) or self.records[self._open].signature != signature:
            self.records[self._open :] = [Record(signature, [])]
        return self.records[self._open]

    def add_round(self, trees: list[Grown], fit_so_far: Callable[[], Fit]) -> None:
        """Record a round that was grown, not replayed."""
        record = self.records[self._open]
        self.records[self._open :] = [record._replace(stop_reason=None)]
        record.trees.extend(trees)

    def close(self, n_trees: int, fit: Fit) -> None:
        """End the present run, which has got through `n_trees`."""
        record = self.records[self._open]
        if n_trees < len(record.trees):
            del self.records[self._open + 1 :]
        self.records[self._open] = Record(record.signature, record.trees[:n_trees], fit.stop_reason)

    def finish(self, fit: Fit) -> None:
        """End the whole fit."""


class NoJournal(Journal):
    """For a fit that will not be resumed."""

    def open(self, params: Params, features: BinnedFeatures, start: Array) -> Record:
        return Record("", [])

    def add_round(self, trees: list[Grown], fit_so_far: Callable[[], Fit]) -> None:
        pass

    def close(self, n_trees: int, fit: Fit) -> None:
        pass
