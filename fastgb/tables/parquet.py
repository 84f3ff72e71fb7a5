"""Parquet files as batches of labelled rows."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from fastgb.tables.text import show

CELLS_A_BATCH = 2**23


def parquet_batches(paths: Any, beside: list[str], columns: Sequence[str] | None) -> Callable[[], Iterator[Any]]:
    """A function that yields batches of `columns`, each followed by the columns `beside` it."""
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
        if both := [name for name in columns if name in beside]:
            raise ValueError(f"columns lists {show(both)}, the label or the weight. Leave it out.")
    return partial(_read_files, _list_files(paths), beside, columns)


def _list_files(paths: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each file, with the columns that the names of its folders stand for, as in `year=2024`."""
    try:
        from pyarrow import dataset
    except ImportError as error:
        raise ImportError("Reading Parquet needs pyarrow. Install it, or fastgb's `parquet` extra.") from error

    files = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        found = dataset.dataset(os.path.abspath(path), partitioning="hive" if os.path.isdir(path) else None)
        parts = {each.path: dataset.get_partition_keys(each.partition_expression) for each in found.get_fragments()}
        keys = list(dict.fromkeys(key for values in parts.values() for key in values))
        files += [(name, {key: parts[name].get(key) for key in keys}) for name in sorted(parts)]
    if not files:
        raise ValueError(f"There are no Parquet files in {paths!r}.")
    return files


def _read_files(files: list[tuple[str, dict[str, Any]]], beside: list[str], columns: list[str] | None) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    for path, constants in files:
        with parquet.ParquetFile(path) as file:
            schema = file.schema_arrow
            constants = {name: value for name, value in constants.items() if name not in schema.names}
            present, index = [*schema.names, *constants], (schema.pandas_metadata or {}).get("index_columns", [])
            chosen = [name for name in present if name not in beside + index] if columns is None else columns
            if missing := [name for name in chosen + beside if name not in present]:
                raise ValueError(f"{path} has no column {show(missing)}. Its columns are {show(present)}.")
            stored = [name for name in dict.fromkeys(chosen + beside) if name not in constants]
            for batch in file.iter_batches(CELLS_A_BATCH // len(chosen + beside) + 1, columns=stored):
                for name, value in constants.items():
                    batch = batch.append_column(name, pyarrow.repeat(value, len(batch)))
                yield batch.select(chosen), *map(batch.column, beside)
