"""The features that a model derives from the user's columns: functions of a level, or of a pair of numeric columns.

`encoding/` learns them, and a `Model` holds them. Trees test only numbers, so every categorical column reaches them
through these. With n columns, there are two numberings:

    number      as a feature, which a tree tests    as a source, which gives each row a level (-1 if unseen)
    j < n       numeric column j                    categorical column j
    n + k       `Derived.features[k]`               `Derived.combinations[k]`
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastgb.kernels.bins import MAX_CODES
from fastgb.kernels.combination_index import CombinationIndex, split_keys
from fastgb.params import MAX_COMBINATION_SIZE
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Table

KINDS = ("other_than", "set", "rank", "count", "statistic")
PAIR_KINDS = {"sum": np.add, "product": np.multiply, "ratio": np.divide}


@dataclass(frozen=True, eq=False)
class Combination:
    """A source whose levels are the pairings of two others' levels that occurred in training."""

    first: int  # a source
    second: int  # a column
    keys: Array  # [level]: the first's level in the high half, the second's in the low half

    @cached_property
    def index(self) -> CombinationIndex:
        return CombinationIndex(*split_keys(self.keys))

    def __reduce__(self) -> tuple[Any, ...]:  # leaves the index behind
        return Combination, (self.first, self.second, self.keys)

    def recoded(self, recodings: dict[int, Recoding]) -> Combination:
        first, second = split_keys(self.keys)
        if self.first in recodings:
            first = recodings[self.first].new_codes[first]
        if self.second in recodings:
            second = recodings[self.second].new_codes[second]
        return replace(self, keys=first.astype(np.int64) << 32 | second.astype(np.int64))


@dataclass(frozen=True, eq=False)
class Feature:
    """One derived feature. What its fields mean depends on its kind:

    kind                  source           detail           values
    other_than (one-hot)  a column         the level        [level]: 0 for that level alone
    set                   a column         unused           [level]: its code, which numbers its bit in `Forest.sets`
    rank                  a column         unused           [level]: its place in the column's order
    count                 a source         unused           [level]: how common it was in training
    statistic             a source         the class        [level]: its target statistic
    sum, product, ratio   a numeric column another          one factor on the second

    A table by level ends with one more value, for unseen levels, which their number -1 picks.
    """

    kind: str
    source: int
    detail: int
    values: Array

    @property
    def is_pair(self) -> bool:
        return self.kind in PAIR_KINDS

    def column(self, table: Table, levels: dict[int, Array]) -> Array:
        """Its value for each row. `levels` is `Derived.levels` of the table, which a pair does not need.

        A pair is worked out in float64, unfused. It is missing if a part is, if it is undefined (as infinity less
        infinity), or if it divides by zero, whose sign a sparse matrix does not keep.
        """
        if not self.is_pair:
            return self.values[levels[self.source]]
        with np.errstate(all="ignore"):
            second = np.multiply(table.column(self.detail), self.values[0], dtype=np.float64)
            if self.kind == "ratio":
                second[second == 0] = np.nan
            return PAIR_KINDS[self.kind](table.column(self.source), second, out=second)

    def recoded(self, recodings: dict[int, Recoding]) -> Feature:
        if self.source not in recodings:
            return self
        new_codes, n_codes = recodings[self.source]
        values = np.full(n_codes + 1, self.values[-1])  # a new level counts as unseen
        values[new_codes] = self.values[:-1]
        detail = int(new_codes[self.detail]) if self.kind == "other_than" else self.detail
        return replace(self, values=values, detail=detail)


