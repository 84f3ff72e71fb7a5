"""The one owner of the question which rows may inform which. Holdouts, folds, statistics and ordered boosting ask it.

Every row has a *turn*. The rows of one time, group or set of copies share theirs. A statistic sees only earlier turns,
and a holdout or a fold never divides one. With both times and groups, a row sees only earlier times of other groups.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.kernels.combination_index import CombinationIndex
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.exact_sums import exact_quantiles
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array, Ints, Struct

N_STAGES = 64  # for turns that have no order; more let a row see more rows, but `AllRows.accumulate` pays for each
HELD_SHARE_OF_GROUPS = 1 / 3  # of those with both early and late rows: each one held costs its early rows
_DRAW_BITS = 38  # few enough that adding the number of a class to a draw is exact


class Relation(Enum):
    """What the rows that share a key have in common."""

    NONE = auto()
    GROUP = auto()
    COPIES = auto()
    CELL = auto()  # all their columns, as the outcomes in a table of counts do
    TRIALS = auto()  # the same, and one portion of the cell's trials: see divided_counts.py


class Order(Struct):
    """The training rows in *stages* of whole turns. A row sees only the stages before its own."""

    rows: Ints  # stage after stage
    ends: Ints  # [stage]: where its rows end


class Holdout(NamedTuple):
    is_training: Array  # [row]; with both times and groups, some rows are on neither side
    rows: Array  # to validate on, rising


@dataclass(frozen=True, eq=False)
class Turns:
    """The turns of all of `examples`. The methods take the rows that are in play, as a rising list of `members`."""

    examples: Examples
    time: Array | None = None  # [row]: numbers in the order of the times
    keys: Array | None = None  # [row]: its group, or for copies and cells the number of the first such row
    relation: Relation = Relation.NONE
    trials: Array | None = None  # [row], in a table of counts whose weights can be divided

    @property
    def is_for_other_rows(self) -> bool:
        """Whether new rows will be of later times or other groups, and so in no way part of what was counted."""
        return self.time is not None or self.relation is Relation.GROUP

    @property
    def keeps_labels_apart(self) -> bool:
        """Whether each turn has one label, so that classes can be spread evenly."""
        return self.time is None and self.relation in (Relation.NONE, Relation.COPIES)

    @property
    def can_be_divided(self) -> bool:
        """Whether this is a table of counts whose rows are each many independent trials."""
        return self.relation is Relation.CELL and self.trials is not None

    @property
    def shared_keys(self) -> Array | None:
        """[row]: a whole number that only related rows share. None if all are independent."""
        if self.keys is None and self.time is not None:
            return self.time.astype(np.float64, copy=False).view(np.int64)
        return self.keys

    def keys_of(self, rows: Array) -> Array:
        """The `shared_keys` of some rows, or else their own numbers."""
        keys = self.shared_keys
        return self.examples.row_numbers(rows) if keys is None else keys[rows]

    def describe(self) -> str:
        """A sentence on what equal rows were taken for, or an empty string."""
        if self.can_be_divided:
            return "The table is one of counts, so each row's weight is divided as so many independent trials."
        if self.relation is Relation.CELL:
            return (
                "Rows that are equal in every column are not independent, and stay together in holdouts and statistics."
            )
        if self.relation is Relation.COPIES:
            assert self.keys is not None
            n_copies = self.examples.count(self.keys != self.examples.row_numbers())
            return f"{n_copies:,} row(s) are copies of others, and stay with them in holdouts and statistics."
        return ""

    def unordered(self) -> Turns:
        """The same, with times as groups: for a holdout that stands for all the rows, and not for later ones."""
        if self.time is None:
            return self
        return Turns(self.examples, keys=self.shared_keys, relation=Relation.GROUP)

    def multiplicities(self, members: Array) -> Array | None:
        """[member]: what it adds to its level's count, if not 1. Copies count once, or they would give labels away."""
        if self.trials is not None:
            return self.trials[members]
        if self.relation in (Relation.COPIES, Relation.CELL):
            return self.keys_of(members) == self.examples.row_numbers(members)
        return None

    def within_group(self, levels: Array) -> Array | None:
        """[row]: a number for each of the `levels` in each group. None unless earlier turns can hold a row's group."""
        if self.time is None or self.keys is None:
            return None
        return CombinationIndex(levels, self.keys.astype(np.int32)).numbers

    def order(self, members: Array, seed: int) -> Order:
        """The members by time if there is one, and otherwise in a random order of their turns."""
        stages = self._stages(members, random_key(seed, Purpose.ORDER))
        order = np.argsort(stages, kind="stable")
        if stages.dtype == np.uint8:  # numbered stages: each has its end, even with no local row
            ends = np.cumsum(np.bincount(stages, minlength=N_STAGES))
        else:
            stages = stages[order]
            ends = np.append(np.flatnonzero(stages[1:] != stages[:-1]) + 1, len(stages))
        return Order(rows=members[order].astype(np.int32), ends=ends.astype(np.int32))

    def _stages(self, members: Array, key: int) -> Array:
        """[member]: a value that orders the stages. If it is a uint8, it is the stage's number, under `N_STAGES`."""
        if self.time is not None:
            return self.examples.all_rows.stages_by_time(self.time[members], N_STAGES)
        if self.relation is Relation.GROUP:  # they may be few, so each is a stage
            return random_words(self.keys_of(members), key)
        # The root makes early stages short, since each row then adds much.
        return (N_STAGES * np.sqrt(self._draws(members, key))).astype(np.uint8)

    def _draws(self, members: Array, key: int) -> Array:
        """[member]: a random number from 0 up to 1, which the rows of a turn share."""
        words = random_words(self.keys_of(members), key)
        return (words >> (64 - _DRAW_BITS)) * 2.0**-_DRAW_BITS

    def hold_out(
        self, members: Array, classes: Array | None, fraction: float, seed: int, n_before: int = 0
    ) -> Holdout | None:
        """About a `fraction` of the members in whole turns: the latest, or else a sample that leaves each class a row.

        `classes` [row] count from 0. Samples that differ in `n_before` hardly overlap. None if nothing can be held.
        """
        all_rows = self.examples.all_rows
        if self.time is None:
            is_held = self._sample_turns(members, classes, fraction, seed, n_before)
            training, held = members[~is_held], members[is_held]
        else:
            # A class first seen late stays held: training on it would let earlier rows be judged by later ones.
            is_late = _is_among_least(-self.time[members].astype(np.float64), None, fraction, all_rows)
            training, held = self.apart(members[~is_late], members[is_late], seed)
        if not (all_rows.any(len(training) > 0) and all_rows.any(len(held) > 0)):
            return None
        is_training = np.zeros(len(self.examples), bool)
        is_training[training] = True
        return Holdout(is_training, held)

    def _sample_turns(self, members: Array, classes: Array | None, fraction: float, seed: int, n_before: int) -> Array:
        """[member]: whether it is held."""
        all_rows = self.examples.all_rows
        draws = self._draws(members, random_key(seed, Purpose.HOLDOUT))
        draws = (draws - n_before * fraction) % 1  # the turns of the samples before go to the back
        if classes is None:
            return _is_among_least(draws, None, fraction, all_rows)
        classes = classes[members]
        strata = classes if self.keeps_labels_apart else None
        is_held = _is_among_least(draws, strata, fraction, all_rows)

        # A class that is held whole gets one turn back: that of its highest draw.
        n_classes = all_rows.max(int(classes.max(initial=0))) + 1
        n_left = all_rows.sum(np.bincount(classes[~is_held], minlength=n_classes))
        is_of_lost_class = (n_left == 0)[classes]
        highest = np.full(n_classes, -1.0)  # no row has this draw
        np.maximum.at(highest, classes[is_of_lost_class], draws[is_of_lost_class])
        highest = all_rows.reduce(highest, np.maximum)
        return is_held & ~np.isin(draws, highest[highest >= 0])

    def apart(self, early: Array, late: Array, seed: int) -> tuple[Array, Array]:
        """Rows to train on and to test on, from those before and after some time. Each group goes to one side."""
        if self.keys is None:
            return early, late
        early_groups, late_groups = self.keys[early], self.keys[late]
        shared = np.intersect1d(early_groups, late_groups)
        is_of_shared = np.isin(late_groups, shared)
        if np.count_nonzero(is_of_shared) <= len(late) / 2:  # the new groups are enough to test on
            return early, late[~is_of_shared]
        shuffled = shared[np.argsort(random_words(shared, random_key(seed, Purpose.HOLDOUT)))]
        tested, trained = np.split(shuffled, [math.ceil(HELD_SHARE_OF_GROUPS * len(shared))])
        return early[~np.isin(early_groups, tested)], late[~np.isin(late_groups, trained)]


