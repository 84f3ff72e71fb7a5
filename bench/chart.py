"""Fit times as bars: a panel for each workload, and a bar for each library in its fastest mode."""

from pathlib import Path

from bench.page import figure
from bench.timing import best_peer, is_ours

OURS, PEER = "#1565c0", "#aab2bb"


def _fastest_modes(seconds: dict[str, float]) -> dict[str, float]:
    bars: dict[str, float] = {}
    for name in sorted(seconds, key=seconds.__getitem__):
        bars.setdefault(name if is_ours(name) else name.split()[0], seconds[name])
    return bars


def draw_fit_times(workloads: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    n_columns = min(len(workloads), 2)
    n_rows = -(-len(workloads) // n_columns)
    canvas = Figure(figsize=(10, 0.8 + 2.3 * n_rows), layout="constrained")
    canvas.get_layout_engine().set(hspace=0.08)
    canvas.suptitle("Seconds to fit 100 trees of depth 6 on two threads (shorter is better)", fontweight="bold")
    canvas.supxlabel("Each peer is in its fastest mode. In brackets: the speed against the fastest peer.", fontsize=9)
    for place, (title, seconds) in enumerate(workloads.items(), 1):
        bars, peer = _fastest_modes(seconds), best_peer(seconds)
        labels = [
            figure(value) + (f"  ({seconds[peer] / value:.1f}x)" if peer and is_ours(name) else "")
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
