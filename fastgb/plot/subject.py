"""The model that is drawn, and its columns, cells and outputs in the user's words."""

from typing import Any

import numpy as np

from fastgb.booster import Booster
from fastgb.estimators import booster_of
from fastgb.model.summary import shortened
from fastgb.tables import Column, Table
from fastgb.tables.column import NULL, UNSEEN
from fastgb.tables.text import show

MOST_ROWS, MOST_VALUES = 1000, 20_000_000
SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def number(value: float, digits: int = 5) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def as_instants(seconds: Any) -> Any:
    return np.round(np.multiply(seconds, 1e3)).astype("M8[ms]")


def unit_for(seconds: float) -> str:
    return next((unit for unit, size in SECONDS_IN.items() if abs(seconds) >= 2 * size), "seconds")


def _duration(seconds: float) -> str:
    return f"{number(seconds / SECONDS_IN[unit_for(seconds)])} {unit_for(seconds)}"


def words(value: Any, length: int = 24) -> str:
    """A level, a class or a time."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto")).replace("T", " ")
    if isinstance(value, np.timedelta64):
        return _duration(value.astype("m8[us]") / np.timedelta64(1, "s"))
    return shortened(value, length) or '""'


def cell_text(column: Column, cell: Any) -> str:
    """A cell of a `Table`: a number, a count of seconds, or a level's code."""
    if column.levels is not None:
        return {NULL: "(missing)", UNSEEN: "(unseen)"}.get(cell) or words(column.levels[cell - 1])
    if np.isnan(cell):
        return "(missing)"
    if column.kind == "boolean" and cell in (0, 1):
        return str(bool(cell))
    if column.kind in ("number", "boolean") or np.isinf(cell):
        return number(cell)
    return _duration(cell) if column.kind == "duration" else words(as_instants(cell))


class Subject:
    def __init__(self, model: Any) -> None:
        self.booster: Booster = booster_of(model)
        if not isinstance(self.booster, Booster):
            raise TypeError(f"model must be a fitted Booster or fastgb estimator, but is a {type(model).__name__}.")
        self.fit, self.predictor = self.booster._fitted()
        self.model, self.n_jobs = self.fit.model, self.booster.get_params()["n_jobs"]
        self.schema, self.classes = self.model.schema, self.model.classes
        # What each column of the predictions stands for: a class or a quantile, or nothing if there is only one.
        self.outputs: list[Any] = [None]
        if self.classes is not None:
            self.outputs = list(self.classes)
        elif len(self.model.start) > 1:
            self.outputs = list(self.fit.params.quantiles)

    def name(self, j: int, length: int = 40) -> str:
        return words(self.schema.names[j], length) if self.schema.has_names else f"column {j}"

    def output_name(self, output: int) -> str:
        return f"{'quantile' if self.classes is None else 'class'} {words(self.outputs[output])}"

    def find_output(self, output: Any) -> int:
        if self.outputs == [None]:
            raise ValueError(f"output is {output!r}, but the model has no classes or quantiles to choose from.")
        if output not in self.outputs:
            kind = "quantiles" if self.classes is None else "classes"
            raise ValueError(f"output must be one of the model's {kind} ({show(self.outputs)}), but is {output!r}.")
        return self.outputs.index(output)

    def read(self, X: Any) -> Table:
        table = self.predictor.read(X)
        if not table.n_rows:
            raise ValueError("X has no rows, so there is nothing to draw.")
        return table


def some_rows(table: Table, values_a_row: int = 1) -> Table:
    """All rows, or a seeded sample of enough for a picture."""
    n_rows = min(table.n_rows, MOST_ROWS, max(MOST_VALUES // values_a_row, 20))
    rows = np.random.default_rng(0).choice(table.n_rows, n_rows, replace=False)
    return table.take(np.sort(rows))
