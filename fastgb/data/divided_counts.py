"""A table of counts with each row's trials dealt into portions, so that a holdout or a statistic can take some.

Training and cross-validation swap it in for a Dataset whose `turns.can_be_divided`. The *portions* are as independent
as rows usually are. Each row's bins, levels and label are repeated once for each of its portions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastgb.binning.binned import Binned, Entries
from fastgb.binning.sparse_panels import panels_from_codes, panels_from_entries
from fastgb.data.contents import Cache
from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.data.related.clues import Clues
from fastgb.data.related.turns import Relation, Turns
from fastgb.kernels.bins import MAX_ROWS
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool

# A cell's first portion learns nothing from the others, so more is better; but each is a row to train on.
FEWEST_PORTIONS = 4
MOST_PORTIONS = 32
SMALL_TABLE = 2**18  # rows, which a table may grow to for the sake of more portions
_WORD_BITS = 64


class Divided(Dataset):
    """A Dataset with a row for each portion that has any of a member's trials, weighted by those trials."""

    def __init__(self, whole: Dataset, turns: Turns) -> None:
        """`turns` are those of the same rows, and can be divided."""
        assert turns.trials is not None
        assert whole.examples.weights is not None
        examples = whole.examples
        members = examples.members(whole.is_member)
        n_rows = examples.count(whole.is_member)
        wanted = min(max(SMALL_TABLE // n_rows, FEWEST_PORTIONS), MOST_PORTIONS)
        most_portions = min(wanted, max(MAX_ROWS // n_rows, 1))
        n_portions = 1 << (most_portions.bit_length() - 1)  # a power of two
        dealt = deal(turns.trials[members], examples.row_numbers(members), n_portions)
        self.origins = rows = members[dealt.rows]  # [row]: the row of `whole` that it comes from

        parts = [_repeat_bins(part, rows, examples) for part in whole.training_parts(whole.is_member)]
        weights = whole.examples.weights[rows] / turns.trials[rows] * dealt.trials
        numbers = examples.all_rows.renumber(examples.numbers, rows)
        contents = replace(
            whole.contents,
            source_rows=whole.contents.rows_in_source(rows),
            examples=replace(examples.take(rows), weights=weights, numbers=numbers),
            parts=parts,
            levels={column: codes[rows] for column, codes in whole.levels.items()},
            clues=Clues(),
            cache=Cache(),
        )
        self.hold(contents)

        keys = turns.keys_of(self.origins) * n_portions + dealt.portions
        self._portion_turns = Turns(self.examples, keys=keys, relation=Relation.TRIALS, trials=dealt.trials)

    def find_turns(self) -> Turns:
        """A turn is one portion of one cell, whichever rows are members."""
        return self._portion_turns


def _repeat_bins(part: Binned, rows: Array, examples: Examples) -> Binned:
    if part.entries:
        entries = _repeat_entries(part.entries, np.bincount(rows, minlength=len(examples)))
        return panels_from_entries(replace(part, entries=entries), entries, len(rows))
    plain = part.take(rows)
    return panels_from_codes(plain, len(rows), None, ThreadPool(1), examples.all_rows) if part.panels else plain


def _repeat_entries(entries: Entries, n_repeats: Array) -> Entries:
    """Old row r becomes `n_repeats[r]` neighbouring rows, and each of its entries as many neighbouring entries."""
    first_new_row = np.cumsum(n_repeats) - n_repeats  # [old row]
    n_copies = n_repeats[entries.rows]  # [old entry]
    first_copy = np.append(0, np.cumsum(n_copies))  # [old entry], and last the number of new entries
    copy_numbers = np.arange(first_copy[-1]) - np.repeat(first_copy[:-1], n_copies)  # [new entry]: 0, 1, 2, 0, 1...
    rows = np.repeat(first_new_row[entries.rows], n_copies) + copy_numbers
    return Entries(first_copy[entries.starts], rows.astype(np.int32), np.repeat(entries.codes, n_copies))


class Dealt(NamedTuple):
    """One entry for each portion that has any of a row's trials, row after row."""

    rows: Array
    portions: Array
    trials: Array  # how many of the row's trials the portion has


def deal(trials: Array, numbers: Array, n_portions: int) -> Dealt:
    """Send each of the `trials` [row] to a random portion, by repeated halving. `numbers` [row] seed the draws."""
    rows = np.arange(len(trials))
    portions = np.zeros(len(trials), np.int64)
    for halving in range(n_portions.bit_length() - 1):
        coins = random_words(numbers[rows] * np.int64(n_portions) + portions, random_key(Purpose.TRIALS, halving))
        heads = _count_heads(trials, coins)
        halves = np.column_stack([heads, trials - heads]).ravel()
        kept = np.flatnonzero(halves)
        parents, sides = np.divmod(kept, 2)
        rows = rows[parents]
        portions = 2 * portions[parents] + sides
        trials = halves[kept]
    return Dealt(rows, portions, trials)


def _count_heads(n_tosses: Array, coins: Array) -> Array:
    """A binomial draw from each word of random bits. With more tosses than bits, it is scaled to the right variance."""
    n_coins = np.minimum(n_tosses, _WORD_BITS)
    heads = np.bitwise_count(coins >> (_WORD_BITS - n_coins).astype(np.uint64))
    excess = (heads - n_coins / 2) * np.sqrt(n_tosses / n_coins)
    return np.rint(n_tosses / 2 + excess).astype(np.int64)
