"""Predict a table. A predictor holds no state between calls, so threads may share it."""

import numpy as np

from fastgb.features.coding import sources_of
from fastgb.inference.packing import TILE, pack
from fastgb.inference.scoring import Batch, SparseRows, code_sparse_tile, code_tile, score_tile, write_tile
from fastgb.losses.links import LINKS, Tiles, n_linked
from fastgb.model.model import Model
from fastgb.runtime.program import Call, Program, Stage
from fastgb.runtime.structs import Array, address_of, aligned
from fastgb.runtime.team import Team, threads_for
from fastgb.tables import Sparse, Table

WORK_PER_THREAD = 400_000  # in rows times trees and columns


def _codes(values: Array, edges: Array) -> Array:
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1).astype(np.uint8)


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._packed, self._features = pack(model.forest, model.start)
        n_columns = model.schema.n_columns
        self._numeric = self._features[self._features < n_columns]
        self._derived = [model.derived.features[each - n_columns] for each in self._features[len(self._numeric) :]]
        edges = self._packed.edges.exact[len(self._numeric) :]
        codes = [_codes(np.roll(each.values, 1), own) for each, own in zip(self._derived, edges, strict=True)]
        self._level_starts = np.cumsum([0, *map(len, codes)])
        self._level_codes = np.concatenate([*codes, np.empty(0, np.uint8)])

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Predictor, (self.model,)

    def _coding(self, table: Table, batch: Batch) -> Call:
        if not isinstance(table, Sparse):
            return code_tile, self._packed, batch
        rows = SparseRows(
            starts=np.ascontiguousarray(table.matrix.indptr, np.int64),
            features=np.ascontiguousarray(table.matrix.indices, np.int32),
            values=np.ascontiguousarray(table.matrix.data, np.float64),
            first_column=np.searchsorted(self._numeric, np.arange(table.n_columns + 1)).astype(np.int32),
        )
        return code_sparse_tile, self._packed, batch, rows

    def predict(self, table: Table, n_jobs: int | None, link: bool = False, offset: Array | None = None) -> Array:
        """[row][output]: the scores, or with `link` the values or each class's probability."""
        model, n_tiles = self.model, -(-table.n_rows // TILE)
        n_outputs = n_linked(model.link, len(model.start)) if link else len(model.start)
        work = table.n_rows * (len(model.forest.size) + 2 * len(self._features) + 8)
        n_threads = threads_for(min(n_tiles, work / WORK_PER_THREAD), n_jobs)
        levels = {source: np.ascontiguousarray(each) for source, each in model.derived.levels(table).items()}
        addresses = {source: address_of(each) for source, each in levels.items()}
        batch = Batch(
            sources=sources_of(table, self._numeric[: 0 if isinstance(table, Sparse) else None]),
            levels=np.array([addresses[each.source] for each in self._derived], np.int64),
            level_starts=self._level_starts,
            level_codes=self._level_codes,
            n_rows=table.n_rows,
            codes=aligned((n_threads, max(1, len(self._features)) * TILE), np.uint8),
            numbers=aligned((n_threads, TILE), np.uint8),
            tiles=Tiles(scores=aligned((n_threads, n_outputs, TILE), np.float64)),
            offset=np.empty(0) if offset is None else offset,
            out=np.empty((table.n_rows, n_outputs)),
        )
        linking: list[Call] = [(kernel, batch.tiles)] if link and (kernel := LINKS[model.link]) else []
        calls: list[Call] = [self._coding(table, batch), (score_tile, self._packed, batch), *linking]
        with Team(n_threads) as team:
            team.run(Program(Stage(n_tiles, *calls, (write_tile, batch))))
        return batch.out
