"""Where the time of a fit went, from the frame that `fastgb.profile` returns."""

import pandas as pd
from matplotlib.axes import Axes

from fastgb.plot.canvas import BAR_THICKNESS, BLUE, GREY, axes_with_rows, caption, check_whole


def _note(share: float, share_of_limit: float) -> str:
    if pd.isna(share_of_limit):
        return f"{share:.1%}"
    return f"{share:.1%}, at {share_of_limit:.0%} of its limit"


def kernel_profile(profile: pd.DataFrame, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The `top` rows of `fastgb.profile` by time, each with its share and how near it came to the machine's limit."""
    if not isinstance(profile, pd.DataFrame) or not {"calls", "seconds", "share", "share_of_limit"} <= set(profile):
        raise TypeError(
            f"This plot takes the result of fastgb.profile, but was given another {type(profile).__name__}."
        )
    check_whole("top", top, 1)
    rows = profile.sort_values("seconds", ascending=False)
    if len(rows) > top + 1:
        totals = rows[top:][["calls", "seconds", "share"]].sum()
        rest = totals.to_frame(f"{len(rows) - top} others").T
        rows = pd.concat([rows[:top], rest])
    ax = axes_with_rows(ax, list(rows.index))
    colours = [GREY if is_aside else BLUE for is_aside in rows["calls"].isna()]  # Python and waiting are no kernels
    bars = ax.barh(range(len(rows)), rows["seconds"].astype(float), BAR_THICKNESS, color=colours)
    notes = list(map(_note, rows["share"], rows["share_of_limit"], strict=True))
    ax.bar_label(bars, notes, padding=3, fontsize="small")
    ax.set_xlim(0, 1.45 * rows["seconds"].max())  # with room for the notes
    caption(ax, xlabel=f"seconds, of {profile['seconds'].sum():.3g} in all")
    return ax
