"""One tree, from its root on the left to its leaves on the right, so that long names have room."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from fastgb.plot.canvas import BLUE, GREY, RED, axes, caption, check_whole
from fastgb.plot.lettering import plain
from fastgb.plot.subject import Subject, cell_text, number, words

FONT_SIZE = 8.5  # points, if there is room
ROW, GAP = 3.8, 5.0  # in font sizes: from one leaf to the next, and between the columns of boxes


def _pair_text(kind: str, factor: float, first: str, second: str) -> str:
    gap = "\n" if len(first + second) > 20 else " "
    if kind == "sum":
        scaled = second if abs(factor) == 1 else f"{number(abs(factor), 3)} * {second}"
        return f"{first}{gap}{'-' if factor < 0 else '+'} {scaled}"
    scaled = second if factor == 1 else f"({number(factor, 3)} * {second})"
    return f"{first}{gap}{'*' if kind == 'product' else '/'} {scaled}"


def _question(subject: Subject, feature: int, node: Any) -> str:
    """What is true of the rows that go to the left child."""
    columns = subject.model.derived.columns_behind(feature)
    names, column = [subject.name(j, 24) for j in columns], subject.schema.column(columns[0])
    if node.kind in ("level", "rank"):
        relation = "=" if node.kind == "level" else "≤"
        return f"{names[0]} is missing" if node.level is None else f"{names[0]} {relation} {words(node.level)}"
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


def _n_leaves(nodes: list[Any]) -> list[int]:
    counts = [1] * len(nodes)
    for node in reversed(nodes):
        if not node.is_leaf:
            counts[node.node] = counts[node.left] + counts[node.right]
    return counts


def _lay_out(nodes: list[Any], top: int, max_depth: int) -> tuple[dict[int, int], dict[int, float]]:
    """Each drawn node's column and row. A parent lies midway between its children."""
    rows: dict[int, float] = {}
    columns, waiting = {}, [(top, 0)]
    while waiting:
        at, depth = waiting.pop()
        columns[at] = depth
        if nodes[at].is_leaf or depth == max_depth:
            rows[at] = float(len(rows))
        else:
            waiting += [(nodes[at].right, depth + 1), (nodes[at].left, depth + 1)]
    for at in sorted(columns.keys() - rows.keys(), reverse=True):
        rows[at] = (rows[nodes[at].left] + rows[nodes[at].right]) / 2
    return columns, rows


def _width(text: str) -> float:
    """In font sizes, a little more than it needs. East Asian letters are square."""
    return 1 + max(sum(1.0 if letter >= "\u2e80" else 0.62 for letter in line) for line in text.splitlines())


def tree(model: Any, index: int = 0, *, max_depth: int = 3, node: int = 0, ax: Axes | None = None) -> Axes:
    """`max_depth` splits of one tree, from `node` down. Trees and nodes are numbered as in `trees_to_frame`."""
    subject = Subject(model)
    forest = subject.model.forest
    check_whole("index", index, -len(forest.size), len(forest.size))
    check_whole("node", node, 0, int(forest.size[index]))
    check_whole("max_depth", max_depth, 1)
    root = forest.root[index]
    nodes = list(subject.booster.trees_to_frame()[root : root + forest.size[index]].itertuples(index=False))
    columns, rows = _lay_out(nodes, node, max_depth)
    n_leaves, texts = _n_leaves(nodes), {}
    for at, depth in columns.items():
        if nodes[at].is_leaf:
            text = f"value {number(nodes[at].value, 4)}"
        elif depth == max_depth:
            text = f"node {at}: {n_leaves[at]:,} leaves"
        else:
            text = _question(subject, forest.feature[root + at], nodes[at])
        texts[at] = f"{text}\n{forest.count[root + at]:,} row{'s' * int(forest.count[root + at] != 1)}"

    widths = np.zeros(max(columns.values()) + 1)
    np.maximum.at(widths, list(columns.values()), [_width(texts[at]) for at in columns])
    lefts = np.cumsum(widths + GAP) - widths - GAP
    width, height = max(lefts[-1] + widths[-1], 24), ROW * (max(rows.values()) + 1)
    is_own, ax = ax is None, axes(ax, width * FONT_SIZE / 72 + 0.3, height * FONT_SIZE / 72 + 0.5)
    ax.set(xlim=(-0.6, width), ylim=(max(rows.values()) + 0.5, -0.5))
    ax.set_axis_off()
    name = f", for {subject.output_name(forest.output[index])}" if len(subject.model.start) > 1 else ""
    caption(ax, title=f"tree {nodes[0].tree}{name}")
    room = np.array((ax.figure if is_own else ax).bbox.size) * 72 / ax.figure.dpi
    size = min(FONT_SIZE, room[0] / width, room[1] / height)

    largest = max(abs(each.value) for each in nodes if each.is_leaf) or 1
    style = {"fontsize": size, "va": "center", **plain(*texts.values())}
    for at, depth in columns.items():
        own, left = nodes[at], lefts[depth]
        tint = np.array(to_rgba(RED if own.value > 0 else BLUE)[:3])
        fill = 1 - (1 - tint) * (0.1 + 0.5 * abs(own.value) / largest) if own.is_leaf else "white"
        is_cut = depth == max_depth and not own.is_leaf
        box = {"boxstyle": "round", "facecolor": fill, "edgecolor": GREY, "linestyle": "--" if is_cut else "-"}
        ax.text(left, rows[at], texts[at], bbox=box, color="black", **style)
        if own.is_leaf or is_cut:
            continue
        fork, end = left + widths[depth], lefts[depth + 1]
        for child, answer in (own.left, "yes"), (own.right, "no"):
            takes_missing = own.missing_left is not pd.NA and own.missing_left == (answer == "yes")
            ax.plot([left, fork, fork, end], [rows[at]] * 2 + [rows[child]] * 2, color=GREY, linewidth=0.8)
            label = f"{answer}, NaN" if takes_missing else answer
            ax.text(fork + 0.25, rows[child] - 0.04, label, fontsize=0.82 * size, va="bottom")
    return ax
