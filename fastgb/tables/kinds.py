"""The kinds of value that a column may hold, and converting later values to the kind that training saw."""

from typing import Any

import numpy as np

from fastgb.tables.cells import is_null
from fastgb.tables.dates import parse_iso, read_dates
from fastgb.tables.text import parse_number, parse_numbers, show

# Kinds of one family can stand in for each other at prediction.
FAMILIES = {"number": "number", "boolean": "number", "datetime": "datetime", "date": "datetime", "duration": "duration"}
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_KIND_OF_DTYPE = {"b": "boolean", "M": "datetime", "m": "duration", "O": "text"}


def kind_of(values: np.ndarray) -> str:
    """A key of `FAMILIES`, or "text"."""
    kind = _KIND_OF_DTYPE.get(values.dtype.kind, "number")
    return "date" if kind == "datetime" and np.datetime_data(values.dtype)[0] in "YMWD" else kind


def family_of(values: np.ndarray) -> str:
    """A value of `FAMILIES`, or "text"."""
    return FAMILIES.get(kind_of(values), "text")


def convert(
    values: np.ndarray, family: str, name: Any, order: str | None = None, was_empty: bool = False, dtype: type = float
) -> np.ndarray:
    """The values of column `name` as members of `family`. Text is parsed, as dates in `order` or numbers of `dtype`.

    Any other mismatch is an error, or gives NaNs if the column `was_empty` in training.
    """
    if family_of(values) == family:
        return values
    odd = values[~is_null(values)]
    is_text = values.dtype == object and len(odd) > 0
    if is_text and family == "number":
        numbers = parse_numbers(values.tolist())
        if numbers is not None:
            return np.array(numbers, dtype)
        odd = np.array([text for text in values if parse_number(text) is None], object)
    if is_text and family == "datetime":
        instants = parse_iso(values.tolist())
        if instants is not None:
            return instants
        if not was_empty:
            return read_dates(values.tolist(), f"Column {name!r}", order).instants
    if len(odd) and not was_empty:
        raise mismatch(name, family, odd)
    return np.full(len(values), np.nan)


def mismatch(name: Any, family: str, values: np.ndarray) -> ValueError:
    return ValueError(
        f"Column {name!r} held {family} values in training, but now holds {family_of(values)} values such as "
        f"{show(values)}. Pass it as it was in training (levels as they are, not as codes)."
    )


def to_seconds(times: np.ndarray) -> np.ndarray:
    """Float64 seconds, since the epoch for dates. The fraction is divided on its own, so that all units round alike."""
    unit, _ = np.datetime_data(times.dtype)
    if unit not in TICKS_A_SECOND:
        unit = "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    whole, fraction = np.divmod(ticks, TICKS_A_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + fraction / TICKS_A_SECOND[unit])
