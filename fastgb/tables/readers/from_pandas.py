"""A pandas array as `Cells`. It does not go through narwhals, which costs 40 microseconds a column and more."""

from typing import Any

import numpy as np

from fastgb.tables.cells import FEW_ROWS, Cells, drop_unused, with_nulls
from fastgb.tables.readers.from_numpy import read_category_values, read_numpy, read_objects


def read_pandas(array: Any, what: str, pandas: Any) -> Cells:
    """An extension array, such as `Series.array`, of any dtype but `ArrowDtype`."""
    dtype = array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = dtype.categories.array
        used, index = drop_unused(array.codes, len(categories))
        if len(used) <= FEW_ROWS and isinstance(categories.dtype, pandas.StringDtype):
            values = np.array([categories[i] for i in used.tolist()], object)
        else:
            values = read_category_values(np.asarray(categories.take(used)), what)
        if dtype.ordered:
            return Cells(values, index, categorical=True, places=used, declared=categories)
        return Cells(values, index, categorical=True)
    if isinstance(dtype, pandas.StringDtype):
        if len(array) <= FEW_ROWS:
            return read_objects(np.array([array[i] for i in range(len(array))], object), what)
        index, distinct = array.factorize()
        return Cells(np.asarray(distinct, object), index)
    if dtype.kind in "mM":
        return Cells(np.asarray(array, getattr(dtype, "base", None)))  # the base of a zoned dtype is naive UTC
    if dtype.kind in "biuf" and dtype.na_value is pandas.NA:
        null = array.isna()
        return with_nulls(Cells(array[~null].to_numpy(dtype.numpy_dtype)), null)
    return read_numpy(np.asarray(array), what)