def _is_among_least(values: Array, strata: Array | None, fraction: float, all_rows: AllRows) -> Array:
    """[row]: whether its value is among the least `fraction` of its stratum. Equal values stay together.

    `strata` [row] count from 0, and need `values` from 0 up to 1. None makes all rows one stratum.
    """
    if strata is None:
        strata = np.zeros(len(values), np.uint8)
    n_strata = all_rows.max(int(strata.max(initial=0))) + 1
    sizes = all_rows.sum(np.bincount(strata, minlength=n_strata))
    n_rows = sizes.sum()
    ends = np.cumsum(sizes)
    # Rounding the running total makes the strata's numbers add up.
    n_wanted_in_all = max(1, round(fraction * n_rows))
    n_wanted = np.diff(np.rint(ends / n_rows * n_wanted_in_all), prepend=0)

    # With each stratum's values after those of the one before, quantiles of all values give each stratum's limit.
    values = values + strata
    alphas = (ends - sizes + n_wanted - 0.5) / n_rows
    limits = np.array(exact_quantiles(values, alphas, None, all_rows))[strata]
    is_below = values < limits
    is_at_limit = values == limits

    # The ties at the limit are taken if that comes nearer to the number wanted, and leaves the stratum a row.
    n_below = all_rows.sum(np.bincount(strata[is_below], minlength=n_strata))
    n_with_ties = n_below + all_rows.sum(np.bincount(strata[is_at_limit], minlength=n_strata))
    is_nearer = (n_with_ties - n_wanted <= n_wanted - n_below) | (n_below == 0)
    takes_ties = is_nearer & (n_wanted > 0) & (n_with_ties < sizes)
    return is_below | (is_at_limit & takes_ties[strata])
