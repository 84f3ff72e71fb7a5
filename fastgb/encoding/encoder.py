"""The columns that one fit sees: a Dataset's own bins, and those it derives from levels and pairs of columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fastgb.binning.binned import Binned, one_hot_bins, one_hot_codes
from fastgb.binning.dense import bin_arrays, recode
from fastgb.binning.edges import SAMPLE_BITS
from fastgb.binning.table import recode_numeric
from fastgb.data.dataset import Dataset
from fastgb.encoding.level_learner import LevelLearner
from fastgb.encoding.target_statistics import Source, Target
from fastgb.kernels.bins import LANES
from fastgb.kernels.combination_index import CombinationIndex, split_keys
from fastgb.model.derived import Combination, Derived, Feature, Rules, read_pair
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Table

STATISTIC_BINS = MAX_BINS, 32  # if each level can have its own, and if not: finer ones would fit the noise of the order
FEW_RANKS = 16  # trees tell so few levels apart by their ranks, even in an order that means nothing


@dataclass(frozen=True)
class BinnedFeatures:
    """Binned columns of some rows. Each class has statistics of its own, which only its trees see."""

    fixed: list[Binned]
    by_target: list[list[Binned]] = field(default_factory=lambda: [[]])

    def parts(self, output: int) -> list[Binned]:
        return self.fixed + self.by_target[output % len(self.by_target)]


class Encoder:
    """Only the labels of the rows in `is_member` are read."""

    def __init__(
        self, dataset: Dataset, is_member: Array | None, params: Params, rules: Rules, threads: ThreadPool
    ) -> None:
        self._dataset, self._is_member, self._params, self._rules, self._threads = (
            dataset,
            is_member,
            params,
            rules,
            threads,
        )
        self._n_columns, self._features = dataset.schema.n_columns, list[Feature]()
        self._levels, self._all_rows = dict(dataset.levels), dataset.examples.all_rows
        self._sizes = {j: len(dataset.schema.column(j).levels) + 1 for j in dataset.levels}
        self._numeric = dataset.training_parts(is_member)
        self.features, self.derived = BinnedFeatures(self._numeric), Derived(self._n_columns)
        self.learner: LevelLearner | None = None  # once there are levels to learn of

    def derive(self, targets: Iterable[Target], weights: Array | None) -> None:
        """Add the categorical columns, and last the pairs, so that runs with other pairs number the rest alike."""
        if self._dataset.levels:
            seed = self._params.random_state
            self.learner = LevelLearner(self._dataset.turns, self._is_member, targets, weights, seed, self._threads)
            self._derive_from_levels(self.learner)
        if self._params.pair_features:
            self.features = replace(self.features, fixed=self.features.fixed + self._pairs())
            self.derived = replace(self.derived, features=tuple(self._features))

    def _derive_from_levels(self, learner: LevelLearner) -> None:
        """A column with a monotone constraint, or a gap that its order should bridge, enters by its order alone."""
        columns = self._dataset.levels
        only_ranked = {j for j in columns if j in self._rules.signs or self._bridges_gap(j, learner)}
        free = {j: codes for j, codes in columns.items() if j not in only_ranked}
        combinations = self._combine(free, learner)
        n_levels = {j: self._all_rows.max(self._sizes[j] - codes.all()) for j, codes in free.items()}
        few = [j for j in free if n_levels[j] <= max(self._params.one_hot_max_size, 1)]
        few = [j for j in few if not learner.is_nested(free[j])]
        many = [source for source in self._levels if source not in few and source not in only_ranked]
        ranked = [j for j in columns if self._dataset.schema.column(j).ordered]
        fixed = [*self._numeric, *self._one_hot(few), *self._label_free(ranked, many, learner)]
        self.features = BinnedFeatures(
            fixed, [self._statistics(many, target, learner) for target in range(len(learner.targets))]
        )
        self.derived = Derived(self._n_columns, combinations, tuple(self._features))

    def _bridges_gap(self, j: int, learner: LevelLearner) -> bool:
        """Whether the rows lack one of an ordered column's levels, and its rank should put it beside its neighbours."""
        if not self._dataset.schema.column(j).ordered:
            return False
        codes = self._levels[j] if self._is_member is None else self._levels[j][self._is_member]
        counts = np.bincount(codes, minlength=self._sizes[j])
        self._all_rows.combine([counts])
        n_present = int(np.count_nonzero(counts[1:]))
        if n_present == self._sizes[j] - 1:
            return False
        if n_present > MAX_BINS:  # more levels than bins need their statistics to be told apart
            return False
        # An order may be a mere listing, as an Enum's often is. Neighbours then say nothing, and statistics much.
        return n_present <= FEW_RANKS or learner.are_neighbours_alike(self._levels[j])

    def _add(self, kind: str, source: int, detail: int, values: Array) -> int:
        self._features.append(Feature(kind, source, detail, values.astype(np.float64, copy=False)))
        return self._n_columns + len(self._features) - 1

    def _combine(self, levels: dict[int, Array], learner: LevelLearner) -> tuple[Combination, ...]:
        sources: dict[tuple[int, ...], int] = {(j,): j for j in levels}
        combinations = []
        found = learner.combinations(levels, self._params.max_combination_size, self._rules, self._dataset.combinations)
        for source, columns in enumerate(found, self._n_columns):
            first, second = sources[columns[:-1]], columns[-1]
            index = self._index(self._levels[first], self._levels[second])
            sources[columns], self._levels[source], self._sizes[source] = source, index.numbers, len(index.keys)
            combinations.append(Combination(first, second, index.keys))
        return tuple(combinations)

    def _one_hot(self, columns: list[int]) -> list[Binned]:
        """A column's tests are features in a row, one for each level."""
        columns, firsts = sorted(columns, key=self._sizes.__getitem__, reverse=True), []
        for j in columns:
            levels = np.arange(self._sizes[j] + 1)
            firsts.append(min(self._add("other_than", j, level, levels != level) for level in range(self._sizes[j])))
        sizes = [self._sizes[j] for j in columns]
        return [one_hot_bins([self._levels[j] for j in columns], firsts, sizes)] if columns else []

    def _label_free(self, ranked: list[int], counted: list[int], learner: LevelLearner) -> list[Binned]:
        columns, features = [], []
        for j in ranked:
            ranks = np.r_[np.nan, 1 : self._sizes[j], np.nan]
            features.append(self._add("rank", j, 0, ranks))
            columns.append(ranks.astype(np.float32)[self._levels[j]])
        for first in range(0, len(counted), LANES):
            group = counted[first : first + LANES]
            for source, counts in zip(group, learner.counts(self._sources(group)), strict=True):
                features.append(self._add("count", source, 0, counts.by_level))
                columns.append(counts.by_row.astype(np.float32, copy=False))
        if not columns:
            return []
        samples = self._samples(columns, self._is_member)
        return [bin_arrays(columns, samples, self._params.max_bins, self._threads).renumbered(features)]

    def _statistics(self, sources: list[int], target: int, learner: LevelLearner) -> list[Binned]:
        """A group of columns at a time, since they take eight times the memory until they are binned."""
        if not sources:
            return []
        amounts, parts = learner.amounts(target), []
        for first in range(0, len(sources), LANES):
            group = sources[first : first + LANES]
            by_row, by_level = zip(
                *learner.statistics(learner.with_priors(self._sources(group), target), amounts), strict=True
            )
            features = [
                self._add("statistic", source, target, each) for source, each in zip(group, by_level, strict=True)
            ]
            # Edges lie between the levels' final values, so that a prediction lands amid its own level's rows.
            sampled = learner.sample.levels([self._levels[source] for source in group])
            samples = [values[levels] for values, levels in zip(by_level, sampled, strict=True)]
            max_bins = np.minimum([STATISTIC_BINS[self._sizes[j] > MAX_BINS] for j in group], self._params.max_bins)
            parts.append(bin_arrays(list(by_row), samples, max_bins, self._threads).renumbered(features))
        return parts

    def _sources(self, sources: list[int]) -> list[Source]:
        return [Source(self._levels[source], self._sizes[source]) for source in sources]

    def _samples(self, columns: list[Array], is_member: Array | None) -> list[Array]:
        """The values that edges come from."""
        examples = self._dataset.examples
        return examples.sampled_values(examples.sample(SAMPLE_BITS, is_member), columns)

    def _index(self, first: Array, second: Array) -> CombinationIndex:
        index = CombinationIndex(first, second)
        if (keys := self._all_rows.in_common_order(index.keys)) is not None:
            index = CombinationIndex(*split_keys(keys))
            index.numbers = index.look_up(first, second)
        return index

    def _pairs(self) -> list[Binned]:
        pairs = [read_pair(each, self._dataset.schema, self._rules) for each in self._params.pair_features]
        used = sorted({j for each in pairs for j in (each.source, each.detail)})
        table, parts = Columns(self._dataset.numeric_columns(used)), []
        for first in range(0, len(pairs), LANES):
            group = pairs[first : first + LANES]
            local = [replace(each, source=used.index(each.source), detail=used.index(each.detail)) for each in group]
            columns = self._threads.map(lambda each: each.column(table, {}), local)
            features = [self._add(each.kind, each.source, each.detail, each.values) for each in group]
            part = bin_arrays(columns, self._samples(columns, None), self._params.max_bins, self._threads)
            parts.append(part.renumbered(features))
        return parts if self._is_member is None else [part.among(self._is_member) for part in parts]

    def of_own_rows(self, rows: Array) -> BinnedFeatures:
        """Rows of the Dataset that are held out, as a prediction would see them."""
        levels = {source: codes[rows] for source, codes in self._levels.items()}
        return self._of_others([part.take(rows) for part in self._dataset.parts], levels, rows)

    def of_table(self, table: Table) -> BinnedFeatures:
        numeric = [recode_numeric(part, table, self._threads) for part in self._dataset.parts]
        table.columns({j for each in self._features if each.is_pair for j in (each.source, each.detail)})  # in one pass
        return self._of_others(numeric, self.derived.levels(table), table)

    def _of_others(self, numeric: list[Binned], levels: dict[int, Array], rows: Table | Array) -> BinnedFeatures:
        def derive(part: Binned) -> Binned:
            features = [self._features[each - self._n_columns] for each in part.features.tolist() if each >= 0]
            if part.is_one_hot:
                return replace(part, codes=one_hot_codes([levels[each.source] for each in features]))
            if isinstance(rows, Table):
                columns = [each.column(rows, levels) for each in features]
            elif features[0].is_pair:
                return part.take(rows)
            else:
                columns = [each.values[levels[each.source]] for each in features]
            return recode(part, Columns(columns), self._threads, np.arange(len(features)))

        fixed = numeric + [derive(part) for part in self.features.fixed[len(numeric) :]]
        return BinnedFeatures(fixed, [[derive(part) for part in parts] for parts in self.features.by_target])
