"""Partial dependence: the mean prediction, with one column set to each of its values in turn."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from fastgb.model.forest import Array
from fastgb.plot.canvas import GREY, MOST_MARKED_POINTS, axes, axes_with_rows, caption, check_whole, legend
from fastgb.plot.subject import Subject, some_rows
from fastgb.plot.wording import SECONDS_IN, as_instants, cell_text, unit_for
from fastgb.tables import Column, Columns, Table

MOST_POINTS = 60  # each costs a prediction of the whole sample
MOST_LINES = 10  # as many as matplotlib has colours


def _mean_predictions(subject: Subject, table: Table, position: int, grid: Array) -> Array:
    """[point][class or quantile], with the column at `position` set to each point of the grid."""
    table = some_rows(table)
    needed = set(subject.schema.categorical)
    for feature in subject.model.forest.used_features():
        needed.update(subject.model.derived.columns_behind(feature))
    zeros = np.zeros(table.n_rows)  # a sparse table may have far too many columns to spell out
    columns = [table.column(other) if other in needed else zeros for other in range(table.n_columns)]
    means = []
    for value in grid:
        columns[position] = np.full(table.n_rows, value)
        means.append(subject.predictor.predict(Columns(columns), subject.n_jobs, link=True).mean(axis=0))
    return np.array(means)


def _drawn_outputs(subject: Subject, means: Array, chosen: int | None) -> list[int]:
    """The chosen one, the second of two classes, or else those that the column moves most."""
    if chosen is not None:
        return [chosen]
    if subject.link.has_one_score_for_two_classes:
        return [len(subject.outputs) - 1]
    return sorted(np.argsort(-np.ptp(means, axis=0), kind="stable")[:MOST_LINES].tolist())


def _mean_name(subject: Subject, outputs: list[int]) -> str:
    name = "mean prediction" if subject.classes is None else "mean probability"
    if len(outputs) == 1 and not subject.predicts_one_value:
        name += f" of {subject.output_name(outputs[0])}"
    return f"{name} at offset 0" if subject.model.has_offset else name


def _on_axis(column: Column, values: Array, time_unit: str) -> Array:
    """A column's values as they are drawn: as numbers, as durations in `time_unit`, or as dates."""
    if column.kind == "duration":
        return values / SECONDS_IN[time_unit]
    return values if column.kind == "number" else as_instants(values)


def _grid(values: Array) -> Array:
    """The distinct values. Of too many: quantiles, and evenly spaced points so that no thin range is jumped over."""
    distinct = np.unique(values)
    if len(distinct) <= MOST_POINTS:
        return distinct
    quantiles = np.quantile(values, np.linspace(0.01, 0.99, MOST_POINTS // 2))
    covered = quantiles if quantiles[0] < quantiles[-1] else distinct
    return np.union1d(quantiles, np.linspace(covered[0], covered[-1], MOST_POINTS // 2))


def _draw_lines(ax: Axes, subject: Subject, places: Array, means: Array, outputs: list[int], has_missing: bool) -> None:
    """A line for each output, and the legend. If `has_missing`, `means` ends with one more point, drawn dotted."""
    are_several = len(outputs) > 1
    marker = "o" if len(places) <= MOST_MARKED_POINTS else ""
    entries = []
    for output in outputs:
        (line,) = ax.plot(places, means[: len(places), output], marker=marker, markersize=4)
        if are_several:
            entries.append((line, subject.output_name(output)))
        if has_missing:
            ax.axhline(means[-1, output], color=line.get_color(), linestyle=":", linewidth=1.2)
    if has_missing:
        (dotted,) = ax.plot([], [], ":", color=GREY if are_several else line.get_color())
        entries.append((dotted, "if missing"))
    if entries:
        legend(ax, entries, is_beside=are_several)


def _over_numbers(subject: Subject, table: Table, position: int, chosen: int | None, ax: Axes | None) -> Axes:
    column = subject.schema.column(position)
    cells = table.column(position).astype(np.float64)
    finite = cells[np.isfinite(cells)]
    if not len(finite):
        raise ValueError(f"Column {column.name!r} has no finite value in X. Pass rows that have some.")
    grid = _grid(finite)
    has_missing = bool(np.isnan(cells).any())
    means = _mean_predictions(subject, table, position, np.append(grid, np.nan) if has_missing else grid)
    outputs = _drawn_outputs(subject, means, chosen)

    ax = axes(ax)
    time_unit = unit_for(np.abs(grid).max())
    places = _on_axis(column, grid, time_unit)
    _draw_lines(ax, subject, places, means, outputs, has_missing)
    deciles = _on_axis(column, np.quantile(finite, np.arange(1, 10) / 10), time_unit)
    ax.plot(deciles, np.full(len(deciles), 0.015), "|", color=GREY, transform=ax.get_xaxis_transform())  # at the foot
    if places.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    xlabel = subject.column_name(position) + (f" ({time_unit})" if column.kind == "duration" else "")
    return caption(ax, xlabel=xlabel, ylabel=_mean_name(subject, outputs))


def _over_levels(subject: Subject, table: Table, position: int, chosen: int | None, top: int, ax: Axes | None) -> Axes:
    column = subject.schema.column(position)
    levels, counts = np.unique(table.column(position), return_counts=True)
    grid = np.sort(levels[np.argsort(-counts, kind="stable")[:top]])
    means = _mean_predictions(subject, table, position, grid)
    outputs = _drawn_outputs(subject, means, chosen)
    if column.levels is not None and not column.ordered:
        most_moved = max(outputs, key=lambda output: np.ptp(means[:, output]))
        order = np.argsort(-means[:, most_moved], kind="stable")
        grid, means = grid[order], means[order]

    ax = axes_with_rows(ax, [cell_text(column, cell) for cell in grid])
    ax.grid(axis="y", alpha=0.3)
    dots = ax.plot(means[:, outputs], range(len(grid)), "o")
    if len(outputs) > 1:
        legend(ax, list(zip(dots, map(subject.output_name, outputs), strict=True)), is_beside=True)
    title = subject.column_name(position)
    if len(grid) < len(levels):
        title += f": the {len(grid)} commonest of {len(levels):,} levels"
    return caption(ax, xlabel=_mean_name(subject, outputs), title=title)


def partial_dependence(
    model: Any, X: Any, column: Any, *, output: Any = None, top: int = 20, ax: Axes | None = None
) -> Axes:
    """The mean prediction for up to 1,000 rows of `X`, as one column varies over its values or its `top` levels.

    `column` is a name or a position. `output` is a class or a quantile; unless it is given, up to ten are drawn.
    """
    subject = Subject(model)
    check_whole("top", top, 1)
    position = subject.schema.position(column)
    chosen = None if output is None else subject.find_output(output)
    if subject.schema.column(position).kind in ("category", "boolean"):
        return _over_levels(subject, subject.read(X), position, chosen, top, ax)
    return _over_numbers(subject, subject.read(X), position, chosen, ax)
