"""Leafwise growth, as in LightGBM: always split the leaf that gains most.

One split at a time would need a pass over the blocks for each. So an expansion also tries the next best leaves, and
their splits are kept only when their turn comes. The tree is the same; a few tries are wasted.
"""

from fastgb.growers.splitting import enqueue, free_idle_slots, keep_split, split
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Workspace
from fastgb.runtime.compiler import inline, kernel

SPLITS_PER_LEAF = 2  # the tree has room for so many, kept or only tried
LEAVES_PER_TRY = 3  # of those still to be made: more tries save expansions, but more of them are wasted


@inline
def _keep_best_splits(tree: Tree) -> None:
    """Keep splits in order of gain, until the best leaf is one whose children must be scanned first."""
    while tree.n_queued and tree.n_leaves < tree.max_leaves:
        best = tree.queue[tree.n_queued - 1]
        node = tree.nodes[best]
        if not node.left:
            if node.depth + 1 < tree.max_depth and tree.n_leaves + 1 < tree.max_leaves:
                return
            split(tree, best)  # its children cannot be split, so they need no scan
        tree.n_queued -= 1
        keep_split(tree, best)
        for child in range(node.left, node.left + 2):
            if tree.nodes[child].gain > 0:
                enqueue(tree, child, True)


@kernel
def choose_leafwise(tree: Tree, work: Workspace) -> None:
    """Keep the splits whose turn has come, and try those of the best few leaves."""
    free_idle_slots(tree, work)
    if not tree.n_splits and tree.nodes[0].gain > 0:
        enqueue(tree, 0, True)
    _keep_best_splits(tree)
    n_leaves_left = tree.max_leaves - tree.n_leaves
    if not n_leaves_left:
        tree.n_opened = 0
        return
    n_spare_splits = SPLITS_PER_LEAF * tree.max_leaves - tree.n_splits - n_leaves_left
    n_tries = 1 + min(n_leaves_left // LEAVES_PER_TRY, n_spare_splits)
    for position in range(max(0, tree.n_queued - n_tries), tree.n_queued):
        if not tree.nodes[tree.queue[position]].left:
            split(tree, tree.queue[position])
