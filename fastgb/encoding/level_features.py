"""Choose the features of each categorical column, and bin them, for the `Encoder`.

| a source                                                    | becomes                                  |
|-------------------------------------------------------------|------------------------------------------|
| A column of few levels                                      | one-hot tests, and a feature for sets    |
| Any other column, or a combination of columns               | a count, and a statistic for each target |
| An ordered column                                           | its rank too                             |
| One with a monotone constraint, or a gap for it to bridge   | its rank alone                           |
"""

from dataclasses import dataclass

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
ROWS_PER_LEVEL_FOR_SETS = 1000  # with fewer, sets of many levels fit more noise than their statistics do
FEW_RANKS = 16  # trees tell so few levels apart by their ranks, even in an order that means nothing


@dataclass(eq=False)
class LevelFeatures:
    """All the features of a Dataset's categorical columns, learnt from the rows in `is_member`.

    `derived` defines them. `fixed` holds the bins of the one-hot tests, ranks and counts, and `by_target`
    [target][part] those of the statistics. `levels` has the level [row] of each source: columns, then combinations.
    """

    dataset: Dataset
    is_member: Array | None
    params: Params
    rules: Rules
    learner: LevelLearner
    threads: ThreadPool

    def __post_init__(self) -> None:
        dataset = self.dataset
        self._all_rows = dataset.examples.all_rows
        self._features: list[Feature] = []
        self.levels = dict(dataset.levels)
        # By source. A column has a code for each level, and one for null.
        self._n_codes = {column: len(dataset.schema.column(column).levels) + 1 for column in dataset.levels}

        ranked = [column for column in dataset.levels if dataset.schema.column(column).ordered]
        only_ranked = {column for column in dataset.levels if self._needs_rank_alone(column)}
        free = [column for column in dataset.levels if column not in only_ranked]
        combinations = self._add_combinations(free)
        one_hot = [column for column in free if self._suits_one_hot(column)]
        learnt = [source for source in self.levels if source not in one_hot and source not in only_ranked]

        self.fixed = self._one_hot_tests(one_hot) + self._ranks_and_counts(ranked, learnt)
        self.by_target: list[list[Binned]] = [[] for _ in self.learner.targets]
        if learnt:  # a part for each column group, since statistics take eight times the memory until they are binned
            for target, parts in enumerate(self.by_target):
                amounts = self.learner.amounts(target)
                parts += [self._statistics(sources, target, amounts) for sources in _column_groups(learnt)]
        self.derived = Derived(dataset.schema.n_columns, combinations, tuple(self._features))

    def _needs_rank_alone(self, column: int) -> bool:
        """Whether it is monotone, or the rows lack one of its ordered levels, which belongs beside its neighbours."""
        if column in self.rules.signs:
            return True
        if not self.dataset.schema.column(column).ordered:
            return False
        codes = self.levels[column]
        member_codes = codes if self.is_member is None else codes[self.is_member]
        counts = self._all_rows.sum(np.bincount(member_codes, minlength=self._n_codes[column]))
        level_counts = counts[1:]  # without null
        n_present = int(np.count_nonzero(level_counts))
        if level_counts.all() or n_present > MAX_BINS:  # more levels than bins need their statistics to be told apart
            return False
        # An order may be a mere listing, as an Enum's often is. Neighbours then say nothing, and statistics much.
        return n_present <= FEW_RANKS or self.learner.are_neighbours_alike(codes)

    def _suits_one_hot(self, column: int) -> bool:
        codes = self.levels[column]
        n_levels = self._n_codes[column] - 1
        if self._all_rows.any(not codes.all()):  # null counts as a level if a row has it
            n_levels += 1
        most_levels = max(self.params.one_hot_max_size, 1)
        if self.params.level_sets and self._n_codes[column] <= MAX_BINS:
            most_levels = max(most_levels, self.dataset.examples.count() // ROWS_PER_LEVEL_FOR_SETS)
        return n_levels <= most_levels and not self.learner.is_nested(codes)

    def _add_combinations(self, columns: list[int]) -> tuple[Combination, ...]:
        """Search for combinations of the `columns`, and make a source of each."""
        levels = {column: self.levels[column] for column in columns}
        max_size = self.params.max_combination_size
        found = self.learner.combinations(levels, max_size, self.rules, self.dataset.combinations)
        source_of: dict[tuple[int, ...], int] = {(column,): column for column in columns}
        combinations = []
        for source, combined in enumerate(found, self.dataset.schema.n_columns):
            first, second = source_of[combined[:-1]], combined[-1]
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
        return self.dataset.schema.n_columns + len(self._features) - 1

    def _one_hot_tests(self, columns: list[int]) -> list[Binned]:
        """One part, or none. A column's tests are neighbouring features, one for each code, and its sets' is next."""
        if not columns:
            return []
        columns = sorted(columns, key=lambda column: -self._n_codes[column])  # a column group then has like sizes
        sizes = [self._n_codes[column] for column in columns]
        first_tests = []
        for column, n_codes in zip(columns, sizes, strict=True):
            codes = np.arange(n_codes + 1)  # the last stands for unseen levels
            tests = [self._add_feature("other_than", column, code, codes != code) for code in range(n_codes)]
            first_tests.append(tests[0])
            self._add_feature("set", column, 0, np.r_[1 : n_codes + 1, 0])  # the codes of `one_hot_codes`
        return [one_hot_bins([self.levels[column] for column in columns], first_tests, sizes)]

    def _ranks_and_counts(self, ranked: list[int], counted: list[int]) -> list[Binned]:
        """One part, or none, of the features that need no labels."""
        features, columns = [], []
        for column in ranked:
            ranks = np.r_[np.nan, 1 : self._n_codes[column], np.nan]  # null and unseen levels are missing
            features.append(self._add_feature("rank", column, 0, ranks))
            columns.append(ranks.astype(np.float32)[self.levels[column]])
        for sources in _column_groups(counted):
            for source, counts in zip(sources, self.learner.counts(self._sources(sources)), strict=True):
                features.append(self._add_feature("count", source, 0, counts.by_level))
                columns.append(counts.by_row.astype(np.float32, copy=False))
        if not columns:
            return []
        examples = self.dataset.examples
        samples = examples.sampled_values(examples.sample(SAMPLE_BITS, self.is_member), columns)
        return [bin_arrays(columns, samples, self.params.max_bins, self.threads).renumbered(features)]

    def _statistics(self, sources: list[int], target: int, amounts: Amounts) -> Binned:
        learner = self.learner
        statistics = learner.statistics(learner.with_priors(self._sources(sources), target), amounts)
        sampled_levels = learner.sample.levels([self.levels[source] for source in sources])
        features, samples = [], []
        for source, statistic, levels in zip(sources, statistics, sampled_levels, strict=True):
            features.append(self._add_feature("statistic", source, target, statistic.by_level))
            # Edges lie between the levels' final values, so that a prediction lands amid its own level's rows.
            samples.append(statistic.by_level[levels])
        columns = [statistic.by_row for statistic in statistics]
        n_bins = [MAX_BINS if self._n_codes[source] <= MAX_BINS else COARSE_STATISTIC_BINS for source in sources]
        max_bins = np.minimum(n_bins, self.params.max_bins)
        return bin_arrays(columns, samples, max_bins, self.threads).renumbered(features)

    def _sources(self, sources: list[int]) -> list[LevelSource]:
        return [LevelSource(self.levels[source], self._n_codes[source]) for source in sources]


def _column_groups(sources: list[int]) -> list[list[int]]:
    return [sources[first : first + LANES] for first in range(0, len(sources), LANES)]
