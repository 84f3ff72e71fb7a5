"""Where the time of a fit went."""

import pandas as pd
from matplotlib.axes import Axes

from fastgb.plot.canvas import BLUE, GREY, axes_with_rows, caption, check_whole


def kernel_profile(profile: pd.DataFrame, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The `top` rows of `fastgb.profile` by time, each with its share and how near it came to the machine's limit."""
    if not isinstance(profile, pd.DataFrame) or not {"calls", "seconds", "share", "share_of_limit"} <= set(profile):
        raise TypeError(
            f"This plot takes the result of fastgb.profile, but was given another {type(profile).__name__}."
        )
    check_whole("top", top, 1)
    rows = profile.sort_values("seconds", ascending=False)
    if len(rows) > top + 1:
        rest = rows[top:][["calls", "seconds", "share"]].sum().to_frame(f"{len(rows) - top} others").T
        rows = pd.concat([rows[:top], rest])
    ax = axes_with_rows(ax, list(rows.index))
    colours = [GREY if is_aside else BLUE for is_aside in rows["calls"].isna()]  # Python and waiting are no kernels
    bars = ax.barh(range(len(rows)), rows["seconds"].astype(float), 0.7, color=colours)
    notes = [
        f"{share:.1%}" + ("" if pd.isna(of_limit) else f", at {of_limit:.0%} of its limit")
        for share, of_limit in zip(rows["share"], rows["share_of_limit"], strict=True)
    ]
    ax.bar_label(bars, notes, padding=3, fontsize="small")
    ax.set_xlim(0, 1.45 * rows["seconds"].max())
    caption(ax, xlabel=f"seconds, of {profile['seconds'].sum():.3g} in all")
    return ax
