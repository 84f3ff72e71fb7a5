"""Everything that a prediction needs, and the record of how it was fitted."""

from dataclasses import dataclass, replace

import numpy as np

from fastgb.losses.links import LINKS
from fastgb.model.derived import Derived
from fastgb.model.forest import Array, Forest
from fastgb.params import MAX_QUANTILES, Params
from fastgb.tables import Schema


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    derived: Derived
    forest: Forest
    start: Array  # each output's score before the first tree
    link: str
    classes: Array | None
    has_offset: bool

    def checked(self, offset: Array | None) -> Array | None:
        if self.has_offset and offset is None:
            raise ValueError("The model was fitted with an offset, so these rows need their offset too.")
        if not self.has_offset and offset is not None:
            raise ValueError("These rows have an offset, but the model was fitted without one.")
        return offset

    def under(self, schema: Schema) -> Model:
        """The same model for a schema that extends its own."""
        pairs = {j: (schema.column(j), self.schema.column(j)) for j in schema.categorical}
        codes = {j: (new.codes_of(old), len(new.levels) + 1) for j, (new, old) in pairs.items()}
        return replace(self, schema=schema, derived=self.derived.recoded(codes))

    def followed_by(self, other: Model) -> Model:
        """With the trees of a model of the same schema added, as later rounds."""
        forest, is_derived = other.forest, other.forest.feature >= self.schema.n_columns
        moved = replace(
            forest,
            feature=forest.feature + is_derived * len(self.derived.features),
            round=forest.round + self.forest.n_rounds,
        )
        return replace(
            self, derived=self.derived.followed_by(other.derived), forest=Forest.joined([self.forest, moved])
        )

    def pruned(self) -> Model:
        """Without the derived features that no tree uses."""
        if not self.derived.features:
            return self
        feature, n_columns = self.forest.feature.copy(), self.schema.n_columns
        is_derived = feature >= n_columns
        used, numbers = np.unique(feature[is_derived] - n_columns, return_inverse=True)
        feature[is_derived] = n_columns + numbers
        return replace(self, derived=self.derived.keep(used.tolist()), forest=replace(self.forest, feature=feature))

    def check(self) -> None:
        """Raise a ValueError unless the parts fit together."""
        if self.start.dtype != np.float64 or self.start.ndim != 1 or not np.isfinite(self.start).all():
            raise ValueError("its start values are not finite numbers")
        n_outputs, n_classes = len(self.start), None if self.classes is None else len(self.classes)
        fits = {"logit": n_outputs == 1 and n_classes in (1, 2), "softmax": n_classes == n_outputs > 2}
        if (
            self.link not in LINKS
            or type(self.has_offset) is not bool
            or not fits.get(self.link, 0 < n_outputs <= MAX_QUANTILES and n_classes is None)
        ):
            raise ValueError("its link, classes and outputs do not agree")
        if np.isin(self.forest.feature, self.schema.categorical).any():
            raise ValueError("a tree takes a categorical column for a number")
        self.derived.check(self.schema)
        self.forest.check(self.schema.n_columns + len(self.derived.features), n_outputs)


@dataclass(frozen=True)
class Fit:
    model: Model
    params: Params  # with nothing left to choose
    history: dict[str, list[float]]
    stop_reason: str
    related_rows: str = ""  # what fastgb found out about them by itself, in words
    plain_start: Array | None = None  # the start values that the trees grew from, if calibration has moved them

    @property
    def shifts(self) -> Array:
        """What calibration has added to each output's start value."""
        return self.model.start - self.uncalibrated().start

    def uncalibrated(self) -> Model:
        return self.model if self.plain_start is None else replace(self.model, start=self.plain_start)
