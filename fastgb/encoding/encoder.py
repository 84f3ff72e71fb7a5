"""The binned columns that one run sees: a Dataset's own, and those that it derives from levels and pairs of columns.

A run makes an `Encoder`, calls `derive`, and grows trees on `features`. It asks for the same features of its holdout
and its eval sets, and gives `derived` to the model.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fastgb.binning.binned import PADDING, Binned, one_hot_codes
from fastgb.binning.dense import recode
from fastgb.binning.table import recode_numeric
from fastgb.data.dataset import Dataset
from fastgb.encoding.level_features import LevelFeatures
from fastgb.encoding.level_learner import LevelLearner
from fastgb.encoding.pair_features import bin_pairs, columns_in_pairs, read_pair
from fastgb.losses.base import Target
from fastgb.model.constraints import Rules
from fastgb.model.derived import Derived, Feature
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Table


@dataclass(frozen=True)
class BinnedFeatures:
    """Binned columns of some rows. Each class has target statistics of its own, which only its trees see."""

    fixed: list[Binned]  # for every tree; the Dataset's numeric columns come first
    by_target: list[list[Binned]] = field(default_factory=lambda: [[]])  # [target][part]

    def parts(self, output: int) -> list[Binned]:
        """What the trees of one output see. If there is one target, all outputs share it."""
        return self.fixed + self.by_target[output % len(self.by_target)]


class Encoder:
    """Only the labels of the rows in `is_member` are read.

    After `derive`, `features` holds the bins of all of the Dataset's rows, and `derived` defines the new features.
    `learner` is None if the table has no categorical column.
    """

    def __init__(
        self, dataset: Dataset, is_member: Array | None, params: Params, rules: Rules, threads: ThreadPool
    ) -> None:
        self._dataset = dataset
        self._is_member = is_member
        self._params = params
        self._rules = rules
        self._threads = threads
        self._levels: dict[int, Array] = {}  # by source, the level of each row
        self.features = BinnedFeatures(dataset.training_parts(is_member))
        self.derived = Derived(dataset.schema.n_columns)
        self.learner: LevelLearner | None = None

    def derive(self, targets: Iterable[Target], weights: Array | None) -> None:
        """Add the features of levels, and last the pairs, so that runs with other pairs number the rest alike.

        `targets` are what the loss wants statistics of, and `weights` [row] are those of the loss.
        """
        if self._dataset.levels:
            self._derive_from_levels(targets, weights)
        if self._params.pair_features:
            self._derive_from_pairs()

    def _derive_from_levels(self, targets: Iterable[Target], weights: Array | None) -> None:
        seed = self._params.random_state
        self.learner = LevelLearner(self._dataset.turns, self._is_member, targets, weights, seed, self._threads)
        made = LevelFeatures(self._dataset, self._is_member, self._params, self._rules, self.learner, self._threads)
        self._levels = made.levels
        self.features = BinnedFeatures(self.features.fixed + made.fixed, made.by_target)
        self.derived = made.derived

    def _derive_from_pairs(self) -> None:
        pairs = [read_pair(entry, self._dataset.schema, self._rules) for entry in self._params.pair_features]
        first_feature = self.derived.n_columns + len(self.derived.features)
        parts = bin_pairs(pairs, first_feature, self._dataset, self._params.max_bins, self._threads)
        if self._is_member is not None:
            parts = [part.among(self._is_member) for part in parts]
        self.features = replace(self.features, fixed=self.features.fixed + parts)
        self.derived = replace(self.derived, features=(*self.derived.features, *pairs))

    def of_own_rows(self, rows: Array) -> BinnedFeatures:
        """The features of some rising `rows` of the Dataset that are held out, as a prediction would see them."""
        levels = {source: codes[rows] for source, codes in self._levels.items()}

        def encode(part: Binned) -> Binned:
            if self._features_in(part)[0].is_pair:  # they owe nothing to labels, so the training bins serve
                return part.take(rows)
            return self._encode_levels(part, levels)

        return self._encode_all([part.take(rows) for part in self._dataset.parts], encode)

    def of_table(self, table: Table) -> BinnedFeatures:
        """The features of another table of the Dataset's schema, as a prediction would see them."""
        numeric = [recode_numeric(part, table, self._threads) for part in self._dataset.parts]
        table.columns(columns_in_pairs(self.derived.features))  # a streamed table then keeps them all, from one pass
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
        return recode(part, Columns(columns), self._threads, np.arange(len(columns)))

    def _features_in(self, part: Binned) -> list[Feature]:
        """The definition of each column of a derived part. They are all pairs, or none is."""
        numbers = [number for number in part.features.tolist() if number != PADDING]
        return [self.derived.features[number - self.derived.n_columns] for number in numbers]
