"""The only code that reads users' data. Past this layer, nothing asks what type something is."""

from fastgb.tables.column import Column
from fastgb.tables.schema import Schema
from fastgb.tables.sources import count_rows
from fastgb.tables.storage import plain_name, values_from_parts, values_to_parts
from fastgb.tables.table import Columns, Matrix, Sparse, Table
from fastgb.tables.vectors import is_categorical, read_keys, read_labels, read_numbers

__all__ = [
    "Column",
    "Columns",
    "Matrix",
    "Schema",
    "Sparse",
    "Table",
    "count_rows",
    "is_categorical",
    "plain_name",
    "read_keys",
    "read_labels",
    "read_numbers",
    "values_from_parts",
    "values_to_parts",
]
