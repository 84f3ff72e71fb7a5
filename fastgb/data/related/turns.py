"""The one owner of the question which rows may inform which.

Every row has a *turn*. The rows of one time, one group or one set of copies share theirs. A statistic sees only earlier
turns, and a holdout or a fold never divides one. With both times and groups, a row sees only the earlier times of other
groups.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.kernels.combination_index import CombinationIndex
from fastgb.runtime.arithmetic import exact_quantiles
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array, Ints, Struct

N_STAGES = 64  # turns that have no order are drawn into so many, since workers must exchange sums after each
HELD_SHARE_OF_GROUPS = 1 / 3  # of those with both early and late rows: each one held costs its early rows


class Relation(Enum):
    """What the rows that share a key have in common."""

    NONE = auto()
    GROUP = auto()
    COPIES = auto()
    CELL = auto()  # all their columns, as the outcomes in a table of counts do
    TRIALS = auto()  # the same, and one batch of the cell's trials: see trials.py


class Order(Struct):
    """The training rows in stages of whole turns. A row sees only the stages before its own."""

    rows: Ints
    ends: Ints


class Holdout(NamedTuple):
    is_training: Array  # [row]; with both times and groups, some rows are on neither side
    rows: Array  # to validate on, rising


def _uniform(keys: Array, key: int) -> Array:
    """From 0 up to 1, in few enough bits that adding the number of a class is exact."""
    return (random_words(keys, key) >> 26) * 2.0**-38


@dataclass(frozen=True, eq=False)
class Turns:
    """Of all of `examples`. The methods take the rows that are in play, as a rising list of `members`."""

    examples: Examples
    time: Array | None = None
    keys: Array | None = None  # [row]: for copies and cells, the number of the first such row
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
        """Their `shared_keys`, or else their own numbers."""
        keys = self.shared_keys
        return self.examples.row_numbers(rows) if keys is None else keys[rows]

    def describe(self) -> str:
        """What equal rows were taken for, if anything."""
        if self.can_be_divided:
            return "The table is one of counts, so each row's weight is divided as so many independent trials."
        if self.relation is Relation.CELL:
            return (
                "Rows that are equal in every column are not independent, and stay together in holdouts and statistics."
            )
        if self.relation is Relation.COPIES:
            n_copies = self.examples.all_rows.sum(np.count_nonzero(self.keys != self.examples.row_numbers()))
            return f"{n_copies:,} row(s) are copies of others, and stay with them in holdouts and statistics."
        return ""

    def unordered(self) -> Turns:
        """The same, with times as groups: for a holdout that stands for all the rows, and not for later ones."""
        if self.time is None:
            return self
        return Turns(self.examples, keys=self.shared_keys, relation=Relation.GROUP)

    def multiplicities(self, members: Array) -> Array | None:
        """How much each row adds to its level's count, if not 1. Copies count once, or they would give labels away."""
        if self.trials is not None:
            return self.trials[members]
        if self.relation in (Relation.COPIES, Relation.CELL):
            return self.keys_of(members) == self.examples.row_numbers(members)
        return None

    def order(self, members: Array, seed: int) -> Order:
        """By time if there is one, and otherwise at random."""
        all_rows = self.examples.all_rows
        key = random_key(seed, Purpose.ORDER)
        if self.time is not None:
            stages = all_rows.stages_by_time(self.time[members], N_STAGES)
        elif self.relation is Relation.GROUP:  # they may be few, so each is a stage
            stages = random_words(self.keys_of(members), key)
        else:  # early stages are short, since each row then adds much
            stages = (N_STAGES * np.sqrt(_uniform(self.keys_of(members), key))).astype(np.uint8)
        order = np.argsort(stages, kind="stable")
        if stages.dtype == np.uint8:
            ends = np.cumsum(np.bincount(stages, minlength=N_STAGES))
        else:
            stages = stages[order]
            ends = np.append(np.flatnonzero(stages[1:] != stages[:-1]) + 1, len(stages))
        return Order(rows=members[order].astype(np.int32), ends=ends.astype(np.int32))

    def within_group(self, levels: Array) -> Array | None:
        """If earlier turns can hold a row's own group: a number for each level in each group."""
        if self.time is None or self.keys is None:
            return None
        return CombinationIndex(levels, self.keys.astype(np.int32)).numbers

    def hold_out(
        self, members: Array, classes: Array | None, fraction: float, seed: int, n_before: int = 0
    ) -> Holdout | None:
        """About a `fraction` of the rows in whole turns: the latest, or else a sample that leaves each class a row.

        `classes` has a number for each row. Samples that differ in `n_before` hardly overlap.
        The result is None if nothing can be held.
        """
        if self.time is not None:
            # A class first seen late stays held: training on it would let earlier rows be judged by later ones.
            is_held = self._least(-self.time[members].astype(np.float64), None, fraction)
            training, held = self.apart(members[~is_held], members[is_held], seed)
        else:
            draws = (_uniform(self.keys_of(members), random_key(seed, Purpose.HOLDOUT)) - n_before * fraction) % 1
            strata = None if classes is None else classes[members]
            is_held = self._least(draws, strata if self.keeps_labels_apart else None, fraction)
            if strata is not None:
                is_held &= ~np.isin(draws, self._last_of_classes(draws, strata, is_held))
            training, held = members[~is_held], members[is_held]
        all_rows = self.examples.all_rows
        if not (all_rows.sum(len(training)) and all_rows.sum(len(held))):
            return None
        is_training = np.zeros(len(self.examples), bool)
        is_training[training] = True
        return Holdout(is_training, held)

    def _count(self, strata: Array, n_strata: int) -> Array:
        return self.examples.all_rows.sum(np.bincount(strata, minlength=n_strata))

    def _least(self, values: Array, strata: Array | None, fraction: float) -> Array:
        """Whether each value is among the least `fraction` of its stratum. Equal values stay together."""
        if strata is None:
            strata = np.zeros(len(values), np.uint8)
        n_strata = self.examples.all_rows.max(int(strata.max(initial=0))) + 1
        sizes = self._count(strata, n_strata)
        n_rows, ends = sizes.sum(), np.cumsum(sizes)
        n_wanted = np.diff(np.rint(ends / n_rows * max(1, round(fraction * n_rows))), prepend=0)
        values = values + strata  # each stratum's then follow the one before
        levels = (ends - sizes + n_wanted - 0.5) / n_rows
        limits = np.array(exact_quantiles(values, levels, None, self.examples.all_rows))[strata]
        is_below, is_at = values < limits, values == limits
        n_below = self._count(strata[is_below], n_strata)
        n_with = n_below + self._count(strata[is_at], n_strata)
        is_nearer = (n_with - n_wanted <= n_wanted - n_below) | (n_below == 0)
        takes_limit = is_nearer & (n_wanted > 0) & (n_with < sizes)
        return is_below | is_at & takes_limit[strata]

    def _last_of_classes(self, draws: Array, classes: Array, is_held: Array) -> Array:
        """The draw of one turn for each class that has no other rows than held ones."""
        all_rows = self.examples.all_rows
        n_classes = all_rows.max(int(classes.max(initial=0))) + 1
        is_lost = (self._count(classes[~is_held], n_classes) == 0)[classes]
        last = np.full(n_classes, -1.0)
        np.maximum.at(last, classes[is_lost], draws[is_lost])
        last = all_rows.reduce(last, np.maximum)
        return last[last >= 0]

    def apart(self, early: Array, late: Array, seed: int) -> tuple[Array, Array]:
        """Rows to train on and to test on, from those before and after some time. Each group goes to one side."""
        if self.keys is None:
            return early, late
        early_groups, late_groups = self.keys[early], self.keys[late]
        shared = np.intersect1d(early_groups, late_groups)
        if np.count_nonzero(np.isin(late_groups, shared)) <= len(late) / 2:  # the new groups are enough to test on
            return early, late[~np.isin(late_groups, shared)]
        shared = shared[np.argsort(random_words(shared, random_key(seed, Purpose.HOLDOUT)))]
        tested, trained = np.split(shared, [math.ceil(HELD_SHARE_OF_GROUPS * len(shared))])
        return early[~np.isin(early_groups, tested)], late[~np.isin(late_groups, trained)]
