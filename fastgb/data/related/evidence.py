"""What a sample of equal rows says about them. `repeats.py` asks the questions, and acts on the answers.

A *cell* is the rows that are equal in every column and in their offset, and a *set* is a cell's rows of one label.

| the labels in a cell agree                 | so its rows are                                |
|--------------------------------------------|------------------------------------------------|
| less often than independent rows' would    | a table of counts, with a row for each outcome |
| as independent rows' do                    | independent, such as a returning customer's    |
| always, where chance cannot fill it twice  | copies                                         |

Each verdict is on the whole table. One on each cell would tie a row's turn to its label.
"""

from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.data.related.chance import Chances
from fastgb.data.related.equal import Repeated
from fastgb.data.related.hashes import hash_values
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array

LABEL_BITS = 12  # of the number of rows that show how labels are spread
COMMON_LABEL = 0.01  # a share of the rows
NEARLY_ALL = 0.95  # a share of the cells

# Tables of look-ups: new rows will fall in the same cells, and must be learnt from them.
LOOK_UP_ROWS = 12  # in the average cell
KEYED_LOOK_UP_ROWS = 4  # the same if one column is a key, since holding out its cells would lose it whole
FEWEST_COPIED_CELLS = 100  # if so many are all filled alike, they are copies however large they are

# Tables of counts.
FEWEST_OUTCOMES = 0.02  # the share of rows that must have an equal, in a table of counts of a rare event
CLEAR_AGREEMENTS = 7  # so many expected, and none seen, happens by chance once in a thousand tables
CLEAR_SHORTFALL = 4  # standard errors, by which cells must agree too seldom if some do agree
MOSTLY_REPEATED = 0.8  # a share of the rows: a small table of nothing but such rows needs little more evidence,
FEW_AGREEMENTS = 0.4  # and then so many expected are enough

# Copies.
MOST_STRANGERS = 0.3  # other rows that chance would put in a cell, for it to be rare
MOST_CONFLICT = 0.1  # copies may disagree this often, relative to strangers: columns are never quite independent
MOST_LOOK_UP_CONFLICT = 0.005  # the same where new rows may well fall in the same cells
FEWEST_SETS = 12  # whose sizes share a divisor; by chance that happens once in 4,000 tables
FEWEST_REPEATED = 0.05  # a share of the rows: fewer that repeat with other labels do little harm
LEAST_TWINS = 0.05  # the share of rare labels that must come twice in their cell,
TWINS_OVER_CHANCE = 10  # on top of so many times the share that chance gives
LEAST_EXCESS = 1.25  # equal rows over those that chance gives; fewer copies than that do little harm
MOST_DIFFERING = 1.1  # rows of one cell that differ in their labels, over those that chance explains


class Divisors(NamedTuple):
    """If every row was repeated k times, k divides the size of every set. The same holds for a repeated class."""

    of_all: int  # 1 if the sets show none
    by_label: dict[int, int]  # by the hash of the label; all are above 1

    @property
    def show_copies(self) -> bool:
        return self.of_all > 1 or bool(self.by_label)


class _Sets:
    """Sampled rows, counted by their `cells` [row], which count from 0, and their hashed `labels` [row]."""

    def __init__(self, cells: Array, labels: Array) -> None:
        _, firsts, sizes = np.unique(random_words(cells, 0) + labels, return_index=True, return_counts=True)
        self.sizes = sizes  # [set]
        self.cells = cells[firsts]  # [set]
        self.labels = labels[firsts]  # [set]
        self.is_mixed = np.bincount(self.cells) > 1  # [cell]: whether it holds several labels
        self.n_agreeing = np.bincount(self.cells, sizes * (sizes - 1))  # [cell]: ordered row pairs of one label


