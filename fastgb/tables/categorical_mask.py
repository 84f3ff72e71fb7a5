"""`categorical_features` as a mask, with True or False for each column.

A mask is turned into names at the first sight of the table, since later tables may have another order of columns.
"""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

from fastgb.tables.serialisation import plain_name
from fastgb.tables.sources import open_table


def _is_mask(listed: list[Any] | None) -> bool:
    return {type(value) for value in listed or ()} == {bool}


def unmasked(listed: list[Any] | None, names: Sequence[Hashable]) -> list[Any] | None:
    """The names that a mask marks. Any other value of the parameter comes back as it is."""
    if listed is None or not _is_mask(listed):
        return listed
    if len(listed) != len(names):
        raise ValueError(
            f"categorical_features is a mask of {len(listed)} value(s), but X has {len(names)} column(s). "
            "Give True or False for each column, or list names or positions."
        )
    return list(compress(names, listed))


def unmasked_for(listed: list[Any] | None, X: Any) -> list[Any] | None:
    """The same for the columns of a table, whose positions stand in for names if it has none."""
    if not _is_mask(listed):
        return listed
    source = open_table(X)
    names = range(source.shape[1]) if source.names is None else list(map(plain_name, source.names))
    return unmasked(listed, names)
