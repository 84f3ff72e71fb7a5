"""Numbers, times, levels and cells as short texts for a plot's labels."""

from typing import Any

import numpy as np

from fastgb.model.summary import shortened
from fastgb.tables import Column
from fastgb.tables.levels import NULL, UNSEEN

SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def number(value: float, digits: int = 5) -> str:
    """To so many significant digits, but a large number is written out unless it is huge."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def as_instants(seconds: Any) -> Any:
    """From seconds since 1970 to NumPy's dates."""
    return np.round(np.multiply(seconds, 1e3)).astype("M8[ms]")


def unit_for(seconds: float) -> str:
    """The largest unit of time that the duration holds at least two of."""
    return next((unit for unit, size in SECONDS_IN.items() if abs(seconds) >= 2 * size), "seconds")


def _duration(seconds: float) -> str:
    unit = unit_for(seconds)
    return f"{number(seconds / SECONDS_IN[unit])} {unit}"


def words(value: Any, length: int = 24) -> str:
    """A level, a class or a time."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto")).replace("T", " ")
    if isinstance(value, np.timedelta64):
        return _duration(value.astype("m8[us]") / np.timedelta64(1, "s"))
    return shortened(value, length) or '""'


def cell_text(column: Column, cell: Any) -> str:
    """A cell of a `Table`: a number, a count of seconds, or a level's code."""
    if column.levels is not None:
        if cell == NULL:
            return "(missing)"
        return "(unseen)" if cell == UNSEEN else words(column.levels[cell - 1])
    if np.isnan(cell):
        return "(missing)"
    if column.kind == "boolean" and cell in (0, 1):
        return str(bool(cell))
    if column.kind in ("number", "boolean") or np.isinf(cell):
        return number(cell)
    return _duration(cell) if column.kind == "duration" else words(as_instants(cell))
