"""What the plots' axes have in common."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from fastgb.plot.lettering import plain

BLUE, RED, GREY = "#2a6fb0", "#d1495b", "#8a8a8a"
WIDTH, HEIGHT, LARGEST = 7.0, 3.6, 100.0  # inches


def axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    if ax is None:
        ax = pyplot.subplots(figsize=(min(width, LARGEST), min(height, LARGEST)), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, but is a {type(ax).__name__}.")
    return ax


def axes_with_rows(ax: Axes | None, labels: Sequence[str]) -> Axes:
    """Row i lies at y = i, from the top down."""
    ax = axes(ax, WIDTH + 0.06 * max(max(map(len, labels)) - 20, 0), 1.2 + 0.27 * len(labels))
    ax.set_yticks(range(len(labels)), labels, **plain(*labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def caption(ax: Axes, **texts: str) -> None:
    """Set `xlabel`, `ylabel` or `title`."""
    for name, text in texts.items():
        getattr(ax, f"set_{name}")(text, **plain(text))


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], is_beside: bool = False) -> None:
    """The labels go in afterwards, since a legend may hide one that starts with an underscore."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_beside else {"loc": "best"}
    box = ax.legend([handle for handle, _ in entries], ["?"] * len(entries), frameon=not is_beside, **place)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, fontsize="small", **plain(label))


def check_whole(name: str, value: Any, least: int, end: float = float("inf")) -> None:
    if not isinstance(value, Integral) or not least <= int(value) < end:
        limit = "up" if end == float("inf") else f"to {end - 1}"
        raise ValueError(f"{name} must be a whole number from {least} {limit}, but is {value!r}.")
