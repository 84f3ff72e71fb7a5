"""The columns that one fit sees: a Dataset's own bins, and those it derives from the training rows' levels."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fastgb.features.binning import Binned, bin_table, one_hot_bins, one_hot_codes
from fastgb.features.combinations import find_combinations
from fastgb.features.dataset import Dataset
from fastgb.features.derived import Combination, Derived, Feature
from fastgb.features.pairs import PairIndex
from fastgb.features.statistics import Centred, Order, Target, order_rows, ordered_statistics
from fastgb.kernels.layout import LANES
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
from fastgb.tables import Columns, Table

N_PERMUTATIONS = 4
STATISTIC_BINS = 32
PRIOR_WEIGHTS = (2.0,)  # in rows
RARE = 16


@dataclass(frozen=True)
class Layers:
    """Binned columns of some rows. Statistics differ by permutation and by class, and a tree sees one such set."""

    fixed: list[Binned]
    varying: list[list[list[Binned]]] = field(default_factory=lambda: [[[]]])  # [permutation][target]

    def position(self, round_: int, output: int) -> tuple[int, int]:
        return round_ % len(self.varying), output % len(self.varying[0])

    def parts(self, round_: int, output: int) -> list[Binned]:
        permutation, target = self.position(round_, output)
        return self.fixed + self.varying[permutation][target]


class Encoding:
    """Only the labels of the rows in `is_member` are read."""

    def __init__(
        self,
        dataset: Dataset,
        is_member: Array | None,
        targets: Iterable[Target],
        weights: Array | None,
        params: Params,
        team: Team,
    ) -> None:
        self._dataset, self._params, self._team = dataset, params, team
        self._n_columns, self._features = dataset.schema.n_columns, list[Feature]()
        self._levels = dict(dataset.levels)
        if not dataset.levels:
            self.layers, self.derived = Layers(dataset.parts), Derived(self._n_columns)
            return
        self._members = members = np.arange(len(dataset.examples)) if is_member is None else np.flatnonzero(is_member)
        self._sizes = {j: len(dataset.schema.column(j).levels) + 1 for j in dataset.levels}
        centred = [Centred.of(target, weights, members) for target in targets]
        combinations = self._combine(centred)
        columns = [dataset.schema.column(j) for j in dataset.levels]
        few = [j for j, codes in dataset.levels.items() if self._sizes[j] - codes.all() <= params.one_hot_max_size]
        many = [source for source in self._levels if source not in few]
        ranked = [j for j, column in zip(dataset.levels, columns, strict=True) if column.ordered]
        fixed = [*dataset.parts, *self._one_hot(few), *self._label_free(ranked, many)]
        self.layers = Layers(fixed, self._statistics(many, centred)) if many else Layers(fixed)
        self.derived = Derived(self._n_columns, combinations, tuple(self._features))

    def _add(self, kind: str, source: int, detail: int, values: Array) -> int:
        self._features.append(Feature(kind, source, detail, values.astype(np.float64, copy=False)))
        return self._n_columns + len(self._features) - 1

    def _combine(self, targets: list[Centred]) -> tuple[Combination, ...]:
        sources: dict[tuple[int, ...], int] = {(j,): j for j in self._levels}
        found = find_combinations(self._levels, targets, self._members, self._params.max_combination_size, self._team)
        combinations = []
        for source, columns in enumerate(found, self._n_columns):
            first, second = sources[columns[:-1]], columns[-1]
            index = PairIndex(self._levels[first], self._levels[second])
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

    def _bin(self, columns: list[Array], features: list[int]) -> Binned:
        binned = bin_table(Columns(columns), np.arange(len(columns)), self._params.max_bins, self._team)
        return binned.renumbered(features)

    def _label_free(self, ranked: list[int], counted: list[int]) -> list[Binned]:
        columns, features = [], []
        for j in ranked:
            ranks = np.r_[np.nan, 1 : self._sizes[j], np.nan]
            features.append(self._add("rank", j, 0, ranks))
            columns.append(ranks.astype(np.float32)[self._levels[j]])
        for source in counted:
            counts = np.bincount(self._levels[source][self._members], minlength=self._sizes[source] + 1)
            # A training row is part of its level's count, so a new row of a rare level must count itself too.
            features.append(self._add("count", source, 0, counts + (counts < RARE)))
            columns.append(counts.astype(np.float32)[self._levels[source]])
        return [self._bin(columns, features)] if columns else []

    def _statistics(self, sources: list[int], targets: list[Centred]) -> list[list[list[Binned]]]:
        examples, seed = self._dataset.examples, self._params.random_state
        n_orders = N_PERMUTATIONS if examples.time is None else 1
        orders = self._team.map(lambda number: order_rows(examples, self._members, seed, number), range(n_orders))
        varying: list[list[list[Binned]]] = [[[] for _ in targets] for _ in orders]
        wanted = list(itertools.product(sources, PRIOR_WEIGHTS))
        for number, first in itertools.product(range(len(targets)), range(0, len(wanted), LANES)):
            group = wanted[first : first + LANES]
            for binned, layer in zip(
                self._statistic_group(group, number, targets[number], orders), varying, strict=True
            ):
                layer[number].append(binned)
        return varying

    def _statistic_group(
        self, group: list[tuple[int, float]], number: int, target: Centred, orders: list[Order]
    ) -> list[Binned]:
        """The same edges serve every order."""

        def compute(order: Order) -> tuple[Columns, tuple[Array, ...]]:
            found = self._team.map(
                lambda each: ordered_statistics(self._levels[each[0]], self._sizes[each[0]], target, order, each[1]),
                group,
            )
            rows, levels = zip(*found, strict=True)
            return Columns(list(rows)), levels

        table, values = compute(orders[0])
        features = [
            self._add("statistic", source, number, each) for (source, _), each in zip(group, values, strict=True)
        ]
        max_bins = min(STATISTIC_BINS, self._params.max_bins)
        first = bin_table(table, np.arange(len(group)), max_bins, self._team, self._members)
        others = (first.recode(compute(order)[0], self._team) for order in orders[1:])
        return [binned.renumbered(features) for binned in (first, *others)]

    def of_own_rows(self, rows: Array) -> Layers:
        """Rows of the Dataset that are held out, as a prediction would see them."""
        levels = {source: codes[rows] for source, codes in self._levels.items()}
        return self._of_levels([part.take(rows) for part in self._dataset.parts], levels)

    def of_table(self, table: Table) -> Layers:
        return self._of_levels(
            [part.recode(table, self._team) for part in self._dataset.parts], self.derived.levels(table)
        )

    def _of_levels(self, numeric: list[Binned], levels: dict[int, Array]) -> Layers:
        def recode(part: Binned) -> Binned:
            features = [self._features[each - self._n_columns] for each in part.features.tolist() if each >= 0]
            if part.is_one_hot:
                return replace(part, codes=one_hot_codes([levels[each.source] for each in features]))
            table = Columns([each.values[levels[each.source]] for each in features])
            return part.recode(table, self._team, np.arange(len(features)))

        fixed = numeric + [recode(part) for part in self.layers.fixed[len(numeric) :]]
        return Layers(fixed, [[[recode(part) for part in parts] for parts in self.layers.varying[0]]])
