"""The only code that reads users' data. Past this layer, nothing asks what type something is.

`Schema` leads a table this way, at fit and again at each prediction:

    any library's table  ->  Source      ->  Cells a column  ->  floats or codes  ->  Table
                             sources.py      readers/            column.py            table.py
"""

# ruff: noqa: F401
from fastgb.tables.batch import checksum, checksum_of, read_batch
from fastgb.tables.column import Column
from fastgb.tables.parquet import parquet_batches
from fastgb.tables.readers.from_numpy import join_values
from fastgb.tables.row_arguments import is_categorical, read_keys, read_labels, read_numbers, read_offset, read_times
from fastgb.tables.schema import Schema, unmasked, unmasked_for
from fastgb.tables.serialisation import plain_name, values_from_parts, values_to_parts
from fastgb.tables.sources import Source, as_frame_if_dict, count_rows, refuse_misaligned
from fastgb.tables.summary import Summary
from fastgb.tables.table import Columns, Matrix, Sparse, Streamed, Table
