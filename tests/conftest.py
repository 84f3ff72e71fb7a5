"""The only place that knows how the engine's objects hang together. It watches real fits and builds none itself."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from fastgb.growers.grower import Grower
from fastgb.kernels.bins import LANES
from fastgb.kernels.tree import NO_SLOT

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it, and tests raise it


class Internals:
    def __init__(self):
        self.trees = []  # a record of each tree grown since the test began

    @staticmethod
    def bins(dataset, feature):
        """A feature's edges, and its rows' codes."""
        (binned,) = (part for part in dataset.parts if feature in part.features)
        (column,) = np.flatnonzero(binned.features == feature)
        return binned.edges_of(column)[:-1], binned.column(column)[: len(dataset)]

    def grid_keys(self):
        """Those of the trees in turn, or None if their search was exact."""
        return iter([tree.grids_key for tree in self.trees]) if self.trees[0].is_coarse else None

    def record(self, grower):
        rows = grower.rows
        scales = grower.settings.scales
        width = scales.width
        work = grower.split_finder.workspaces[width]
        layout = work.layout
        panels = grower.split_finder.panels
        stored = rows.gradients.derivatives[grower.tree.output][: 2 * rows.n_rows]
        units = np.array([rows.loss.hessian_unit, rows.loss.gradient_unit]) * rows.weight_unit
        n_places = LANES * layout.panels["end_group"][layout.n_panels - 1]
        slots = grower.tree.nodes["slot"][: grower.tree.n_nodes].copy()

        def running_sums(node, feature):
            """[code][hessian, gradient], or None if the node kept none. Only the last tree's are still there."""
            if slots[node] == NO_SLOT:
                return None
            (place,) = np.flatnonzero(np.append(rows.bins.features, -1)[layout.columns[:n_places]] == feature)
            group = layout.groups[place // LANES]
            sums = work.histograms.kept[slots[node], group["start"] * width :][: group["size"] * width]
            return sums.view(np.int64 if width == 2 else np.int32).reshape(-1, 2, LANES)[:, :, place % LANES]

        self.trees.append(
            SimpleNamespace(
                stored=stored.reshape(-1, 2).copy(),  # [row][hessian, gradient], in the engine's units
                derivatives=stored.reshape(-1, 2) * units,
                is_drawn=np.unpackbits(rows.drawn.members, count=rows.n_rows, bitorder="little").astype(bool),
                is_wide=width == 2,
                scales=(scales.hessian, scales.gradient),
                count_bits=scales.count_bits,
                key=scales.key,
                running_sums=running_sums,
                can_sweep=len(work.swept_builds) > 0,
                n_bundles=panels.packing.n_bundles,
                n_sparse_panels=np.count_nonzero(layout.panels["row_starts"]),
                features=np.sort(rows.bins.features[panels.packing.is_drawn != 0]),
                features_key=panels.packing.columns_key,
                grids_key=panels.packing.grids_key,
                is_coarse=panels.is_coarse,
                n_slots=len(work.histograms.kept),
                n_threads=rows.threads.n_threads,
            )
        )


@pytest.fixture
def internals(monkeypatch):
    seen, grow = Internals(), Grower.grow

    def watched(grower, *arguments, **keywords):
        tree = grow(grower, *arguments, **keywords)
        seen.record(grower)
        return tree

    monkeypatch.setattr(Grower, "grow", watched)
    return seen
