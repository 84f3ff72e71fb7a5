"""Names, levels and class labels as JSON and arrays of numbers, so that a model file needs no pickle."""

import re
from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from fastgb.tables.cells import is_null
from fastgb.tables.column import Column
from fastgb.tables.dates import ORDERS
from fastgb.tables.kinds import FAMILIES
from fastgb.tables.text import tidy

Parts = tuple[dict[str, Any], dict[str, np.ndarray]]  # a header fit for JSON, and arrays by name
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[([YMWDhms]|[mun]s)\]")


def plain_name(name: Any) -> Hashable:
    """A column name that JSON gives back unchanged (but a tuple as a list, which this undoes)."""
    if isinstance(name, tuple | list):
        return tuple(map(plain_name, name))
    if isinstance(name, np.generic) and name.dtype.kind in "biufU":
        name = name.item()
    if name is None or isinstance(name, str | int) or (isinstance(name, float) and np.isfinite(name)):
        return name
    raise TypeError(f"The column name {name!r} is not text, a finite number or a tuple of those. Rename the column.")


def values_to_parts(values: np.ndarray, key: str) -> Parts:
    """Store a 1-D array of booleans, numbers, times or text, in arrays whose names start with `key`.

    Text is UTF-8 bytes and offsets, so one long value costs only its own length. It comes back as objects.
    """
    if values.dtype.kind in "OUT" and all(isinstance(value, str) for value in values):
        encoded = [text.encode(errors="surrogatepass") for text in values]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return {"dtype": "text"}, {key: np.frombuffer(b"".join(encoded), np.uint8), f"{key}_offsets": offsets}
    if not _DTYPE.fullmatch(values.dtype.name):
        raise TypeError(f"Values of dtype {values.dtype} cannot be stored. Use text, booleans, numbers or times.")
    return {"dtype": values.dtype.name}, {key: values.astype(_stored_as(values.dtype))}


def values_from_parts(header: Any, arrays: dict[str, np.ndarray], key: str) -> np.ndarray:
    """The inverse of `values_to_parts`. Anything inconsistent is a ValueError."""
    name = header.get("dtype") if isinstance(header, dict) else None
    if name == "text":
        return _texts_from_parts(arrays, key)
    if not isinstance(name, str) or not _DTYPE.fullmatch(name):
        raise ValueError(f"{key!r} has the unknown dtype {name!r}.")
    return _get(arrays, key, _stored_as(np.dtype(name))).astype(name)


def _texts_from_parts(arrays: dict[str, np.ndarray], key: str) -> np.ndarray:
    data = _get(arrays, key, np.uint8).tobytes()
    offsets = _get(arrays, f"{key}_offsets", np.int64)
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != len(data) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"The offsets of {key!r} do not fit its text.")
    texts = [data[first:end].decode(errors="surrogatepass") for first, end in pairwise(offsets.tolist())]
    return np.array(texts, object)


def column_to_parts(column: Column, key: str) -> Parts:
    """Store all of a column but its name, in arrays whose names start with `key`."""
    header: dict[str, Any] = {"kind": column.kind, "levels": None, "ordered": column.ordered, "empty": column.empty}
    arrays: dict[str, np.ndarray] = {}
    if column.levels is not None:
        header["levels"], arrays = values_to_parts(column.levels, key)
    if column.spellings:
        header["spellings"], more = values_to_parts(np.array(column.spellings, object), f"{key}_spellings")
        arrays |= more
    if column.is_verbatim:
        header["is_verbatim"] = True
    if column.date_order:
        header["date_order"] = column.date_order
    return header, arrays


def column_from_parts(name: Hashable, header: Any, arrays: dict[str, np.ndarray], key: str) -> Column:
    """The inverse of `column_to_parts`. It trusts nothing."""
    kind, ordered, empty = header["kind"], header["ordered"], header["empty"]
    if kind == "category":
        levels = values_from_parts(header["levels"], arrays, key)
        rising = np.sort(levels) if ordered else levels
        is_valid = not is_null(levels).any() and (rising[:-1] < rising[1:]).all() and empty == (len(levels) == 0)
    else:
        levels = None
        is_valid = kind in FAMILIES and header["levels"] is None and not ordered
    if not is_valid or type(ordered) is not bool or type(empty) is not bool:
        raise ValueError(f"the kind, flags and levels of column {name!r} do not agree")
    spellings = np.empty(0, object)
    if "spellings" in header:
        spellings = values_from_parts(header["spellings"], arrays, f"{key}_spellings")
        if levels is None or spellings.dtype != object or not set(map(tidy, spellings)) <= set(levels):
            raise ValueError(f"the spellings of {key!r} are not those of its levels")
    date_order = header.get("date_order")
    if "date_order" in header and date_order not in ORDERS:
        raise ValueError(f"the order of the dates of column {name!r} is unknown")
    return Column(name, kind, levels, ordered, empty, tuple(spellings), (header.get("is_verbatim") is True), date_order)


def _stored_as(dtype: np.dtype) -> str:
    return {"b": "uint8", "m": "int64", "M": "int64"}.get(dtype.kind, dtype.name)


def _get(arrays: dict[str, np.ndarray], key: str, dtype: Any) -> np.ndarray:
    array = arrays.get(key)
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != dtype:
        raise ValueError(f"{key!r} is not a 1-D array of {np.dtype(dtype)}.")
    return array
