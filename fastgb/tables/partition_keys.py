"""The columns that the names of folders stand for, as in `sales/year=2024/part.parquet`.

Arrow's own reading of them makes a number of `01234`, and fails if the files hold the column too.
"""

import re
from collections import defaultdict
from pathlib import PurePosixPath
from urllib.parse import unquote

LEVELS = "dictionary"  # in place of a type, for text that must not be read as numbers
_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(0|[1-9][0-9]{0,17})"  # within an int64, and without the leading zeros of a code
_PATTERN_OF_TYPE = {
    "int64": _WHOLE,
    "float64": _WHOLE + r"(\.[0-9]+)?([eE][+-]?[0-9]+)?|nan|NaN|-?inf|-?Infinity",
    "bool": r"true|false|True|False",
}


def keys_in_path(file: str, root: str) -> dict[str, str | None]:
    """The text of each key in the folders between `root` and `file`, or None for a null."""
    keys = {}
    for folder in PurePosixPath(file).relative_to(root).parent.parts:
        if "=" in folder:
            name, text = map(unquote, folder.split("=", 1))
            keys[name] = None if text == _NULL else text
    return keys


def infer_types(keys_of_files: list[dict[str, str | None]]) -> dict[str, str]:
    """For each key, the name of an Arrow type that holds its values in all the files, or `LEVELS`."""
    texts_by_name = defaultdict(set)
    for keys in keys_of_files:
        for name, text in keys.items():
            texts_by_name[name].add(text)
    return {name: _infer_type(texts) for name, texts in texts_by_name.items()}


def _infer_type(texts: set[str | None]) -> str:
    present = [text for text in texts if text is not None]
    for type_name, pattern in _PATTERN_OF_TYPE.items():
        if all(re.fullmatch(pattern, text) for text in present):
            is_lossy = type_name == "float64" and len(set(map(float, present))) < len(present)
            return LEVELS if is_lossy else type_name  # versions such as 1.1 and 1.10
    return "string"  # dates too, which the schema finds in text
