"""Features that are functions of a level, or of a pair of numeric columns.

A *source* gives each row a level number, or -1 for an unseen level. The sources of a table of n columns are its
categorical columns, then from n on the combinations. Likewise its features are its numeric columns, then from n on
the derived features.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastgb.kernels.combination_index import CombinationIndex, split_keys
from fastgb.params import MAX_COMBINATION_SIZE
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Table

KINDS = ("other_than", "rank", "count", "statistic")
PAIR_KINDS = {"sum": np.add, "product": np.multiply, "ratio": np.divide}


class Rules(NamedTuple):
    """The constraints, by the positions of the user's columns."""

    signs: dict[int, int]
    sets: list[frozenset[int]]  # a path through a tree keeps to the columns of one

    def allows(self, columns: Iterable[int]) -> bool:
        return not self.sets or any(each.issuperset(columns) for each in self.sets)


@dataclass(frozen=True, eq=False)
class Combination:
    first: int  # a source
    second: int  # a column
    keys: Array  # [level]: the first's level in the high half, the second's in the low half

    @cached_property
    def index(self) -> CombinationIndex:
        return CombinationIndex(*split_keys(self.keys))

    def __reduce__(self) -> tuple[Any, ...]:
        return Combination, (self.first, self.second, self.keys)


@dataclass(frozen=True, eq=False)
class Feature:
    """Of the `PAIR_KINDS`, `source` and `detail` are numeric columns, and `values` holds one factor on the second."""

    kind: str
    source: int
    detail: int  # the level of a one-hot test, which alone has the value 0; or the class of a statistic
    values: Array  # [level], then the value for unseen levels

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


@dataclass(frozen=True, eq=False)
class Derived:
    n_columns: int
    combinations: tuple[Combination, ...] = ()
    features: tuple[Feature, ...] = ()

    def columns_of(self, source: int) -> tuple[int, ...]:
        if source < self.n_columns:
            return (source,)
        combination = self.combinations[source - self.n_columns]
        return (*self.columns_of(combination.first), combination.second)

    def columns_behind(self, feature: int) -> tuple[int, ...]:
        """The user's columns that a feature depends on."""
        if feature < self.n_columns:
            return (feature,)
        own = self.features[feature - self.n_columns]
        return (own.source, own.detail) if own.is_pair else self.columns_of(own.source)

    def levels(self, table: Table) -> dict[int, Array]:
        """Each source's level numbers for the rows of a table."""
        return self.levels_from(table.column)

    def levels_from(self, codes_of: Callable[[int], Array]) -> dict[int, Array]:
        """The same from a function that gives a categorical column's codes."""
        sources = {each.source for each in self.features if not each.is_pair}
        sources.update(*((each.first, each.second) for each in self.combinations))
        levels = {source: codes_of(source) for source in sources if source < self.n_columns}
        for source, each in enumerate(self.combinations, self.n_columns):
            levels[source] = each.index.look_up(levels[each.first], levels[each.second])
        return levels

    def keep(self, used: Iterable[int]) -> Derived:
        """Only these of `features`, in this order, and the combinations that they need."""
        features = [self.features[index] for index in used]
        needed = {each.source for each in features}
        for source in reversed(range(self.n_columns, self.n_columns + len(self.combinations))):
            if source in needed:
                needed.add(self.combinations[source - self.n_columns].first)
        kept = sorted(source for source in needed if source >= self.n_columns)
        moved = {source: place for place, source in enumerate(kept, self.n_columns)}
        combinations = (self.combinations[source - self.n_columns] for source in kept)
        return Derived(
            self.n_columns,
            tuple(replace(each, first=moved.get(each.first, each.first)) for each in combinations),
            tuple(replace(each, source=moved.get(each.source, each.source)) for each in features),
        )

    def recoded(self, codes: dict[int, tuple[Array, int]]) -> Derived:
        """For columns that have gained levels. `codes` gives each one's new code for each old, and their count."""

        def renumber(source: int, levels: Array) -> Array:
            return (codes[source][0][levels] if source in codes else levels).astype(np.int64)

        def recode_pairs(each: Combination) -> Combination:
            first, second = split_keys(each.keys)
            return replace(each, keys=renumber(each.first, first) << 32 | renumber(each.second, second))

        def recode(each: Feature) -> Feature:
            if each.source not in codes:
                return each
            moved, size = codes[each.source]
            values = np.full(size + 1, each.values[-1])
            values[moved] = each.values[:-1]
            return replace(
                each, values=values, detail=int(moved[each.detail]) if each.kind == "other_than" else each.detail
            )

        return Derived(self.n_columns, tuple(map(recode_pairs, self.combinations)), tuple(map(recode, self.features)))

    def followed_by(self, other: Derived) -> Derived:
        def moved(source: int) -> int:
            return source + len(self.combinations) * (source >= self.n_columns)

        combinations = tuple(replace(each, first=moved(each.first)) for each in other.combinations)
        features = tuple(replace(each, source=moved(each.source)) for each in other.features)
        return Derived(self.n_columns, self.combinations + combinations, self.features + features)

    def check(self, schema: Schema) -> None:
        """Raise a ValueError unless every level that a source can give has a value."""
        sizes = {j: len(schema.column(j).levels) + 1 for j in schema.categorical}
        widths = dict.fromkeys(sizes, 1)
        for source, each in enumerate(self.combinations, self.n_columns):
            if each.first not in sizes or each.second not in schema.categorical or each.keys.dtype != np.int64:
                raise ValueError("a combination is not made of categorical columns")
            first, second = split_keys(each.keys)
            in_range = (each.keys >= 0) & (first < sizes[each.first]) & (second >= 0) & (second < sizes[each.second])
            sizes[source], widths[source] = len(each.keys), widths[each.first] + 1
            if (
                not in_range.all()
                or len(np.unique(each.keys)) < len(each.keys)
                or widths[source] > MAX_COMBINATION_SIZE
            ):
                raise ValueError("a combination has impossible levels")
        for feature in self.features:
            if feature.is_pair:
                _check_pair(feature, schema)
                continue
            size = sizes.get(feature.source, -2) + 1
            if feature.kind not in KINDS or feature.values.dtype != np.float64 or len(feature.values) != size:
                raise ValueError("a derived feature does not fit its column")
            if feature.kind == "other_than" and not (
                feature.source < self.n_columns and 0 <= feature.detail < size - 1
            ):
                raise ValueError("a one-hot test names no level")


def read_pair(entry: tuple[str, Any, Any, float], schema: Schema, rules: Rules) -> Feature:
    """From an entry of `pair_features`."""
    try:
        columns = schema.position(entry[1]), schema.position(entry[2])
        pair = Feature(entry[0], *columns, np.array([entry[3]]))
        _check_pair(pair, schema)
    except ValueError as error:
        raise ValueError(f"In pair_features, at {entry!r}: {error}") from None
    if rules.signs.keys() & columns or not rules.allows(columns):
        raise ValueError(f"In pair_features, {entry!r} would break a constraint on its columns. Drop one or the other.")
    return pair


def _check_pair(feature: Feature, schema: Schema) -> None:
    columns, factor = {feature.source, feature.detail}, feature.values
    if len(columns) < 2 or not all(0 <= j < schema.n_columns and j not in schema.categorical for j in columns):
        raise ValueError("a pair is not made of two numeric columns")
    if factor.dtype != np.float64 or factor.shape != (1,) or not np.isfinite(factor[0]):
        raise ValueError("a pair has no finite factor")
