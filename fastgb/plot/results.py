"""How a fit, a classification and a search turned out, and where a fit's time went."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastgb.plot.canvas import (
    BAR_THICKNESS,
    BLUE,
    GREY,
    MOST_MARKED_POINTS,
    RED,
    axes,
    axes_with_rows,
    caption,
    check_whole,
    legend,
)
from fastgb.plot.lettering import plain
from fastgb.plot.subject import Subject
from fastgb.plot.wording import number, words
from fastgb.report import ClassificationReport
from fastgb.runtime.integers import ceil_div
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
    booster = Subject(model).booster
    history, kept = booster.history_, booster.n_rounds_
    curves: dict[str, dict[str, Any]] = {}  # [metric][validation set]
    for key in history:
        set_name, _, metric_name = key.partition("_")
        curves.setdefault(metric_name, {})[set_name] = history[key]
    if not curves:
        raise ValueError("The model has no validation scores. Fit it with an eval_set, or with early stopping.")
    if metric is None:
        metric = next(iter(curves))
    if metric not in curves:
        fault = f"metric must be one of {list(curves)}, but is {metric!r}."
        raise ValueError(f"{fault} Others need listing in eval_metric.")
    ax = axes(ax)
    marker = "o" if len(history) <= MOST_MARKED_POINTS else ""
    entries = [(ax.plot(scores, marker=marker, markersize=4)[0], name) for name, scores in curves[metric].items()]
    entries.append((ax.axvline(kept, color=GREY, linestyle="--"), f"rounds kept: {kept:,}"))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    legend(ax, entries)
    return caption(ax, xlabel="rounds", ylabel=words(metric, 40))


def confusion(report: ClassificationReport, *, ax: Axes | None = None) -> Axes:
    """The counts of a `classification_report`, shaded by their share of the true class."""
    _require(report, ClassificationReport, "classification_report")
    counts = report.confusion.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    names = [words(label) for label in report.confusion.index.to_numpy()]
    are_counted = len(names) <= MOST_COUNTED
    longest = max(map(len, names))
    are_names_turned = longest * len(names) > max(24, 2 * len(names))

    cell = 0.15 + 0.085 * len(f"{counts.max():,}") if are_counted else 0.16  # sizes are in inches
    side = max(cell * min(len(names), MOST_NAMED), 2.4)
    names_height = 0.08 * longest if are_names_turned else 0
    ax = axes(ax, width=side + 1.8 + 0.09 * longest, height=side + 0.9 + names_height)
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")

    ticks = range(0, len(names), ceil_div(len(names), MOST_NAMED))
    labels = [names[tick] for tick in ticks]
    style = {"fontsize": "medium" if are_counted else "x-small", **plain(*labels)}
    ax.set_xticks(ticks, labels, rotation=90 if are_names_turned else 0, **style)
    ax.set_yticks(ticks, labels, **style)
    if are_counted:
        for (row, column), count in np.ndenumerate(counts):
            ink = "black" if count else "lightgrey"
            colour = "white" if shares[row, column] > DARK_SHARE else ink
            ax.text(column, row, f"{count:,}", color=colour, ha="center", va="center", fontsize="small")
    ax.figure.colorbar(picture, ax=ax, aspect=30, pad=0.03, format=PercentFormatter(1), label="share of the true class")
    return caption(ax, xlabel="true", ylabel="predicted", title=f"accuracy {report.accuracy:.1%}")


def _is_unset(value: Any) -> bool:
    return value is None or value != value  # a frame holds None as NaN


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not _is_unset(value)


def _order_and_text(value: Any) -> tuple[float, str]:
    """Of a setting. Numbers sort before the rest. Beside an unset value, a frame holds whole numbers as floats."""
    if _is_number(value):
        return float(value), number(float(value))
    return np.inf, "unset" if _is_unset(value) else str(value)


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
    return caption(ax, xlabel=parameter or "trial", ylabel="mean score over the folds")


def kernel_profile(profile: pd.DataFrame, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The `top` rows of `fastgb.profile` by time, each with its share and how near it came to the machine's limit."""
    if not isinstance(profile, pd.DataFrame) or not {"calls", "seconds", "share", "share_of_limit"} <= set(profile):
        given = type(profile).__name__
        raise TypeError(f"This plot takes the result of fastgb.profile, but was given another {given}.")
    check_whole("top", top, 1)
    rows = profile.sort_values("seconds", ascending=False)
    if len(rows) > top + 1:
        totals = rows[top:][["calls", "seconds", "share"]].sum()
        rows = pd.concat([rows[:top], totals.to_frame(f"{len(rows) - top} others").T])
    ax = axes_with_rows(ax, list(rows.index))
    colours = [GREY if is_aside else BLUE for is_aside in rows["calls"].isna()]  # Python and waiting are no kernels
    bars = ax.barh(range(len(rows)), rows["seconds"].astype(float), BAR_THICKNESS, color=colours)
    notes = [
        f"{share:.1%}" if pd.isna(of_limit) else f"{share:.1%}, at {of_limit:.0%} of its limit"
        for share, of_limit in zip(rows["share"], rows["share_of_limit"], strict=True)
    ]
    ax.bar_label(bars, notes, padding=3, fontsize="small")
    ax.set_xlim(0, 1.45 * rows["seconds"].max())  # with room for the notes
    return caption(ax, xlabel=f"seconds, of {profile['seconds'].sum():.3g} in all")
