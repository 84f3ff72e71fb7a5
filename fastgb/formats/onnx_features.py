"""An ONNX graph's inputs, and the nodes that derive features from them, with the same bits as `model/derived.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgb.formats.onnx_graph import ML, Graph, Integers
from fastgb.model.derived import Feature
from fastgb.model.forest import Array
from fastgb.model.model import Model
from fastgb.tables import Column, Schema
from fastgb.tables.levels import NULL, UNSEEN

NULL_TEXT = "__null__"
LARGEST_EXACT = 2**53  # of the whole numbers in a float64
_PAIR_OPERATORS = {"sum": "Add", "product": "Mul", "ratio": "Div"}


def _is_text(column: Column) -> bool:
    """Integer levels that a float64 would round are fed as their digits."""
    levels = column.levels
    if levels is not None and levels.dtype.kind in "iu":
        return bool((np.abs(levels.astype(np.float64)) >= LARGEST_EXACT).any())
    return levels is not None and levels.dtype == object


def _input_names(graph: Graph, schema: Schema) -> list[str]:
    """ONNX wants UTF-8 that is not empty and has no null character. Columns that must change their name choose last."""
    names = [str(name).encode(errors="replace").decode().replace("\0", "?") for name in schema.names]
    names = [name or f"column_{position}" for position, name in enumerate(names)]
    unchanged_first = sorted(range(len(names)), key=lambda position: names[position] != schema.names[position])
    for position in unchanged_first:
        names[position] = graph.claim(names[position])
    return names


class Features:
    """Declares an input for each column if they have names or text, or else one matrix.

    Methods return tensors' names. Every tensor here has a row for each row of the table.
    """

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph = graph
        self._schema = schema = model.schema
        self._derived = model.derived
        self._levels: dict[int, str] = {}  # by source
        self._columns: dict[int, str] = {}  # by position
        self._matrix = None
        if schema.has_names or any(_is_text(schema.column(position)) for position in schema.categorical):
            for position, name in enumerate(_input_names(graph, schema)):
                dtype = object if _is_text(schema.column(position)) else np.float64
                self._columns[position] = graph.input(name, dtype)
        else:
            self._matrix = graph.input(graph.claim("X"), np.float64, schema.n_columns)

    def side_by_side(self, used: list[int]) -> tuple[str, list[int]]:
        """A matrix that holds these features, and the feature in each of its columns. It has at least one."""
        graph = self._graph
        if self._matrix:
            order = list(range(self._schema.n_columns))
            parts = [self._matrix]
        else:
            order = [feature for feature in used if feature < self._schema.n_columns]
            parts = [self._column(position) for position in order]

        by_source: dict[int, dict[int, Array]] = {}  # the features of one source share a look-up
        for feature in used:
            derived = self._derived.numbered(feature)
            if derived is None:
                continue
            if derived.is_pair:
                parts.append(self._pair(derived))
                order.append(feature)
            else:
                by_source.setdefault(derived.source, {})[feature] = derived.values
        for source, values_by_feature in by_source.items():
            table = graph.constant(np.column_stack(list(values_by_feature.values())))
            parts.append(graph.apply("GatherND", table, self._level(source)))  # an unseen level, -1, takes the last row
            order.extend(values_by_feature.keys())

        if not parts:  # a constant model still needs the number of rows
            shape = graph.apply("Shape", self._column(0))
            return graph.apply("ConstantOfShape", shape, value=np.zeros(1)), [0]
        return (parts[0] if len(parts) == 1 else graph.apply("Concat", *parts, axis=1)), order

    def _column(self, position: int) -> str:
        if self._matrix and position not in self._columns:
            index = self._graph.constant([position])
            self._columns[position] = self._graph.apply("Gather", self._matrix, index, axis=1)
        return self._columns[position]

    def _pair(self, pair: Feature) -> str:
        """The same operations as in `Feature.column`."""
        graph = self._graph
        second = graph.apply("Mul", self._column(pair.detail), graph.constant(pair.values))
        if pair.kind == "ratio":
            is_zero = graph.apply("Equal", second, graph.constant(0.0))
            second = graph.apply("Where", is_zero, graph.constant(np.nan), second)
        return graph.apply(_PAIR_OPERATORS[pair.kind], self._column(pair.source), second)

    def _level(self, source: int) -> str:
        if source not in self._levels:
            is_column = source < self._schema.n_columns
            self._levels[source] = self._column_level(source) if is_column else self._combination_level(source)
        return self._levels[source]

    def _column_level(self, position: int) -> str:
        column = self._schema.column(position)
        keys = list(column.code_of_level)
        codes = [NULL, *column.code_of_level.values()]
        if not _is_text(column):
            return self._look_up(self._column(position), codes, keys_tensor=np.array([np.nan, *keys]))
        if NULL_TEXT in keys:
            raise ValueError(
                f"Column {column.name!r} has the level {NULL_TEXT!r}, which stands for null in an ONNX graph. "
                "Rename that level or make it null, and fit again."
            )
        texts = [str(key).encode(errors="surrogatepass") for key in [NULL_TEXT, *keys]]
        return self._look_up(self._column(position), codes, keys_strings=texts)

    def _combination_level(self, source: int) -> str:
        """If either part is unseen, a half of the key is negative, as in no known key."""
        graph = self._graph
        combination = self._derived.combinations[source - self._schema.n_columns]
        high = graph.apply("Mul", self._level(combination.first), graph.constant(np.int64(1 << 32)))
        key = graph.apply("Add", high, self._level(combination.second))
        return self._look_up(key, range(len(combination.keys)), keys_int64s=Integers(combination.keys))

    def _look_up(self, tensor: str, levels: Sequence[int], **keys: Any) -> str:
        """The level of each of the tensor's cells. `keys` is one attribute, whose name says the cells' type."""
        values = Integers(levels)
        return self._graph.apply("LabelEncoder", tensor, domain=ML, values_int64s=values, default_int64=UNSEEN, **keys)
