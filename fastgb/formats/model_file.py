"""A `Fit` to and from its file, as the header and the arrays of a `container`.

The kernels trust a model's indices, so all of it is checked on loading. A checkpoint is such a file with more in it.
"""

import os
from dataclasses import fields
from operator import index
from typing import Any

import numpy as np

from fastgb.errors import ModelFileError
from fastgb.formats import container
from fastgb.kernels.tree import SET_BYTES
from fastgb.model.derived import Combination, Derived, Feature
from fastgb.model.forest import Array, Forest, without_sets
from fastgb.model.model import Fit, Model
from fastgb.params import Params, read_params
from fastgb.tables import Schema, plain_name, values_from_parts, values_to_parts


def _storable(params: Params) -> dict[str, Any]:
    """The parameters for JSON. A user's functions stay out of the file, and the threads belong to the machine."""
    stored = params.as_dict()
    stored["n_jobs"] = None
    if isinstance(params.eval_metric, list):
        stored["eval_metric"] = [metric for metric in params.eval_metric if isinstance(metric, str)] or None
    elif not isinstance(params.eval_metric, str):
        stored["eval_metric"] = None
    if not isinstance(params.loss, str):
        stored["loss"] = None
    for name, value in stored.items():
        if isinstance(value, dict):  # JSON would turn its keys into text
            stored[name] = {"pairs": list(value.items())}
    return stored


def _restored(stored: dict[str, Any]) -> Params:
    for name, value in stored.items():
        if isinstance(value, dict):
            stored[name] = {plain_name(key): entry for key, entry in value["pairs"]}
    return read_params(stored)


def to_parts(fit: Fit) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays that `container.write` takes."""
    model = fit.model
    derived = model.derived
    arrays = {"start": model.start}
    classes = None
    if model.classes is not None:
        classes, class_arrays = values_to_parts(model.classes, "classes")
        arrays |= class_arrays
    schema, schema_arrays = model.schema.to_parts()
    arrays |= schema_arrays
    if fit.plain_start is not None:
        arrays["plain_start"] = fit.plain_start
    arrays |= {f"combination_{number}": combination.keys for number, combination in enumerate(derived.combinations)}
    arrays |= {f"feature_{number}": feature.values for number, feature in enumerate(derived.features)}
    arrays |= {f"forest_{name}": array.ravel() for name, array in model.forest.arrays().items()}
    if not len(model.forest.sets):
        del arrays["forest_left_set"], arrays["forest_sets"]
    arrays |= {f"history_{number}": np.array(scores, np.float64) for number, scores in enumerate(fit.history.values())}
    header = {
        "schema": schema,
        "combinations": [[combination.first, combination.second] for combination in derived.combinations],
        "features": [[feature.kind, feature.source, feature.detail] for feature in derived.features],
        "has_shared_trees": model.forest.is_shared,
        "link": model.link,
        "has_offset": model.has_offset,
        "classes": classes,
        "params": _storable(fit.params),
        "history": list(fit.history),
        "stop_reason": fit.stop_reason,
        "related_rows": fit.related_rows,
    }
    return header, arrays


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    container.write(path, *to_parts(fit))


def _read_model(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    schema = Schema.from_parts(header["schema"], arrays)
    combinations = tuple(  # `index` refuses anything but a whole number
        Combination(index(first), index(second), arrays[f"combination_{number}"])
        for number, (first, second) in enumerate(header["combinations"])
    )
    features = tuple(
        Feature(kind, index(source), index(detail), arrays[f"feature_{number}"])
        for number, (kind, source, detail) in enumerate(header["features"])
    )
    arrays = {f"forest_{name}": array for name, array in without_sets(len(arrays["forest_feature"])).items()} | arrays
    trees = {declared.name: arrays[f"forest_{declared.name}"] for declared in fields(Forest)}
    trees["sets"] = trees["sets"].reshape(-1, SET_BYTES)
    if header.get("has_shared_trees"):  # format 1 lacks it
        trees["value"] = trees["value"].reshape(-1, len(arrays["start"]))
    model = Model(
        schema=schema,
        derived=Derived(schema.n_columns, combinations, features),
        forest=Forest(**trees),
        start=arrays["start"],
        link=header["link"],
        has_offset=header["has_offset"],
        classes=None if header["classes"] is None else values_from_parts(header["classes"], arrays, "classes"),
    )
    model.check()
    return model


def _read_fit(header: dict[str, Any], arrays: dict[str, Array]) -> Fit:
    model = _read_model(header, arrays)
    history = {str(name): arrays[f"history_{number}"].tolist() for number, name in enumerate(header["history"])}
    if len({len(scores) for scores in history.values()}) > 1:
        raise ValueError("its histories differ in length")
    plain = arrays.get("plain_start")  # None if not calibrated, or of format 1
    if plain is not None and (
        plain.dtype != np.float64 or plain.shape != model.start.shape or not np.isfinite(plain).all()
    ):
        raise ValueError("its start values before calibration do not match those after")
    related_rows = str(header.get("related_rows", ""))  # format 1 lacks it
    return Fit(model, _restored(header["params"]), history, str(header["stop_reason"]), related_rows, plain)


def load(path: str | os.PathLike[str]) -> Fit:
    """The fit in a file, or a ModelFileError that says what is wrong with it."""
    try:
        return _read_fit(*container.read(path))
    except ModelFileError:
        raise
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        fault = error if type(error) is ValueError else repr(error)
        raise ModelFileError(f"{os.fspath(path)!r} is damaged: {fault}.") from error
