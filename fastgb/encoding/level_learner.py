"""What one run learns of levels from its training rows: their target statistics and their counts."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgb.binning.edges import SAMPLE_BITS
from fastgb.data.related.sample import TurnSample
from fastgb.data.related.turns import Order, Relation, Turns
from fastgb.encoding.combination_search import SEARCH_BITS, find_combinations
from fastgb.encoding.target_statistics import (
    MOST_PRIOR_ROWS,
    Amounts,
    Centred,
    Source,
    Statistic,
    Target,
    ordered_counts,
    ordered_statistics,
    prior_rows,
)
from fastgb.model.derived import Rules
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool

RARE = 16  # rows
FEW_ROWS = 10_000  # on so few, threads would only queue for the GIL
ALIKE = 0.5  # a correlation: a smooth effect over n levels gives about 1 - 3 / n, and a shuffled one about 0


class LevelLearner:
    """Only the labels of the rows in `is_member` are read."""

    def __init__(
        self,
        turns: Turns,
        is_member: Array | None,
        targets: Iterable[Target],
        weights: Array | None,
        seed: int,
        threads: ThreadPool,
    ) -> None:
        self.turns = turns
        self._is_member = is_member
        self._members = turns.examples.members(is_member)
        self._all_rows = turns.examples.all_rows
        self._threads = threads
        self.order: Order = turns.order(self._members, seed)
        self.targets = [Centred.of(target, weights, self._members, self._all_rows) for target in targets]
        self.sample = TurnSample(turns, is_member, SAMPLE_BITS)

    def is_nested(self, levels: Array) -> bool:
        """Whether no level spans two groups. A split on one level would then learn nothing of other groups."""
        if self.turns.relation is not Relation.GROUP or self.turns.examples.time is not None:
            return False
        own, groups = levels[self._members], self.turns.keys_of(self._members)
        one_group = np.zeros(own.max() + 1, groups.dtype)
        one_group[own] = groups
        return bool((one_group[own] == groups).all())

    def are_neighbours_alike(self, levels: Array) -> bool:
        """Whether each level's mean label correlates with that of the next level that the rows have."""
        (sampled,) = self.sample.levels([levels])
        present = np.unique(sampled[sampled > 0])  # null has no place in the order
        products = 0.0
        squares = 0.0
        for target in self.targets:
            surplus, exposures = self.sample.sums([target.surplus, target.exposures])
            means = np.bincount(sampled, surplus) / (np.bincount(sampled, exposures) + MOST_PRIOR_ROWS)
            effects = means[present] - means[present].sum() / max(len(present), 1)
            products += (effects[:-1] * effects[1:]).sum()
            squares += (effects**2).sum()
        return bool(products >= ALIKE * squares)

    def combinations(
        self, levels: dict[int, Array], max_size: int, rules: Rules, known: dict[Any, list[tuple[int, ...]]]
    ) -> list[tuple[int, ...]]:
        """Tuples of the columns in `levels`. `known` keeps the results of searches, which many runs would repeat."""
        if max_size < 2 or len(levels) < 2:
            return []
        sample = TurnSample(self.turns, self._is_member, SEARCH_BITS)
        surpluses = sample.sums([each.surplus for each in self.targets])
        searched = hashlib.sha256()
        for each in (*surpluses, *sample.levels([self.turns.examples.row_numbers()]), sample.shared_turns):
            searched.update(b"" if each is None else each.data)
        key = searched.digest(), max_size, *levels, *rules.sets
        if key not in known:
            sampled = dict(zip(levels, sample.levels(list(levels.values())), strict=True))
            threads = self._threads if len(surpluses[0]) > FEW_ROWS else ThreadPool(1)
            known[key] = find_combinations(sampled, surpluses, sample.shared_turns, max_size, rules.allows, threads)
        return known[key]

    def counts(self, sources: list[Source]) -> list[Statistic]:
        """Of each level's training rows. Those of later times, or of a row's own group, would give its label away."""
        if self.turns.is_for_other_rows:
            return ordered_counts(sources, self.order, self.turns, self._threads)
        multiplicities, results = self.turns.multiplicities(self._members), []
        for levels, n_levels, _ in sources:
            counts = np.bincount(levels[self._members], multiplicities, n_levels + 1).astype(np.int64, copy=False)
            counts = self._all_rows.sum(counts)
            # A training row is part of its level's count, so a new row of a rare level must count itself too.
            results.append(Statistic(counts.astype(np.float32)[levels], counts + (counts < RARE)))
        return results

    def amounts(self, target: int) -> Amounts:
        return Amounts.of(self.targets[target], self.order, self._all_rows)

    def with_priors(self, sources: list[Source], target: int) -> list[Source]:
        """The same sources, each with the weight that suits its prior."""
        surplus, exposures = self.sample.sums([self.targets[target].surplus, self.targets[target].exposures])
        samples = self.sample.levels([each.levels for each in sources])
        weights = self._threads.map(lambda levels: prior_rows(levels, surplus, exposures), samples)
        rows_per_turn = self.sample.rows_per_turn
        return [each._replace(prior_weight=rows * rows_per_turn) for each, rows in zip(sources, weights, strict=True)]

    def statistics(self, sources: list[Source], amounts: Amounts) -> list[Statistic]:
        """`sources` come from `with_priors`, for the target of `amounts`."""
        return ordered_statistics(sources, amounts, self.order, self.turns, self._threads)
