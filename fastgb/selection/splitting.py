"""Which rows train and which test in each fold: fastgb's own choice, or a user's after it is checked.

The rows of one *turn* (`data/related/turns.py`) would give each other's labels away, so our folds keep turns whole.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit, check_cv

from fastgb.data.related.turns import Relation, Turns
from fastgb.runtime.structs import Array

SEED_LIMIT = 2**32  # scikit-learn takes seeds below this
FEWEST_TIMES = 3  # for two folds forward in time


class Split(NamedTuple):
    train: Array  # sorted row numbers
    test: Array


def _forward_in_time(turns: Turns, members: Array, n_folds: int, seed: int) -> Iterator[Split]:
    """Each fold tests the times that follow those that it trains on. A date column with few times gives fewer folds."""
    assert turns.time is not None
    time = turns.time[members]
    times = np.unique(time)
    if len(times) <= n_folds:
        fault = f"{n_folds} folds forward in time need more than {len(times)} distinct times."
        if turns.examples.time is not None:
            raise ValueError(f"{fault} Lower cv.")
        if len(times) < FEWEST_TIMES:
            raise ValueError(f"{fault} The rows are in the order of a date column: pass time=False to ignore it.")
        n_folds = len(times) - 1
    for early, late in TimeSeriesSplit(n_folds).split(times):
        earlier_rows = members[time <= times[early[-1]]]
        later_rows = members[np.isin(time, times[late])]
        train, test = turns.apart(earlier_rows, later_rows, seed)
        yield _checked(np.searchsorted(members, train), np.searchsorted(members, test), None)


def _shuffled(turns: Turns, members: Array, n_folds: int, has_classes: bool, seed: int) -> Iterator[Split]:
    """Deal out the turns, each of which its first row stands for."""
    _, first_rows, turn_of_row = np.unique(turns.keys_of(members), return_index=True, return_inverse=True)
    if has_classes and turns.keeps_labels_apart:
        _, classes = np.unique(turns.examples.labels[members[first_rows]], return_inverse=True)
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed % SEED_LIMIT).split(first_rows, classes)
    else:
        folds = KFold(n_folds, shuffle=True, random_state=seed % SEED_LIMIT).split(first_rows)
    for _, tested in folds:
        is_tested = np.isin(turn_of_row, tested)
        yield Split(np.flatnonzero(~is_tested), np.flatnonzero(is_tested))


def own_splits(turns: Turns, members: Array, n_folds: Any, has_classes: bool, seed: int) -> list[Split]:
    """Splits of whole turns that index `members`: forward in time, else by group, else shuffled and stratified."""
    if not isinstance(n_folds, Integral) or int(n_folds) < 2:
        raise ValueError(f"cv must be 2 or more folds, a splitter or a list of (train, test), but is {n_folds!r}.")
    if turns.time is not None:
        return list(_forward_in_time(turns, members, int(n_folds), seed))
    if turns.relation is Relation.GROUP:  # their sizes may differ much, which this evens out
        folds = GroupKFold(n_folds).split(members, groups=turns.keys_of(members))
        return [Split(train, test) for train, test in folds]
    return list(_shuffled(turns, members, int(n_folds), has_classes, seed))


def users_splits(cv: Any, X: Any, y: Any, groups: Any, n_rows: int, kept: Array, time: Array | None) -> list[Split]:
    """`cv` indexes `n_rows` rows. The splits index those that are `kept`, as `time` does."""

    def among_kept(rows: Any) -> Array:
        is_listed = np.zeros(n_rows, bool)
        try:
            if len(rows):  # NumPy would take an empty list for floats
                is_listed[np.asarray(rows)] = True
        except IndexError as error:
            raise ValueError(f"cv must give positions among the {n_rows} rows of X: {error}.") from None
        return np.flatnonzero(is_listed[kept])

    splits = [_checked(among_kept(train), among_kept(test), time) for train, test in check_cv(cv).split(X, y, groups)]
    if not splits:
        raise ValueError("cv gave no folds. A generator can be used only once: pass a list or a splitter.")
    return splits


def go_forward(splits: list[Split], time: Array) -> bool:
    """Whether no fold trains on a later time than it tests."""
    return all(time[train].max() <= time[test].min() for train, test in splits)


def _checked(train: Array, test: Array, time: Array | None) -> Split:
    """The split without training rows of the first tested time, or an error if it leaks or lacks a side."""
    if n_shared := np.count_nonzero(np.isin(test, train)):
        raise ValueError(f"A fold of cv tests {n_shared} row(s) that it also trains on. Keep them apart.")
    if time is not None and len(test):
        first_tested = time[test].min()
        if (time[train] > first_tested).any():
            raise ValueError("A fold of cv trains on a later time than it tests. Give cv as a number, or omit time.")
        train = train[time[train] < first_tested]  # a splitter that counts rows cuts through equal times
    if not (len(train) and len(test)):
        raise ValueError(f"A fold of cv has {len(train)} rows to train on and {len(test)} to test. It needs both.")
    return Split(train, test)
