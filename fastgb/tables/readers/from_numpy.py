"""A NumPy array as `Cells`; the other readers end here. Objects are narrowed to the one dtype that holds them all."""

import datetime as dt
import math
import sys
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from fastgb.tables.cells import FEW_ROWS, Cells, with_nulls
from fastgb.tables.dates import in_utc
from fastgb.tables.text import parse_numbers, spell, spell_bytes

_NUMBER_TYPES = frozenset((bool, int, float))


def read_numpy(array: np.ndarray, what: str) -> Cells:
    """A 1-D array of any dtype, masked or not. Numbers and times in native byte order are not copied."""
    if hasattr(array, "mask"):
        null = np.ma.getmaskarray(array)
        return with_nulls(read_numpy(np.asarray(array)[~null], what), null)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} has dtype {array.dtype}. Pass its real part.")
    if array.dtype.kind in "biufmM":
        return Cells(np.asarray(array, array.dtype.newbyteorder("=")))
    return read_objects(array.astype(object, copy=False), what)


def read_category_values(values: np.ndarray, what: str) -> np.ndarray:
    """A category dtype's values, none of them null, in a dtype that `Cells` admits."""
    return narrow(values, what) if values.dtype == object else read_numpy(values, what).values


def read_objects(objects: np.ndarray, what: str) -> Cells:
    """A 1-D array of dtype object. None, NaN and pandas' own nulls are null."""
    if len(objects) <= FEW_ROWS or "pandas" not in sys.modules:  # ordinary cells are not worth importing it for
        items = objects.tolist()
        types = set(map(type, items))
        if types <= {str}:
            return Cells(objects)
        if types <= {str, bool, int, float, type(None)}:
            null = np.array([item is None or item != item for item in items])
            return with_nulls(Cells(narrow(objects[~null], what)), null)
    import pandas

    try:
        index, distinct = pandas.factorize(objects)
    except TypeError:  # a list or a dict has no hash: `narrow` names it
        return Cells(narrow(objects, what), np.arange(len(objects)))
    return Cells(narrow(distinct, what), index)


def join_values(parts: list[np.ndarray], what: str) -> np.ndarray:
    """Arrays of values that are not null, end to end, in the one dtype that holds them all."""
    parts = [part for part in parts if len(part)] or parts[:1]  # an empty part must not decide the dtype
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1:
        return np.concatenate(parts)
    # int64 beside uint64 would be rounded to floats.
    if kinds <= set("biuf") and ("f" in kinds or np.result_type(*parts).kind != "f"):
        return np.concatenate(parts)
    return narrow(np.array([value for part in parts for value in part], object), what)


def narrow(objects: np.ndarray, what: str) -> np.ndarray:
    """Give objects, none of them null, the one dtype that holds them all. Text is the last resort."""
    items = objects.tolist()
    types = set(map(type, items))
    if types <= {str}:
        return objects
    if not types <= _NUMBER_TYPES:
        items = [_plain(item, what) for item in items]
        types = set(map(type, items))
    if str in types and types & {int, float}:  # such as 1 beside "2"
        items = parse_numbers(items) or items
        types = set(map(type, items))
    if types in ({bool}, {float}, {np.datetime64}, {np.timedelta64}):
        return np.array(items)
    if types <= _NUMBER_TYPES:
        if all(item % 1 == 0 for item in items):  # identifiers above 2**53 must stay exact
            for dtype in np.int64, np.uint64:
                if np.iinfo(dtype).min <= min(items) and max(items) <= np.iinfo(dtype).max:
                    return np.array([int(item) for item in items], dtype)
        if float in types:
            return np.array(items, np.float64)
    return np.array([spell(item) for item in items], object)


def _plain(value: Any, what: str) -> Any:
    """A cell as a `str`, `bool`, `int`, `float`, `datetime64` or `timedelta64`."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    match value:
        case bool() | np.datetime64() | np.timedelta64():
            return value
        case str():
            return str.__str__(value)  # an enum's value, not its name
        case bytes():
            return spell_bytes(value)
        case Real() | Decimal():
            is_whole = not isinstance(value, float) and math.isfinite(value) and value == math.floor(value)
            return math.floor(value) if is_whole else float(value)
        case complex():
            raise ValueError(f"Complex data not supported: {what} holds {value!r}. Pass its real part.")
        case dt.date() | dt.timedelta() if hasattr(value, "asm8"):  # pandas' own, with nanoseconds
            return value.asm8
        case dt.datetime():
            return in_utc(value)
        case dt.date():
            return np.datetime64(value)
        case dt.timedelta():
            return np.timedelta64(value)
        case dt.time():
            return np.timedelta64(dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min)
    if hasattr(value, "to_timestamp") and not isinstance(value, Collection):  # a pandas period
        return value.to_timestamp().asm8
    if isinstance(value, Collection) or type(value).__str__ is object.__str__:
        raise TypeError(
            f"{what} holds the {type(value).__name__} {value!r:.60}, but each cell of this argument must be a "
            "string, a number, a boolean or a time. Split nested values into columns, or leave them out."
        )
    return str(value)  # intervals, UUIDs, enums
