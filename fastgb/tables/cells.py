"""One column of any library, brought to one form. `what` names the column in error messages."""

import datetime as dt
import math
import sys
import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from fastgb.tables.chunks import join_chunks
from fastgb.tables.dates import in_utc
from fastgb.tables.text import parse_numbers, spell, tidy

FEW_ROWS = 16  # up to here, Python is quicker than a library's set-up for finding distinct values
_FEW_POLARS_ROWS = 2048  # each of polars' steps plans a query first


@dataclass(slots=True)
class Cells:
    """Row i holds `values[index[i]]`, or null where the index is -1; without an index, `values[i]`.

    `values` are booleans, numbers, datetime64, timedelta64 or (dtype object) `str`. Each occurs in some row,
    but they may repeat, and NaN and NaT among them are null too.
    """

    values: np.ndarray
    index: np.ndarray | None = None
    categorical: bool = False  # the column had a category dtype
    places: np.ndarray | None = None  # if that is ordered: where `values` stand in it, rising
    declared: Any = None  # and all its levels, used or not: left unread, since a prediction does not need them
    counts: np.ndarray | None = None  # in a tally, how many rows of the table each row stands for

    @property
    def ordered(self) -> bool:
        return self.places is not None

    def take(self, rows: np.ndarray) -> Cells:
        if self.index is None:
            return Cells(self.values[rows], None, self.categorical)
        used, index = _drop_unused(self.index[rows], len(self.values))
        places = None if self.places is None else self.places[used]
        return Cells(self.values[used], index, self.categorical, places, self.declared)

    def spread(self, per_value: np.ndarray, null: float) -> np.ndarray:
        """Turn a result for each value into one for each row."""
        if self.index is None:
            return per_value
        return np.concatenate((per_value, np.array([null], per_value.dtype))).take(self.index)

    def is_empty(self) -> bool:
        return all(is_null(part).all() for part in (self.values[:1], self.values))  # the first nearly always tells

    def rank(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values in order, and each row's rank among them: from 1, and 0 for null."""
        values, index = factorize(self.values)
        present = np.flatnonzero(~is_null(values))
        if self.ordered:  # `values` are few, so finding where each came first is cheap
            present = present[np.argsort(np.unique(index, return_index=True)[1][present])]
        elif values.dtype == object:  # Python sorts text much faster than NumPy sorts objects
            present = np.array(sorted(range(len(values)), key=values.tolist().__getitem__), np.intp)
        else:
            present = present[np.argsort(values[present])]
        ranks = np.zeros(len(values), np.int32)
        ranks[present] = np.arange(1, len(present) + 1)
        return values[present], self.spread(ranks[index], 0)

    def levels(self, what: str) -> tuple[np.ndarray, np.ndarray]:
        """As `rank`, but an ordered column keeps the declared levels that no row has."""
        if self.places is None:
            return self.rank()
        self.require_order(what)
        declared = read_cells(self.declared, what)
        levels, ranks = replace(declared, places=np.arange(len(declared.values))).rank()
        return levels, self.spread(ranks[self.places], 0)

    def require_order(self, what: str) -> None:
        """The chunks of an ordered Arrow column may disagree on the order. It then declares no levels."""
        if self.ordered and self.declared is None:
            raise ValueError(f"{what} has ordered levels that differ between chunks. List them all in every chunk.")


def is_null(values: np.ndarray) -> np.ndarray:
    return np.isnan(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in any order, and each value's place among them."""
    if values.dtype == object:
        places: dict[str, int] = {}
        index = np.array([places.setdefault(text, len(places)) for text in values.tolist()], np.intp)
        return np.array(list(places), object), index
    if (pandas := sys.modules.get("pandas")) and values.dtype.kind in "iuf":  # hashing beats sorting
        index, distinct = pandas.factorize(values, use_na_sentinel=False)
        return distinct.astype(values.dtype, copy=False), index
    return np.unique(values, return_inverse=True)


def tidy_levels(levels: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Merge the levels of `Cells.rank` that are the same once tidied. The third result lists the untidy spellings."""
    texts = levels.tolist() if levels.dtype == object else []
    tidied = list(map(tidy, texts))
    if tidied == texts:
        return levels, codes, ()
    levels, merged = Cells(np.array(tidied, object)).rank()
    spellings = tuple(text for text, level in zip(texts, tidied, strict=True) if text != level)
    return levels, np.append(np.int32(0), merged)[codes], spellings


def spell_bytes(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def join_values(parts: list[np.ndarray], what: str) -> np.ndarray:
    """Values that are not null, in the one dtype that holds them all."""
    parts = [part for part in parts if len(part)] or parts[:1]
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1 or (kinds <= set("biuf") and ("f" in kinds or np.result_type(*parts).kind != "f")):
        return np.concatenate(parts)
    return _narrow(np.array([value for part in parts for value in part], object), what)


def as_array(data: Any, exact: bool = False) -> np.ndarray:
    """Like `np.asanyarray`, but a list's numbers never become text, nor (if `exact`) its integers floats."""
    if not isinstance(data, list | tuple):
        return np.asanyarray(data)
    try:
        array = np.asarray(data, object if exact or _starts_with_text(data) else None)
    except ValueError:  # ragged
        return np.asarray(data, object)
    return np.asarray(data, object) if array.dtype.kind in "SU" else array


def _starts_with_text(data: Any) -> bool:
    """Spares most lists of text a detour through an array as wide as their longest cell."""
    return isinstance(data, str) or (isinstance(data, list | tuple) and any(map(_starts_with_text, data[:1])))


def read_cells(column: Any, what: str, rows: np.ndarray | None = None) -> Cells:
    """Read a 1-D array or any library's column. Rows other than `rows` are never looked at."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column if rows is None else column[rows], what)
    if isinstance(column, Cells):
        return column if rows is None else column.take(rows)
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(column, pandas.Series | pandas.Index):
        column = column.array
    if pandas and isinstance(column, pandas.api.extensions.ExtensionArray):
        if not isinstance(column.dtype, pandas.ArrowDtype):
            return _from_pandas(column if rows is None else column[rows], what, pandas)
        column = column.__arrow_array__()
    if arrow and isinstance(column, arrow.Array | arrow.ChunkedArray):
        return _from_arrow(column, what, rows, arrow)
    import narwhals

    series = narwhals.from_native(column, series_only=True)
    return _from_narwhals(series if rows is None else series[rows], what, narwhals)


def _from_numpy(array: np.ndarray, what: str) -> Cells:
    if hasattr(array, "mask"):
        null = np.ma.getmaskarray(array)
        return _with_nulls(_from_numpy(np.asarray(array)[~null], what), null)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} has dtype {array.dtype}. Pass its real part.")
    if array.dtype.kind in "biufmM":
        return Cells(np.asarray(array, array.dtype.newbyteorder("=")))
    return _from_objects(array.astype(object, copy=False), what)


def _from_pandas(array: Any, what: str, pandas: Any) -> Cells:
    # Not through narwhals, which costs 40 microseconds a column and more.
    dtype = array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = dtype.categories.array
        used, index = _drop_unused(array.codes, len(categories))
        if len(used) <= FEW_ROWS and isinstance(categories.dtype, pandas.StringDtype):
            values = np.array([categories[i] for i in used.tolist()], object)
        else:
            values = _narrow(np.asarray(categories.take(used)), what)
        if dtype.ordered:
            return Cells(values, index, True, used, categories)
        return Cells(values, index, True)
    if isinstance(dtype, pandas.StringDtype):
        if len(array) <= FEW_ROWS:
            return _from_objects(np.array([array[i] for i in range(len(array))], object), what)
        index, distinct = array.factorize()
        return Cells(np.asarray(distinct, object), index)
    if dtype.kind in "mM":
        return Cells(np.asarray(array, getattr(dtype, "base", None)))  # the base of a zoned dtype is naive UTC
    if dtype.kind in "biuf" and dtype.na_value is pandas.NA:
        null = array.isna()
        return _with_nulls(Cells(array[~null].to_numpy(dtype.numpy_dtype)), null)
    return _from_numpy(np.asarray(array), what)


def _from_arrow(array: Any, what: str, rows: np.ndarray | None, arrow: Any) -> Cells:
    # Not through narwhals, which can neither factorise nor read a dictionary of anything but text.
    types = arrow.types
    text = (arrow.string(), arrow.large_string(), arrow.string_view())
    categorical = types.is_dictionary(array.type)
    if (array.type.value_type if categorical else array.type) == arrow.string_view():  # most kernels refuse views
        wide = arrow.large_string()
        array = array.cast(arrow.dictionary(arrow.int32(), wide, array.type.ordered) if categorical else wide)
    if getattr(array.type, "extension_name", None) == "arrow.uuid":
        return _from_uuids(array if rows is None else array.take(rows), arrow)
    if array.type == arrow.binary_view():
        array = array.cast(arrow.large_binary())
    has_one_order = True
    if categorical and isinstance(array, arrow.ChunkedArray) and len(array):
        array, has_one_order = join_chunks(array, arrow)
    if rows is not None:
        array = array.take(rows)
    if len(array) <= (FEW_ROWS if array.type in text else 0):
        return replace(_from_objects(np.array(array.to_pylist(), object), what), categorical=categorical)
    if categorical or array.type in text:
        coded = array.dictionary_encode()
        coded = coded.combine_chunks() if isinstance(coded, arrow.ChunkedArray) else coded
        null = coded.dictionary.is_null().to_numpy(zero_copy_only=False)
        index = coded.indices.cast(arrow.int64()).fill_null(-1).to_numpy()
        used, index = _drop_unused(np.where(np.append(null, True)[index], -1, index), len(null))
        values = _narrow(coded.dictionary.take(used).to_numpy(zero_copy_only=False), what)
        if coded.type.ordered:
            return Cells(values, index, True, used, coded.dictionary if has_one_order else None)
        return Cells(values, index, categorical)
    if array.null_count and not types.is_floating(array.type):  # or integers would be rounded to floats
        null = array.is_null().to_numpy(zero_copy_only=False)
        return _with_nulls(_from_arrow(array.drop_null(), what, None, arrow), null)
    return _from_numpy(array.to_numpy(zero_copy_only=False), what)


def _from_uuids(array: Any, arrow: Any) -> Cells:
    """As text, which is what Python's own UUIDs become."""
    coded = array.cast(arrow.binary(16)).dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, arrow.ChunkedArray) else coded
    texts = [str(uuid.UUID(bytes=each)) for each in coded.dictionary.to_pylist()]
    return Cells(np.array(texts, object), coded.indices.fill_null(-1).to_numpy())


def _from_narwhals(series: Any, what: str, narwhals: Any) -> Cells:
    dtype = series.dtype
    if dtype.is_float() or dtype in (narwhals.Datetime, narwhals.Date, narwhals.Duration):
        return _from_numpy(series.to_numpy(), what)
    if dtype == narwhals.Boolean or (dtype.is_integer() and dtype not in (narwhals.Int128, narwhals.UInt128)):
        if not series.null_count():
            return Cells(series.to_numpy())
        return _with_nulls(Cells(series.drop_nulls().to_numpy()), series.is_null().to_numpy())
    if dtype == narwhals.Enum and series.implementation.is_polars():
        return _from_enum(series.to_native())
    categorical = dtype in (narwhals.Categorical, narwhals.Enum)
    if (
        (categorical or dtype == narwhals.String)
        and len(series) > _FEW_POLARS_ROWS
        and series.implementation.is_polars()
    ):
        native = series.to_native()  # narwhals has no factorise, and its `replace_strict` is four times as slow
        distinct = native.unique().drop_nulls().cast(str)
        index = native.cast(sys.modules["polars"].Enum(distinct)).to_physical().cast(int).fill_null(-1)
        return Cells(distinct.to_numpy(), index.to_numpy(), categorical)
    return replace(_from_objects(np.fromiter(series.to_list(), object), what), categorical=categorical)


def _from_enum(series: Any) -> Cells:
    """polars sorts an Enum in the order of its categories, and hands it to pandas and Arrow as ordered."""
    categories = series.dtype.categories
    codes = series.to_physical().to_numpy()  # floats with NaN, if there are nulls
    used, index = _drop_unused(np.nan_to_num(codes, nan=-1), len(categories))
    if len(used) <= FEW_ROWS:
        values = np.array([categories[i] for i in used.tolist()], object)
    else:
        values = categories.gather(used).to_numpy()
    return Cells(values, index, True, used, categories)


def _from_objects(objects: np.ndarray, what: str) -> Cells:
    if len(objects) <= FEW_ROWS or "pandas" not in sys.modules:  # ordinary cells are not worth importing it for
        items = objects.tolist()
        types = set(map(type, items))
        if types <= {str}:
            return Cells(objects)
        if types <= {str, bool, int, float, type(None)}:
            null = np.array([item is None or item != item for item in items])
            return _with_nulls(Cells(_narrow(objects[~null], what)), null)
    import pandas

    try:
        index, distinct = pandas.factorize(objects)
    except TypeError:  # a list or a dict has no hash: the next step names it
        index, distinct = np.arange(len(objects)), objects
    return Cells(_narrow(distinct, what), index)


def _with_nulls(present: Cells, null: np.ndarray) -> Cells:
    """Put back the null rows that were taken out of a column."""
    if not null.any():
        return present
    index = np.full(len(null), -1)
    index[~null] = np.arange(len(present.values)) if present.index is None else present.index
    return Cells(present.values, index)


def _drop_unused(index: np.ndarray, n_values: int) -> tuple[np.ndarray, np.ndarray]:
    """Which values `index` uses, and an index into just those."""
    index = index.astype(np.intp, copy=False)
    places = np.full(n_values + 1, -1, np.int32)
    places[index] = 0
    used = (places[:-1] == 0).nonzero()[0]
    if len(used) == n_values:
        return used, index
    places[used], places[-1] = np.arange(len(used)), -1
    return used, places[index]


def _narrow(values: np.ndarray, what: str) -> np.ndarray:
    """Give objects, none of them null, the one dtype that holds them all. Text is the last resort."""
    if values.dtype != object:
        return _from_numpy(values, what).values
    items = values.tolist()
    types = set(map(type, items))
    if types <= {str}:
        return values
    if not types <= {bool, int, float}:
        items = [_plain(item, what) for item in items]
        types = set(map(type, items))
    if str in types and types & {int, float} and (numbers := parse_numbers(items)) is not None:
        items, types = numbers, set(map(type, numbers))
    if types in ({bool}, {float}, {np.datetime64}, {np.timedelta64}):
        return np.array(items)
    if types <= {bool, int, float}:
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
            whole = not isinstance(value, float) and math.isfinite(value) and value == math.floor(value)
            return math.floor(value) if whole else float(value)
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