class Evidence:
    """A sample of whole cells of two rows or more, out of all rows. `weights` are those of its rows."""

    def __init__(
        self, hashes: Array, repeated: Repeated, chances: Chances, examples: Examples, is_member: Array | None
    ) -> None:
        """`hashes` [row] tell the cells apart, and `repeated.rows` index them and `examples`."""
        self._repeated = repeated
        self._chances = chances
        self._n_all_cells = examples.count(is_member) / repeated.rows_per_hash

        hashes, labels, self.weights, row_chances = _gather_cells(hashes, repeated.rows, chances, examples)
        _, firsts, cells, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
        self._cell_sizes = sizes
        self._cell_chances = row_chances[firsts]
        self._sets = _Sets(cells, labels)

        # The same cells with the labels of random rows show what chance alone looks like.
        (sampled,) = examples.sampled_values(examples.sample(LABEL_BITS, is_member), [examples.labels])
        any_labels = hash_values(sampled)
        draws = random_words(np.arange(len(cells)), 0) % np.uint64(len(any_labels))
        self._shuffled = _Sets(cells, any_labels[draws])
        labels, counts = np.unique(any_labels, return_counts=True)
        self.common_labels = labels[counts >= COMMON_LABEL * len(any_labels)]  # as hashes

        self.has_key = repeated.chance > chances.in_finest_column / 2  # one column all but decides the cell
        least_rows = KEYED_LOOK_UP_ROWS if self.has_key else LOOK_UP_ROWS
        is_filled_alike = len(sizes) >= FEWEST_COPIED_CELLS and np.gcd.reduce(sizes) > 1
        self._is_look_up = repeated.rows_per_hash >= least_rows and not is_filled_alike

    def shows_counts(self) -> bool:
        """Whether two rows of one cell agree less often than two of different cells, as independent rows cannot."""
        sizes = self._cell_sizes
        n_cells = len(sizes)
        if n_cells < 2 or self._repeated.share < FEWEST_OUTCOMES:
            return False
        within = self._sets.n_agreeing / (sizes * (sizes - 1))  # [cell]: the chance that two of its rows agree
        shares = self._sets.sizes / sizes[self._sets.cells]  # [set], of its cell
        shares_by_label = np.bincount(_numbered(self._sets.labels), shares)
        across = float((np.sum(shares_by_label**2) - np.sum(shares**2)) / (n_cells * (n_cells - 1)))
        n_expected = across * n_cells  # the cells that would agree, if each had two rows
        if within.any():
            is_short = across - within.mean() > CLEAR_SHORTFALL * within.std() / np.sqrt(n_cells)
            return n_expected > CLEAR_AGREEMENTS and bool(is_short)
        return n_expected > (FEW_AGREEMENTS if self._repeated.share > MOSTLY_REPEATED else CLEAR_AGREEMENTS)

    def _strangers(self, chances: Array) -> Array:
        """How many other rows chance would add to cells. In a table of look-ups it may add any number."""
        if self._is_look_up:
            return np.where(chances > 0, np.inf, 0.0)
        return chances * self._n_all_cells

    def are_rare(self, rows: Array) -> Array:
        """For each of the rising `rows`, whether chance is unlikely to give it an equal."""
        return self._strangers(self._chances.of(rows)) < MOST_STRANGERS

    def nearly_all_are_rare(self) -> bool:
        """The same of nearly all the sampled cells."""
        return bool(np.mean(self._strangers(self._cell_chances) < MOST_STRANGERS) > NEARLY_ALL)

    def rare_cells_are_copies(self) -> bool:
        """Whether the labels in rare cells nearly always agree."""
        strangers = self._strangers(self._cell_chances)
        is_rare = strangers < MOST_STRANGERS
        most_conflict = MOST_LOOK_UP_CONFLICT if self._is_look_up else MOST_CONFLICT
        n_allowed = np.sum((most_conflict + strangers[is_rare]) * self._shuffled.is_mixed[is_rare])
        n_mixed = np.count_nonzero(self._sets.is_mixed[is_rare])
        return bool(is_rare.any() and n_mixed <= n_allowed)

    def are_repeated_measurements(self) -> bool:
        """Whether many rows repeat a few times, with nothing but continuous values to know them by."""
        if self.has_key or self._is_look_up or self._repeated.share < FEWEST_REPEATED:
            return False
        return bool(np.mean(self._cell_chances == 0) > NEARLY_ALL)

    def rare_labels_are_copies(self) -> bool:
        """Whether rare labels come twice in cells that hold several, as a continuous label does not by chance."""
        by_chance = self._share_with_a_twin(self._shuffled)
        return self._share_with_a_twin(self._sets) > LEAST_TWINS + TWINS_OVER_CHANCE * by_chance

    def _share_with_a_twin(self, sets: _Sets) -> float:
        """Of the rows with a rare label in mixed cells, the share that are not alone in their set."""
        sizes = sets.sizes[sets.is_mixed[sets.cells] & ~np.isin(sets.labels, self.common_labels)]
        return 0.0 if len(sizes) < FEWEST_SETS else float(sizes[sizes > 1].sum() / sizes.sum())

    def divisors(self) -> Divisors:
        """Those of the sets in mixed cells. The other cells could be look-ups, each asked for k times."""
        is_mixed = self._sets.is_mixed[self._sets.cells]
        sizes = self._sets.sizes[is_mixed]
        labels = self._sets.labels[is_mixed]
        if len(sizes) < FEWEST_SETS:
            return Divisors(1, {})
        by_label = {}
        distinct_labels, n_sets = np.unique(labels, return_counts=True)
        for label in distinct_labels[n_sets >= 2 * FEWEST_SETS]:
            divisor = int(np.gcd.reduce(sizes[labels == label]))
            if divisor > 1:
                by_label[label] = divisor
        return Divisors(int(np.gcd.reduce(sizes)), by_label)

    def cells_hide_copies(self) -> bool:
        """Whether there are more equal rows than chance gives, and those beyond it all agree.

        Copies then lie among rows that are equal by chance, and only whole cells keep them together. That is safe if
        cells are much finer than any one column, so that a level's other cells still teach it.
        """
        if self._is_look_up or self.has_key or len(self._cell_sizes) < FEWEST_COPIED_CELLS:
            return False
        observed = self._repeated.chance
        expected = self._chances.in_all_columns
        if observed < LEAST_EXCESS * expected:
            return False
        n_row_pairs = np.sum(self._cell_sizes * (self._cell_sizes - 1))
        n_differing = n_row_pairs - self._sets.n_agreeing.sum()
        n_differing_by_chance = n_row_pairs - self._shuffled.n_agreeing.sum()
        return bool(n_differing * observed < MOST_DIFFERING * n_differing_by_chance * expected)


def _gather_cells(hashes: Array, rows: Array, chances: Chances, examples: Examples) -> list[Array]:
    """The hashes, hashed labels, weights and chances of the whole sample whose local part is `rows`."""
    local = examples.take(rows)
    weights = np.ones(len(local)) if local.weights is None else local.weights
    columns = [hashes[rows], hash_values(local.labels), weights, chances.of(rows)]
    columns = examples.all_rows.gather_rows(examples.row_numbers(rows), columns)
    cells = _numbered(columns[0])
    has_equal = np.bincount(cells)[cells] > 1  # a few rows turn out to have none
    return [column[has_equal] for column in columns]


def _numbered(hashes: Array) -> Array:
    """For each hash, its rank among the distinct ones."""
    return np.unique(hashes, return_inverse=True)[1]
