"""What the plots have in common: colours, new figures, captions and legends."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from fastgb.plot.lettering import plain

BLUE = "#2a6fb0"
RED = "#d1495b"
GREY = "#8a8a8a"
BAR_THICKNESS = 0.7  # as a share of a row
MOST_MARKED_POINTS = 20  # a line through more has no dots

WIDTH, HEIGHT, LARGEST = 7.0, 3.6, 100.0  # of a figure, in inches


def axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """The user's Axes, or else those of a new figure of this size."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(min(width, LARGEST), min(height, LARGEST)), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, but is a {type(ax).__name__}.")
    return ax


def axes_with_rows(ax: Axes | None, labels: Sequence[str]) -> Axes:
    """Axes with a row for each label. Row i lies at y = i, from the top down."""
    n_extra_letters = max(max(map(len, labels)) - 20, 0)  # beyond those that WIDTH has room for
    ax = axes(ax, width=WIDTH + 0.06 * n_extra_letters, height=1.2 + 0.27 * len(labels))
    ax.set_yticks(range(len(labels)), labels, **plain(*labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def caption(ax: Axes, **texts: str) -> Axes:
    """Set `xlabel`, `ylabel` or `title`, and return `ax`."""
    for name, text in texts.items():
        getattr(ax, f"set_{name}")(text, **plain(text))
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], is_beside: bool = False) -> None:
    """`entries` holds what was drawn, each with its label."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_beside else {"loc": "best"}
    box = ax.legend([handle for handle, _ in entries], ["?"] * len(entries), frameon=not is_beside, **place)
    # The labels go in afterwards, since a legend may hide one that starts with an underscore.
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, fontsize="small", **plain(label))


def check_whole(name: str, value: Any, least: int, end: float = float("inf")) -> None:
    """Raise a ValueError unless the argument `name` is a whole number from `least` up to, but not including, `end`."""
    if not isinstance(value, Integral) or not least <= int(value) < end:
        limit = "up" if end == float("inf") else f"to {end - 1}"
        raise ValueError(f"{name} must be a whole number from {least} {limit}, but is {value!r}.")
