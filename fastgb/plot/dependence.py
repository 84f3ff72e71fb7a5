"""The mean prediction, with one column set to each of its values in turn."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from fastgb.model.forest import Array
from fastgb.plot.canvas import GREY, axes, axes_with_rows, caption, check_whole, legend
from fastgb.plot.subject import SECONDS_IN, Subject, as_instants, cell_text, some_rows, unit_for
from fastgb.tables import Column, Columns, Table

MOST_POINTS, MOST_LINES = 60, 10


def _mean_predictions(subject: Subject, table: Table, j: int, grid: Array) -> Array:
    """[point][class or quantile]"""
    model, table = subject.model, some_rows(table)
    features = np.unique(model.forest.feature[model.forest.splits]).tolist()
    used = {column for feature in features for column in model.derived.columns_behind(feature)}
    unused = np.zeros(table.n_rows)  # a sparse table may have far too many columns to spell out
    arrays = [table.column(k) if k in used or k in model.schema.categorical else unused for k in range(table.n_columns)]
    means = []
    for value in grid:
        arrays[j] = np.full(table.n_rows, value)
        means.append(subject.predictor.predict(Columns(arrays), subject.n_jobs, link=True).mean(axis=0))
    return np.array(means)


def _lines(subject: Subject, means: Array, chosen: int | None) -> list[int]:
    """The outputs to draw: of too many, those that the column moves most."""
    if chosen is not None:
        return [chosen]
    if subject.model.link == "logit":
        return [len(subject.outputs) - 1]
    return sorted(np.argsort(-np.ptp(means, axis=0), kind="stable")[:MOST_LINES].tolist())


def _mean_name(subject: Subject, lines: list[int]) -> str:
    name = "mean prediction" if subject.classes is None else "mean probability"
    if len(lines) == 1 and subject.outputs != [None]:
        name += f" of {subject.output_name(lines[0])}"
    return name + " at offset 0" * subject.model.has_offset


def _on_axis(column: Column, values: Array, largest: float) -> tuple[Array, str]:
    """Values as they are drawn, and their unit."""
    if column.kind == "duration":
        return values / SECONDS_IN[unit_for(largest)], f" ({unit_for(largest)})"
    return values if column.kind == "number" else as_instants(values), ""


def _over_numbers(subject: Subject, table: Table, j: int, chosen: int | None, ax: Axes | None) -> Axes:
    column, cells = subject.schema.column(j), table.column(j).astype(np.float64)
    finite = cells[np.isfinite(cells)]
    if not len(finite):
        raise ValueError(f"Column {column.name!r} has no finite value in X. Pass rows that have some.")
    grid = np.unique(finite)
    if len(grid) > MOST_POINTS:  # shares of the rows, and equal steps so that a thin stretch is not jumped over
        shares = np.quantile(finite, np.linspace(0.01, 0.99, MOST_POINTS // 2))
        ends = shares if shares[0] < shares[-1] else grid
        grid = np.union1d(shares, np.linspace(ends[0], ends[-1], MOST_POINTS // 2))
    has_missing = bool(np.isnan(cells).any())
    means = _mean_predictions(subject, table, j, np.append(grid, [np.nan] * has_missing))
    lines, ax, entries = _lines(subject, means, chosen), axes(ax), []
    places, unit = _on_axis(column, grid, np.abs(grid).max())
    for line in lines:
        (drawn,) = ax.plot(places, means[: len(grid), line], marker="o" if len(grid) <= 20 else "", markersize=4)
        entries += [(drawn, subject.output_name(line))] if len(lines) > 1 else []
        if has_missing:
            ax.axhline(means[-1, line], color=drawn.get_color(), linestyle=":", linewidth=1.2)
    if has_missing:
        entries.append((ax.plot([], [], ":", color=GREY if len(lines) > 1 else drawn.get_color())[0], "if missing"))
    deciles = _on_axis(column, np.quantile(finite, np.arange(1, 10) / 10), np.abs(grid).max())[0]
    ax.plot(deciles, np.full(9, 0.015), "|", color=GREY, transform=ax.get_xaxis_transform())
    if places.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if entries:
        legend(ax, entries, is_beside=len(lines) > 1)
    caption(ax, xlabel=subject.name(j) + unit, ylabel=_mean_name(subject, lines))
    return ax


def _over_levels(subject: Subject, table: Table, j: int, chosen: int | None, top: int, ax: Axes | None) -> Axes:
    column = subject.schema.column(j)
    levels, counts = np.unique(table.column(j), return_counts=True)
    grid = np.sort(levels[np.argsort(-counts, kind="stable")[:top]])
    means = _mean_predictions(subject, table, j, grid)
    lines = _lines(subject, means, chosen)
    if column.levels is not None and not column.ordered:
        order = np.argsort(-means[:, max(lines, key=lambda line: np.ptp(means[:, line]))], kind="stable")
        grid, means = grid[order], means[order]
    ax = axes_with_rows(ax, [cell_text(column, cell) for cell in grid])
    ax.grid(axis="y", alpha=0.3)
    dots = [ax.plot(means[:, line], range(len(grid)), "o")[0] for line in lines]
    if len(lines) > 1:
        legend(ax, [(dot, subject.output_name(line)) for dot, line in zip(dots, lines, strict=True)], is_beside=True)
    part = f": the {len(grid)} commonest of {len(levels):,} levels" * (len(grid) < len(levels))
    caption(ax, xlabel=_mean_name(subject, lines), title=subject.name(j) + part)
    return ax


def partial_dependence(
    model: Any, X: Any, column: Any, *, output: Any = None, top: int = 20, ax: Axes | None = None
) -> Axes:
    """The mean prediction for up to 1,000 rows of `X`, as one column varies over its values or its `top` levels.

    `column` is a name or a position. `output` is a class or a quantile; unless it is given, up to ten are drawn.
    """
    subject = Subject(model)
    check_whole("top", top, 1)
    j, chosen = subject.schema.position(column), None if output is None else subject.find_output(output)
    if subject.schema.column(j).kind in ("category", "boolean"):
        return _over_levels(subject, subject.read(X), j, chosen, top, ax)
    return _over_numbers(subject, subject.read(X), j, chosen, ax)
