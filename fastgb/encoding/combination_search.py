"""Find, greedily and within a budget, the combinations of categorical columns that the labels depend on.

The columns' own effects are taken off the labels. A combination then earns its place if the residuals of rows that
share one of its levels agree more than chance allows. Rows of one turn agree anyway, so they count as one.
`level_learner.py` calls `find_combinations` with a sample of the training rows.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import numpy as np

from fastgb.binning.edges import sample_rows
from fastgb.kernels.combination_index import CombinationIndex, split_keys
from fastgb.runtime.compiler import kernel
from fastgb.runtime.exact_sums import exact_sum
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array, Doubles, Ints, Struct
from fastgb.runtime.thread_pool import ThreadPool

type Combined = tuple[int, ...]  # the columns of a combination

# The budget. Each limit trades time against the signals that are missed.
MAX_KEPT = 16  # combinations of two columns; half as many for each further column
SEARCH_BITS = 18  # of the number of rows searched
MAX_VISITS = 2**26  # rows times candidates, for each size of combination
MAX_CANDIDATES = 8192  # of two columns
MAX_BLIND_CANDIDATES = 512  # of three columns or more that extend nothing found
MAX_TARGETS = 4  # the targets of more classes are added together

# What a combination must show. It must explain a share of the residuals, which is larger if its levels are few, since
# trees find weak signals in few levels by themselves.
FEW_LEVELS = 255
LEAST_SHARE_IF_FEW = 0.01
LEAST_SHARE_IF_MANY = 0.004
FEWEST_TRIES = 20  # a gain must beat the luckiest of so many candidates, even if there are fewer
LEAST_VARIANCE = 1e-18  # so that rounding errors are no evidence

SHRINKAGE = 4.0  # in rows; it makes small levels count for less
FOUND_SHRINKAGE = 50.0  # a combination explains its rare levels only in part, which leaves room for its like

_COUNT, _SUM, _SQUARES, _FOURTH_POWERS, _N_SUMS = range(5)  # the sums of a level's residuals lie side by side


class _Agreement(Struct):
    levels: Ints  # [row]
    residuals: Doubles  # [row]
    sums: Doubles  # [level][count, sum, sum of squares, sum of fourth powers]; zeros at first
    gain: float = 0.0
    variance: float = 0.0


@kernel
def _measure_agreement(agreement: _Agreement) -> None:
    """Set `gain` to a weighted sum of the products of distinct rows' residuals within levels.

    By chance alone its mean is 0, and its variance is what `variance` is set to.
    """
    sums = agreement.sums
    for row in range(len(agreement.levels)):
        place = _N_SUMS * agreement.levels[row]
        residual = agreement.residuals[row]
        sums[place + _COUNT] += 1
        sums[place + _SUM] += residual
        sums[place + _SQUARES] += residual * residual
        sums[place + _FOURTH_POWERS] += residual * residual * residual * residual
    for place in range(0, len(sums), _N_SUMS):
        weight = 1 / (sums[place + _COUNT] + SHRINKAGE)
        total, squares = sums[place + _SUM], sums[place + _SQUARES]
        agreement.gain += (total * total - squares) * weight
        agreement.variance += 2 * (squares * squares - sums[place + _FOURTH_POWERS]) * weight * weight


class _AdditiveModel(Struct):
    levels: Annotated[Array, np.int32, 2]  # [row][column], numbered through all the columns
    effects: Doubles  # [level]; zeros at first
    counts: Doubles  # [level]: the rows seen so far, on top of those that the prior is worth
    residuals: Doubles  # [row]


@kernel
def _subtract_effects(model: _AdditiveModel) -> None:
    """Take the effects of each row's levels off its residual, and then learn from it.

    So each row is predicted from those before it. Residuals of a fit to all rows would disagree within each level.
    """
    for row in range(len(model.levels)):
        levels = model.levels[row]
        residual = model.residuals[row]
        variance = 1.0  # of the residual, relative to the noise: each effect adds its own uncertainty
        for column in range(len(levels)):
            residual -= model.effects[levels[column]]
            variance += 1 / model.counts[levels[column]]
        model.residuals[row] = residual
        for column in range(len(levels)):
            model.effects[levels[column]] += residual / (variance * model.counts[levels[column]])
            model.counts[levels[column]] += 1


class _Search:
    """The residuals of the searched rows, which shrink with each combination that is found."""

    def __init__(
        self, levels: dict[int, Array], targets: list[Array], turns: Array | None, threads: ThreadPool
    ) -> None:
        self._turns = turns
        self._threads = threads
        # Of each column, and later of each combination that is found.
        self._levels: dict[Combined, Array] = {(column,): codes for column, codes in levels.items()}
        self._residuals = [target / (np.abs(target).max() or 1) for target in targets]
        self._explain(list(levels.values()), prior_rows=float(len(levels)))
        self._unexplained = sum(exact_sum(residuals * residuals) for residuals in self._residuals)

    def best_of(self, candidates: list[Combined]) -> Iterator[Combined]:
        """Yield the candidates that earn their place, best first.

        Each one found takes its effect off the residuals, so a gain is looked at again before it wins.
        """
        most_by_luck = math.sqrt(2 * math.log(max(len(candidates), FEWEST_TRIES)))
        gain_of = partial(self._gain, least_evidence=most_by_luck)
        gains = self._threads.map(gain_of, candidates)
        heap = sorted((-gain, columns) for gain, columns in zip(gains, candidates, strict=True) if gain)
        while heap:
            _, columns = heapq.heappop(heap)
            gain = gain_of(columns)
            if not gain:
                continue
            if heap and gain < -heap[0][0]:  # another may now be better
                heapq.heappush(heap, (-gain, columns))
                continue
            self._levels[columns] = self._combined_levels(columns)
            self._explain([self._levels[columns]], FOUND_SHRINKAGE)
            yield columns

    def _explain(self, columns: list[Array], prior_rows: float) -> None:
        """Take the effects of the levels [column][row] off the residuals."""
        sizes = [int(codes.max()) + 1 for codes in columns]
        starts = np.cumsum([0, *sizes], dtype=np.int32)
        levels = np.column_stack(columns) + starts[:-1]
        for residuals in self._residuals:
            effects = np.zeros(starts[-1])
            counts = np.full(starts[-1], prior_rows)
            _subtract_effects(_AdditiveModel(levels=levels, effects=effects, counts=counts, residuals=residuals))

    def _combined_levels(self, columns: Combined) -> Array:
        """[row]: its level in the combination."""
        base = columns[:-1]
        base_levels = self._levels[base] if base in self._levels else self._combined_levels(base)
        return CombinationIndex(base_levels, self._levels[columns[-1:]]).numbers

    def _gain(self, columns: Combined, least_evidence: float) -> float:
        """What the combination explains; 0 if that is too little, or under `least_evidence` standard deviations."""
        levels = self._combined_levels(columns)
        by_target = self._residuals
        if self._turns is not None:  # a level's rows in one turn become one, with the variance of one row's residual
            index = CombinationIndex(levels, self._turns)
            levels, _ = split_keys(index.keys)
            root_sizes = np.sqrt(np.bincount(index.numbers))
            by_target = [np.bincount(index.numbers, residuals) / root_sizes for residuals in by_target]
        n_levels = int(levels.max()) + 1
        gain = variance = 0.0
        for residuals in by_target:
            agreement = _Agreement(levels=levels, residuals=residuals, sums=np.zeros(_N_SUMS * n_levels))
            _measure_agreement(agreement)
            gain += agreement.gain
            variance += agreement.variance
        least_share = LEAST_SHARE_IF_FEW if n_levels <= FEW_LEVELS else LEAST_SHARE_IF_MANY
        least_gain = max(least_evidence * math.sqrt(max(variance, LEAST_VARIANCE)), least_share * self._unexplained)
        return gain if gain > least_gain else 0.0


def find_combinations(
    levels: dict[int, Array],
    surpluses: list[Array],
    turns: Array | None,
    max_size: int,
    allows: Callable[[Combined], bool],
    threads: ThreadPool,
) -> list[Combined]:
    """The combinations of up to `max_size` columns. One of three or more is an earlier one and a further column.

    `levels` [row] by column, `surpluses` [target][row] and `turns` [row] come from a `TurnSample`. `allows` says
    whether the constraints let some columns interact.
    """
    columns = [column for column, codes in levels.items() if codes.min() < codes.max()]
    gaps = range(1, len(columns))  # neighbours come first, in case there are too many columns to try them all
    twos = itertools.chain.from_iterable(zip(columns[:-gap], columns[gap:], strict=True) for gap in gaps)
    candidates: list[Combined] = list(itertools.islice(filter(allows, twos), MAX_CANDIDATES))
    if not candidates:
        return []
    affordable_bits = (MAX_VISITS // len(candidates)).bit_length() - 1
    rows = sample_rows(len(surpluses[0]), min(SEARCH_BITS, affordable_bits))
    rows = rows[np.argsort(random_words(rows, 0))]  # shuffled, since `_subtract_effects` learns from them in order
    classes_by_target = [surpluses[first::MAX_TARGETS] for first in range(min(MAX_TARGETS, len(surpluses)))]
    targets = [np.sum([surplus[rows] for surplus in classes], axis=0) for classes in classes_by_target]
    levels = {column: levels[column][rows] for column in columns}
    search = _Search(levels, targets, None if turns is None else turns[rows], threads)

    found: list[Combined] = []
    for size in range(2, max_size + 1):
        most_kept = max(1, MAX_KEPT >> (size - 2))
        newest = list(itertools.islice(search.best_of(candidates), most_kept))
        for combined in newest:
            found += [combined[:end] for end in range(2, size + 1)]  # with those that it is built on
        larger = _one_column_larger(newest, columns, size)
        candidates = list(filter(allows, larger))[: MAX_VISITS // len(rows)]
    return list(dict.fromkeys(found))


def _one_column_larger(newest: list[Combined], columns: list[int], size: int) -> list[Combined]:
    """Candidates of `size + 1` columns, each set of columns once. Those that extend the `newest` finds come first."""
    larger: dict[frozenset[int], Combined] = {}
    for base in newest:
        for column in columns:
            if column not in base:
                larger[frozenset((*base, column))] = (*base, column)
    for blind in itertools.islice(itertools.combinations(columns, size + 1), MAX_BLIND_CANDIDATES):
        larger.setdefault(frozenset(blind), blind)  # a signal may show in none of its parts
    return list(larger.values())
