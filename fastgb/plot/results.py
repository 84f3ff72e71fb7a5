"""How a fit, a classification and a search turned out."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastgb.plot.canvas import BLUE, GREY, RED, axes, caption, legend
from fastgb.plot.lettering import plain
from fastgb.plot.subject import Subject, number, words
from fastgb.report import ClassificationReport
from fastgb.selection.search import Search

MOST_COUNTED, MOST_NAMED = 20, 50  # classes


def _require(value: Any, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"This plot takes the result of fastgb.{maker}, but was given a {type(value).__name__}.")


def learning_curves(model: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric, by default the one that stops the fit, on each validation set by round, and the rounds kept."""
    subject = Subject(model)
    history, kept = subject.booster.history_, subject.booster.n_rounds_
    curves: dict[str, dict[str, Any]] = {}
    for key in history:
        rows, _, name = key.partition("_")
        curves.setdefault(name, {})[rows] = history[key]
    if not curves:
        raise ValueError("The model has no validation scores. Fit it with an eval_set, or with early stopping.")
    metric = next(iter(curves)) if metric is None else metric
    if metric not in curves:
        raise ValueError(
            f"metric must be one of {list(curves)}, but is {metric!r}. Others need listing in eval_metric."
        )
    ax, marker = axes(ax), "o" if len(history) <= 20 else ""
    entries = [(ax.plot(scores, marker=marker, markersize=4)[0], rows) for rows, scores in curves[metric].items()]
    entries.append((ax.axvline(kept, color=GREY, linestyle="--"), f"rounds kept: {kept:,}"))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    legend(ax, entries)
    caption(ax, xlabel="rounds", ylabel=words(metric, 40))
    return ax


def confusion(report: ClassificationReport, *, ax: Axes | None = None) -> Axes:
    """The counts of a `classification_report`, shaded by their share of the true class."""
    _require(report, ClassificationReport, "classification_report")
    counts, names = report.confusion.to_numpy(), [words(each) for each in report.confusion.index.to_numpy()]
    shares, longest = counts / np.maximum(counts.sum(axis=0), 1), max(map(len, names))
    cell = 0.15 + 0.085 * len(f"{counts.max():,}") if len(names) <= MOST_COUNTED else 0.16
    side, is_turned = max(cell * min(len(names), MOST_NAMED), 2.4), longest * len(names) > max(24, 2 * len(names))
    ax = axes(ax, side + 1.8 + 0.09 * longest, side + 0.9 + 0.08 * longest * is_turned)
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    ticks = range(0, len(names), -(-len(names) // MOST_NAMED))
    labels = [names[tick] for tick in ticks]
    style = {"fontsize": "medium" if len(names) <= MOST_COUNTED else "x-small", **plain(*labels)}
    ax.set_xticks(ticks, labels, rotation=90 * is_turned, **style)
    ax.set_yticks(ticks, labels, **style)
    for (row, column), count in np.ndenumerate(counts) if len(names) <= MOST_COUNTED else ():
        colour = "white" if shares[row, column] > 0.55 else "black" if count else "lightgrey"
        ax.text(column, row, f"{count:,}", color=colour, ha="center", va="center", fontsize="small")
    ax.figure.colorbar(picture, ax=ax, aspect=30, pad=0.03, format=PercentFormatter(1), label="share of the true class")
    caption(ax, xlabel="true", ylabel="predicted", title=f"accuracy {report.accuracy:.1%}")
    return ax


def _setting(value: Any) -> tuple[float, str]:
    """Numbers sort before the rest. Beside an unset value, a frame holds whole numbers as floats."""
    if value is None or value != value:
        return np.inf, "unset"
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return (float(value), number(float(value))) if is_number else (np.inf, str(value))


def _places(ax: Axes, settings: Any) -> Any:
    """Where each trial's setting lies along the axis."""
    if all(isinstance(each, Real) and each == each and not isinstance(each, bool) for each in settings):
        if settings.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        if 0 < 20 * settings.min() < settings.max():
            ax.set_xscale("log")
        return settings
    keys = list(map(_setting, settings))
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
    ax, scores, is_dropped = axes(ax), trials["score"], trials["dropped"].to_numpy()
    places = np.asarray(_places(ax, trials.index if parameter is None else trials[parameter]))
    is_best = (scores == search.best_score).to_numpy()
    entries = [
        (ax.plot(places[~is_dropped], scores[~is_dropped], "o", color=BLUE, markersize=5)[0], "finished"),
        (ax.plot(places[is_best], scores[is_best], "*", color=RED, markersize=13)[0], f"best: {search.best_score:.5g}"),
    ]
    if parameter is None:
        so_far = (scores.cummin() if search.best_score == scores.min() else scores.cummax()).ffill()
        entries.append((ax.step(places, so_far, where="post", color=RED, linewidth=1, zorder=1)[0], "best so far"))
    if is_dropped.any():  # they have no score, so they lie along the foot
        heights = np.full(is_dropped.sum(), 0.03)
        (marks,) = ax.plot(places[is_dropped], heights, "x", color=GREY, transform=ax.get_xaxis_transform())
        entries.append((marks, "dropped"))
    ax.margins(y=0.15)
    legend(ax, entries, is_beside=True)
    caption(ax, xlabel=parameter or "trial", ylabel="mean score over the folds")
    return ax
