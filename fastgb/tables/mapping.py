"""A dict of columns, for other libraries, which would take its length for its number of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgb.tables.sources import open_table


def as_frame_if_dict(X: Any) -> Any:
    """A pandas frame of a dict's columns, paired by position. Any other table comes back as it is."""
    if not isinstance(X, Mapping) or hasattr(X, "tocsr"):  # SciPy's DOK matrix is a dict too
        return X
    import pandas

    source = open_table(X)
    columns = {}
    for j, name in enumerate(X):
        column = source.column(j)
        columns[name] = column.array if isinstance(column, pandas.Series) else np.asarray(column)
    return pandas.DataFrame(columns, copy=False)
