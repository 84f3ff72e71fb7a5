"""A user's rows, binned and divided into folds."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.divided_counts import Divided
from fastgb.losses.choice import make_loss
from fastgb.params import Params
from fastgb.selection.splitting import go_forward, own_splits, users_splits
from fastgb.tables import as_frame_if_dict, count_rows


class Folds:
    """The splits index `kept`, which says for each row that is in play which of the user's `n_rows` rows it is.

    Rows of zero weight are not in play, and a row of a table of counts is in play once for each batch of its trials.
    """

    def __init__(self, params: Params, X: Any, cv: Any, **rows: Any) -> None:
        """`rows` holds `y` and the other row arguments of `fit`."""
        self._X = X.beside(**rows) if isinstance(X, Dataset) else X
        self._rows = rows
        self._reads_order = True
        self._binned: tuple[Any, Dataset] | None = None
        self._divided: tuple[Dataset, Divided] | None = None
        dataset = self.whole(params)
        self.examples = examples = dataset.examples.take(dataset.is_member)
        self.n_cells = max(len(examples), 10_000) * dataset.schema.n_columns  # histograms outweigh fewer rows
        self._members = dataset.examples.members(dataset.is_member)
        self.n_rows, self.kept = len(examples), np.arange(len(examples))
        if not isinstance(X, Dataset) and dataset.source_rows is not None:
            self.n_rows, self.kept = count_rows(X), dataset.source_rows
        if not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
            if isinstance(X, Dataset):
                shown = self.kept, examples.labels, examples.groups
            else:
                shown = as_frame_if_dict(X), rows["y"], rows["groups"]
            self.splits = users_splits(cv, *shown, self.n_rows, self.kept, examples.time)
            date_order = dataset.clues.date_order
            if date_order and not go_forward(self.splits, date_order.times[self._members]):
                self._reads_order = False  # the splitter says that the model is not for later rows
            return
        is_classes = make_loss(params, dataset.examples, dataset.is_member).classes is not None
        if dataset.turns.can_be_divided:
            divided = Divided(dataset, dataset.turns)
            self._divided = dataset, divided
            self.kept = self.kept[np.searchsorted(self._members, divided.origins)]
            self._members = np.arange(len(divided))
            dataset = divided
        self.splits = own_splits(dataset.turns, self._members, cv, is_classes, params.random_state)

    def whole(self, params: Params) -> Dataset:
        """All the rows. They are binned again only if `params` asks for other bins than the last call did."""
        dataset = self._X if isinstance(self._X, Dataset) else self._binned_for(params)
        return dataset if self._reads_order else dataset.beside(time=False)

    def _binned_for(self, params: Params) -> Dataset:
        binning = {"categorical_features": params.categorical_features, "max_bins": params.max_bins}
        binned = self._binned  # trials on other threads may replace it
        if binned is None or binned[0] != binning:
            self._binned = binned = binning, Dataset(self._X, **self._rows, **binning, n_jobs=params.n_jobs)
        return binned[1]

    def views(self, params: Params) -> Iterator[tuple[Dataset, Dataset]]:
        """Each fold's training rows and test rows."""
        dataset = self.whole(params)
        if self._divided:
            first, divided = self._divided
            dataset = divided if dataset is first else Divided(dataset, first.turns)
        for train, test in self.splits:
            yield dataset.subset(self._members[train]), dataset.subset(self._members[test])
