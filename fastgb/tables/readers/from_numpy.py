"""A NumPy array as `Cells`. The other readers end here for plain numbers and times."""

import numpy as np

from fastgb.tables.cells import Cells, with_nulls
from fastgb.tables.readers.from_objects import narrow, read_objects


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
