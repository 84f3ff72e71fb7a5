"""What a sample of equal rows says about them. A *cell* is the rows that are equal in every column and in their offset.

| the labels in a cell agree                 | so its rows are                                |
|--------------------------------------------|------------------------------------------------|
| less often than independent rows' would    | a table of counts, with a row for each outcome |
| as independent rows' do                    | independent, such as a returning customer's    |
| always, where chance cannot fill it twice  | copies                                         |

Each verdict is on the whole table. One on each cell would tie a row's turn to its label.
"""

import numpy as np

from fastgb.data.examples import Examples
from fastgb.data.related.chance import Chances
from fastgb.data.related.equal import Repeated
from fastgb.data.related.hashes import hash_values
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array

LABEL_BITS = 12  # of the number of rows that show how labels are spread
FEWEST_OUTCOMES = 0.02  # the share of rows that must have a twin, in a table of counts of a rare event
CLEAR_AGREEMENTS = 7  # so many expected, and none seen, happens by chance once in a thousand tables
MOST_STRANGERS = 0.3  # other rows that chance would put in a cell, for it to be rare
MOST_CONFLICT = 0.1  # copies may disagree this often, relative to strangers: columns are never quite independent
MOST_LOOK_UP_CONFLICT = 0.005  # the same where new rows may well fall in the same cells
LOOK_UP_ROWS = 12  # in the average cell: then new rows will fall in the same cells, and must be learnt from them
KEYED_LOOK_UP_ROWS = 4  # the same if one column is a key, since holding out its cells would lose it whole
FEWEST_COPIED_CELLS = 100  # if so many are all filled alike, they are copies however large they are
COMMON_LABEL = 0.01  # a share of the rows
FEWEST_SETS = 12  # whose sizes share a divisor; by chance that happens once in 4,000 tables
FEWEST_REPEATED = 0.05  # a share of the rows: fewer that repeat with other labels do little harm
LEAST_EXCESS = 1.25  # equal rows over those that chance gives; fewer copies than that do little harm


def _dense(hashes: Array) -> Array:
    return np.unique(hashes, return_inverse=True)[1]


class _Sets:
    """Sampled rows by cell and label."""

    def __init__(self, cells: Array, labels: Array) -> None:
        """`cells` counts from 0, and `labels` are hashes."""
        _, firsts, self.sizes = np.unique(random_words(cells, 0) + labels, return_index=True, return_counts=True)
        self.cells = cells[firsts]
        self.labels = labels[firsts]
        self.is_mixed = np.bincount(self.cells) > 1  # [cell]
        self.n_agreeing = np.bincount(self.cells, self.sizes * (self.sizes - 1))  # [cell]: ordered pairs of rows


