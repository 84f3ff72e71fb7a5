"""A fitted model to and from its file. The kernels trust a model's indices, so all of it is checked on loading."""

import os
from dataclasses import fields
from operator import index
from typing import Any

import numpy as np

from fastgb.errors import ModelFileError
from fastgb.formats import container
from fastgb.model.derived import Combination, Derived, Feature
from fastgb.model.forest import Array, Forest
from fastgb.model.model import Fit, Model
from fastgb.params import Params, read_params
from fastgb.tables import Schema, plain_name, values_from_parts, values_to_parts


def _storable(params: Params) -> dict[str, Any]:
    """A user's functions stay out of the file, and the threads belong to the machine. A dict becomes its pairs."""
    stored = params.as_dict() | {"n_jobs": None}
    if not isinstance(params.loss, str):
        stored["loss"] = None
    if not isinstance(params.eval_metric, str):
        metrics = params.eval_metric if isinstance(params.eval_metric, list) else []
        stored["eval_metric"] = [each for each in metrics if isinstance(each, str)] or None
    return {
        name: {"pairs": list(value.items())} if isinstance(value, dict) else value for name, value in stored.items()
    }


def _restored(stored: dict[str, Any]) -> Params:
    def restore(value: Any) -> Any:
        return {plain_name(key): each for key, each in value["pairs"]} if isinstance(value, dict) else value

    return read_params({name: restore(value) for name, value in stored.items()})


def to_parts(fit: Fit) -> tuple[dict[str, Any], dict[str, Array]]:
    model = fit.model
    schema, arrays = model.schema.to_parts()
    classes, class_arrays = (None, {}) if model.classes is None else values_to_parts(model.classes, "classes")
    header = {
        "schema": schema,
        "combinations": [[each.first, each.second] for each in model.derived.combinations],
        "features": [[each.kind, each.source, each.detail] for each in model.derived.features],
        "link": model.link,
        "has_offset": model.has_offset,
        "classes": classes,
        "params": _storable(fit.params),
        "history": list(fit.history),
        "stop_reason": fit.stop_reason,
        "related_rows": fit.related_rows,
    }
    if fit.plain_start is not None:
        arrays["plain_start"] = fit.plain_start
    arrays |= {f"combination_{number}": each.keys for number, each in enumerate(model.derived.combinations)}
    arrays |= {f"feature_{number}": each.values for number, each in enumerate(model.derived.features)}
    arrays |= {f"forest_{name}": array for name, array in model.forest.arrays().items()}
    arrays |= {f"history_{number}": np.array(scores, np.float64) for number, scores in enumerate(fit.history.values())}
    return header, {"start": model.start, **class_arrays, **arrays}


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    container.write(path, *to_parts(fit))


def _read_derived(header: dict[str, Any], arrays: dict[str, Array], n_columns: int) -> Derived:
    combinations = tuple(
        Combination(index(first), index(second), arrays[f"combination_{number}"])
        for number, (first, second) in enumerate(header["combinations"])
    )
    features = tuple(
        Feature(kind, index(source), index(detail), arrays[f"feature_{number}"])
        for number, (kind, source, detail) in enumerate(header["features"])
    )
    return Derived(n_columns, combinations, features)


def _check_plain_start(plain: Array, start: Array) -> None:
    if (plain.dtype, plain.shape) != (start.dtype, start.shape) or not np.isfinite(plain).all():
        raise ValueError("its start values before calibration do not match those after")


def load(path: str | os.PathLike[str]) -> Fit:
    try:
        header, arrays = container.read(path)
        schema = Schema.from_parts(header["schema"], arrays)
        model = Model(
            schema=schema,
            derived=_read_derived(header, arrays, schema.n_columns),
            forest=Forest(**{each.name: arrays[f"forest_{each.name}"] for each in fields(Forest)}),
            start=arrays["start"],
            link=header["link"],
            has_offset=header["has_offset"],
            classes=None if header["classes"] is None else values_from_parts(header["classes"], arrays, "classes"),
        )
        model.check()
        history = {str(name): arrays[f"history_{number}"].tolist() for number, name in enumerate(header["history"])}
        if len({len(scores) for scores in history.values()}) > 1:
            raise ValueError("its histories differ in length")
        fit = Fit(
            model,
            _restored(header["params"]),
            history,
            str(header["stop_reason"]),
            related_rows=str(header.get("related_rows", "")),  # format 1 has neither of these two
            plain_start=arrays.get("plain_start"),
        )
        if fit.plain_start is not None:
            _check_plain_start(fit.plain_start, model.start)
        return fit
    except ModelFileError:
        raise
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        fault = error if type(error) is ValueError else repr(error)
        raise ModelFileError(f"{os.fspath(path)!r} is damaged: {fault}.") from error
