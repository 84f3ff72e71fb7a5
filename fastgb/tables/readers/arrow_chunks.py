"""Arrow's dictionary columns, whose chunks may each have a dictionary and an order of their own."""

from typing import Any

import numpy as np


def join_chunks(column: Any, arrow: Any) -> tuple[Any, bool]:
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
        has_one_order &= _rise_below(places, n_longest)
        indices.append(places.take(chunk.indices))
        first += len(places)
    index = arrow.concat_arrays(indices)
    return arrow.DictionaryArray.from_arrays(index, coded.dictionary, ordered=column.type.ordered), has_one_order


def _rise_below(places: Any, limit: int) -> bool:
    """Whether a chunk's levels keep the joint order, and are all among the first `limit`."""
    distinct = places.drop_null().unique().to_numpy()
    return bool((np.diff(distinct, append=limit) > 0).all())
