"""The charts of the benchmark page. Each has a panel for each table."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.equal_loss import TOLERANCE
from bench.page import figure
from bench.timing import is_ours

OURS, PEER = "#1565c0", "#aab2bb"
PEER_COLOURS = ("#e69f00", "#009e73", "#d55e00", "#cc79a7", "#7f7f7f", "#8c6d31")


class Curves(NamedTuple):
    level: float
    points: dict[str, tuple[np.ndarray, np.ndarray]]  # seconds and losses, by library


def _fastest_modes(seconds: dict[str, float]) -> dict[str, float]:
    bars: dict[str, float] = {}
    for name in sorted(seconds, key=seconds.__getitem__):
        bars.setdefault(name if is_ours(name) else name.split()[0], seconds[name])
    return bars


def draw_fit_times(workloads: dict[str, dict[str, float]], leads: dict[str, dict[str, float]], path: Path) -> None:
    """A bar for each library in its fastest mode. Seconds and our speed-ups are by workload, then by entrant."""
    from matplotlib.figure import Figure

    n_columns = min(len(workloads), 2)
    n_rows = -(-len(workloads) // n_columns)
    canvas = Figure(figsize=(10, 0.8 + 2.3 * n_rows), layout="constrained")
    canvas.get_layout_engine().set(hspace=0.08)
    canvas.suptitle("Seconds to fit 100 trees of depth 6 on two threads (shorter is better)", fontweight="bold")
    canvas.supxlabel("Each peer is in its fastest mode. In brackets: the speed-up at equal loss.", fontsize=9)
    for place, (title, seconds) in enumerate(workloads.items(), 1):
        bars = _fastest_modes(seconds)
        labels = [
            figure(value) + (f"  ({leads[title][name]:.1f}x)" if name in leads[title] else "")
            for name, value in bars.items()
        ]
        axes = canvas.add_subplot(n_rows, n_columns, place)
        drawn = axes.barh(list(bars), list(bars.values()), color=[OURS if is_ours(name) else PEER for name in bars])
        axes.bar_label(drawn, labels, padding=4, fontsize=9)
        axes.set_title(title, loc="left", fontsize=11)
        axes.set(xticks=[], xlim=(0, 1.25 * max(bars.values())))
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    canvas.savefig(path, dpi=120)


def draw_curves(panels: dict[str, Curves], path: Path) -> None:
    """Test loss against time, with the level to reach."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

    n_columns = min(len(panels), 3)
    n_rows = -(-len(panels) // n_columns)
    canvas = Figure(figsize=(11, 1.2 + 2.4 * n_rows), layout="constrained")
    canvas.suptitle("Test loss above the level, against seconds on two threads (left is better)", fontweight="bold")
    peers = dict.fromkeys(name for curves in panels.values() for name in curves.points if not is_ours(name))
    colours = dict(zip(peers, PEER_COLOURS, strict=False))
    lines = {}
    for place, (title, (level, points)) in enumerate(panels.items(), 1):
        axes = canvas.add_subplot(n_rows, n_columns, place)
        for name, (seconds, losses) in points.items():
            width = 2.5 if is_ours(name) else 1.2
            (lines[name],) = axes.plot(seconds, losses / level - 1, color=colours.get(name, OURS), linewidth=width)
        axes.axhline(TOLERANCE - 1, color="black", linestyle=":", linewidth=1)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=0.1)  # losses start from a few percent above the level to many times it
        axes.set_yticks([0, 0.05, 0.1, 1])
        axes.set_ylim(-0.03, min(axes.dataLim.ymax + 0.02, 2))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    canvas.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=len(lines), frameon=False)
    canvas.savefig(path, dpi=100)
