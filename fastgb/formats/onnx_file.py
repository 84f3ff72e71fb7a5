"""A model as an ONNX graph: raw columns, features, trees, offset, link. docs/onnx.md says how to feed it."""

import json
import os

import numpy as np

from fastgb.formats.files import write_whole
from fastgb.formats.onnx_features import NULL_TEXT, Features
from fastgb.formats.onnx_graph import Graph
from fastgb.formats.onnx_size import refuse_too_large
from fastgb.formats.onnx_trees import add_trees, least_bytes
from fastgb.losses.links import LINKS
from fastgb.model.model import Model


def _add_predictions(graph: Graph, model: Model) -> str:
    """Add everything from the inputs to the predictions, `(rows, classes or outputs)`."""
    features = Features(graph, model)
    offset = graph.input(graph.claim("offset"), np.float64) if model.has_offset else None
    matrix, order = features.side_by_side(model.forest.used_features())
    scores = add_trees(graph, model.forest, model.start, matrix, order)
    if offset is not None:
        scores = graph.apply("Add", scores, offset)
    width = len(model.start) if model.classes is None else len(model.classes)
    return LINKS[model.link].in_onnx(graph, scores, width)


def write_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the graph, or raise a ValueError and write nothing if it would be too large."""
    refuse_too_large(least_bytes(model.forest))  # before the trees' arrays, which take several times as much memory
    graph = Graph()
    predictions = _add_predictions(graph, model)
    metadata = {"null": NULL_TEXT}
    if model.classes is not None:
        are_times = model.classes.dtype.kind in "mM"
        labels = model.classes.astype(str) if are_times else model.classes
        metadata["classes"] = json.dumps(labels.tolist())
        content = graph.serialised(predictions, "probabilities", (len(labels),), metadata)
    elif len(model.start) > 1:
        content = graph.serialised(predictions, "value", (len(model.start),), metadata)
    else:
        flat = graph.apply("Squeeze", predictions, graph.constant([1]))
        content = graph.serialised(flat, "value", (), metadata)
    write_whole(path, [content])
