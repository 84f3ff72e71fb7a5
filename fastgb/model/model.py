"""A `Model` is all that a prediction needs, and a `Fit` adds the record of its fitting. Neither changes in place."""

from dataclasses import dataclass, replace

import numpy as np

from fastgb.losses.links import LINKS
from fastgb.model.derived import Derived, Recoding
from fastgb.model.forest import NO_SET, Array, Forest
from fastgb.params import Params
from fastgb.tables import Schema


@dataclass(frozen=True, eq=False)
class Model:
    """A row's prediction is the link of its start values, plus its leaves' values, plus its offset."""

    schema: Schema
    derived: Derived
    forest: Forest
    start: Array  # [output]: the score before the first tree
    link: str  # a key of `LINKS`
    classes: Array | None
    has_offset: bool

    def checked_offset(self, offset: Array | None) -> Array | None:
        """The same offset, or an error unless rows have one exactly if the training rows did."""
        if self.has_offset and offset is None:
            raise ValueError("The model was fitted with an offset, so these rows need their offset too.")
        if not self.has_offset and offset is not None:
            raise ValueError("These rows have an offset, but the model was fitted without one.")
        return offset

    def for_schema(self, schema: Schema) -> Model:
        """The same model for a schema that extends its own."""
        recodings = {}
        for position in schema.categorical:
            column = schema.column(position)
            new_codes = column.codes_of(self.schema.column(position))
            recodings[position] = Recoding(new_codes, n_codes=len(column.levels) + 1)
        return replace(self, schema=schema, derived=self.derived.recoded(recodings))

    def followed_by(self, other: Model) -> Model:
        """With the trees of a model of the same schema added, as later rounds."""
        feature = other.forest.feature.copy()
        feature[feature >= self.schema.n_columns] += len(self.derived.features)
        later = replace(other.forest, feature=feature, round=other.forest.round + self.forest.n_rounds)
        derived = self.derived.followed_by(other.derived)
        return replace(self, derived=derived, forest=Forest.joined([self.forest, later]))

    def pruned(self) -> Model:
        """Without the derived features that no tree uses."""
        if not self.derived.features:
            return self
        n_columns = self.schema.n_columns
        feature = self.forest.feature.copy()
        is_derived = feature >= n_columns
        used, numbers = np.unique(feature[is_derived] - n_columns, return_inverse=True)
        feature[is_derived] = n_columns + numbers
        return replace(self, derived=self.derived.keep(used.tolist()), forest=replace(self.forest, feature=feature))

    def check(self) -> None:
        """Raise a ValueError unless the parts fit together."""
        if self.start.dtype != np.float64 or self.start.ndim != 1 or not np.isfinite(self.start).all():
            raise ValueError("its start values are not finite numbers")
        n_outputs = len(self.start)
        n_classes = None if self.classes is None else len(self.classes)
        has_suitable_link = self.link in LINKS and LINKS[self.link].suits(n_outputs, n_classes)
        if not has_suitable_link or type(self.has_offset) is not bool:
            raise ValueError("its link, classes and outputs do not agree")
        if np.isin(self.forest.feature, self.schema.categorical).any():
            raise ValueError("a tree takes a categorical column for a number")
        self.derived.check(self.schema)
        self.forest.check(self.schema.n_columns + len(self.derived.features), n_outputs)
        on_sets = [j for j, each in enumerate(self.derived.features, self.schema.n_columns) if each.kind == "set"]
        if (np.isin(self.forest.feature, on_sets) != (self.forest.left_set != NO_SET)).any():
            raise ValueError("a split's set does not fit its feature")


@dataclass(frozen=True)
class Fit:
    model: Model
    params: Params  # with nothing left to choose
    history: dict[str, list[float]]  # for each validation set and metric, its score after each round
    stop_reason: str
    related_rows: str = ""  # what fastgb found out about them by itself, in words
    plain_start: Array | None = None  # the start values that the trees grew from, if calibration has moved them

    @property
    def shifts(self) -> Array:
        """What calibration has added to each output's start value."""
        return self.model.start - self.uncalibrated().start

    def uncalibrated(self) -> Model:
        """The model as its trees grew, which is the one that more rounds can be added to."""
        return self.model if self.plain_start is None else replace(self.model, start=self.plain_start)
