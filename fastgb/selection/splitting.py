"""Which rows train and which test in each fold."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit, check_cv

from fastgb.data.related.turns import Relation, Turns
from fastgb.runtime.structs import Array


class Split(NamedTuple):
    """Sorted row numbers."""

    train: Array
    test: Array


def _forward_in_time(turns: Turns, members: Array, n_folds: int, is_given: bool, seed: int) -> Iterator[Split]:
    assert turns.time is not None
    time = turns.time[members]
    times = np.unique(time)
    if len(times) <= n_folds and (is_given or len(times) < 3):
        raise ValueError(
            f"{n_folds} folds forward in time need more than {len(times)} distinct times. "
            + ("Lower cv." if is_given else "The rows are in the order of a date column: pass time=False to ignore it.")
        )
    for early, late in TimeSeriesSplit(min(n_folds, len(times) - 1)).split(times):
        train, test = turns.apart(members[time <= times[early[-1]]], members[np.isin(time, times[late])], seed)
        yield _checked(np.searchsorted(members, train), np.searchsorted(members, test), None)


def _shuffled(turns: Turns, members: Array, n_folds: int, is_classes: bool, seed: int) -> Iterator[Split]:
    _, firsts, turn_of_row = np.unique(turns.keys_of(members), return_index=True, return_inverse=True)
    if is_classes and turns.keeps_labels_apart:
        classes = np.unique(turns.examples.labels[members[firsts]], return_inverse=True)[1]
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed % 2**32).split(firsts, classes)
    else:
        folds = KFold(n_folds, shuffle=True, random_state=seed % 2**32).split(firsts)
    for _, tested in folds:
        is_tested = np.isin(turn_of_row, tested)
        yield Split(np.flatnonzero(~is_tested), np.flatnonzero(is_tested))


def own_splits(turns: Turns, members: Array, n_folds: Any, is_classes: bool, seed: int) -> list[Split]:
    """Of whole turns: forward in time, or else groups, or else shuffled with the classes spread evenly.

    The splits index `members`.
    """
    if not isinstance(n_folds, Integral) or int(n_folds) < 2:
        raise ValueError(f"cv must be 2 or more folds, a splitter or a list of (train, test), but is {n_folds!r}.")
    if turns.time is not None:
        return list(_forward_in_time(turns, members, int(n_folds), turns.examples.time is not None, seed))
    if turns.relation is Relation.GROUP:  # their sizes may differ much, which this evens out
        return [Split(*pair) for pair in GroupKFold(n_folds).split(members, groups=turns.keys_of(members))]
    return list(_shuffled(turns, members, int(n_folds), is_classes, seed))


def users_splits(cv: Any, X: Any, y: Any, groups: Any, n_rows: int, kept: Array, time: Array | None) -> list[Split]:
    """`cv` indexes `n_rows` rows. The splits index those that are `kept`, as `time` does."""

    def among_kept(rows: Any) -> Array:
        is_listed = np.zeros(n_rows, bool)
        try:
            is_listed[np.asarray(rows) if len(rows) else []] = True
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
    if n_shared := np.count_nonzero(np.isin(test, train)):
        raise ValueError(f"A fold of cv tests {n_shared} row(s) that it also trains on. Keep them apart.")
    if time is not None and len(test):
        first = time[test].min()
        if (time[train] > first).any():
            raise ValueError("A fold of cv trains on a later time than it tests. Give cv as a number, or omit time.")
        train = train[time[train] < first]  # a splitter that counts rows cuts through equal times
    if not (len(train) and len(test)):
        raise ValueError(f"A fold of cv has {len(train)} rows to train on and {len(test)} to test. It needs both.")
    return Split(train, test)
