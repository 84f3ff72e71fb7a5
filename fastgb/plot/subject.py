"""The model that a plot draws: its parts, and its columns and outputs in the user's words."""

from typing import Any

import numpy as np

from fastgb.booster import Booster, fit_of, predictor_of
from fastgb.estimators import booster_of
from fastgb.losses.links import LINKS
from fastgb.plot.wording import words
from fastgb.tables import Table
from fastgb.tables.text import show

# A sample's size trades a plot's detail against its time and memory.
FEWEST_ROWS = 20
MOST_ROWS = 1000
MOST_VALUES = 20_000_000


class Subject:
    """A fitted Booster or estimator. An output here is a column of its predictions, so two classes are two outputs."""

    def __init__(self, model: Any) -> None:
        self.booster: Booster = booster_of(model)
        if not isinstance(self.booster, Booster):
            raise TypeError(f"model must be a fitted Booster or fastgb estimator, but is a {type(model).__name__}.")
        fit = fit_of(self.booster)
        self.predictor = predictor_of(self.booster)
        self.n_jobs = self.booster.get_params()["n_jobs"]
        self.model = fit.model
        self.schema = fit.model.schema
        self.classes = fit.model.classes
        self.link = LINKS[fit.model.link]
        self.has_several_scores = len(fit.model.start) > 1
        # What each output stands for: a class or a quantile, or None if a prediction is a single value.
        self.outputs: list[Any] = [None]
        if self.classes is not None:
            self.outputs = list(self.classes)
        elif self.has_several_scores:
            self.outputs = list(fit.params.quantiles)
        self.predicts_one_value = self.classes is None and not self.has_several_scores
        self.kind_of_outputs = "quantiles" if self.classes is None else "classes"

    def column_name(self, position: int, length: int = 40) -> str:
        return words(self.schema.names[position], length) if self.schema.has_names else f"column {position}"

    def output_name(self, output: int) -> str:
        if self.predicts_one_value:
            return "prediction"
        kind = "quantile" if self.classes is None else "class"
        return f"{kind} {words(self.outputs[output])}"

    def score_name(self, output: int) -> str:
        """What the output is before the link, as in "log odds of class yes"."""
        return self.link.score_name.format(self.output_name(output))

    def find_output(self, output: Any) -> int:
        """The position of the class or quantile that a user named."""
        if self.predicts_one_value:
            raise ValueError(f"output is {output!r}, but the model has no classes or quantiles to choose from.")
        if output not in self.outputs:
            choices = f"{self.kind_of_outputs} ({show(self.outputs)})"
            raise ValueError(f"output must be one of the model's {choices}, but is {output!r}.")
        return self.outputs.index(output)

    def read(self, X: Any) -> Table:
        table = self.predictor.read(X)
        if not table.n_rows:
            raise ValueError("X has no rows, so there is nothing to draw.")
        return table


def some_rows(table: Table, values_a_row: int = 1) -> Table:
    """All rows, or a seeded sample of enough for a picture."""
    n_rows = min(table.n_rows, MOST_ROWS, max(MOST_VALUES // values_a_row, FEWEST_ROWS))
    rows = np.random.default_rng(0).choice(table.n_rows, n_rows, replace=False)
    return table.take(np.sort(rows))
