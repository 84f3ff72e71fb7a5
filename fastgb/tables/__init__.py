"""The only code that reads users' data. Past this layer, nothing asks what type something is.

A table goes this way, and `Schema` (`schema.py`) leads it, at fit and again at each prediction:

    any library's table  ->  Source      ->  Cells a column  ->  floats or codes  ->  Table
                             sources.py      readers/            column.py            table.py

`row_arguments.py` reads labels, weights and the like. `batch.py`, `summary.py` and `parquet.py` serve tables that come
in batches, and `one_row.py` is a short cut for serving.
"""

from fastgb.tables.alignment import refuse_misaligned
from fastgb.tables.batch import checksum, checksum_of, read_batch
from fastgb.tables.categorical_mask import unmasked, unmasked_for
from fastgb.tables.column import Column
from fastgb.tables.parquet import parquet_batches
from fastgb.tables.readers.from_objects import join_values
from fastgb.tables.row_arguments import is_categorical, read_keys, read_labels, read_numbers, read_offset, read_times
from fastgb.tables.schema import Schema
from fastgb.tables.serialisation import plain_name, values_from_parts, values_to_parts
from fastgb.tables.sources import Source, as_frame_if_dict, count_rows
from fastgb.tables.summary import Summary
from fastgb.tables.table import Columns, Matrix, Sparse, Streamed, Table

__all__ = [
    "Column",
    "Columns",
    "Matrix",
    "Schema",
    "Source",
    "Sparse",
    "Streamed",
    "Summary",
    "Table",
    "as_frame_if_dict",
    "checksum",
    "checksum_of",
    "count_rows",
    "is_categorical",
    "join_values",
    "parquet_batches",
    "plain_name",
    "read_batch",
    "read_keys",
    "read_labels",
    "read_numbers",
    "read_offset",
    "read_times",
    "refuse_misaligned",
    "unmasked",
    "unmasked_for",
    "values_from_parts",
    "values_to_parts",
]
