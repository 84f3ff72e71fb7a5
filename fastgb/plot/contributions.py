"""How much each column matters: to the fit, to many rows, and to one."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from fastgb.model.forest import Array
from fastgb.plot.canvas import BLUE, GREY, RED, axes_with_rows, caption, check_whole
from fastgb.plot.subject import Subject, cell_text, number, some_rows
from fastgb.tables import Column, Table

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#9b59a8", RED]).with_extremes(bad=GREY)


def _largest(sizes: Array, top: int) -> list[int]:
    check_whole("top", top, 1)
    return np.argsort(-sizes, kind="stable")[:top].tolist()


def _and_the_rest(labels: list[str], values: Array, shown: list[int]) -> tuple[list[str], Array]:
    """The shown columns' labels and values, then the sum of the others."""
    rest = np.delete(values, shown)
    if not len(rest):
        return labels, values[shown]
    return [*labels, f"{len(rest):,} other column{'s' * (len(rest) > 1)}"], np.append(values[shown], rest.sum())


def _ranking(subject: Subject, sizes: Array, top: int, form: str, ax: Axes | None) -> Axes:
    shown = _largest(sizes, top)
    labels, values = _and_the_rest([subject.name(j) for j in shown], sizes, shown)
    ax = axes_with_rows(ax, labels)
    bars = ax.barh(range(len(values)), values, 0.7, color=([BLUE] * len(shown) + [GREY])[: len(values)])
    ax.bar_label(bars, fmt=form, padding=3, fontsize="small")
    ax.set_xlim(0, 1.12 * values.max() or 1)
    return ax


def importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` columns by their share of the gain of all splits."""
    subject = Subject(model)
    ax = _ranking(subject, subject.booster.feature_importances_, top, "{:.1%}", ax)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    caption(ax, xlabel="share of the gain")
    return ax


def _shap(subject: Subject, table: Table) -> Array:
    """[row][class or quantile][column, then the base value]"""
    values = table.map(partial(subject.predictor.explain, n_jobs=subject.n_jobs))
    return np.concatenate([-values, values], axis=1) if subject.model.link == "logit" else values


def _score_name(subject: Subject, output: int) -> str:
    if subject.outputs == [None]:
        return "log of the prediction" if subject.model.link == "log" else "prediction"
    scale = {"logit": "log odds of ", "softmax": "score of "}.get(subject.model.link, "")
    return scale + subject.output_name(output)


def _shades(column: Column, cells: Array) -> Array:
    """Each cell's place from low to high, or NaN if it has none."""
    if column.levels is not None:
        cells = np.where(column.ordered & (cells > 0), cells, np.nan)
    ranks = pd.Series(cells).rank()
    return ((ranks - ranks.min()) / (ranks.max() - ranks.min() or 1)).to_numpy()


def _swarm(values: Array, span: float) -> Array:
    """Heights that pile up the dots of like value, on both sides of their line."""
    slots = pd.Series(np.round(100 * values / span)).sample(frac=1, random_state=0)
    place = slots.groupby(slots).cumcount().sort_index().to_numpy()
    heights = (place + 1) // 2 * (-1) ** place
    return 0.38 * heights / max(np.abs(heights).max(), 4)


def shap_summary(model: Any, X: Any, *, output: Any = None, top: int = 15, ax: Axes | None = None) -> Axes:
    """The SHAP values of up to 1,000 rows of `X`: a dot a row, coloured by its value, or grey if that has no rank.

    `output` is a class or a quantile. If a model has several scores and none is named, bars give the mean size.
    """
    subject = Subject(model)
    chosen = len(subject.outputs) - 1 if output is None else subject.find_output(output)
    table = some_rows(subject.read(X), subject.schema.n_columns * len(subject.outputs))
    values = _shap(subject, table)[:, :, :-1]
    if output is None and len(subject.model.start) > 1:
        ax = _ranking(subject, np.abs(values).mean(axis=(0, 1)), top, "{:.3g}", ax)
        caption(ax, xlabel=f"mean |SHAP value|, over all {'quantiles' if subject.classes is None else 'classes'}")
        return ax
    shown = _largest(np.abs(values[:, chosen]).mean(axis=0), top)
    values = values[:, chosen, shown]
    ax = axes_with_rows(ax, [subject.name(j) for j in shown])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for row, j in enumerate(shown):
        colours = _LOW_TO_HIGH(_shades(subject.schema.column(j), table.column(j)))
        ax.scatter(values[:, row], row + _swarm(values[:, row], np.ptp(values) or 1), 9, colours, linewidths=0)
    key = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=30, pad=0.02)
    key.set_ticks([0, 1], labels=["low", "high"], fontsize="small")
    key.set_label("value", fontsize="small", labelpad=-12)
    caption(ax, xlabel=f"SHAP value: change in the {_score_name(subject, chosen)}")
    return ax


def explanation(model: Any, X: Any, row: int = 0, *, output: Any = None, top: int = 10, ax: Axes | None = None) -> Axes:
    """The steps from the base value to the raw score of the row of `X` at position `row`.

    `output` is a class or a quantile: unless given, the second of two classes, the likeliest of more, or the middle
    quantile.
    """
    subject = Subject(model)
    table = subject.read(X)
    check_whole("row", row, -table.n_rows, table.n_rows)
    table = table.take(np.array([row % table.n_rows]))
    values = _shap(subject, table)[0]
    usual = int(values.sum(axis=1).argmax()) if subject.model.link == "softmax" else len(subject.outputs) // 2
    chosen = usual if output is None else subject.find_output(output)
    parts, base = values[chosen, :-1], values[chosen, -1]
    shown = _largest(np.abs(parts), top)
    labels = [f"{subject.name(j, 32)} = {cell_text(subject.schema.column(j), table.column(j)[0])}" for j in shown]
    labels, steps = _and_the_rest(labels, parts, shown)
    levels = base + np.cumsum([0, *steps])
    ax = axes_with_rows(ax, ["base value", *labels, "this row"])
    rows = np.arange(len(levels))
    ax.vlines(levels, rows, rows + 1, color=GREY, linewidth=0.8, zorder=0)
    bars = ax.barh(rows[1:], steps, 0.7, levels[:-1], color=np.where(steps > 0, RED, BLUE))
    ax.bar_label(bars, [f"{'+' * int(step > 0)}{number(step, 3)}" for step in steps], padding=3, fontsize="small")
    for level, height in (base, 0), (levels[-1], len(levels)):
        ax.plot(level, height, "o", color="black", markersize=4)
        ax.annotate(number(level), (level, height), (6, 0), textcoords="offset points", va="center", fontsize="small")
    ax.use_sticky_edges = False
    ax.margins(x=0.18)
    caption(ax, xlabel=_score_name(subject, chosen) + ", before the offset" * subject.model.has_offset)
    return ax
