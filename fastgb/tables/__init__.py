"""The only code that reads users' data. Past this layer, nothing asks what type something is."""

from fastgb.tables.alignment import refuse_misaligned
from fastgb.tables.batch import Summary, checksum, checksum_of, read_batch
from fastgb.tables.cells import join_values
from fastgb.tables.column import Column
from fastgb.tables.mapping import as_frame_if_dict
from fastgb.tables.mask import unmasked, unmasked_for
from fastgb.tables.parquet import parquet_batches
from fastgb.tables.row_arguments import is_categorical, read_keys, read_labels, read_numbers, read_offset, read_times
from fastgb.tables.schema import Schema
from fastgb.tables.serialisation import plain_name, values_from_parts, values_to_parts
from fastgb.tables.sources import Source, count_rows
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
