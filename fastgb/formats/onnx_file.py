"""A model as an ONNX graph: raw columns, features, trees, offset, link. docs/onnx.md says how to feed it."""

import json
import os

import numpy as np

from fastgb.formats.files import write_whole
from fastgb.formats.onnx_features import NULL_TEXT, Features
from fastgb.formats.onnx_graph import Graph
from fastgb.formats.onnx_size import refuse_too_large
from fastgb.formats.onnx_trees import add_trees, least_bytes
from fastgb.model.model import Model


def _linked(graph: Graph, model: Model, scores: str) -> str:
    match model.link:
        case "identity":
            return scores
        case "log":
            return graph.apply("Exp", scores)
        case "sorted":
            return graph.apply("TopK", scores, graph.constant([len(model.start)]), n_outputs=2, largest=0)
        case "softmax":
            return graph.apply("Softmax", scores)
    assert model.classes is not None
    # Beside a score of zero, since 1 - sigmoid would lose the digits of a small probability.
    both = graph.apply("Softmax", graph.apply("Pad", scores, graph.constant([0, 1, 0, 0])))
    return graph.apply("Gather", both, graph.constant(np.arange(len(model.classes))), axis=1)


def write_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    forest = model.forest
    refuse_too_large(least_bytes(forest))  # before the arrays of the trees, which take several times as much memory
    graph = Graph()
    features = Features(graph, model)
    offset = graph.input(graph.claim("offset"), np.float64) if model.has_offset else None
    matrix, order = features.side_by_side(np.unique(forest.feature[forest.splits]).tolist())
    scores = add_trees(graph, forest, model.start, matrix, order)
    result = _linked(graph, model, graph.apply("Add", scores, offset) if offset else scores)
    metadata = {"null": NULL_TEXT}
    if model.classes is not None:
        labels = model.classes.astype(str) if model.classes.dtype.kind in "mM" else model.classes
        metadata["classes"] = json.dumps(labels.tolist())
        content = graph.serialised(result, "probabilities", (len(labels),), metadata)
    elif len(model.start) > 1:
        content = graph.serialised(result, "value", (len(model.start),), metadata)
    else:
        content = graph.serialised(graph.apply("Squeeze", result, graph.constant([1])), "value", (), metadata)
    write_whole(path, [content])
