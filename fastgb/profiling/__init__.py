"""Where the time of a fit goes."""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from fastgb.profiling.ledger import Ledger
from fastgb.profiling.limits import DEFAULT_UNIT, UNITS, measure_limits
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
    ledger, timeline, own_seconds = Ledger(), Trace(), []

    def receive(events: Array) -> None:
        began = time.perf_counter()
        ledger.add(events)
        if trace is not None:
            timeline.add(events)
        own_seconds.append(time.perf_counter() - began)

    with nullcontext() if trace is None else Path(trace).open("w", encoding="utf-8") as file:  # fails before the fit
        with logging_events(receive):
            compiled, start = sum(COMPILE_SECONDS.values()), time.perf_counter_ns()
            model.fit(X, y, **fit_arguments)
            end = time.perf_counter_ns()
            asides = {"compiling": sum(COMPILE_SECONDS.values()) - compiled, "profiler": sum(own_seconds)}
        if file:
            timeline.write(file, start, end)
    return _frame(ledger, (end - start) / 1e9, {name: seconds for name, seconds in asides.items() if seconds})


def _frame(ledger: Ledger, wall: float, asides: dict[str, float]) -> pd.DataFrame:
    kernels = ledger.to_frame()
    kernels["work"] = kernels["work"].where(kernels["work"] > 0)  # the others count none
    kernels["unit"] = pd.Series({name: UNITS.get(name, DEFAULT_UNIT) for name in kernels["work"].dropna().index})
    kernels["limit"] = kernels["unit"].map(measure_limits())
    kernels["rate"] = kernels["work"] / kernels["busy"]
    kernels["share_of_limit"] = kernels["rate"] / kernels["limit"]
    python = wall - ledger.program_seconds - sum(asides.values())
    others = {"Python": python, "idle": ledger.program_seconds - kernels["seconds"].sum(), **asides}
    frame = kernels.reindex([*kernels.index, *others], columns=COLUMNS).rename_axis("kernel")
    frame.loc[list(others), "seconds"] = list(others.values())
    frame["share"] = frame["seconds"] / wall
    return frame.astype({"calls": "Int64", "work": "Int64"}).sort_values("seconds", ascending=False)