class Evidence:
    """Whole cells of two rows or more. It is the same in every process, and all must ask it the same questions."""

    def __init__(
        self, hashes: Array, repeated: Repeated, chances: Chances, examples: Examples, is_member: Array | None
    ) -> None:
        self._repeated = repeated
        self._chances = chances
        own = examples.take(repeated.rows)
        weights = np.ones(len(own)) if own.weights is None else own.weights
        columns = [hashes[repeated.rows], hash_values(own.labels), weights, chances.of(repeated.rows)]
        columns = own.sampled_values(np.arange(len(own)), columns)
        cells = _dense(columns[0])
        hashes, labels, self.weights, row_chances = (each[np.bincount(cells)[cells] > 1] for each in columns)
        _, firsts, cells, self._sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
        self._cell_chances = row_chances[firsts]
        self._sets = _Sets(cells, labels)
        self._n_cells = examples.count(is_member) / repeated.rows_per_hash
        is_uniform = len(self._sizes) >= FEWEST_COPIED_CELLS and np.gcd.reduce(self._sizes) > 1
        self.has_key = repeated.chance > chances.in_finest_column / 2  # one column all but decides the cell
        least_rows = KEYED_LOOK_UP_ROWS if self.has_key else LOOK_UP_ROWS
        self._is_look_up = repeated.rows_per_hash >= least_rows and not is_uniform

        # The same cells with the labels of random rows show what chance alone looks like.
        any_labels = hash_values(examples.sampled_values(examples.sample(LABEL_BITS, is_member), [examples.labels])[0])
        self._shuffled = _Sets(cells, any_labels[random_words(np.arange(len(cells)), 0) % np.uint64(len(any_labels))])
        labels, counts = np.unique(any_labels, return_counts=True)
        self.common_labels = labels[counts >= COMMON_LABEL * len(any_labels)]

    def shows_counts(self) -> bool:
        """Two independent rows of one cell agree at least as often as two rows of different cells."""
        sets, sizes = self._sets, self._sizes
        n_cells = len(sizes)
        if n_cells < 2 or self._repeated.share < FEWEST_OUTCOMES:
            return False
        within = sets.n_agreeing / (sizes * (sizes - 1))
        shares = sets.sizes / sizes[sets.cells]
        across = (np.sum(np.bincount(_dense(sets.labels), shares) ** 2) - np.sum(shares**2)) / (n_cells * (n_cells - 1))
        n_expected = float(across * n_cells)  # the cells that would agree, if each had two rows
        if within.any():
            return n_expected > CLEAR_AGREEMENTS and bool(across - within.mean() > 4 * within.std() / np.sqrt(n_cells))
        if self._repeated.share > 0.8:  # a small table of nothing but twins needs no more evidence
            return n_expected > 0.4
        return n_expected > CLEAR_AGREEMENTS

    def _strangers(self, chances: Array) -> Array:
        """How many other rows chance would add to cells. In a table of look-ups it may add any number."""
        return np.where(chances > 0, np.inf, 0.0) if self._is_look_up else chances * self._n_cells

    def are_rare(self, rows: Array) -> Array:
        """Whether chance is unlikely to give each of the rows an equal."""
        return self._strangers(self._chances.of(rows)) < MOST_STRANGERS

    def nearly_all_are_rare(self) -> bool:
        return bool(np.mean(self._strangers(self._cell_chances) < MOST_STRANGERS) > 0.95)

    def rare_cells_are_copies(self) -> bool:
        strangers = self._strangers(self._cell_chances)
        is_rare = strangers < MOST_STRANGERS
        most_conflict = MOST_LOOK_UP_CONFLICT if self._is_look_up else MOST_CONFLICT
        n_allowed = np.sum((most_conflict + strangers[is_rare]) * self._shuffled.is_mixed[is_rare])
        return bool(is_rare.any() and np.count_nonzero(self._sets.is_mixed[is_rare]) <= n_allowed)

    def are_repeated_measurements(self) -> bool:
        """Whether many rows repeat a few times, with nothing but continuous values to know them by."""
        if self.has_key or self._is_look_up or self._repeated.share < FEWEST_REPEATED:
            return False
        return bool(np.mean(self._cell_chances == 0) > 0.95)

    def rare_labels_are_copies(self) -> bool:
        """Where cells hold several labels, a continuous label still does not come twice in one by chance."""

        def share_with_a_twin(sets: _Sets) -> float:
            sizes = sets.sizes[sets.is_mixed[sets.cells] & ~np.isin(sets.labels, self.common_labels)]
            return float(sizes[sizes > 1].sum() / sizes.sum()) if len(sizes) >= FEWEST_SETS else 0.0

        return share_with_a_twin(self._sets) > 0.05 + 10 * share_with_a_twin(self._shuffled)

    def divisors(self) -> tuple[int, dict[int, int]]:
        """If every row was repeated k times, k divides the size of every set. Also by label, for a repeated class."""
        is_mixed = self._sets.is_mixed[self._sets.cells]  # the others could be look-ups, each asked for k times
        sizes, labels = self._sets.sizes[is_mixed], self._sets.labels[is_mixed]
        if len(sizes) < FEWEST_SETS:
            return 1, {}
        classes, n_sets = np.unique(labels, return_counts=True)
        by_class = {each: int(np.gcd.reduce(sizes[labels == each])) for each in classes[n_sets >= 2 * FEWEST_SETS]}
        return int(np.gcd.reduce(sizes)), {each: divisor for each, divisor in by_class.items() if divisor > 1}

    def cells_hide_copies(self) -> bool:
        """Whether there are more equal rows than chance gives, and those beyond it all agree.

        Copies then lie among rows that are equal by chance, and only whole cells keep them together. That is safe if
        cells are much finer than any one column, so that a level's other cells still teach it.
        """
        observed, expected = self._repeated.chance, self._chances.in_all_columns
        if self._is_look_up or self.has_key or len(self._sizes) < FEWEST_COPIED_CELLS:
            return False
        if observed < LEAST_EXCESS * expected:
            return False
        n_pairs = np.sum(self._sizes * (self._sizes - 1))
        n_differing, n_by_chance = (n_pairs - each.n_agreeing.sum() for each in (self._sets, self._shuffled))
        return bool(n_differing * observed < 1.1 * n_by_chance * expected)
