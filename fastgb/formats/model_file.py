"""A fitted model to and from its file. The kernels trust a model's indices, so all of it is checked on loading."""

import os
from dataclasses import fields

import numpy as np

from fastgb.errors import ModelFileError
from fastgb.formats import container
from fastgb.model.forest import Forest
from fastgb.model.model import Fit, Model
from fastgb.params import read_params
from fastgb.tables import Schema, values_from_parts, values_to_parts


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    model = fit.model
    schema, arrays = model.schema.to_parts()
    classes, class_arrays = (None, {}) if model.classes is None else values_to_parts(model.classes, "classes")
    header = {
        "schema": schema,
        "link": model.link,
        "classes": classes,
        "params": fit.params.as_dict() | {"n_jobs": None},  # the threads belong to the machine
        "history": list(fit.history),
        "stop_reason": fit.stop_reason,
    }
    arrays |= {f"forest_{name}": array for name, array in model.forest.arrays().items()}
    arrays |= {f"history_{index}": np.array(scores, np.float64) for index, scores in enumerate(fit.history.values())}
    container.write(path, header, {"start": model.start, **class_arrays, **arrays})


def load(path: str | os.PathLike[str]) -> Fit:
    try:
        header, arrays = container.read(path)
        model = Model(
            schema=Schema.from_parts(header["schema"], arrays),
            forest=Forest(**{each.name: arrays[f"forest_{each.name}"] for each in fields(Forest)}),
            start=arrays["start"],
            link=header["link"],
            classes=None if header["classes"] is None else values_from_parts(header["classes"], arrays, "classes"),
        )
        model.check()
        history = {str(name): arrays[f"history_{index}"].tolist() for index, name in enumerate(header["history"])}
        if len({len(scores) for scores in history.values()}) > 1:
            raise ValueError("its histories differ in length")
        return Fit(model, read_params(header["params"]), history, str(header["stop_reason"]))
    except ModelFileError:
        raise
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        fault = error if type(error) is ValueError else repr(error)
        raise ModelFileError(f"{os.fspath(path)!r} is damaged: {fault}.") from error
