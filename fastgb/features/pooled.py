"""Derived features of rows that lie on several workers. Nothing here depends on how the rows are shared out."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fastgb.features.combinations import SEARCH_BITS
from fastgb.features.edges import SAMPLE_BITS, sample_rows
from fastgb.features.encoding import Encoding
from fastgb.features.pairs import PairIndex, split_keys
from fastgb.features.statistics import Centred, prior_rows
from fastgb.runtime.arithmetic import fixed_points, in_steps
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array

N_TURNS = 64
CELLS_AN_EXCHANGE = 2**20


class PooledEncoding(Encoding):
    @cached_property
    def _numbers(self) -> Array:
        assert self._dataset.examples.numbers is not None
        return self._dataset.examples.numbers

    def _pool(self, arrays: list[Array], bits: int, of_members: bool) -> list[Array]:
        """Of each array, the values of a sample of all workers' rows, in the order of their numbers."""
        sampled = sample_rows(self._dataset.examples.count(), bits)
        rows = np.minimum(np.searchsorted(self._numbers, sampled), len(self._numbers) - 1)
        rows = rows[self._numbers[rows] == sampled]
        if of_members and self._is_member is not None:
            rows = rows[self._is_member[rows]]
        by_worker = self._peers.gather([each[rows] for each in (self._numbers, *arrays)])
        numbers, *pooled = map(np.concatenate, zip(*by_worker, strict=True))
        order = np.argsort(numbers)
        return [each[order] for each in pooled]

    def _samples(self, columns: list[Array]) -> list[Array]:
        return self._pool(columns, SAMPLE_BITS, False)

    def _search(self, levels: dict[int, Array], targets: list[Centred], members: Array) -> list[tuple[int, ...]]:
        codes = dict(zip(levels, self._pool(list(levels.values()), SEARCH_BITS, True), strict=True))
        surpluses = self._pool([each.surplus for each in targets], SEARCH_BITS, True)
        targets = [replace(each, surplus=surplus) for each, surplus in zip(targets, surpluses, strict=True)]
        return super()._search(codes, targets, np.arange(len(surpluses[0])))

    def _index(self, first: Array, second: Array) -> PairIndex:
        index = PairIndex(*split_keys(self._peers.reduce(np.sort(PairIndex(first, second).keys), np.union1d)))
        index.numbers = index.look_up(first, second)
        return index

    @cached_property
    def _turns(self) -> tuple[Array, Array]:
        """The members turn by turn, and their turns. Early turns are short, since each row then adds much."""
        words = random_words(self._numbers[self._members], random_key(self._params.random_state, Purpose.ORDER))
        turns = (N_TURNS * np.sqrt((words >> 24) * 2.0**-40)).astype(np.uint8)
        order = np.argsort(turns, kind="stable")
        return self._members[order], turns[order]

    def _ordered(self, sources: list[int], target: Centred) -> list[tuple[Array, Array, Array]]:
        """A worker's own rows may all have one label. So a row sees the rows of earlier turns, on all workers."""
        amounts = [each[self._turns[0]] for each in (target.surplus, target.exposures)]
        shifts = fixed_points(amounts, self._peers)
        steps, units = list(map(in_steps, amounts, shifts)), [2.0 ** -(each or 0) for each in shifts]
        levels = [self._levels[source] for source in sources]
        *samples, surplus, exposures = self._pool([*levels, target.surplus, target.exposures], SAMPLE_BITS, True)
        results = []
        for source, codes, sample in zip(sources, levels, samples, strict=True):
            weight, values = prior_rows(sample, surplus, exposures), np.full(len(codes), target.prior)
            earlier, totals = self._sums_by_turn(codes[self._turns[0]], self._sizes[source] + 1, steps)
            values[self._turns[0]], final = (
                target.prior + sums[0] * units[0] / (sums[1] * units[1] + weight) for sums in (earlier, totals)
            )
            results.append((values, final, final[sample]))
        return results

    def _sums_by_turn(self, codes: Array, n_levels: int, steps: list[Array]) -> tuple[Array, Array]:
        """Each row's sums over its level's rows of earlier turns, and each level's over all."""
        turns, n_turns = self._turns[1], min(max(CELLS_AN_EXCHANGE // n_levels, 1), N_TURNS)
        earlier, totals = np.empty((2, len(codes)), np.int64), np.zeros((2, n_levels), np.int64)
        for first in range(0, N_TURNS, n_turns):
            rows = slice(*np.searchsorted(turns, [first, first + n_turns]))
            cells = (turns[rows].astype(np.int64) - first) * n_levels + codes[rows]
            own = np.zeros((2, n_turns * n_levels), np.int64)
            for sums, amounts in zip(own, steps, strict=True):
                np.add.at(sums, cells, amounts[rows])
            by_turn = self._peers.total(own).reshape(2, n_turns, n_levels)
            running = np.concatenate([totals[:, None], by_turn], axis=1).cumsum(axis=1)
            earlier[:, rows], totals = running.reshape(2, -1)[:, cells], running[:, -1]
        return earlier, totals
