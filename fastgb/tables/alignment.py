"""Rows are paired by position, so pandas indexes that say otherwise are an error."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def refuse_misaligned(**arguments: Any) -> None:
    """Raise a ValueError if two arguments' indexes hold the same labels in different orders.

    Indexes with different labels, as after one was reset, say nothing of which rows belong together.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    seen: dict[str, Any] = {}
    for name, index in _indexes(arguments, pandas):
        if any(index.equals(other) for other in seen.values()):
            continue
        for other_name, other in seen.items():
            if _is_reordering(index, other):
                raise ValueError(
                    f"The index of {name} holds the same labels as that of {other_name} in another order, but rows "
                    f"are paired by position. Put {name} in the order of {other_name}, as with .reindex(), or pass "
                    "its .to_numpy() if the positions are right."
                )
        seen[name] = index


def _indexes(arguments: dict[str, Any], pandas: Any) -> Iterator[tuple[str, Any]]:
    """Each pandas index, with the name of what has it. Each column of a dict may have its own."""
    indexed = (pandas.Series, pandas.DataFrame)
    for name, value in arguments.items():
        if isinstance(value, indexed):
            yield name, value.index
        elif isinstance(value, Mapping) and not hasattr(value, "tocsr"):  # SciPy's DOK matrix is a dict too
            for key, column in value.items():
                if isinstance(column, indexed):
                    yield f"{name}[{key!r}]", column.index


def _is_reordering(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or not len(index):
        return False
    # Numbering the labels of both at once copes with repeats, nulls and labels that cannot be sorted.
    numbers, _ = index.append(other).factorize()
    ours, theirs = np.split(numbers, 2)
    return not np.array_equal(ours, theirs) and np.array_equal(np.sort(ours), np.sort(theirs))
