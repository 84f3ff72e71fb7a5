"""An ONNX graph's inputs, and the nodes that turn them into the features that the trees test."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgb.formats.onnx_graph import ML, Graph
from fastgb.model.derived import Feature
from fastgb.model.forest import Array
from fastgb.model.model import Model
from fastgb.tables import Column, Schema
from fastgb.tables.column import NULL, UNSEEN

NULL_TEXT = "__null__"
LARGEST_EXACT = 2**53  # of the whole numbers in a float64
_PAIR_OPERATORS = {"sum": "Add", "product": "Mul", "ratio": "Div"}


def _is_text(column: Column) -> bool:
    """Integer levels that a float64 would round are fed as their digits."""
    levels = column.levels
    if levels is None:
        return False
    return levels.dtype == object or (levels.dtype.kind in "iu" and (np.abs(levels * 1.0) >= LARGEST_EXACT).any())


def _input_names(graph: Graph, schema: Schema) -> list[str]:
    """A column keeps its name wherever ONNX allows it, so those that must change theirs choose last."""
    wanted = [
        str(name).encode(errors="replace").decode().replace("\0", "?") or f"column_{j}"
        for j, name in enumerate(schema.names)
    ]
    order = sorted(range(len(wanted)), key=lambda j: wanted[j] != schema.names[j])
    claimed = {j: graph.claim(wanted[j]) for j in order}
    return [claimed[j] for j in range(len(wanted))]


class Features:
    """Declares the inputs. Every tensor here has a row for each row of the table."""

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph, self._schema, self._derived = graph, model.schema, model.derived
        self._levels: dict[int, str] = {}
        self._columns: dict[int, str] = {}
        self._matrix = None
        if model.schema.has_names or any(_is_text(model.schema.column(j)) for j in model.schema.categorical):
            for j, name in enumerate(_input_names(graph, model.schema)):
                self._columns[j] = graph.input(name, object if _is_text(model.schema.column(j)) else np.float64)
        else:
            self._matrix = graph.input(graph.claim("X"), np.float64, model.schema.n_columns)

    def side_by_side(self, used: list[int]) -> tuple[str, list[int]]:
        """A matrix that holds these features, and the feature in each of its columns. It has at least one."""
        graph, n_columns = self._graph, self._schema.n_columns
        if self._matrix:
            parts, order = [self._matrix], list(range(n_columns))
        else:
            order = [feature for feature in used if feature < n_columns]
            parts = [self._column(j) for j in order]
        by_source: dict[int, dict[int, Array]] = {}
        for feature in (each for each in used if each >= n_columns):
            derived = self._derived.features[feature - n_columns]
            if derived.is_pair:
                parts.append(self._pair(derived))
                order.append(feature)
            else:
                by_source.setdefault(derived.source, {})[feature] = derived.values
        for source, values in by_source.items():
            table = graph.constant(np.column_stack(list(values.values())))
            parts.append(graph.apply("GatherND", table, self._level(source)))  # an unseen level, -1, takes the last row
            order += values
        if not parts:  # a constant model still needs the number of rows
            rows = graph.apply("Shape", self._column(0))
            return graph.apply("ConstantOfShape", rows, value=np.zeros(1)), [0]
        return graph.apply("Concat", *parts, axis=1) if len(parts) > 1 else parts[0], order

    def _column(self, j: int) -> str:
        if self._matrix and j not in self._columns:
            self._columns[j] = self._graph.apply("Gather", self._matrix, self._graph.constant([j]), axis=1)
        return self._columns[j]

    def _pair(self, pair: Feature) -> str:
        """The steps of `Feature.column`, which give the same bits."""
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

    def _column_level(self, j: int) -> str:
        column = self._schema.column(j)
        keys, codes = list(column.code_of_level), [NULL, *column.code_of_level.values()]
        if not _is_text(column):
            return self._look_up(self._column(j), codes, keys_tensor=np.array([np.nan, *keys]))
        if NULL_TEXT in keys:
            raise ValueError(
                f"Column {column.name!r} has the level {NULL_TEXT!r}, which stands for null in an ONNX graph. "
                "Rename that level or make it null, and fit again."
            )
        texts = [str(key).encode(errors="surrogatepass") for key in [NULL_TEXT, *keys]]
        return self._look_up(self._column(j), codes, keys_strings=texts)

    def _combination_level(self, source: int) -> str:
        """If either part is unseen, a half of the key is negative, as in no known key."""
        graph, combination = self._graph, self._derived.combinations[source - self._schema.n_columns]
        high = graph.apply("Mul", self._level(combination.first), graph.constant(np.int64(1 << 32)))
        key = graph.apply("Add", high, self._level(combination.second))
        return self._look_up(key, range(len(combination.keys)), keys_int64s=combination.keys.astype(np.int64))

    def _look_up(self, tensor: str, levels: Sequence[int], **keys: Any) -> str:
        values = np.array(levels, np.int64)
        return self._graph.apply("LabelEncoder", tensor, domain=ML, values_int64s=values, default_int64=UNSEEN, **keys)
