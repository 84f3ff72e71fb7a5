"""Everything that a prediction needs, and the record of how it was fitted."""

from dataclasses import dataclass

import numpy as np

from fastgb.model.forest import Array, Forest
from fastgb.params import Params
from fastgb.tables import Schema

LINKS = ("identity", "logit", "softmax")


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    forest: Forest
    start: Array  # each output's score before the first tree
    link: str
    classes: Array | None

    def check(self) -> None:
        """Raise a ValueError unless the parts fit together."""
        if self.start.dtype != np.float64 or self.start.ndim != 1 or not np.isfinite(self.start).all():
            raise ValueError("its start values are not finite numbers")
        n_outputs, n_classes = len(self.start), None if self.classes is None else len(self.classes)
        fits = {"logit": n_outputs == 1 and n_classes in (1, 2), "softmax": n_classes == n_outputs > 2}
        if self.link not in LINKS or not fits.get(self.link, n_outputs > 0 and n_classes is None):
            raise ValueError("its link, classes and outputs do not agree")
        self.forest.check(self.schema.n_columns, n_outputs)


@dataclass(frozen=True)
class Fit:
    model: Model
    params: Params  # with nothing left to choose
    history: dict[str, list[float]]
    stop_reason: str
