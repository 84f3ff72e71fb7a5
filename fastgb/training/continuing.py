"""Going on from an earlier model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fastgb.features.dataset import Dataset
from fastgb.features.derived import Derived
from fastgb.features.encoding import Encoding
from fastgb.inference.predictor import Predictor
from fastgb.kernels.layout import TILE
from fastgb.losses.base import Loss
from fastgb.losses.classification import class_numbers, distinct
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.tables import Columns, Schema, Table

_CHUNK = 64 * TILE


def inherit(given: Params, earlier: Params) -> Params:
    """An unset loss is the earlier model's, with its settings."""
    if given.loss is None and earlier.loss is None:
        raise ValueError("init_model was fitted with a user's loss, which a file does not hold. Pass it again as loss.")
    if given.loss not in (None, earlier.loss):
        return given
    names = "loss", "quantiles", "huber_delta", "tweedie_power"
    return replace(given, **{name: getattr(earlier, name) for name in names if getattr(given, name) is None})


def check_continuable(earlier: Fit, loss: Loss, dataset: Dataset) -> None:
    model = earlier.model
    if (model.link, len(model.start)) != (loss.link, loss.n_outputs):
        raise ValueError(
            f"init_model has {len(model.start)} output(s) and the link {model.link}, "
            f"but the loss {loss.name} has {loss.n_outputs} and {loss.link}. Use the loss that it was fitted with."
        )
    model.checked(dataset.examples.offset)
    labels = dataset.examples.labels
    if model.classes is not None and len(new := labels[class_numbers(labels, model.classes) < 0]):
        raise ValueError(
            f"The classes {distinct(new)[:5].tolist()} are not among init_model's. Drop those rows, or fit a new model."
        )


def _chunks(table: Table) -> Iterator[tuple[slice, Table]]:
    for rows, piece in table.pieces():
        for first in range(0, piece.n_rows, _CHUNK):
            end = min(first + _CHUNK, piece.n_rows)
            yield slice(rows.start + first, rows.start + end), piece.take(slice(first, end))


def earlier_scores(model: Model, table: Table, encoding: Encoding | None, offset: Array | None, n_jobs: int) -> Array:
    """[row][output]. A statistic of the very rows of `encoding` holds their labels, so its ordered values stand in."""
    n_columns, derived, forest = model.schema.n_columns, model.derived, model.forest
    twins = [encoding.twin_of(derived, each) if encoding else None for each in derived.features]
    if encoding is None or all(twin is None for twin in twins):
        return table.map(partial(Predictor(model).predict, n_jobs=n_jobs), offset=offset)
    used, columns = np.unique(forest.feature[forest.splits], return_inverse=True)  # each becomes a plain column
    feature = forest.feature.copy()
    feature[forest.splits] = columns
    plain = replace(
        model, schema=Schema(len(used)), derived=Derived(len(used)), forest=replace(forest, feature=feature)
    )
    predictor, scores = Predictor(plain), []
    for rows, part in _chunks(table):
        levels, arrays = derived.levels(part), []
        for number in used.tolist():
            if number < n_columns:
                arrays.append(part.column(number))
            elif (twin := twins[number - n_columns]) is None:
                arrays.append(derived.features[number - n_columns].column(part, levels))
            else:
                skipped = rows.start % TILE
                arrays.append(encoding.as_seen(twin, slice(rows.start - skipped, rows.stop))[skipped:])
        scores.append(predictor.predict(Columns(arrays), n_jobs, offset=None if offset is None else offset[rows]))
    return np.concatenate(scores)


def joined_history(earlier: Fit, history: dict[str, list[float]]) -> dict[str, list[float]]:
    n_rounds = earlier.model.forest.n_rounds
    return {
        name: (earlier.history.get(name, []) + [np.nan] * n_rounds)[:n_rounds] + scores
        for name, scores in history.items()
    }
