"""Arrays with a value or more for each row, in memory or in a folder."""

import math
import mmap
import os
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from fastgb.runtime.structs import Array, aligned

type Folder = str | os.PathLike[str] | None
_BYTES_A_WRITE = 2**20


def zeros(shape: tuple[int, ...], dtype: DTypeLike, folder: Folder) -> Array:
    """The file has no name, so the system removes it with the last view of the array, however the process ends."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if folder is None or not size or np.dtype(dtype).hasobject:
        return np.zeros(shape, dtype) if np.dtype(dtype).hasobject else aligned(shape, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        for first in range(0, size, _BYTES_A_WRITE):  # a full disk raises here, but would crash a write to the map
            file.write(bytes(min(_BYTES_A_WRITE, size - first)))
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


def moved(array: Array, folder: Folder) -> Array:
    if folder is None:
        return array
    out = zeros(array.shape, array.dtype, folder)
    out[...] = array
    return out
