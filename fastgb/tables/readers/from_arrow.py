"""An Arrow array as `Cells`. Not through narwhals, which can neither factorise nor read a dictionary of non-text."""

import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.tables.cells import FEW_ROWS, Cells, drop_unused, with_nulls
from fastgb.tables.readers.from_numpy import read_category_values, read_numpy, read_objects


def read_arrow(array: Any, what: str, rows: np.ndarray | None, arrow: Any) -> Cells:
    """The `rows` of an array or a chunked array, or all of them. `arrow` is the module."""
    if getattr(array.type, "extension_name", None) == "arrow.uuid":
        return _read_uuids(array if rows is None else array.take(rows), arrow)
    categorical = arrow.types.is_dictionary(array.type)

    # Most of Arrow's functions refuse views.
    if categorical and array.type.value_type == arrow.string_view():
        array = array.cast(arrow.dictionary(arrow.int32(), arrow.large_string(), array.type.ordered))
    elif array.type == arrow.string_view():
        array = array.cast(arrow.large_string())
    elif array.type == arrow.binary_view():
        array = array.cast(arrow.large_binary())

    has_one_order = True
    if categorical and isinstance(array, arrow.ChunkedArray) and len(array):
        array, has_one_order = _join_chunks(array, arrow)
    if rows is not None:
        array = array.take(rows)

    is_text = array.type in (arrow.string(), arrow.large_string())
    if len(array) == 0 or (is_text and len(array) <= FEW_ROWS):
        return replace(read_objects(np.array(array.to_pylist(), object), what), categorical=categorical)
    if categorical or is_text:
        return _read_dictionary(_as_dictionary(array, arrow), what, categorical, has_one_order, arrow)
    if array.null_count and not arrow.types.is_floating(array.type):  # or integers would be rounded to floats
        null = array.is_null().to_numpy(zero_copy_only=False)
        return with_nulls(read_arrow(array.drop_null(), what, None, arrow), null)
    return read_numpy(array.to_numpy(zero_copy_only=False), what)


def _as_dictionary(array: Any, arrow: Any) -> Any:
    coded = array.dictionary_encode()
    return coded.combine_chunks() if isinstance(coded, arrow.ChunkedArray) else coded


def _read_dictionary(coded: Any, what: str, categorical: bool, has_one_order: bool, arrow: Any) -> Cells:
    # A row is null if its index is, or if the entry that it points to is.
    is_null_entry = coded.dictionary.is_null().to_numpy(zero_copy_only=False)
    index = coded.indices.cast(arrow.int64()).fill_null(-1).to_numpy()
    index = np.where(np.append(is_null_entry, True)[index], -1, index)
    used, index = drop_unused(index, len(is_null_entry))
    values = read_category_values(coded.dictionary.take(used).to_numpy(zero_copy_only=False), what)
    if coded.type.ordered:
        return Cells(values, index, categorical=True, places=used, declared=coded.dictionary if has_one_order else None)
    return Cells(values, index, categorical)


def _read_uuids(array: Any, arrow: Any) -> Cells:
    """As text, which is what Python's own UUIDs become."""
    coded = _as_dictionary(array.cast(arrow.binary(16)), arrow)
    texts = [str(uuid.UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
    return Cells(np.array(texts, object), coded.indices.fill_null(-1).to_numpy())


def _join_chunks(column: Any, arrow: Any) -> tuple[Any, bool]:
    """A chunked dictionary column as one array, and whether one chunk lists all levels in an order that all keep.

    Arrow's `combine_chunks` fails if the levels outgrow the chunks' index type or hold a null, and it appends
    each chunk's new levels whatever their order.
    """
    chunks = column.chunks
    if all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:]):
        return arrow.concat_arrays(chunks), True
    longest = max((chunk.dictionary for chunk in chunks), key=len)
    dictionaries = [longest, *(chunk.dictionary for chunk in chunks)]  # the first to name a level sets its place
    entries = arrow.concat_arrays(dictionaries)
    if isinstance(entries, arrow.ExtensionArray):  # such as UUIDs, which Arrow cannot hash
        entries = entries.storage
    coded = entries.dictionary_encode()
    n_longest = len(coded.indices[: len(longest)].drop_null().unique())
    first = len(longest)  # where the next chunk's dictionary starts among the entries
    indices = []
    has_one_order = True
    for chunk in chunks:
        places = coded.indices.slice(first, len(chunk.dictionary))
        distinct = places.drop_null().unique().to_numpy()
        has_one_order &= bool((np.diff(distinct, append=n_longest) > 0).all())  # they rise, within the longest
        indices.append(places.take(chunk.indices))
        first += len(places)
    index = arrow.concat_arrays(indices)
    return arrow.DictionaryArray.from_arrays(index, coded.dictionary, ordered=column.type.ordered), has_one_order
