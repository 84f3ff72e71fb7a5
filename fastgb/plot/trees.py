"""One tree, from its root on the left to its leaves on the right, so that long names have room.

A node here is a row of `trees_to_frame`. Along x the unit is the font's size, and along y it is a row of boxes.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from fastgb.model.forest import Forest
from fastgb.model.views import tree_frame
from fastgb.plot.canvas import BLUE, GREY, RED, axes, caption, check_whole
from fastgb.plot.lettering import plain
from fastgb.plot.subject import Subject
from fastgb.plot.wording import cell_text, counted, number, words
from fastgb.runtime.structs import Array

FONT_SIZE = 8.5  # points, if there is room
POINTS_AN_INCH = 72
LONGEST_PAIR_LINE = 20  # letters in two names, before the second goes on a line of its own
MOST_LEVELS_NAMED = 4  # of a set
FIRST_SQUARE_LETTER = "\u2e80"  # East Asian scripts begin here

# In font sizes.
ROW = 3.8  # from one leaf to the next
GAP = 5.0  # between the columns of boxes
LEAST_WIDTH = 24
LETTER_WIDTH = 0.62


def _pair_text(kind: str, factor: float, first: str, second: str) -> str:
    if kind == "sum":
        operator = "-" if factor < 0 else "+"
        scaled = second if abs(factor) == 1 else f"{number(abs(factor), 3)} * {second}"
    else:
        operator = "*" if kind == "product" else "/"
        scaled = second if factor == 1 else f"({number(factor, 3)} * {second})"
    gap = "\n" if len(first + second) > LONGEST_PAIR_LINE else " "
    return f"{first}{gap}{operator} {scaled}"


def _set_text(levels: tuple[Any, ...]) -> str:
    texts = ["(missing)" if level is None else words(level, 12) for level in levels[:MOST_LEVELS_NAMED]]
    n_more = len(levels) - len(texts)
    return ", ".join(texts) + (f" and {n_more} more" if n_more else "")


def _question(subject: Subject, feature: int, node: Any) -> str:
    """What is true of the rows that go to the left child."""
    columns = subject.model.derived.columns_behind(feature)
    names = [subject.column_name(position, 24) for position in columns]
    column = subject.schema.column(columns[0])
    if node.kind == "set":
        return f"{names[0]} is one of\n{_set_text(node.level)}"
    if node.kind in ("level", "rank"):
        if node.level is None:
            return f"{names[0]} is missing"
        relation = "=" if node.kind == "level" else "≤"
        return f"{names[0]} {relation} {words(node.level)}"
    if node.kind in ("statistic", "count"):
        return f"{node.kind} of " + "\nwith ".join(names) + f" ≤ {number(node.threshold)}"
    tested = names[0] if node.kind == "value" else _pair_text(node.kind, node.level, *names)
    if node.threshold == np.inf:
        return f"{tested} is not missing"
    if node.threshold == -np.inf and node.missing_left:
        return f"{tested} is missing"
    if node.kind != "value":
        return f"{tested} ≤ {number(node.threshold)}"
    if column.kind == "boolean" and 0 <= node.threshold < 1:
        return f"{tested} = False"
    return f"{tested} ≤ {cell_text(column, node.threshold)}"


class _Layout:
    """Where the nodes from `top` down to `max_depth` splits below it are drawn. The dicts are by node."""

    def __init__(self, nodes: list[Any], top: int, max_depth: int) -> None:
        self.depths: dict[int, int] = {}
        self.rows: dict[int, float] = {}
        self.cut: set[int] = set()  # splits whose children are not drawn
        waiting = [(top, 0)]
        while waiting:
            current, depth = waiting.pop()
            node = nodes[current]
            self.depths[current] = depth
            if node.is_leaf or depth == max_depth:
                self.rows[current] = float(len(self.rows))
                if not node.is_leaf:
                    self.cut.add(current)
            else:
                waiting += [(node.right, depth + 1), (node.left, depth + 1)]
        # A parent lies midway between its children, which have higher numbers.
        for parent in sorted(self.depths.keys() - self.rows.keys(), reverse=True):
            self.rows[parent] = (self.rows[nodes[parent].left] + self.rows[nodes[parent].right]) / 2


def _box_texts(subject: Subject, nodes: list[Any], forest: Forest, layout: _Layout) -> dict[int, str]:
    """For each drawn node. `forest` has only their tree."""
    n_leaves = [1] * len(nodes)  # under each node
    for node in reversed(nodes):
        if not node.is_leaf:
            n_leaves[node.node] = n_leaves[node.left] + n_leaves[node.right]
    texts = {}
    for drawn in layout.depths:
        if nodes[drawn].is_leaf:
            text = f"value {number(nodes[drawn].value, 4)}"
        elif drawn in layout.cut:
            text = f"node {drawn}: {n_leaves[drawn]:,} leaves"
        else:
            text = _question(subject, forest.feature[drawn], nodes[drawn])
        texts[drawn] = f"{text}\n{counted(forest.count[drawn], 'row')}"
    return texts


def _box_edges(layout: _Layout, texts: dict[int, str]) -> tuple[Array, Array]:
    """[depth]: the x at which its boxes begin, and that at which the widest ends."""
    widths = np.zeros(max(layout.depths.values()) + 1)
    for drawn, depth in layout.depths.items():
        lines = texts[drawn].splitlines()
        width = max(sum(1.0 if letter >= FIRST_SQUARE_LETTER else LETTER_WIDTH for letter in line) for line in lines)
        widths[depth] = max(widths[depth], width + 1)  # a little more than it needs
    lefts = np.cumsum(widths + GAP) - widths - GAP
    return lefts, lefts + widths


def _axes_and_font_size(ax: Axes | None, width: float, last_row: float) -> tuple[Axes, float]:
    """Axes for a tree of this size, and the size of font at which it fits them."""
    height = ROW * (last_row + 1)
    is_new_figure = ax is None
    ax = axes(ax, width * FONT_SIZE / POINTS_AN_INCH + 0.3, height * FONT_SIZE / POINTS_AN_INCH + 0.5)  # with margins
    ax.set(xlim=(-0.6, width), ylim=(last_row + 0.5, -0.5))
    ax.set_axis_off()
    pixels = ax.figure.bbox.size if is_new_figure else ax.bbox.size
    points_across, points_down = np.array(pixels) * POINTS_AN_INCH / ax.figure.dpi
    return ax, min(FONT_SIZE, points_across / width, points_down / height)


def _box_style(node: Any, is_cut: bool, largest_value: float) -> dict[str, Any]:
    """A leaf is red or blue by its value's sign, and deeper in colour by its size."""
    style = {"boxstyle": "round", "facecolor": "white", "edgecolor": GREY, "linestyle": "--" if is_cut else "-"}
    if not node.is_leaf:
        return style
    colour = np.array(to_rgb(RED if node.value > 0 else BLUE))
    strength = 0.1 + 0.5 * abs(node.value) / largest_value
    return style | {"facecolor": 1 - (1 - colour) * strength}


