"""A table of counts with each row's trials dealt into portions, so that a holdout or a statistic can take some.

Training and cross-validation swap it in for a Dataset whose `turns.can_be_divided`. `related/trials.py` deals the
trials, and this module repeats each row's bins, levels and label once for each of its portions.
"""

from dataclasses import replace

import numpy as np

from fastgb.binning.binned import Binned, Entries, empty_codes
from fastgb.binning.sparse_panels import panels_from_codes, panels_from_entries
from fastgb.data.contents import Contents
from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.data.related.trials import count_portions, deal
from fastgb.data.related.turns import Relation, Turns
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool


class Divided(Dataset):
    """A Dataset with a row for each portion that has any of a member's trials, weighted by those trials.

    `origins` [row] says which row of the whole Dataset each one comes from.
    """

    def __init__(self, whole: Dataset, turns: Turns) -> None:
        """`turns` are those of the same rows, and can be divided."""
        assert turns.trials is not None
        assert whole.examples.weights is not None
        members = whole.examples.members(whole.is_member)
        n_portions = count_portions(whole.examples.count(whole.is_member))
        dealt = deal(turns.trials[members], whole.examples.row_numbers(members), n_portions)
        self.origins = members[dealt.rows]

        trial_weights = whole.examples.weights[self.origins] / turns.trials[self.origins]
        self.hold(_repeat_contents(whole, self.origins, trial_weights * dealt.trials))

        keys = turns.keys_of(self.origins) * n_portions + dealt.portions
        self._portion_turns = Turns(self.examples, keys=keys, relation=Relation.TRIALS, trials=dealt.trials)

    def find_turns(self) -> Turns:
        """A turn is one portion of one cell, whichever rows are members."""
        return self._portion_turns


def _repeat_contents(whole: Dataset, rows: Array, weights: Array) -> Contents:
    """Some `rows` of a Dataset, which never fall but may repeat, with new `weights`."""
    examples = whole.examples
    parts = [_repeat_bins(part, rows, examples) for part in whole.training_parts(whole.is_member)]
    numbers = examples.all_rows.renumber(examples.numbers, rows)
    return Contents(
        reader=whole.contents.reader,
        source_rows=whole.contents.rows_in_source(rows),
        examples=replace(examples.take(rows), weights=weights, numbers=numbers),
        settings=whole.contents.settings,
        schema=whole.schema,
        parts=parts,
        levels={column: codes[rows] for column, codes in whole.levels.items()},
        is_streamed=whole.is_streamed,
    )


def _repeat_bins(part: Binned, rows: Array, examples: Examples) -> Binned:
    if part.entries is None:
        return _repeat_codes(part, rows, examples.all_rows)
    entries = _repeat_entries(part.entries, np.bincount(rows, minlength=len(examples)))
    return panels_from_entries(replace(part, entries=entries), entries, len(rows))


def _repeat_codes(part: Binned, rows: Array, all_rows: AllRows) -> Binned:
    assert part.codes is not None
    codes = empty_codes(len(part.codes), len(rows))
    codes[:, : len(rows)] = part.codes[:, rows]
    plain = replace(part, codes=codes, panels=())
    if not part.panels:
        return plain
    with_panels = panels_from_codes(plain, len(rows), None, ThreadPool(1))
    if all_rows.any(not with_panels.panels):  # the histograms of all rows need one layout
        return plain
    return with_panels


def _repeat_entries(entries: Entries, n_repeats: Array) -> Entries:
    """Old row r becomes `n_repeats[r]` neighbouring rows, and each of its entries as many neighbouring entries."""
    first_new_row = np.cumsum(n_repeats) - n_repeats  # [old row]
    n_copies = n_repeats[entries.rows]  # [old entry]
    first_copy = np.append(0, np.cumsum(n_copies))  # [old entry], and last the number of new entries
    copy_numbers = np.arange(first_copy[-1]) - np.repeat(first_copy[:-1], n_copies)  # [new entry]: 0, 1, 2, 0, 1...
    rows = np.repeat(first_new_row[entries.rows], n_copies) + copy_numbers
    return Entries(first_copy[entries.starts], rows.astype(np.int32), np.repeat(entries.codes, n_copies))
