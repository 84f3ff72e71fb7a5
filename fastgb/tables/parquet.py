"""Parquet files as a stream of batches of labelled rows, for `Dataset.from_parquet`.

Folders may stand for columns, their *keys*, as in `sales/year=2024/part.parquet`. Arrow's own reading of those makes a
number of `01234`, and fails if the files hold the column too.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from fastgb.tables.text import show

CELLS_A_BATCH = 2**23  # trades memory against the fixed cost of each batch
BUFFER_BYTES = 2**16  # for each column; trades memory against the number of reads


LEVELS = "dictionary"  # in place of a type, for text that must not be read as numbers
_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(0|[1-9][0-9]{0,17})"  # within an int64, and without the leading zeros of a code
_PATTERN_OF_TYPE = {
    "int64": _WHOLE,
    "float64": _WHOLE + r"(\.[0-9]+)?([eE][+-]?[0-9]+)?|nan|NaN|-?inf|-?Infinity",
    "bool": r"true|false|True|False",
}


def _keys_in_path(file: str, root: str) -> dict[str, str | None]:
    """The text of each key in the folders between `root` and `file`, or None for a null."""
    keys = {}
    for folder in PurePosixPath(file).relative_to(root).parent.parts:
        if "=" in folder:
            name, text = map(unquote, folder.split("=", 1))
            keys[name] = None if text == _NULL else text
    return keys


def _infer_type(texts: set[str | None]) -> str:
    """The name of an Arrow type that holds a key's values in all the files, or `LEVELS`."""
    present = [text for text in texts if text is not None]
    for type_name, pattern in _PATTERN_OF_TYPE.items():
        if all(re.fullmatch(pattern, text) for text in present):
            is_lossy = type_name == "float64" and len(set(map(float, present))) < len(present)
            return LEVELS if is_lossy else type_name  # versions such as 1.1 and 1.10
    return "string"  # dates too, which the schema finds in text


class File(NamedTuple):
    filesystem: Any
    path: str
    keys: dict[str, str | None]  # the columns that its folders stand for, each with the text of its one value


def parquet_batches(paths: Any, beside: list[str], columns: Sequence[str] | None) -> Callable[[], Iterator[Any]]:
    """A function that begins a pass over the files. `beside` names the label and perhaps the weight.

    Each batch is a tuple: an Arrow record batch of `columns` (by default all the others), then each column `beside` it.
    """
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
        both = [name for name in columns if name in beside]
        if both:
            raise ValueError(f"columns lists {show(both)}, the label or the weight. Leave it out.")
    files, key_types = _list_files(paths)
    return partial(_read_files, files, key_types, beside, columns)


def _absolute(path: str | os.PathLike[str]) -> str:
    """The files are read again later, perhaps from another working directory."""
    text = os.path.expanduser(path)
    return text if re.match(r"\w\w+:/", text) else os.path.abspath(text)  # a URI; one letter would be a Windows drive


def _list_files(paths: Any) -> tuple[list[File], dict[str, Any]]:
    """The files, and the Arrow type of each key. It is the same for all files, whichever path led to them."""
    try:
        from pyarrow import dataset, fs
    except ImportError as error:
        raise ImportError("Reading Parquet needs pyarrow. Install it, or fastgb's `parquet` extra.") from error

    files = []
    stored_types: dict[str, Any] = {}
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    for path in listed:
        filesystem, root = fs.FileSystem.from_uri(_absolute(path))
        found = dataset.dataset(root, filesystem=filesystem)
        stored_types |= {field.name: field.type for field in found.schema}
        keys_by_file = {file: _keys_in_path(file, root) for file in sorted(found.files)}
        nulls = {name: None for keys in keys_by_file.values() for name in keys}  # for a file in fewer folders
        files += [File(filesystem, file, nulls | keys) for file, keys in keys_by_file.items()]
    if not files:
        raise ValueError(f"There are no Parquet files in {paths!r}.")
    names = {name for file in files for name in file.keys}
    inferred = {name: _infer_type({file.keys.get(name) for file in files}) for name in names}
    return files, inferred | stored_types  # a type that some files store need not be told from the text


def _read_files(
    files: list[File], key_types: dict[str, Any], beside: list[str], columns: list[str] | None
) -> Iterator[Any]:
    from pyarrow import parquet

    for filesystem, path, keys in files:
        # With pre_buffer Arrow holds the whole file, and without a buffer_size a whole row group.
        with parquet.ParquetFile(path, filesystem=filesystem, pre_buffer=False, buffer_size=BUFFER_BYTES) as file:
            schema = file.schema_arrow
            constants = {name: text for name, text in keys.items() if name not in schema.names}
            present = [*schema.names, *constants]
            pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])
            chosen = [name for name in present if name not in beside + pandas_index] if columns is None else columns
            needed = chosen + beside
            missing = [name for name in needed if name not in present]
            if missing:
                raise ValueError(f"{path} has no column {show(missing)}. Its columns are {show(present)}.")
            stored = [name for name in dict.fromkeys(needed) if name not in constants]
            for batch in file.iter_batches(CELLS_A_BATCH // len(needed) + 1, columns=stored):
                for name, text in constants.items():
                    batch = batch.append_column(name, _constant_column(text, key_types[name], len(batch)))
                yield batch.select(chosen), *map(batch.column, beside)


def _constant_column(text: str | None, key_type: Any, n_rows: int) -> Any:
    import pyarrow

    value = pyarrow.array([text], pyarrow.string())
    value = value.dictionary_encode() if key_type is LEVELS else value.cast(key_type)
    return pyarrow.repeat(value[0], n_rows)
