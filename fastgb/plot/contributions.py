"""How much each column matters: to the fit by its gain, and to many rows or to one by its SHAP values."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from fastgb.model.forest import Array
from fastgb.plot.canvas import BAR_THICKNESS, BLUE, GREY, RED, axes_with_rows, caption, check_whole
from fastgb.plot.subject import Subject, some_rows
from fastgb.plot.wording import cell_text, counted, number
from fastgb.tables import Column, Table
from fastgb.tables.column import NULL

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#9b59a8", RED]).with_extremes(bad=GREY)
SWARM_SLOTS = 100  # across the plot; the dots of one slot pile up
SWARM_HEIGHT = 0.38  # on each side of a row's line, in rows
LOWEST_FULL_PILE = 4  # dots on a side; lower piles are not stretched to that height


def _largest(sizes: Array, top: int) -> list[int]:
    check_whole("top", top, 1)
    return np.argsort(-sizes, kind="stable")[:top].tolist()


def _and_the_rest(labels: list[str], values: Array, shown: list[int]) -> tuple[list[str], Array]:
    """The shown columns' labels and values, then the sum of the others."""
    rest = np.delete(values, shown)
    if not len(rest):
        return labels, values[shown]
    return [*labels, counted(len(rest), "other column")], np.append(values[shown], rest.sum())


def _ranking(subject: Subject, sizes: Array, top: int, label_format: str, ax: Axes | None) -> Axes:
    """A bar for each of the `top` columns by `sizes`, and a grey one for the rest."""
    shown = _largest(sizes, top)
    labels, values = _and_the_rest([subject.column_name(position) for position in shown], sizes, shown)
    ax = axes_with_rows(ax, labels)
    rows = range(len(values))
    bars = ax.barh(rows, values, BAR_THICKNESS, color=[BLUE if row < len(shown) else GREY for row in rows])
    ax.bar_label(bars, fmt=label_format, padding=3, fontsize="small")
    ax.set_xlim(0, (1.12 * values.max()) or 1)  # with room for the labels
    return ax


def importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` columns by their share of the gain of all splits."""
    subject = Subject(model)
    ax = _ranking(subject, subject.booster.feature_importances_, top, "{:.1%}", ax)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return caption(ax, xlabel="share of the gain")


def _shap(subject: Subject, table: Table) -> Array:
    """[row][class or quantile][column, then the base value]"""
    values = table.map(partial(subject.predictor.explain, n_jobs=subject.n_jobs))
    return np.concatenate([-values, values], axis=1) if subject.link.has_one_score_for_two_classes else values


def _shades(column: Column, cells: Array) -> Array:
    """Each cell's place from low to high, or NaN if it has none."""
    if column.levels is not None:
        cells = np.where(column.ordered & (cells > NULL), cells, np.nan)
    ranks = pd.Series(cells).rank()
    return ((ranks - ranks.min()) / ((ranks.max() - ranks.min()) or 1)).to_numpy()


def _swarm(values: Array, plot_range: float) -> Array:
    """Heights that pile up the dots of like value, on both sides of their line."""
    shuffled_slots = pd.Series(np.round(SWARM_SLOTS * values / plot_range)).sample(frac=1, random_state=0)
    place_in_pile = shuffled_slots.groupby(shuffled_slots).cumcount().sort_index().to_numpy()
    distances = (place_in_pile + 1) // 2
    heights = np.where(place_in_pile % 2 == 0, distances, -distances)
    return SWARM_HEIGHT * heights / max(distances.max(), LOWEST_FULL_PILE)


def _swarms(subject: Subject, table: Table, values: Array, top: int, ax: Axes | None) -> Axes:
    """A row of dots for each of the `top` columns. `values` is [row][column]."""
    shown = _largest(np.abs(values).mean(axis=0), top)
    plot_range = np.ptp(values[:, shown]) or 1
    ax = axes_with_rows(ax, [subject.column_name(position) for position in shown])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for row, position in enumerate(shown):
        colours = _LOW_TO_HIGH(_shades(subject.schema.column(position), table.column(position)))
        heights = row + _swarm(values[:, position], plot_range)
        ax.scatter(values[:, position], heights, s=9, c=colours, linewidths=0)
    key = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=30, pad=0.02)
    key.set_ticks([0, 1], labels=["low", "high"], fontsize="small")
    key.set_label("value", fontsize="small", labelpad=-12)
    return ax


def shap_summary(model: Any, X: Any, *, output: Any = None, top: int = 15, ax: Axes | None = None) -> Axes:
    """The SHAP values of up to 1,000 rows of `X`: a dot a row, coloured by its value, or grey if that has no rank.

    `output` is a class or a quantile. If a model has several scores and none is named, bars give the mean size.
    """
    subject = Subject(model)
    chosen = len(subject.outputs) - 1 if output is None else subject.find_output(output)
    table = some_rows(subject.read(X), subject.schema.n_columns * len(subject.outputs))
    values = _shap(subject, table)[:, :, :-1]
    if output is None and subject.has_several_scores:
        ax = _ranking(subject, np.abs(values).mean(axis=(0, 1)), top, "{:.3g}", ax)
        return caption(ax, xlabel=f"mean |SHAP value|, over all {subject.kind_of_outputs}")
    ax = _swarms(subject, table, values[:, chosen], top, ax)
    return caption(ax, xlabel=f"SHAP value: change in the {subject.score_name(chosen)}")


def _waterfall(labels: list[str], base: float, changes: Array, ax: Axes | None) -> Axes:
    """From `base` down the page, a bar for each change that starts where the one before it ends."""
    totals = base + np.cumsum([0, *changes])
    ax = axes_with_rows(ax, ["base value", *labels, "this row"])
    rows = np.arange(len(totals))
    ax.vlines(totals, rows, rows + 1, color=GREY, linewidth=0.8, zorder=0)
    bars = ax.barh(rows[1:], changes, BAR_THICKNESS, left=totals[:-1], color=np.where(changes > 0, RED, BLUE))
    signed = [f"+{number(change, 3)}" if change > 0 else number(change, 3) for change in changes]
    ax.bar_label(bars, signed, padding=3, fontsize="small")
    for total, row in (base, 0), (totals[-1], len(totals)):
        ax.plot(total, row, "o", color="black", markersize=4)
        ax.annotate(number(total), (total, row), (6, 0), textcoords="offset points", va="center", fontsize="small")
    ax.use_sticky_edges = False
    ax.margins(x=0.18)
    return ax


def explanation(model: Any, X: Any, row: int = 0, *, output: Any = None, top: int = 10, ax: Axes | None = None) -> Axes:
    """The way from the base value to the raw score of the row of `X` at position `row`.

    `output` is a class or a quantile: unless given, the second of two classes, the likeliest of more, or the middle
    quantile.
    """
    subject = Subject(model)
    table = subject.read(X)
    check_whole("row", row, -table.n_rows, table.n_rows)
    table = table.take(np.array([row % table.n_rows]))
    values = _shap(subject, table)[0]
    if output is not None:
        chosen = subject.find_output(output)
    elif subject.classes is not None and subject.has_several_scores:
        chosen = int(values.sum(axis=1).argmax())
    else:
        chosen = len(subject.outputs) // 2
    parts = values[chosen, :-1]
    shown = _largest(np.abs(parts), top)
    labels = []
    for position in shown:
        cell = cell_text(subject.schema.column(position), table.column(position)[0])
        labels.append(f"{subject.column_name(position, 32)} = {cell}")
    labels, changes = _and_the_rest(labels, parts, shown)
    ax = _waterfall(labels, values[chosen, -1], changes, ax)
    return caption(ax, xlabel=subject.score_name(chosen) + (", before the offset" if subject.model.has_offset else ""))
