"""A user's rows, binned once and divided into folds by `splitting.py`. A fold is two subsets of one `Dataset`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.divided_counts import Divided
from fastgb.losses.choice import make_loss
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.selection.splitting import Split, go_forward, own_splits, users_splits
from fastgb.tables import as_frame_if_dict, count_rows

FEWEST_COUNTED_ROWS = 10_000  # in `n_cells`: with fewer rows, a fit's histograms outweigh them


class Folds:
    """The folds of one table, and the way from their rows back to the user's.

    Rows of zero weight are not in play, and a row of a table of counts is in play once for each portion of its trials.
    """

    splits: list[Split]  # they number the rows that are in play
    kept: Array  # [row in play]: which of the user's rows it is
    n_rows: int  # the user's
    n_cells: int  # a measure of the size of one fit

    def __init__(self, params: Params, X: Any, cv: Any, **rows: Any) -> None:
        """`rows` holds `y` and the other row arguments of `fit`."""
        self._X = X.beside(**rows) if isinstance(X, Dataset) else X
        self._rows = rows
        self._uses_date_order = True
        self._binned: tuple[dict[str, Any], Dataset] | None = None  # the last settings of the bins, and their result
        self._divided: tuple[Dataset, Divided] | None = None  # a table of counts, before and after it was divided

        dataset = self.whole(params)
        self.examples = dataset.examples.take(dataset.is_member)
        self.n_cells = max(len(self.examples), FEWEST_COUNTED_ROWS) * dataset.schema.n_columns
        self._members = dataset.examples.members(dataset.is_member)  # [row in play]: its number in the Dataset
        if isinstance(X, Dataset) or dataset.source_rows is None:
            self.n_rows = len(self.examples)
            self.kept = np.arange(self.n_rows)
        else:
            self.n_rows = count_rows(X)
            self.kept = dataset.source_rows

        if not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):  # a splitter or a list
            self._split_as_given(dataset, cv)
        else:
            self._split_into(dataset, cv, params)

    def _split_as_given(self, dataset: Dataset, cv: Any) -> None:
        if isinstance(self._X, Dataset):  # it has no cells to show, so the splitter sees the rows' numbers
            shown = self.kept, self.examples.labels, self.examples.groups
        else:
            shown = as_frame_if_dict(self._X), self._rows["y"], self._rows["groups"]
        self.splits = users_splits(cv, *shown, self.n_rows, self.kept, self.examples.time)
        date_order = dataset.clues.date_order
        if date_order and not go_forward(self.splits, date_order.times[self._members]):
            self._uses_date_order = False  # the splitter says that the model is not for later rows

    def _split_into(self, dataset: Dataset, n_folds: Any, params: Params) -> None:
        has_classes = make_loss(params, dataset.examples, dataset.is_member).classes is not None
        if dataset.turns.can_be_divided:
            divided = Divided(dataset, dataset.turns)
            self._divided = dataset, divided
            self.kept = self.kept[np.searchsorted(self._members, divided.origins)]
            self._members = np.arange(len(divided))
            dataset = divided
        self.splits = own_splits(dataset.turns, self._members, n_folds, has_classes, params.random_state)

    def whole(self, params: Params) -> Dataset:
        """All the rows. They are binned again only if `params` asks for other bins than the last call did."""
        dataset = self._X if isinstance(self._X, Dataset) else self._binned_for(params)
        return dataset if self._uses_date_order else dataset.beside(time=False)

    def _binned_for(self, params: Params) -> Dataset:
        binning = {"categorical_features": params.categorical_features, "max_bins": params.max_bins}
        last = self._binned  # read once, since trials on other threads may replace it
        if last is not None and last[0] == binning:
            return last[1]
        dataset = Dataset(self._X, **self._rows, **binning, n_jobs=params.n_jobs)
        self._binned = binning, dataset
        return dataset

    def views(self, params: Params) -> Iterator[tuple[Dataset, Dataset]]:
        """Each fold's training rows and test rows."""
        dataset = self.whole(params)
        if self._divided:
            original, divided = self._divided
            # Other bins are divided by the original's turns, so that the splits still hold.
            dataset = divided if dataset is original else Divided(dataset, original.turns)
        for train, test in self.splits:
            yield dataset.subset(self._members[train]), dataset.subset(self._members[test])
