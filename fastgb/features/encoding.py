"""The columns that one fit sees: a Dataset's own bins, and those it derives from levels and pairs of columns."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastgb.features.binned import Binned, one_hot_bins, one_hot_codes
from fastgb.features.binning import bin_arrays, recode
from fastgb.features.combinations import find_combinations
from fastgb.features.dataset import Dataset
from fastgb.features.derived import Combination, Derived, Feature, Rules, read_pair
from fastgb.features.pairs import PairIndex
from fastgb.features.statistics import Centred, Order, Target, order_rows, ordered_statistics
from fastgb.features.storage import recode_numeric
from fastgb.kernels.layout import LANES, TILE
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
from fastgb.tables import Columns, Table

STATISTIC_BINS = MAX_BINS, 32  # if each level can have its own, and if not: finer ones would fit the noise of the order
RARE = 16  # rows
FEW_ROWS = 10_000  # on so few, threads would only queue for the GIL


@dataclass(frozen=True)
class Layers:
    """Binned columns of some rows. Each class has statistics of its own, which only its trees see."""

    fixed: list[Binned]
    by_target: list[list[Binned]] = field(default_factory=lambda: [[]])

    def parts(self, output: int) -> list[Binned]:
        return self.fixed + self.by_target[output % len(self.by_target)]


class Encoding:
    """Only the labels of the rows in `is_member` are read."""

    def __init__(self, dataset: Dataset, is_member: Array | None, params: Params, rules: Rules, team: Team) -> None:
        self._dataset, self._is_member, self._params, self._rules, self._team = dataset, is_member, params, rules, team
        self._n_columns, self._features = dataset.schema.n_columns, list[Feature]()
        self._levels, self._peers = dict(dataset.levels), dataset.examples.peers
        self._sizes = {j: len(dataset.schema.column(j).levels) + 1 for j in dataset.levels}
        self._numeric = dataset.parts if is_member is None else [part.among(is_member) for part in dataset.parts]
        self.layers, self.derived = Layers(self._numeric), Derived(self._n_columns)

    @cached_property
    def _members(self) -> Array:
        return np.arange(len(self._dataset.examples)) if self._is_member is None else np.flatnonzero(self._is_member)

    @cached_property
    def order(self) -> Order:
        return order_rows(self._dataset.examples.time, self._members, self._params.random_state)

    def derive(self, targets: Iterable[Target], weights: Array | None) -> None:
        """Add the categorical columns, and last the pairs, so that runs with other pairs number the rest alike."""
        if self._dataset.levels:
            self._derive_from_levels(targets, weights)
        if self._params.pair_features:
            self.layers = replace(self.layers, fixed=self.layers.fixed + self._pairs())
            self.derived = replace(self.derived, features=tuple(self._features))

    def _derive_from_levels(self, targets: Iterable[Target], weights: Array | None) -> None:
        """A column with a monotone constraint enters by its order alone."""
        columns = self._dataset.levels
        centred = [Centred.of(target, weights, self._members, self._peers) for target in targets]
        free = {j: codes for j, codes in columns.items() if j not in self._rules.signs}
        combinations = self._combine(free, centred)
        n_levels = {j: self._peers.most(self._sizes[j] - codes.all()) for j, codes in free.items()}
        few = [j for j in free if n_levels[j] <= max(self._params.one_hot_max_size, 1)]
        many = [source for source in self._levels if source not in few and source not in self._rules.signs]
        ranked = [j for j in columns if self._dataset.schema.column(j).ordered]
        fixed = [*self._numeric, *self._one_hot(few), *self._label_free(ranked, many)]
        self.layers = Layers(fixed, [self._statistics(many, *each) for each in enumerate(centred)])
        self.derived = Derived(self._n_columns, combinations, tuple(self._features))

    def _add(self, kind: str, source: int, detail: int, values: Array) -> int:
        self._features.append(Feature(kind, source, detail, values.astype(np.float64, copy=False)))
        return self._n_columns + len(self._features) - 1

    def _combine(self, levels: dict[int, Array], targets: list[Centred]) -> tuple[Combination, ...]:
        sources: dict[tuple[int, ...], int] = {(j,): j for j in levels}
        size, combinations = self._params.max_combination_size, []
        searched = hashlib.sha256(self._members.data)
        for target in targets:
            searched.update(target.surplus.data)
        key, known = (searched.digest(), size, *levels, *self._rules.sets), self._dataset.combinations
        if key not in known:
            known[key] = self._search(levels, targets, self._members)
        for source, columns in enumerate(known[key], self._n_columns):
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

    def _label_free(self, ranked: list[int], counted: list[int]) -> list[Binned]:
        columns, features = [], []
        for j in ranked:
            ranks = np.r_[np.nan, 1 : self._sizes[j], np.nan]
            features.append(self._add("rank", j, 0, ranks))
            columns.append(ranks.astype(np.float32)[self._levels[j]])
        for source in counted:
            counts = np.bincount(self._levels[source][self._members], minlength=self._sizes[source] + 1)
            self._peers.combine([counts])
            # A training row is part of its level's count, so a new row of a rare level must count itself too.
            features.append(self._add("count", source, 0, counts + (counts < RARE)))
            columns.append(counts.astype(np.float32)[self._levels[source]])
        samples, max_bins = self._samples(columns), self._params.max_bins
        return [bin_arrays(columns, samples, max_bins, self._team).renumbered(features)] if columns else []

    def _statistics(self, sources: list[int], number: int, target: Centred) -> list[Binned]:
        """A group of columns at a time, since they take eight times the memory until they are binned."""
        parts = []
        for first in range(0, len(sources), LANES):
            group = sources[first : first + LANES]
            ordered, final, samples = zip(*self._ordered(group, target), strict=True)
            pairs = zip(group, final, strict=True)
            max_bins = np.minimum([STATISTIC_BINS[self._sizes[j] > MAX_BINS] for j in group], self._params.max_bins)
            features = [self._add("statistic", source, number, values) for source, values in pairs]
            parts.append(bin_arrays(list(ordered), list(samples), max_bins, self._team).renumbered(features))
        return parts

    # Where the rows lie on several workers, PooledEncoding replaces these four.

    def _samples(self, columns: list[Array]) -> list[Array]:
        return columns

    def _search(self, levels: dict[int, Array], targets: list[Centred], members: Array) -> list[tuple[int, ...]]:
        size, team = self._params.max_combination_size, self._team if len(members) > FEW_ROWS else Team(1)
        return find_combinations(levels, targets, members, size, self._rules.allows, team)

    def _index(self, first: Array, second: Array) -> PairIndex:
        return PairIndex(first, second)

    def _ordered(self, sources: list[int], target: Centred) -> list[tuple[Array, Array, Array]]:
        """For each source: the rows' statistics, the levels' final ones, and a sample for the edges."""
        order = self.order

        def compute(source: int) -> tuple[Array, Array, Array]:
            values, final = ordered_statistics(self._levels[source], self._sizes[source], target, order)
            # Edges lie between the levels' final values, so that a prediction lands amid its own level's rows.
            return values, final, final[self._levels[source][order.sampled]]

        return self._team.map(compute, sources)

    def _pairs(self) -> list[Binned]:
        pairs = [read_pair(each, self._dataset.schema, self._rules) for each in self._params.pair_features]
        used = sorted({j for each in pairs for j in (each.source, each.detail)})
        table, parts = Columns(self._dataset.numeric_columns(used)), []
        for first in range(0, len(pairs), LANES):
            group = pairs[first : first + LANES]
            local = [replace(each, source=used.index(each.source), detail=used.index(each.detail)) for each in group]
            columns = self._team.map(lambda each: each.column(table, {}), local)
            features = [self._add(each.kind, each.source, each.detail, each.values) for each in group]
            part = bin_arrays(columns, self._samples(columns), self._params.max_bins, self._team)
            parts.append(part.renumbered(features))
        return parts if self._is_member is None else [part.among(self._is_member) for part in parts]

    def of_own_rows(self, rows: Array) -> Layers:
        """Rows of the Dataset that are held out, as a prediction would see them."""
        levels = {source: codes[rows] for source, codes in self._levels.items()}
        return self._of_others([part.take(rows) for part in self._dataset.parts], levels, rows)

    def of_table(self, table: Table) -> Layers:
        numeric = [recode_numeric(part, table, self._team) for part in self._dataset.parts]
        table.columns({j for each in self._features if each.is_pair for j in (each.source, each.detail)})  # in one pass
        return self._of_others(numeric, self.derived.levels(table), table)

    def _of_others(self, numeric: list[Binned], levels: dict[int, Array], rows: Table | Array) -> Layers:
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
            return recode(part, Columns(columns), self._team, np.arange(len(features)))

        fixed = numeric + [derive(part) for part in self.layers.fixed[len(numeric) :]]
        return Layers(fixed, [[derive(part) for part in parts] for parts in self.layers.by_target])

    def twin_of(self, derived: Derived, other: Feature) -> int | None:
        """This fit's statistic or count that equals another model's, as it does if both come from the same rows."""
        for feature, own in enumerate(self._features, self._n_columns):
            if (
                own.kind == other.kind in ("statistic", "count")
                and self.derived.columns_of(own.source) == derived.columns_of(other.source)
                and own.values.shape == other.values.shape
                and np.abs(own.values - other.values).max() <= 1e-9 * np.ptp(own.values)  # sums in another order
            ):
                return feature
        return None

    def as_seen(self, feature: int, rows: slice) -> Array:
        """The top of each row's bin. `rows` starts on a tile."""
        part = next(
            part for parts in (self.layers.fixed, *self.layers.by_target) for part in parts if feature in part.features
        )
        column = part.features.tolist().index(feature)
        codes = part.column(column, slice(rows.start // TILE, rows.stop // TILE + 1))
        return part.edges_of(column)[codes[: rows.stop - rows.start] - 1]
