"""Depthwise growth, as in CART and XGBoost: split every node of a depth, each in its own way."""

from fastgb.growers.splitting import enqueue, free_idle_slots, keep_split, split
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Workspace
from fastgb.runtime.compiler import kernel


@kernel
def choose_depthwise(tree: Tree, work: Workspace) -> None:
    """Split each scanned node that gains by it, or the best ones if all would pass `max_leaves`."""
    free_idle_slots(tree, work)
    room = tree.max_leaves - tree.n_leaves
    lacks_room = tree.n_nodes - tree.first_new > room
    for number in range(tree.first_new, tree.n_nodes):
        if tree.nodes[number].gain > 0:
            enqueue(tree, number, lacks_room)
    for position in range(max(0, tree.n_queued - room), tree.n_queued):
        split(tree, tree.queue[position])
        keep_split(tree, tree.queue[position])
    tree.n_queued = 0
    if tree.n_leaves == tree.max_leaves:
        tree.n_opened = 0
