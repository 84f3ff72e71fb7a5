"""How a fit, a classification and a search turned out."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastgb.plot.canvas import BLUE, GREY, MOST_MARKED_POINTS, RED, axes, caption, legend
from fastgb.plot.lettering import plain
from fastgb.plot.subject import Subject
from fastgb.plot.wording import number, words
from fastgb.report import ClassificationReport
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array
from fastgb.selection.search import Search

MOST_COUNTED = 20  # classes, for a confusion matrix to show its counts
MOST_NAMED = 50  # classes, for it to name every one
DARK_SHARE = 0.55  # a cell shaded for more than this needs white text
LOG_SCALE_RATIO = 20  # settings that range more widely than this are drawn on a log scale


def _require(value: Any, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"This plot takes the result of fastgb.{maker}, but was given a {type(value).__name__}.")


def learning_curves(model: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric, by default the one that stops the fit, on each validation set by round, and the rounds kept."""
    subject = Subject(model)
    history = subject.booster.history_
    kept = subject.booster.n_rounds_
    curves: dict[str, dict[str, Any]] = {}  # [metric][validation set]
    for key in history:
        set_name, _, metric_name = key.partition("_")
        curves.setdefault(metric_name, {})[set_name] = history[key]
    if not curves:
        raise ValueError("The model has no validation scores. Fit it with an eval_set, or with early stopping.")
    if metric is None:
        metric = next(iter(curves))
    if metric not in curves:
        raise ValueError(
            f"metric must be one of {list(curves)}, but is {metric!r}. Others need listing in eval_metric."
        )
    ax = axes(ax)
    marker = "o" if len(history) <= MOST_MARKED_POINTS else ""
    entries = []
    for set_name, scores in curves[metric].items():
        (line,) = ax.plot(scores, marker=marker, markersize=4)
        entries.append((line, set_name))
    entries.append((ax.axvline(kept, color=GREY, linestyle="--"), f"rounds kept: {kept:,}"))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    legend(ax, entries)
    caption(ax, xlabel="rounds", ylabel=words(metric, 40))
    return ax


def _confusion_axes(ax: Axes | None, names: list[str], largest_count: int, are_names_turned: bool) -> Axes:
    """Axes with room for the cells, the names and the colour bar. The sizes are in inches."""
    cell = 0.16
    if len(names) <= MOST_COUNTED:
        cell = 0.15 + 0.085 * len(f"{largest_count:,}")
    side = max(cell * min(len(names), MOST_NAMED), 2.4)
    longest = max(map(len, names))
    width = side + 1.8 + 0.09 * longest
    height = side + 0.9
    if are_names_turned:
        height += 0.08 * longest
    return axes(ax, width, height)


def _name_classes(ax: Axes, names: list[str], are_names_turned: bool) -> None:
    ticks = range(0, len(names), ceil_div(len(names), MOST_NAMED))
    labels = [names[tick] for tick in ticks]
    style = {"fontsize": "medium" if len(names) <= MOST_COUNTED else "x-small", **plain(*labels)}
    ax.set_xticks(ticks, labels, rotation=90 if are_names_turned else 0, **style)
    ax.set_yticks(ticks, labels, **style)


def _write_counts(ax: Axes, counts: Array, shares: Array) -> None:
    for (row, column), count in np.ndenumerate(counts):
        if shares[row, column] > DARK_SHARE:
            colour = "white"
        elif count:
            colour = "black"
        else:
            colour = "lightgrey"
        ax.text(column, row, f"{count:,}", color=colour, ha="center", va="center", fontsize="small")


def confusion(report: ClassificationReport, *, ax: Axes | None = None) -> Axes:
    """The counts of a `classification_report`, shaded by their share of the true class."""
    _require(report, ClassificationReport, "classification_report")
    counts = report.confusion.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    names = [words(label) for label in report.confusion.index.to_numpy()]
    n_letters_across = max(map(len, names)) * len(names)
    are_names_turned = n_letters_across > max(24, 2 * len(names))
    ax = _confusion_axes(ax, names, counts.max(), are_names_turned)
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    _name_classes(ax, names, are_names_turned)
    if len(names) <= MOST_COUNTED:
        _write_counts(ax, counts, shares)
    ax.figure.colorbar(picture, ax=ax, aspect=30, pad=0.03, format=PercentFormatter(1), label="share of the true class")
    caption(ax, xlabel="true", ylabel="predicted", title=f"accuracy {report.accuracy:.1%}")
    return ax


def _is_unset(value: Any) -> bool:
    return value is None or value != value  # a frame holds None as NaN


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not _is_unset(value)


def _order_and_text(value: Any) -> tuple[float, str]:
    """Of a setting. Numbers sort before the rest. Beside an unset value, a frame holds whole numbers as floats."""
    if _is_number(value):
        return float(value), number(float(value))
    if _is_unset(value):
        return np.inf, "unset"
    return np.inf, str(value)


def _places(ax: Axes, settings: Any) -> Any:
    """Where each trial's setting lies along the x axis, whose scale or ticks are set to suit."""
    if all(map(_is_number, settings)):
        if settings.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        if 0 < LOG_SCALE_RATIO * settings.min() < settings.max():
            ax.set_xscale("log")
        return settings
    keys = list(map(_order_and_text, settings))
    distinct = sorted(set(keys))
    labels = [words(text) for _, text in distinct]
    ax.set_xticks(range(len(labels)), labels, **plain(*labels))
    ax.set_xlim(-0.5, len(labels) - 0.5)
    return list(map(distinct.index, keys))


def search_trials(search: Search, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The scores of a `random_search`, in the order of its trials or against one parameter."""
    _require(search, Search, "random_search")
    trials = search.trials
    searched = list(trials.columns[: trials.columns.get_loc("score")])
    if parameter is not None and parameter not in searched:
        raise ValueError(f"parameter must be one that was searched, of {searched}, but is {parameter!r}.")
    ax = axes(ax)
    scores = trials["score"]
    is_dropped = trials["dropped"].to_numpy()
    places = np.asarray(_places(ax, trials.index if parameter is None else trials[parameter]))
    is_best = (scores == search.best_score).to_numpy()
    (dots,) = ax.plot(places[~is_dropped], scores[~is_dropped], "o", color=BLUE, markersize=5)
    (star,) = ax.plot(places[is_best], scores[is_best], "*", color=RED, markersize=13)
    entries = [(dots, "finished"), (star, f"best: {search.best_score:.5g}")]
    if parameter is None:
        is_lower_better = search.best_score == scores.min()
        best_so_far = scores.cummin() if is_lower_better else scores.cummax()
        (stairs,) = ax.step(places, best_so_far.ffill(), where="post", color=RED, linewidth=1, zorder=1)
        entries.append((stairs, "best so far"))
    if is_dropped.any():  # they have no score, so they lie along the foot
        heights = np.full(is_dropped.sum(), 0.03)
        (marks,) = ax.plot(places[is_dropped], heights, "x", color=GREY, transform=ax.get_xaxis_transform())
        entries.append((marks, "dropped"))
    ax.margins(y=0.15)
    legend(ax, entries, is_beside=True)
    caption(ax, xlabel=parameter or "trial", ylabel="mean score over the folds")
    return ax