def _draw_branches(ax: Axes, node: Any, layout: _Layout, lefts: Array, rights: Array, font_size: float) -> None:
    """The two lines from a split to its children, and their answers."""
    depth = layout.depths[node.node]
    row = layout.rows[node.node]
    fork = rights[depth]
    for child, answer in (node.left, "yes"), (node.right, "no"):
        child_row = layout.rows[child]
        xs = [lefts[depth], fork, fork, lefts[depth + 1]]
        ax.plot(xs, [row, row, child_row, child_row], color=GREY, linewidth=0.8)
        takes_missing = node.missing_left is not pd.NA and node.missing_left == (child == node.left)
        label = f"{answer}, NaN" if takes_missing else answer
        ax.text(fork + 0.25, child_row - 0.04, label, fontsize=0.82 * font_size, va="bottom")


def tree(model: Any, index: int = 0, *, max_depth: int = 3, node: int = 0, ax: Axes | None = None) -> Axes:
    """`max_depth` splits of one tree, from `node` down. Trees and nodes are numbered as in `trees_to_frame`."""
    subject = Subject(model)
    forest = subject.model.forest
    n_copies = len(subject.model.start) if forest.is_shared else 1  # the frame has a shared tree once for each output
    n_trees = len(forest.size) * n_copies
    check_whole("index", index, -n_trees, n_trees)
    chosen = forest.take([index // n_copies]).separated().take([index % n_copies])
    check_whole("node", node, 0, int(chosen.size[0]))
    check_whole("max_depth", max_depth, 1)
    nodes = list(tree_frame(replace(subject.model, forest=chosen)).itertuples(index=False))
    layout = _Layout(nodes, node, max_depth)
    texts = _box_texts(subject, nodes, chosen, layout)
    lefts, rights = _box_edges(layout, texts)

    ax, font_size = _axes_and_font_size(ax, max(rights[-1], LEAST_WIDTH), max(layout.rows.values()))
    for_output = f", for {subject.output_name(chosen.output[0])}" if subject.has_several_scores else ""
    caption(ax, title=f"tree {index % n_trees}{for_output}")

    largest_value = max(abs(leaf.value) for leaf in nodes if leaf.is_leaf) or 1
    style = {"fontsize": font_size, "va": "center", "color": "black", **plain(*texts.values())}
    for drawn, depth in layout.depths.items():
        is_cut = drawn in layout.cut
        box = _box_style(nodes[drawn], is_cut, largest_value)
        ax.text(lefts[depth], layout.rows[drawn], texts[drawn], bbox=box, **style)
        if not nodes[drawn].is_leaf and not is_cut:
            _draw_branches(ax, nodes[drawn], layout, lefts, rights, font_size)
    return ax
