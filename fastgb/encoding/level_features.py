"""Choose the features of each categorical column, and bin them, for the `Encoder`.

| a source                                                    | becomes                                  |
|-------------------------------------------------------------|------------------------------------------|
| A column of few levels                                      | a one-hot test for each level            |
| Any other column, or a combination of columns               | a count, and a statistic for each target |
| An ordered column                                           | its rank too                             |
| One with a monotone constraint, or a gap for it to bridge   | its rank alone                           |
"""

import numpy as np

from fastgb.binning.binned import Binned, one_hot_bins
from fastgb.binning.dense import bin_arrays
from fastgb.binning.edges import SAMPLE_BITS
from fastgb.data.dataset import Dataset
from fastgb.encoding.level_learner import LevelLearner
from fastgb.encoding.target_statistics import Amounts, LevelSource
from fastgb.kernels.bins import LANES
from fastgb.kernels.combination_index import CombinationIndex, split_keys
from fastgb.model.constraints import Rules
from fastgb.model.derived import Combination, Derived, Feature
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool

COARSE_STATISTIC_BINS = 32  # if not every level can have a bin: finer ones would fit the noise of the order
FEW_RANKS = 16  # trees tell so few levels apart by their ranks, even in an order that means nothing


class LevelFeatures:
    """All the features of a Dataset's categorical columns, learnt from the rows in `is_member`.

    `derived` defines them. `fixed` holds the bins of the one-hot tests, ranks and counts, and `by_target`
    [target][part] those of the statistics. `levels` has the level [row] of each source: columns, then combinations.
    """

    def __init__(
        self,
        dataset: Dataset,
        is_member: Array | None,
        params: Params,
        rules: Rules,
        learner: LevelLearner,
        threads: ThreadPool,
    ) -> None:
        self._dataset = dataset
        self._all_rows = dataset.examples.all_rows
        self._is_member = is_member
        self._params = params
        self._learner = learner
        self._threads = threads
        self._features: list[Feature] = []
        self.levels = dict(dataset.levels)
        # By source. A column has a code for each level, and one for null.
        self._n_codes = {column: len(dataset.schema.column(column).levels) + 1 for column in dataset.levels}

        ranked = [column for column in dataset.levels if dataset.schema.column(column).ordered]
        only_ranked = {column for column in dataset.levels if column in rules.signs or self._bridges_gap(column)}
        free = [column for column in dataset.levels if column not in only_ranked]
        combinations = self._add_combinations(free, rules)
        one_hot = [column for column in free if self._suits_one_hot(column)]
        learnt = [source for source in self.levels if source not in one_hot and source not in only_ranked]

        self.fixed = self._one_hot_tests(one_hot) + self._ranks_and_counts(ranked, learnt)
        self.by_target = [self._statistics(learnt, target) for target in range(len(learner.targets))]
        self.derived = Derived(dataset.schema.n_columns, combinations, tuple(self._features))

    def _bridges_gap(self, column: int) -> bool:
        """Whether the rows lack one of an ordered column's levels, and its rank should put it beside its neighbours."""
        if not self._dataset.schema.column(column).ordered:
            return False
        codes = self.levels[column]
        member_codes = codes if self._is_member is None else codes[self._is_member]
        counts = self._all_rows.sum(np.bincount(member_codes, minlength=self._n_codes[column]))
        level_counts = counts[1:]  # without null
        if level_counts.all():
            return False
        n_present = int(np.count_nonzero(level_counts))
        if n_present > MAX_BINS:  # more levels than bins need their statistics to be told apart
            return False
        # An order may be a mere listing, as an Enum's often is. Neighbours then say nothing, and statistics much.
        return n_present <= FEW_RANKS or self._learner.are_neighbours_alike(codes)

    def _suits_one_hot(self, column: int) -> bool:
        codes = self.levels[column]
        n_levels = self._n_codes[column] - 1
        if self._all_rows.any(not codes.all()):  # null counts as a level if a row has it
            n_levels += 1
        return n_levels <= max(self._params.one_hot_max_size, 1) and not self._learner.is_nested(codes)

    def _add_combinations(self, columns: list[int], rules: Rules) -> tuple[Combination, ...]:
        """Search for combinations of the `columns`, and make a source of each."""
        levels = {column: self.levels[column] for column in columns}
        max_size = self._params.max_combination_size
        found = self._learner.combinations(levels, max_size, rules, self._dataset.combinations)
        source_of: dict[tuple[int, ...], int] = {(column,): column for column in columns}
        combinations = []
        for source, combined in enumerate(found, self._dataset.schema.n_columns):
            first = source_of[combined[:-1]]
            second = combined[-1]
            keys, self.levels[source] = self._number_combined(self.levels[first], self.levels[second])
            self._n_codes[source] = len(keys)
            source_of[combined] = source
            combinations.append(Combination(first, second, keys))
        return tuple(combinations)

    def _number_combined(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The keys [level] of the combination of two sources' codes [row], and its level for each row."""
        index = CombinationIndex(first, second)
        keys = self._all_rows.in_common_order(index.keys)
        if keys is None:
            return index.keys, index.numbers
        index = CombinationIndex(*split_keys(keys))
        return index.keys, index.look_up(first, second)

    def _add_feature(self, kind: str, source: int, detail: int, values: Array) -> int:
        """Define a `Feature`, and return its number."""
        self._features.append(Feature(kind, source, detail, values.astype(np.float64, copy=False)))
        return self._dataset.schema.n_columns + len(self._features) - 1

    def _one_hot_tests(self, columns: list[int]) -> list[Binned]:
        """One part, or none. A column's tests are neighbouring features, one for each code."""
        if not columns:
            return []
        columns = sorted(columns, key=lambda column: -self._n_codes[column])  # a column group then has like sizes
        sizes = [self._n_codes[column] for column in columns]
        first_tests = []
        for column, n_codes in zip(columns, sizes, strict=True):
            codes = np.arange(n_codes + 1)  # the last stands for unseen levels
            tests = [self._add_feature("other_than", column, code, codes != code) for code in range(n_codes)]
            first_tests.append(tests[0])
        return [one_hot_bins([self.levels[column] for column in columns], first_tests, sizes)]

    def _ranks_and_counts(self, ranked: list[int], counted: list[int]) -> list[Binned]:
        """One part, or none, of the features that need no labels."""
        features = []
        columns = []
        for column in ranked:
            ranks = np.r_[np.nan, 1 : self._n_codes[column], np.nan]  # null and unseen levels are missing
            features.append(self._add_feature("rank", column, 0, ranks))
            columns.append(ranks.astype(np.float32)[self.levels[column]])
        for sources in _column_groups(counted):
            for source, counts in zip(sources, self._learner.counts(self._sources(sources)), strict=True):
                features.append(self._add_feature("count", source, 0, counts.by_level))
                columns.append(counts.by_row.astype(np.float32, copy=False))
        if not columns:
            return []
        examples = self._dataset.examples
        samples = examples.sampled_values(examples.sample(SAMPLE_BITS, self._is_member), columns)
        return [bin_arrays(columns, samples, self._params.max_bins, self._threads).renumbered(features)]

    def _statistics(self, sources: list[int], target: int) -> list[Binned]:
        """A part for each column group, since statistics take eight times the memory until they are binned."""
        if not sources:
            return []
        amounts = self._learner.amounts(target)
        return [self._statistics_part(column_group, target, amounts) for column_group in _column_groups(sources)]

    def _statistics_part(self, sources: list[int], target: int, amounts: Amounts) -> Binned:
        learner = self._learner
        statistics = learner.statistics(learner.with_priors(self._sources(sources), target), amounts)
        sampled_levels = learner.sample.levels([self.levels[source] for source in sources])
        features = []
        samples = []
        for source, statistic, levels in zip(sources, statistics, sampled_levels, strict=True):
            features.append(self._add_feature("statistic", source, target, statistic.by_level))
            # Edges lie between the levels' final values, so that a prediction lands amid its own level's rows.
            samples.append(statistic.by_level[levels])
        columns = [statistic.by_row for statistic in statistics]
        max_bins = np.array([self._statistic_bins(source) for source in sources])
        return bin_arrays(columns, samples, max_bins, self._threads).renumbered(features)

    def _statistic_bins(self, source: int) -> int:
        n_bins = MAX_BINS if self._n_codes[source] <= MAX_BINS else COARSE_STATISTIC_BINS
        return min(n_bins, self._params.max_bins)

    def _sources(self, sources: list[int]) -> list[LevelSource]:
        return [LevelSource(self.levels[source], self._n_codes[source]) for source in sources]


def _column_groups(sources: list[int]) -> list[list[int]]:
    return [sources[first : first + LANES] for first in range(0, len(sources), LANES)]
