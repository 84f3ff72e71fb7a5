"""What one run learns of levels from its training rows: their target statistics, their counts and their combinations.

`level_features.py` and continued fits ask for them. The order of the turns and a sample of the rows are fixed once.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgb.binning.edges import SAMPLE_BITS
from fastgb.data.related.turns import Order, Relation, Turns
from fastgb.encoding import target_statistics
from fastgb.encoding.combination_search import SEARCH_BITS, find_combinations
from fastgb.encoding.target_statistics import MOST_PRIOR_ROWS, Amounts, Centred, LevelSource, Statistic, prior_rows
from fastgb.losses.base import StatisticTarget
from fastgb.model.constraints import Rules
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool

RARE_LEVEL_ROWS = 16  # in a level of fewer, one row more or less shows in the count
FEW_ROWS = 10_000  # on so few, threads would only queue for the GIL
LEAST_LIKENESS = 0.5  # a correlation: a smooth effect over n levels gives about 1 - 3 / n, and a shuffled one about 0


class LevelLearner:
    """Only the labels of the rows in `is_member` are read. Its methods take the `levels` [row] of all local rows."""

    def __init__(
        self,
        turns: Turns,
        is_member: Array | None,
        targets: Iterable[StatisticTarget],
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
        """Whether no level is in two groups. A split on one level would then learn nothing of other groups."""
        if self.turns.relation is not Relation.GROUP or self.turns.examples.time is not None:
            return False
        levels = levels[self._members]
        groups = self.turns.keys_of(self._members)
        group_of_level = np.zeros(levels.max() + 1, groups.dtype)
        group_of_level[levels] = groups  # any one of its groups
        return bool((group_of_level[levels] == groups).all())

    def are_neighbours_alike(self, levels: Array) -> bool:
        """Whether each level's mean label correlates with that of the next level that the rows have."""
        (sampled,) = self.sample.levels([levels])
        present = np.unique(sampled[sampled > 0])  # null has no place in the order
        products = squares = 0.0
        for target in self.targets:
            surplus, exposures = self.sample.sums([target.surplus, target.exposures])
            means = np.bincount(sampled, surplus) / (np.bincount(sampled, exposures) + MOST_PRIOR_ROWS)
            effects = means[present] - means[present].sum() / max(len(present), 1)
            products += (effects[:-1] * effects[1:]).sum()
            squares += (effects**2).sum()
        return bool(products >= LEAST_LIKENESS * squares)

    def combinations(
        self, levels: dict[int, Array], max_size: int, rules: Rules, known: dict[Any, list[tuple[int, ...]]]
    ) -> list[tuple[int, ...]]:
        """Tuples of the columns in `levels`. `known` keeps the results of searches, which many runs would repeat."""
        if max_size < 2 or len(levels) < 2:
            return []
        sample = TurnSample(self.turns, self._is_member, SEARCH_BITS)
        surpluses = sample.sums([target.surplus for target in self.targets])
        digest = hashlib.sha256()  # of the rows that a search would see, with their targets and turns
        for array in [*surpluses, *sample.levels([self.turns.examples.row_numbers()]), sample.shared_turns]:
            if array is not None:
                digest.update(array.data)
        key = (digest.digest(), max_size, *levels, *rules.sets)
        if key not in known:
            sampled = dict(zip(levels, sample.levels(list(levels.values())), strict=True))
            threads = self._threads if len(surpluses[0]) > FEW_ROWS else ThreadPool(1)
            known[key] = find_combinations(sampled, surpluses, sample.shared_turns, max_size, rules.allows, threads)
        return known[key]

    def counts(self, sources: list[LevelSource]) -> list[Statistic]:
        """For each source, the number of training rows in each level."""
        if self.turns.is_for_other_rows:  # those of later times, or of a row's own group, would give its label away
            return target_statistics.ordered_counts(sources, self.order, self.turns, self._threads)
        multiplicities = self.turns.multiplicities(self._members)
        return [self._plain_counts(source, multiplicities) for source in sources]

    def _plain_counts(self, source: LevelSource, multiplicities: Array | None) -> Statistic:
        counts = np.bincount(source.levels[self._members], multiplicities, source.n_levels + 1)
        counts = self._all_rows.sum(counts.astype(np.int64, copy=False))
        # A training row is part of its level's count, so a new row of a rare level must count itself too.
        for_new_rows = np.where(counts < RARE_LEVEL_ROWS, counts + 1, counts)
        return Statistic(by_row=counts.astype(np.float32)[source.levels], by_level=for_new_rows)

    def amounts(self, target: int) -> Amounts:
        """One of `targets`, in the form that `statistics` adds up."""
        return Amounts.of(self.targets[target], self.order, self._all_rows)

    def with_priors(self, sources: list[LevelSource], target: int) -> list[LevelSource]:
        """The same sources, each with the weight that suits its prior for this target."""
        centred = self.targets[target]
        surplus, exposures = self.sample.sums([centred.surplus, centred.exposures])
        samples = self.sample.levels([source.levels for source in sources])
        weights = self._threads.map(lambda levels: prior_rows(levels, surplus, exposures), samples)
        return [
            source._replace(prior_weight=weight * self.sample.rows_per_turn)
            for source, weight in zip(sources, weights, strict=True)
        ]

    def statistics(self, sources: list[LevelSource], amounts: Amounts) -> list[Statistic]:
        """The target statistic of each source. `sources` come from `with_priors`, for the target of `amounts`."""
        return target_statistics.ordered_statistics(sources, amounts, self.order, self.turns, self._threads)


class TurnSample:
    """Up to about 2**bits of all members, for estimates that assume independent rows.

    Copies, and the rows of a cell, are merged into one row for each turn. The rows of a group or a time differ, and so
    cannot be merged: `shared_turns` [sampled row] then numbers their turns, in int32. Otherwise it is None.
    """

    def __init__(self, turns: Turns, is_member: Array | None, bits: int) -> None:
        self._examples = turns.examples
        self._rows = turns.examples.sample(bits, is_member)
        self._first_rows: Array | None = None  # [merged row]: the first sampled row in it
        self._merged_rows: Array | None = None  # [sampled row]: the merged row that it is in
        self.shared_turns: Array | None = None
        self.rows_per_turn = 1.0  # how many rows have been merged into one, on average
        keys = turns.shared_keys
        if keys is None:
            return
        (keys,) = self._examples.sampled_values(self._rows, [keys])
        _, first_rows, turn_numbers = np.unique(keys, return_index=True, return_inverse=True)
        if len(first_rows) == len(keys):  # no two sampled rows share a turn
            return
        if turns.is_for_other_rows:
            self.shared_turns = turn_numbers.astype(np.int32)
        else:
            self._first_rows, self._merged_rows = first_rows, turn_numbers
            self.rows_per_turn = len(keys) / len(first_rows)

    def levels(self, columns: list[Array]) -> list[Array]:
        """From columns of codes [row], the codes of the sample."""
        sampled = self._examples.sampled_values(self._rows, columns)
        return sampled if self._first_rows is None else [codes[self._first_rows] for codes in sampled]

    def sums(self, columns: list[Array]) -> list[Array]:
        """The same for amounts, which add up when rows are merged."""
        sampled = self._examples.sampled_values(self._rows, columns)
        return sampled if self._merged_rows is None else [np.bincount(self._merged_rows, column) for column in sampled]
