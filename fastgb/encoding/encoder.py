"""The binned columns that one run sees: a Dataset's own, and those that it derives from levels and pairs of columns.

A run makes an `Encoder`, calls `derive`, and grows trees on `features`. It asks for the same features of its holdout
and its eval sets, and gives `derived` to the model.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastgb.binning.binned import PADDING, Binned, one_hot_codes
from fastgb.binning.dense import bin_arrays, recode
from fastgb.binning.edges import SAMPLE_BITS
from fastgb.binning.table import recode_numeric
from fastgb.data.dataset import Dataset
from fastgb.encoding.level_features import LevelFeatures
from fastgb.encoding.level_learner import LevelLearner
from fastgb.kernels.bins import LANES
from fastgb.losses.base import StatisticTarget
from fastgb.model.constraints import Rules
from fastgb.model.derived import Derived, Feature, check_pair
from fastgb.params import Params
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Schema, Table

MOST_TARGETS_A_TREE = 8  # whose statistics a shared tree sees: each brings a column for every categorical one


@dataclass(frozen=True)
class BinnedFeatures:
    """Binned columns of some rows. Each class has target statistics of its own, which only its trees see."""

    fixed: list[Binned]  # for every tree; the Dataset's numeric columns come first
    by_target: list[list[Binned]] = field(default_factory=lambda: [[]])  # [target][part]

    def parts(self, output: int) -> list[Binned]:
        """What the trees of one output see. If there is one target, all outputs share it."""
        return self.fixed + self.by_target[output % len(self.by_target)]

    def for_shared_trees(self) -> BinnedFeatures:
        """With the statistics of several targets as one set. Sets are equally large, so the last may wrap around."""
        n_targets = len(self.by_target)
        n_sets = ceil_div(n_targets, MOST_TARGETS_A_TREE) if self.by_target[0] else 1
        targets = np.arange(n_sets * ceil_div(n_targets, n_sets)).reshape(n_sets, -1) % n_targets
        return replace(self, by_target=[[part for each in own for part in self.by_target[each]] for own in targets])


@dataclass(eq=False)
class Encoder:
    """Only the labels of the rows in `is_member` are read. `features` has bins for all of the Dataset's rows."""

    dataset: Dataset
    is_member: Array | None
    params: Params
    rules: Rules
    threads: ThreadPool

    def __post_init__(self) -> None:
        self._levels: dict[int, Array] = {}  # by source, the level of each row
        self.features = BinnedFeatures(self.dataset.training_parts(self.is_member))
        self.derived = Derived(self.dataset.schema.n_columns)
        self.learner: LevelLearner | None = None  # stays so if the table has no categorical column

    def derive(self, targets: Iterable[StatisticTarget], weights: Array | None) -> None:
        """Add the features of levels, and last the pairs, so that runs with other pairs number the rest alike.

        `targets` are what the loss wants statistics of, and `weights` [row] are those of the loss.
        """
        if self.dataset.levels:
            seed = self.params.random_state
            self.learner = LevelLearner(self.dataset.turns, self.is_member, targets, weights, seed, self.threads)
            made = LevelFeatures(self.dataset, self.is_member, self.params, self.rules, self.learner, self.threads)
            self._levels = made.levels
            self.features = BinnedFeatures(self.features.fixed + made.fixed, made.by_target)
            self.derived = made.derived
        if self.params.pair_features:
            self._derive_from_pairs()

    def _derive_from_pairs(self) -> None:
        """Add a part for each column group, so that only eight pairs are held as floats at a time."""
        pairs = [_read_pair(entry, self.dataset.schema, self.rules) for entry in self.params.pair_features]
        used = _columns_in_pairs(pairs)
        table = Columns(self.dataset.numeric_columns(used))
        in_table = [replace(pair, source=used.index(pair.source), detail=used.index(pair.detail)) for pair in pairs]
        first_feature = self.derived.n_columns + len(self.derived.features)
        sampled_rows = self.dataset.examples.sample(SAMPLE_BITS)
        parts = []
        for first in range(0, len(pairs), LANES):
            columns = self.threads.map(lambda pair: pair.column(table, {}), in_table[first : first + LANES])
            samples = self.dataset.examples.sampled_values(sampled_rows, columns)
            numbers = [first_feature + first + lane for lane in range(len(columns))]
            part = bin_arrays(columns, samples, self.params.max_bins, self.threads).renumbered(numbers)
            parts.append(part if self.is_member is None else part.among(self.is_member))
        self.features = replace(self.features, fixed=self.features.fixed + parts)
        self.derived = replace(self.derived, features=(*self.derived.features, *pairs))

    def of_own_rows(self, rows: Array) -> BinnedFeatures:
        """The features of some rising `rows` of the Dataset that are held out, as a prediction would see them."""
        levels = {source: codes[rows] for source, codes in self._levels.items()}

        def encode(part: Binned) -> Binned:
            if self._features_in(part)[0].is_pair:  # they owe nothing to labels, so the training bins serve
                return part.take(rows)
            return self._encode_levels(part, levels)

        return self._encode_all([part.take(rows) for part in self.dataset.parts], encode)

    def of_table(self, table: Table) -> BinnedFeatures:
        """The features of another table of the Dataset's schema, as a prediction would see them."""
        numeric = [recode_numeric(part, table, self.threads) for part in self.dataset.parts]
        table.columns(_columns_in_pairs(self.derived.features))  # a streamed table then keeps them all, from one pass
        levels = self.derived.levels(table)

        def encode(part: Binned) -> Binned:
            features = self._features_in(part)
            if features[0].is_pair:
                return self._recode(part, [pair.column(table, levels) for pair in features])
            return self._encode_levels(part, levels)

        return self._encode_all(numeric, encode)

    def _encode_all(self, numeric: list[Binned], encode: Callable[[Binned], Binned]) -> BinnedFeatures:
        """Other rows' features, from their `numeric` parts and a function that gives their like of a derived part."""
        fixed = numeric + [encode(part) for part in self.features.fixed[len(numeric) :]]
        by_target = [[encode(part) for part in parts] for parts in self.features.by_target]
        return BinnedFeatures(fixed, by_target)

    def _encode_levels(self, part: Binned, levels: dict[int, Array]) -> Binned:
        """A part that is derived from levels, for other rows with these `levels` by source."""
        features = self._features_in(part)
        if part.is_one_hot:
            return replace(part, codes=one_hot_codes([levels[feature.source] for feature in features]))
        return self._recode(part, [feature.values[levels[feature.source]] for feature in features])

    def _recode(self, part: Binned, columns: list[Array]) -> Binned:
        """Other rows' values [column][row], binned under the part's edges."""
        return recode(part, Columns(columns), self.threads, np.arange(len(columns)))

    def _features_in(self, part: Binned) -> list[Feature]:
        """The definition of each column of a derived part. They are all pairs, or none is."""
        numbers = [number for number in part.features.tolist() if number != PADDING]
        return [self.derived.features[number - self.derived.n_columns] for number in numbers]


def _columns_in_pairs(features: Iterable[Feature]) -> list[int]:
    return sorted({column for feature in features if feature.is_pair for column in (feature.source, feature.detail)})


def _read_pair(entry: tuple[str, Any, Any, float], schema: Schema, rules: Rules) -> Feature:
    """The feature for an entry of `pair_features`, or an error if it does not suit the columns or the constraints."""
    kind, first, second, factor = entry
    try:
        columns = schema.position(first), schema.position(second)
        pair = Feature(kind, *columns, np.array([factor]))
        check_pair(pair, schema)
    except ValueError as error:
        raise ValueError(f"In pair_features, at {entry!r}: {error}") from None
    if rules.signs.keys() & columns or not rules.allows(columns):
        raise ValueError(f"In pair_features, {entry!r} would break a constraint on its columns. Drop one or the other.")
    return pair
