"""Tell what equal rows are. A *cell* is the rows that are equal in every column and in their offset.

| the labels in a cell agree                  | so its rows are                                   |
|---------------------------------------------|---------------------------------------------------|
| less often than independent rows' would     | a table of counts, with a row for each outcome    |
| as independent rows' do                     | independent, such as a returning customer's       |
| always, where chance cannot fill one twice  | copies                                            |

The verdict is on the whole table, from a sample of its cells. One on each cell would tie a row's turn to its label.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastgb.features.related.chance import Chances
from fastgb.features.related.equal import Repeated, first_equals, repeated_rows, sample_repeated
from fastgb.features.related.hashes import hash_values, with_values
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array

LABEL_BITS = 12  # of the number of rows that show how labels are spread
MOST_STRANGERS = 0.3  # other rows that chance would put in a cell, for its rows to be copies
MOST_CONFLICT = 0.1  # copies may disagree this often, relative to strangers: columns are never quite independent
LOOK_UP_ROWS = 12  # in the average cell: then new rows will fall in the same cells, and must be learnt from them
COMMON_LABEL = 0.01  # a share of the rows
FEWEST_SETS = 12  # whose sizes share a divisor; by chance that happens once in 4,000 tables
MOST_TRIALS = 2**36  # in a row: larger floats are too coarse to show whether they are whole
ALL = 2**62  # equal rows are one set of copies


class Repeats(NamedTuple):
    firsts: Array  # [row]: the number of the first row of its set of copies, or of its cell in a table of counts
    is_counts: bool
    trials: Array | None = None  # [row], in a table of counts whose weights are all multiples of one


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


class _Evidence:
    """Whole cells of two rows or more, the same in every process."""

    def __init__(self, hashes: Array, repeated: Repeated, chances: Chances) -> None:
        examples = chances.examples
        self._repeated = repeated
        self._chances = chances
        weights = np.broadcast_to(1.0, len(examples)) if examples.weights is None else examples.weights
        hashes, labels, weights = examples.pool(repeated.rows, [hashes, examples.labels, weights])
        cells = _dense(hashes)
        self._is_kept = np.bincount(cells)[cells] > 1
        self._cells = _dense(cells[self._is_kept])
        self._cell_sizes = np.bincount(self._cells)
        self._weights = weights[self._is_kept]
        self._sets = _Sets(self._cells, hash_values(labels[self._is_kept]))
        (labels,) = examples.pool(examples.sample(LABEL_BITS, chances.is_member), [examples.labels])
        self._any_labels = hash_values(labels)

    @cached_property
    def _shuffled(self) -> _Sets:
        """The same cells with the labels of random rows: what chance alone looks like."""
        picks = random_words(np.arange(len(self._cells)), 0) % np.uint64(len(self._any_labels))
        return _Sets(self._cells, self._any_labels[picks])

    def shows_counts(self) -> bool:
        """Two independent rows of one cell agree at least as often as two rows of different cells."""
        sets, sizes = self._sets, self._cell_sizes
        n_cells = len(sizes)
        if n_cells < 2 or self._repeated.share < 0.02:
            return False
        within = np.bincount(sets.cells, sets.sizes * (sets.sizes - 1)) / (sizes * (sizes - 1))
        shares = sets.sizes / sizes[sets.cells]
        across = (np.sum(np.bincount(_dense(sets.labels), shares) ** 2) - np.sum(shares**2)) / (n_cells * (n_cells - 1))
        n_expected = float(across * n_cells)  # the cells that would agree, if each had two rows
        if not within.any():
            return n_expected > (0.4 if self._repeated.share > 0.8 else 7)
        return n_expected > 7 and bool(across - within.mean() > 4 * within.std(ddof=1) / np.sqrt(n_cells))

    def trials(self, members: Array) -> Array | None:
        """A trial weighs 1, or in counts that were normalised, the least gap between two weights."""
        examples = self._chances.examples
        if examples.weights is None:
            return None
        gaps = np.diff(np.unique(self._weights), prepend=0)
        for unit in 1.0, gaps[gaps > 1e-9 * self._weights.max()].min():
            own = examples.weights[members] / unit
            is_whole = (np.abs(own - np.rint(own)) < 1e-4) & (own > 0.5) & (own < MOST_TRIALS)
            if not examples.peers.most(not is_whole.all()):
                trials = np.zeros(len(examples), np.int64)
                trials[members] = np.rint(own)
                return trials
        return None

    def _strangers(self, rows: Array) -> Array:
        """How many rows chance would add to each row's cell. A table of look-ups has any number."""
        examples, is_member = self._chances.examples, self._chances.is_member
        chances = self._chances.of(rows)
        if self._repeated.rows_per_hash >= LOOK_UP_ROWS:
            return np.where(chances > 0, np.inf, 0.0)
        return chances * examples.count(is_member) / self._repeated.rows_per_hash

    def _rare_cells_are_copies(self) -> bool:
        rows, examples = self._repeated.rows, self._chances.examples
        by_row = np.zeros(len(examples))
        by_row[rows] = self._strangers(rows)
        strangers = np.empty(len(self._cell_sizes))
        strangers[self._cells] = examples.pool(rows, [by_row])[0][self._is_kept]
        is_rare = strangers < MOST_STRANGERS
        n_allowed = np.sum((MOST_CONFLICT + strangers[is_rare]) * self._shuffled.is_mixed[is_rare])
        return bool(is_rare.any() and np.count_nonzero(self._sets.is_mixed[is_rare]) <= n_allowed)

    @cached_property
    def _common_labels(self) -> Array:
        labels, counts = np.unique(self._any_labels, return_counts=True)
        return labels[counts >= COMMON_LABEL * len(self._any_labels)]

    def _rare_labels_are_copies(self) -> bool:
        """Where cells hold several labels, a continuous label still does not come twice in one by chance."""

        def share_with_a_twin(sets: _Sets) -> float:
            sizes = sets.sizes[sets.is_mixed[sets.cells] & ~np.isin(sets.labels, self._common_labels)]
            return float(sizes[sizes > 1].sum() / sizes.sum()) if len(sizes) >= FEWEST_SETS else 0.0

        return share_with_a_twin(self._sets) > 0.05 + 10 * share_with_a_twin(self._shuffled)

    def _divisors(self) -> tuple[int, dict[int, int]]:
        """If every row was repeated k times, k divides the size of every set. The same may hold for one class only."""
        is_mixed = self._sets.is_mixed[self._sets.cells]  # the others could be look-ups, each asked for k times
        sizes, labels = self._sets.sizes[is_mixed], self._sets.labels[is_mixed]
        if len(sizes) < FEWEST_SETS:
            return 1, {}
        classes, n_sets = np.unique(labels, return_counts=True)
        by_class = {each: int(np.gcd.reduce(sizes[labels == each])) for each in classes[n_sets >= 2 * FEWEST_SETS]}
        return int(np.gcd.reduce(sizes)), {each: divisor for each, divisor in by_class.items() if divisor > 1}

    def copies(self, hashes: Array, members: Array) -> tuple[Array, Array] | None:
        """The rows that may be copies, and for each the most rows in a set of them."""
        by_cell = self._rare_cells_are_copies()
        by_label = self._rare_labels_are_copies()
        divisor, class_divisors = self._divisors()
        if not (by_cell or by_label or class_divisors or divisor > 1):
            return None
        examples = self._chances.examples
        rows = members[repeated_rows(hashes[members], examples.peers)]
        labels = hash_values(examples.labels[rows])
        most_rows = np.full(len(rows), divisor)
        for label, own in class_divisors.items():
            most_rows[labels == label] = own
        if by_label:
            most_rows[~np.isin(labels, self._common_labels)] = ALL
        if by_cell:
            most_rows[self._strangers(rows) < MOST_STRANGERS] = ALL
        return rows, most_rows


def find_repeats(hashes: Array, chances: Chances) -> Repeats | None:
    """None if the rows are independent. `hashes` tell the cells apart. Only the members' labels are read."""
    examples = chances.examples
    peers = examples.peers
    members = examples.members(chances.is_member)
    repeated = sample_repeated(hashes if chances.is_member is None else hashes[members], peers)
    if repeated is None:
        return None
    evidence = _Evidence(hashes, repeated._replace(rows=members[repeated.rows]), chances)
    numbers = examples.row_numbers()
    firsts = numbers.astype(np.int64)
    if evidence.shows_counts():
        firsts[members] = first_equals(hashes[members], numbers[members], np.full(len(members), ALL), peers)
        return Repeats(firsts, True, evidence.trials(members))
    copies = evidence.copies(hashes, members)
    if copies is None:
        return None
    rows, most_rows = copies
    firsts[rows] = first_equals(with_values(hashes[rows], examples.labels[rows]), numbers[rows], most_rows, peers)
    return Repeats(firsts, False) if peers.most(bool((firsts != numbers).any())) else None
