"""Which rows train and which test in each fold."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit, check_cv

from fastgb.features.examples import Examples
from fastgb.runtime.structs import Array


class Split(NamedTuple):
    """Sorted row numbers."""

    train: Array
    test: Array


def own_splits(examples: Examples, n_folds: Any, is_classes: bool, seed: int) -> list[Split]:
    """Forward in time, or else whole groups, or else shuffled rows, with the classes spread evenly."""
    if not isinstance(n_folds, Integral) or int(n_folds) < 2:
        raise ValueError(f"cv must be 2 or more folds, a splitter or a list of (train, test), but is {n_folds!r}.")
    rows = np.arange(len(examples))
    if examples.time is not None:
        times = np.unique(examples.time)
        if len(times) <= int(n_folds):
            raise ValueError(f"{n_folds} folds forward in time need more than {len(times)} distinct times. Lower cv.")
        pairs: Iterable[Any] = (
            [rows[np.isin(examples.time, times[part])] for part in pair]
            for pair in TimeSeriesSplit(n_folds).split(times)
        )
    elif examples.groups is not None:
        pairs = GroupKFold(n_folds).split(rows, groups=examples.groups)
    else:
        splitter = (StratifiedKFold if is_classes else KFold)(n_folds, shuffle=True, random_state=seed % 2**32)
        pairs = splitter.split(rows, np.unique(examples.labels, return_inverse=True)[1] if is_classes else None)
    return [Split(*pair) for pair in pairs]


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
