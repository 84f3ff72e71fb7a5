"""Parquet files as batches of labelled rows."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from fastgb.tables.partition_keys import LEVELS, infer_types, keys_in_path
from fastgb.tables.text import show

CELLS_A_BATCH = 2**23
BUFFER_BYTES = 2**16  # for each column


class File(NamedTuple):
    filesystem: Any
    path: str
    keys: dict[str, str | None]  # the columns that its folders stand for, each with the text of its one value


def parquet_batches(paths: Any, beside: list[str], columns: Sequence[str] | None) -> Callable[[], Iterator[Any]]:
    """A function that yields batches of `columns`, each followed by the columns `beside` it."""
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
        if both := [name for name in columns if name in beside]:
            raise ValueError(f"columns lists {show(both)}, the label or the weight. Leave it out.")
    files, key_types = _list_files(paths)
    return partial(_read_files, files, key_types, beside, columns)


def _absolute(path: str | os.PathLike[str]) -> str:
    """The files are read again later, perhaps from another working directory."""
    text = os.path.expanduser(path)
    return text if re.match(r"\w\w+:/", text) else os.path.abspath(text)


def _list_files(paths: Any) -> tuple[list[File], dict[str, Any]]:
    """The files, and the Arrow type of each key. It is the same for all files, whichever path led to them."""
    try:
        from pyarrow import dataset, fs
    except ImportError as error:
        raise ImportError("Reading Parquet needs pyarrow. Install it, or fastgb's `parquet` extra.") from error

    files = []
    stored_types: dict[str, Any] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        filesystem, root = fs.FileSystem.from_uri(_absolute(path))
        found = dataset.dataset(root, filesystem=filesystem)
        stored_types |= {field.name: field.type for field in found.schema}
        keys_by_file = {file: keys_in_path(file, root) for file in sorted(found.files)}
        nulls = {name: None for keys in keys_by_file.values() for name in keys}  # for a file in fewer folders
        files += [File(filesystem, file, nulls | keys) for file, keys in keys_by_file.items()]
    if not files:
        raise ValueError(f"There are no Parquet files in {paths!r}.")
    # A type that some files store is known, and any other has to be told from the text.
    return files, infer_types([file.keys for file in files]) | stored_types


def _read_files(
    files: list[File], key_types: dict[str, Any], beside: list[str], columns: list[str] | None
) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    for filesystem, path, keys in files:
        # With pre_buffer Arrow holds the whole file, and without a buffer_size a whole row group.
        with parquet.ParquetFile(path, filesystem=filesystem, pre_buffer=False, buffer_size=BUFFER_BYTES) as file:
            schema = file.schema_arrow
            constants = {name: text for name, text in keys.items() if name not in schema.names}
            present = [*schema.names, *constants]
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            chosen = [name for name in present if name not in beside + index] if columns is None else columns
            if missing := [name for name in chosen + beside if name not in present]:
                raise ValueError(f"{path} has no column {show(missing)}. Its columns are {show(present)}.")
            stored = [name for name in dict.fromkeys(chosen + beside) if name not in constants]
            for batch in file.iter_batches(CELLS_A_BATCH // len(chosen + beside) + 1, columns=stored):
                for name, text in constants.items():
                    value = pyarrow.array([text], pyarrow.string())
                    value = (value.dictionary_encode() if key_types[name] is LEVELS else value.cast(key_types[name]))[0]
                    batch = batch.append_column(name, pyarrow.repeat(value, len(batch)))
                yield batch.select(chosen), *map(batch.column, beside)
