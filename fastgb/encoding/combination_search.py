"""Find, greedily and within a budget, the combinations of categorical columns that the labels depend on.

The columns' own effects are taken off the labels. A combination then earns its place if the residuals of rows that
share one of its levels agree more than chance allows. Rows of one turn agree anyway, so they count as one.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import numpy as np

from fastgb.binning.edges import sample_rows
from fastgb.data.related.sample import merge_turns
from fastgb.kernels.combination_index import CombinationIndex
from fastgb.runtime.arithmetic import exact_sum
from fastgb.runtime.compiler import kernel
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array, Doubles, Ints, Struct
from fastgb.runtime.thread_pool import ThreadPool

MAX_KEPT = 16
SEARCH_BITS = 18  # of the number of rows searched
MAX_VISITS = 2**26  # rows times candidates, for each size of combination
MAX_CANDIDATES = 8192
MAX_BLIND_CANDIDATES = 512  # of three columns or more that extend nothing found
FEW_LEVELS = 255
LEAST_SHARES = 0.01, 0.004  # of the residuals, with few levels or many: trees find weak signals in few by themselves
SHRINKAGE = 4.0  # in rows
FOUND_SHRINKAGE = 50.0  # a combination explains its rare levels only in part, which leaves room for its like


class _Evidence(Struct):
    levels: Ints
    residuals: Doubles
    sums: Doubles  # [level][count, sum, sum of squares, sum of fourth powers]
    gain: float = 0.0
    variance: float = 0.0


@kernel
def _weigh_evidence(job: _Evidence) -> None:
    """`gain` sums the products of distinct rows' residuals within levels; by chance alone its mean is 0."""
    sums = job.sums
    for row in range(len(job.levels)):
        at, residual = 4 * job.levels[row], job.residuals[row]
        sums[at] += 1
        sums[at + 1] += residual
        sums[at + 2] += residual * residual
        sums[at + 3] += residual * residual * residual * residual
    for at in range(0, len(sums), 4):
        weight = 1 / (sums[at] + SHRINKAGE)
        job.gain += (sums[at + 1] * sums[at + 1] - sums[at + 2]) * weight
        job.variance += 2 * (sums[at + 2] * sums[at + 2] - sums[at + 3]) * weight * weight


class _Effects(Struct):
    levels: Annotated[Array, np.int32, 2]  # [row][column], numbered through all the columns
    effects: Doubles
    counts: Doubles
    residuals: Doubles


@kernel
def _subtract_effects(job: _Effects) -> None:
    """Predict each row from those before it. Residuals of a fit to all rows would disagree within each level."""
    for row in range(len(job.levels)):
        levels, residual, doubt = job.levels[row], job.residuals[row], 1.0
        for column in range(len(levels)):
            residual -= job.effects[levels[column]]
            doubt += 1 / job.counts[levels[column]]
        job.residuals[row] = residual
        for column in range(len(levels)):
            job.effects[levels[column]] += residual / (doubt * job.counts[levels[column]])
            job.counts[levels[column]] += 1


