"""Where growing a tree needs sums over all rows, which may be distributed. All of them are integers, and so exact.

Each function returns the pause for a program to make, or nothing if one process holds all the rows.
"""

import numpy as np

from fastgb.kernels.bins import Bins
from fastgb.kernels.fine_histograms import Refinement
from fastgb.kernels.gradients import HESSIAN_SUM, Gradients
from fastgb.kernels.histograms import collect
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Workspace
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.program import Pause, Stage
from fastgb.runtime.structs import Array

MOST_EXCHANGED_BYTES = 2**30  # in an expansion


def combine_measurement(all_rows: AllRows, gradients: Gradients) -> list[Pause]:
    """For `gradients.measurement`."""
    peaks, sums = np.split(gradients.measurement, [HESSIAN_SUM])
    return all_rows.pauses(lambda: all_rows.combine([sums], [peaks]))


def combine_leaf_sums(all_rows: AllRows, by_thread: Array, tree: Tree) -> list[Pause]:
    """For sums that are [thread][leaf][...]. The first thread gets the totals, and the others zeros."""

    def combine() -> None:
        used = by_thread[:, : tree.n_leaves]
        used[0] = all_rows.sum(used.sum(axis=0))
        used[1:] = 0

    return all_rows.pauses(combine)


def combine_histograms(all_rows: AllRows, bins: Bins, tree: Tree, work: Workspace, width: int) -> list[Stage | Pause]:
    """For an expansion's histograms, before they are scanned, and for the counts of its nodes."""
    if not all_rows.is_distributed:
        return []

    def combine() -> None:
        histograms = work.histograms.combined[: work.n_builds * work.n_bins * width]
        all_rows.combine([histograms, tree.nodes["count"][tree.first_new : tree.n_nodes]])
        work.is_combined = True

    return [Stage((work, "n_collect_tasks"), (collect(width), bins, work)), Pause(combine)]


def combine_fine_histograms(all_rows: AllRows, fine: Refinement) -> list[Pause]:
    """For those of the coarse search, before they are scanned."""

    def combine() -> None:
        if fine.n_histograms > fine.first_new:
            all_rows.combine([fine.histograms[fine.first_new : fine.n_histograms].reshape(-1)])

    return all_rows.pauses(combine)


def refuse_large_exchange(all_rows: AllRows, tree: Tree, most_codes: Array) -> None:
    """Before the first tree, rather than by running out of memory in it."""
    n_bytes = 8 * tree.max_leaves * int(most_codes.sum())
    if all_rows.is_distributed and n_bytes > MOST_EXCHANGED_BYTES:
        raise ValueError(
            f"Workers would exchange up to {n_bytes / 1e9:.1f} GB of histograms a level, but the limit is "
            f"{MOST_EXCHANGED_BYTES / 1e9:.1f}. Lower max_depth, max_leaves or max_bins."
        )