@dataclass(frozen=True, eq=False)
class Derived:
    """All of a model's derived features, and the combinations that they read."""

    n_columns: int
    combinations: tuple[Combination, ...] = ()  # each comes after any that it is made of
    features: tuple[Feature, ...] = ()

    def numbered(self, feature: int) -> Feature | None:
        """The derived feature of this number, or None if the number is a column's."""
        return None if feature < self.n_columns else self.features[feature - self.n_columns]

    def columns_of(self, source: int) -> tuple[int, ...]:
        """The categorical columns that a source is made of."""
        if source < self.n_columns:
            return (source,)
        combination = self.combinations[source - self.n_columns]
        return (*self.columns_of(combination.first), combination.second)

    def columns_behind(self, feature: int) -> tuple[int, ...]:
        """The user's columns that a feature depends on."""
        derived = self.numbered(feature)
        if derived is None:
            return (feature,)
        if derived.is_pair:
            return derived.source, derived.detail
        return self.columns_of(derived.source)

    def levels(self, table: Table) -> dict[int, Array]:
        """For each source that is needed, the level of each row of a table."""
        return self.levels_from(table.column)

    def levels_from(self, codes_of: Callable[[int], Array]) -> dict[int, Array]:
        """The same from a function that gives a categorical column's codes."""
        sources = {feature.source for feature in self.features if not feature.is_pair}
        for combination in self.combinations:
            sources.update((combination.first, combination.second))
        levels = {source: codes_of(source) for source in sources if source < self.n_columns}
        for source, combination in enumerate(self.combinations, self.n_columns):
            levels[source] = combination.index.look_up(levels[combination.first], levels[combination.second])
        return levels

    def keep(self, used: Iterable[int]) -> Derived:
        """Only these of `features`, in this order, and the combinations that they need."""
        features = tuple(self.features[index] for index in used)
        needed = {feature.source for feature in features}
        for source in reversed(range(self.n_columns, self.n_columns + len(self.combinations))):
            if source in needed:
                needed.add(self.combinations[source - self.n_columns].first)
        kept = sorted(source for source in needed if source >= self.n_columns)
        combinations = tuple(self.combinations[source - self.n_columns] for source in kept)
        new_sources = {source: new for new, source in enumerate(kept, self.n_columns)}
        return Derived(self.n_columns, combinations, features)._renumbered(new_sources)

    def followed_by(self, other: Derived) -> Derived:
        """With the combinations and the features of `other` after its own."""
        their_sources = range(self.n_columns, self.n_columns + len(other.combinations))
        later = other._renumbered({source: source + len(self.combinations) for source in their_sources})
        return Derived(self.n_columns, self.combinations + later.combinations, self.features + later.features)

    def _renumbered(self, new_sources: dict[int, int]) -> Derived:
        """With each mention of a source that is among the keys changed to its new number."""
        combinations = (replace(old, first=new_sources.get(old.first, old.first)) for old in self.combinations)
        features = (replace(old, source=new_sources.get(old.source, old.source)) for old in self.features)
        return Derived(self.n_columns, tuple(combinations), tuple(features))

    def recoded(self, recodings: dict[int, Recoding]) -> Derived:
        """The same features after columns have gained levels. `recodings` has an entry for each such column."""
        combinations = (combination.recoded(recodings) for combination in self.combinations)
        features = (feature.recoded(recodings) for feature in self.features)
        return Derived(self.n_columns, tuple(combinations), tuple(features))

    def check(self, schema: Schema) -> None:
        """Raise a ValueError unless every level that a source can give has a value."""
        n_levels = {column: len(schema.column(column).levels) + 1 for column in schema.categorical}  # with null
        for source, combination in enumerate(self.combinations, self.n_columns):
            _check_combination(combination, n_levels, schema)
            if len(self.columns_of(source)) > MAX_COMBINATION_SIZE:
                raise ValueError("a combination has impossible levels")
            n_levels[source] = len(combination.keys)
        for feature in self.features:
            if feature.is_pair:
                check_pair(feature, schema)
                continue
            has_every_value = feature.source in n_levels and len(feature.values) == n_levels[feature.source] + 1
            if feature.kind not in KINDS or feature.values.dtype != np.float64 or not has_every_value:
                raise ValueError("a derived feature does not fit its column")
            names_a_level = feature.source < schema.n_columns and 0 <= feature.detail < n_levels[feature.source]
            if feature.kind == "other_than" and not names_a_level:
                raise ValueError("a one-hot test names no level")
            if feature.kind == "set":
                _check_set_codes(feature, schema)


class Recoding(NamedTuple):
    """How a column's codes change when it gains levels."""

    new_codes: Array  # [old code]
    n_codes: int


def _check_combination(combination: Combination, n_levels: dict[int, int], schema: Schema) -> None:
    """`n_levels` holds the sources before this one."""
    keys = combination.keys
    if combination.first not in n_levels or combination.second not in schema.categorical or keys.dtype != np.int64:
        raise ValueError("a combination is not made of categorical columns")
    first, second = split_keys(keys)
    has_first = (keys >= 0) & (first < n_levels[combination.first])
    has_second = (second >= 0) & (second < n_levels[combination.second])
    if not (has_first & has_second).all() or len(np.unique(keys)) < len(keys):
        raise ValueError("a combination has impossible levels")


def _check_set_codes(feature: Feature, schema: Schema) -> None:
    if feature.source >= schema.n_columns or not np.isin(feature.values, np.arange(MAX_CODES)).all():
        raise ValueError("a level has no bit in its column's sets")


def check_pair(pair: Feature, schema: Schema) -> None:
    """Raise a ValueError unless it has two different numeric columns and one finite factor."""
    columns = {pair.source, pair.detail}
    are_numeric = all(0 <= column < schema.n_columns and column not in schema.categorical for column in columns)
    if len(columns) < 2 or not are_numeric:
        raise ValueError("a pair is not made of two numeric columns")
    if pair.values.dtype != np.float64 or pair.values.shape != (1,) or not np.isfinite(pair.values[0]):
        raise ValueError("a pair has no finite factor")