class _Search:
    def __init__(
        self, levels: dict[int, Array], targets: list[Array], turns: Array | None, threads: ThreadPool
    ) -> None:
        self.turns = turns
        self.levels: dict[tuple[int, ...], Array] = {(column,): codes for column, codes in levels.items()}
        self.residuals, self.threads = [target / (np.abs(target).max() or 1) for target in targets], threads
        self.explain(list(levels.values()), float(len(levels)))
        self.unexplained = sum(exact_sum(each * each) for each in self.residuals)

    def explain(self, columns: list[Array], prior_rows: float) -> None:
        starts = np.cumsum([0, *(int(codes.max()) + 1 for codes in columns)], dtype=np.int32)
        levels = np.column_stack(columns) + starts[:-1]
        for residuals in self.residuals:
            counts = np.full(starts[-1], prior_rows)
            _subtract_effects(_Effects(levels=levels, effects=0 * counts, counts=counts, residuals=residuals))

    def number(self, columns: tuple[int, ...]) -> Array:
        base = self.levels[columns[:-1]] if columns[:-1] in self.levels else self.number(columns[:-1])
        return CombinationIndex(base, self.levels[columns[-1:]]).numbers

    def gain(self, columns: tuple[int, ...], least_evidence: float) -> float:
        """0 without enough evidence, in standard deviations."""
        levels, gain, variance = self.number(columns), 0.0, 0.0
        by_target = self.residuals
        if self.turns is not None:
            levels, by_target = merge_turns(levels, self.turns, by_target)
        for residuals in by_target:
            job = _Evidence(levels=levels, residuals=residuals, sums=np.zeros(4 * (int(levels.max()) + 1)))
            _weigh_evidence(job)
            gain, variance = gain + job.gain, variance + job.variance
        least = LEAST_SHARES[int(levels.max() >= FEW_LEVELS)] * self.unexplained
        return gain if gain > max(least_evidence * math.sqrt(max(variance, 1e-18)), least) else 0.0

    def best_of(self, candidates: list[tuple[int, ...]]) -> Iterator[tuple[int, ...]]:
        """Each one found takes its effect off the residuals, so a gain is looked at again before it wins."""
        gain_of = partial(
            self.gain, least_evidence=math.sqrt(2 * math.log(max(len(candidates), 20)))
        )  # the most by luck
        gains = self.threads.map(gain_of, candidates)
        queue = sorted((-gain, columns) for gain, columns in zip(gains, candidates, strict=True) if gain)
        while queue:
            columns = heapq.heappop(queue)[1]
            gain = gain_of(columns)
            if gain and queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, columns))
            elif gain:
                self.levels[columns] = self.number(columns)
                self.explain([self.levels[columns]], FOUND_SHRINKAGE)
                yield columns


def find_combinations(
    levels: dict[int, Array],
    surpluses: list[Array],
    turns: Array | None,
    max_size: int,
    allows: Callable[..., bool],
    threads: ThreadPool,
) -> list[tuple[int, ...]]:
    """Tuples of columns, from the arrays of a `TurnSample`. One of three or more is an earlier one and a column."""
    levels = {column: codes for column, codes in levels.items() if codes.min() < codes.max()}
    # Of very many columns, neighbours are paired first.
    columns = list(levels)
    pairs = ((a, b) for gap in range(1, len(columns)) for a, b in zip(columns, columns[gap:], strict=False))
    candidates: list[tuple[int, ...]] = list(itertools.islice(filter(allows, pairs), MAX_CANDIDATES))
    if not candidates:
        return []
    rows = sample_rows(len(surpluses[0]), min(SEARCH_BITS, (MAX_VISITS // len(candidates)).bit_length() - 1))
    rows = rows[np.argsort(random_words(rows, 0))]
    # Many classes are folded into a few targets.
    folded = [np.sum([each[rows] for each in surpluses[first::4]], axis=0) for first in range(min(4, len(surpluses)))]
    sampled = {column: codes[rows] for column, codes in levels.items()}
    search = _Search(sampled, folded, None if turns is None else turns[rows], threads)
    found: list[tuple[int, ...]] = []
    for size in range(2, max_size + 1):
        newest = list(itertools.islice(search.best_of(candidates), max(1, MAX_KEPT >> size - 2)))
        found += [each[:end] for each in newest for end in range(2, size + 1)]
        grown = {frozenset((*base, j)): (*base, j) for base in newest for j in columns if j not in base}
        for each in itertools.islice(itertools.combinations(columns, size + 1), MAX_BLIND_CANDIDATES):
            grown.setdefault(frozenset(each), each)  # a signal may show in none of its parts
        candidates = list(filter(allows, grown.values()))[: MAX_VISITS // len(rows)]
    return list(dict.fromkeys(found))
