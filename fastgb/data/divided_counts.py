"""A table of counts with each row's trials dealt into batches, so that a holdout or a statistic can take some."""

from dataclasses import replace

import numpy as np

from fastgb.binning.binned import Binned, Entries, empty_codes
from fastgb.binning.sparse_panels import panels_from_codes, panels_from_entries
from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.data.related.trials import count_batches, deal
from fastgb.data.related.turns import Relation, Turns
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Schema, Table


def _repeat_rows(part: Binned, rows: Array, n_rows: int, all_rows: AllRows) -> Binned:
    """`rows` never fall, and index the part's `n_rows` rows."""
    if part.entries is None:
        assert part.codes is not None
        codes = empty_codes(len(part.codes), len(rows))
        codes[:, : len(rows)] = part.codes[:, rows]
        repeated = replace(part, codes=codes, panels=())
        return (
            panels_from_codes(repeated, len(rows), None, ThreadPool(1))
            if part.panels and not all_rows.is_distributed
            else repeated
        )
    n_repeats = np.bincount(rows, minlength=n_rows)
    firsts = np.cumsum(n_repeats) - n_repeats
    by_entry = n_repeats[part.entries.rows]
    starts = np.append(0, np.cumsum(by_entry))
    new_rows = np.repeat(firsts[part.entries.rows] - starts[:-1], by_entry) + np.arange(starts[-1])
    entries = Entries(starts[part.entries.starts], new_rows.astype(np.int32), np.repeat(part.entries.codes, by_entry))
    return panels_from_entries(replace(part, entries=entries), entries, len(rows))


def _renumbered(examples: Examples, rows: Array) -> Array | None:
    """With all_rows: the numbers of the repeated `rows` among those of all processes."""
    if examples.numbers is None:
        return None
    # A process holds stretches of consecutive numbers, and each moves by the rows that all earlier ones gain.
    is_first = np.diff(examples.numbers.astype(np.int64), prepend=-2) != 1
    stretches = (np.cumsum(is_first) - 1)[rows]
    own_firsts = examples.numbers[is_first]
    own_sizes = np.bincount(stretches, minlength=len(own_firsts))
    firsts, sizes = map(np.concatenate, zip(*examples.all_rows.gather((own_firsts, own_sizes)), strict=True))
    order = np.argsort(firsts)
    starts = (np.cumsum(sizes[order]) - sizes[order])[np.searchsorted(firsts[order], own_firsts)]
    moves = starts - (np.cumsum(own_sizes) - own_sizes)
    return (np.arange(len(rows)) + moves[stretches]).astype(np.uint32)


class Divided(Dataset):
    """A row for each batch that has any of a row's trials. `origins` are the rows of the whole Dataset's examples."""

    def __init__(self, whole: Dataset, turns: Turns) -> None:
        """`turns` are those of the same rows, and can be divided."""
        examples = whole.examples
        assert turns.trials is not None
        assert examples.weights is not None
        self._configure(whole.categorical_features, whole.max_bins, None)
        members = examples.members(whole.is_member)
        n_batches = count_batches(examples.count(whole.is_member))
        dealt = deal(turns.trials[members], examples.row_numbers(members), n_batches)
        self._whole = whole
        self.origins = members[dealt.rows]
        self.schema = whole.schema
        self.is_streamed = whole.is_streamed
        self.combinations = {}
        self._hashes = []
        self.levels = {j: codes[self.origins] for j, codes in whole.levels.items()}
        parts = whole.training_parts(whole.is_member)
        self.parts = [_repeat_rows(part, self.origins, len(examples), examples.all_rows) for part in parts]
        self.examples = replace(
            examples.take(self.origins),
            weights=examples.weights[self.origins] / turns.trials[self.origins] * dealt.trials,
            numbers=_renumbered(examples, self.origins),
        )
        keys = turns.keys_of(self.origins) * n_batches + dealt.batches
        self._batches = Turns(self.examples, keys=keys, relation=Relation.TRIALS, trials=dealt.trials)

    def _find_turns(self) -> Turns:
        return self._batches

    def _read(self, schema: Schema, rows: Array | None = None) -> Table:
        return self._whole._read(schema, self.origins if rows is None else self.origins[rows])
