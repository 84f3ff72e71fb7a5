"""Best first: always split the leaf that gains most.

One split at a time would need a pass over the blocks for each. So a step also tries the next best leaves, and their
splits are kept only when their turn comes. The tree is the same; a few trials are wasted.
"""

from fastgb.growers.planning import enqueue, keep_split, split, take_scanned
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Step
from fastgb.runtime.compiler import kernel

SPLITS_PER_LEAF = 2  # room for trials


@kernel
def choose_leafwise(tree: Tree, step: Step) -> None:
    nodes, queue = tree.nodes, tree.queue
    take_scanned(tree, step)
    if not tree.n_splits and nodes[0].gain > 0:
        enqueue(tree, 0, True)
    while tree.n_queued and tree.n_leaves < tree.max_leaves:
        best = queue[tree.n_queued - 1]
        if not nodes[best].left:
            if nodes[best].depth + 1 < tree.max_depth and tree.n_leaves + 1 < tree.max_leaves:
                break
            split(tree, best)  # its children need no scan
        tree.n_queued -= 1
        keep_split(tree, best)
        for child in range(nodes[best].left, nodes[best].left + 2):
            if nodes[child].gain > 0:
                enqueue(tree, child, True)
    room = tree.max_leaves - tree.n_leaves
    if not room:
        tree.n_opened = 0
        return
    spare = SPLITS_PER_LEAF * tree.max_leaves - tree.n_splits - room
    for position in range(max(0, tree.n_queued - 1 - min(room // 3, spare)), tree.n_queued):
        if not nodes[queue[position]].left:
            split(tree, queue[position])
