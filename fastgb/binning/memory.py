"""Arrays as long as a table: in memory, or with `cache_dir` in mapped files, which the system can page out."""

import math
import mmap
import os
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from fastgb.runtime.structs import Array, aligned
from fastgb.tables import Streamed, Table

type Folder = str | os.PathLike[str] | None  # None for memory
_BYTES_A_WRITE = 2**20


def folder_of(table: Table) -> Folder:
    """Where the arrays that are made of a table's rows belong."""
    return table.folder if isinstance(table, Streamed) else None


def zeros(shape: tuple[int, ...], dtype: DTypeLike, folder: Folder) -> Array:
    """Zeros that start on a cache line, in a file if there is a folder.

    The file has no name, so the system removes it with the last view of the array, however the process ends.
    """
    if np.dtype(dtype).hasobject:  # references cannot lie in a file
        return np.zeros(shape, dtype)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if folder is None or not size:
        return aligned(shape, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        for first in range(0, size, _BYTES_A_WRITE):  # a full disk raises here, but would crash a write to the map
            file.write(bytes(min(_BYTES_A_WRITE, size - first)))
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


def moved(array: Array, folder: Folder) -> Array:
    """A copy in the folder, or the array itself if there is none."""
    if folder is None:
        return array
    out = zeros(array.shape, array.dtype, folder)
    out[...] = array
    return out
