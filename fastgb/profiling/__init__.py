"""Where the time of a fit goes: `profile` fits with the thread pools' event log on (`runtime/events.py`)."""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from fastgb.profiling.limits import DEFAULT_UNIT, UNITS, measure_limits
from fastgb.profiling.totals import KernelTotals
from fastgb.profiling.trace import Trace
from fastgb.runtime.compiler import COMPILE_SECONDS
from fastgb.runtime.events import logging_events
from fastgb.runtime.structs import Array

COLUMNS = ["calls", "seconds", "share", "work", "unit", "rate", "limit", "share_of_limit", "idle"]


def profile(
    model: Any, X: Any, y: Any = None, *, trace: str | os.PathLike[str] | None = None, **fit_arguments: Any
) -> pd.DataFrame:
    """Fit a `Booster` or an estimator, and return a row for each kernel, for `Python` and for `idle` threads.

    `seconds` add up to the fit's wall time, and `share` to 1. `rate` and `limit` are in `unit`s a second on one
    thread. `idle` is the part of the row of that name that was spent waiting for this kernel. Time spent `compiling`
    or in the `profiler` has its own row, if there was any. `trace` names a file to write for https://ui.perfetto.dev.
    """
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise TypeError(f"model must be a Booster or an estimator, such as Booster(), but is {model!r}.")
    totals = KernelTotals()
    timeline = Trace()
    profiler_seconds = 0.0

    def receive(events: Array) -> None:
        nonlocal profiler_seconds
        began = time.perf_counter()
        totals.add(events)
        if trace is not None:
            timeline.add(events)
        profiler_seconds += time.perf_counter() - began

    # The file is opened first, so that a wrong path fails before the fit.
    with nullcontext() if trace is None else Path(trace).open("w", encoding="utf-8") as file:
        with logging_events(receive):
            compiled_before = sum(COMPILE_SECONDS.values())
            start = time.perf_counter_ns()
            model.fit(X, y, **fit_arguments)
            end = time.perf_counter_ns()
            overheads = {"compiling": sum(COMPILE_SECONDS.values()) - compiled_before, "profiler": profiler_seconds}
        if file:
            timeline.write(file, start, end)
    overheads = {name: seconds for name, seconds in overheads.items() if seconds}
    return _frame(totals, (end - start) / 1e9, overheads)


def _frame(totals: KernelTotals, wall: float, overheads: dict[str, float]) -> pd.DataFrame:
    """Each kernel's totals and its rate against its unit's limit, and rows for the rest of the `wall` seconds."""
    kernels = totals.to_frame()
    kernels["work"] = kernels["work"].where(kernels["work"] > 0)  # the others count none
    kernels["unit"] = pd.Series({name: UNITS.get(name, DEFAULT_UNIT) for name in kernels["work"].dropna().index})
    kernels["limit"] = kernels["unit"].map(measure_limits())
    kernels["rate"] = kernels["work"] / kernels["busy"]
    kernels["share_of_limit"] = kernels["rate"] / kernels["limit"]
    python = wall - totals.program_seconds - sum(overheads.values())
    idle = totals.program_seconds - kernels["seconds"].sum()
    others = {"Python": python, "idle": idle, **overheads}
    frame = kernels.reindex([*kernels.index, *others], columns=COLUMNS).rename_axis("kernel")
    frame.loc[list(others), "seconds"] = list(others.values())
    frame["share"] = frame["seconds"] / wall
    return frame.astype({"calls": "Int64", "work": "Int64"}).sort_values("seconds", ascending=False)
