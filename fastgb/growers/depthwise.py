"""CART: split every node of a level, each in its own way."""

from fastgb.growers.planning import enqueue, keep_split, split, take_scanned
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Step
from fastgb.runtime.compiler import kernel


@kernel
def choose_depthwise(tree: Tree, step: Step) -> None:
    """If the level would pass `max_leaves`, its best splits are made."""
    room = tree.max_leaves - tree.n_leaves
    take_scanned(tree, step)
    for index in range(tree.first_new, tree.n_nodes):
        if tree.nodes[index].gain > 0:
            enqueue(tree, index, tree.n_nodes - tree.first_new > room)
    for position in range(max(0, tree.n_queued - room), tree.n_queued):
        split(tree, tree.queue[position])
        keep_split(tree, tree.queue[position])
    tree.n_queued = 0
    if tree.n_leaves == tree.max_leaves:
        tree.n_opened = 0
