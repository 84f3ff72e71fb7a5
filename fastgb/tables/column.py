"""How one column was read at fit, and reading later `Cells` the same way: as floats, or as the codes of levels."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells
from fastgb.tables.dates import look_like_dates, parse_iso, read_dates
from fastgb.tables.kinds import FAMILIES, convert, family_of, kind_of, to_seconds
from fastgb.tables.levels import NULL, UNSEEN, LevelMatcher, is_within, keys_of, levels_of, look_up, tidy_levels
from fastgb.tables.table import as_floats
from fastgb.tables.text import show, tidy
from fastgb.tables.text_checks import OVERRIDE, text_kind


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the schema. A category's codes are 0 for null, 1 to `len(levels)`, and -1 for an unseen level."""

    name: Hashable
    kind: str = "number"  # or "boolean", "datetime", "date", "duration", "category"
    levels: np.ndarray | None = None
    ordered: bool = False
    empty: bool = False  # null in every training row, so its type then says nothing about its type later
    spellings: tuple[str, ...] = ()  # untidy ones of its levels that training saw, such as "Oslo " for "Oslo"
    is_verbatim: bool = False  # its levels are text that the user listed, and so are never tidied
    date_order: str | None = None  # if its dates came as text such as 13/02/2024: how to read 01/02/2024 later

    def __post_init__(self) -> None:
        if self.levels is not None:
            self.levels.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self.name, self.kind))

    def __reduce__(self) -> tuple[Any, ...]:  # leaves the cached look-ups behind
        return Column, tuple(getattr(self, field.name) for field in fields(self))

    def _identity(self) -> tuple[Any, ...]:
        levels = None if self.levels is None else keys_of(self.levels)
        return self.name, self.kind, self.ordered, self.empty, levels, self.spellings, self.is_verbatim, self.date_order

    @classmethod
    def infer(cls, name: Hashable, cells: Cells, is_listed: bool) -> tuple[Column, np.ndarray]:
        """Decide what the cells are, and `read` them. `is_listed`: the user says that they are levels."""
        what = f"Column {name!r}"
        kind = kind_of(cells.values)
        empty = cells.is_empty()
        is_declared = is_listed or cells.categorical
        if not is_declared and (kind != "text" or empty):
            column = cls(name, "number" if kind == "text" else kind, empty=empty)
            return column, column.read(cells)

        # Text that nobody declared to be levels may still be dates or numbers.
        levels, codes = levels_of(cells, what)
        if not is_declared and look_like_dates(levels.tolist()):
            dates = read_dates(levels.tolist(), what, or_else=f", {OVERRIDE}")
            kind = "datetime" if any(":" in text for text in levels) else "date"
            return cls(name, kind, date_order=dates.order), np.append(np.nan, to_seconds(dates.instants))[codes]
        spellings: tuple[str, ...] = ()
        if not (is_listed or cells.ordered):
            levels, codes, spellings = tidy_levels(levels, codes)
        if not is_declared:
            counts = np.bincount(codes, cells.counts)[1:]
            if text_kind(levels.tolist(), counts, what) == "number":
                column = cls(name)
                return column, column.read(cells)

        is_verbatim = is_listed and kind == "text"
        return cls(name, "category", levels, cells.ordered, len(levels) == 0, spellings, is_verbatim), codes

    def read(self, cells: Cells) -> np.ndarray:
        """A value for each row: floats with NaN for null and times in seconds, or a category's int32 codes."""
        if self.levels is not None:
            return cells.spread(self._matcher.codes(cells.values), NULL)
        values = convert(cells.values, FAMILIES[self.kind], self.name, self.date_order, was_empty=self.empty)
        numbers = to_seconds(values) if values.dtype.kind in "mM" else as_floats(values)
        return cells.spread(numbers, np.nan)

    def extended(self, cells: Cells) -> Column:
        """This column with what later cells add to it: levels, spellings, or an order of day and month."""
        if self.levels is None:
            return self._with_date_order(cells)
        levels, codes = levels_of(cells, f"Column {self.name!r}")
        unseen_codes = np.unique(codes[self.read(cells) == UNSEEN])
        column = self
        if len(unseen_codes):
            column = self._with_levels(levels[unseen_codes - 1], levels if cells.ordered else None)
        if column.is_verbatim or levels.dtype != object:
            return column
        known = column.code_of_level
        spellings = [text for text in levels if text not in known and tidy(text) in known]
        return replace(column, spellings=(*column.spellings, *spellings)) if spellings else column

    def _with_date_order(self, cells: Cells) -> Column:
        if FAMILIES[self.kind] != "datetime" or self.empty or cells.values.dtype != object or cells.is_empty():
            return self
        texts = cells.values.tolist()
        if parse_iso(texts) is not None:
            return self
        return replace(self, date_order=read_dates(texts, f"Column {self.name!r}", self.date_order).order)

    def _with_levels(self, new: np.ndarray, declared_order: np.ndarray | None) -> Column:
        """`new` are unseen levels. If they came in an ordered column, `declared_order` holds all of its levels."""
        assert self.levels is not None
        if declared_order is not None:
            keeps_order = self.ordered and is_within(keys_of(self.levels), keys_of(declared_order))
            if keeps_order or self.empty:
                return replace(self, levels=declared_order, ordered=True, empty=False)
        if not self.is_verbatim:
            new, _, _ = tidy_levels(new, codes=np.zeros(0, np.int32))
        if self.empty:
            return replace(self, levels=new, empty=False)
        if self.ordered or family_of(new) != family_of(self.levels):
            fault = "have no place in its order" if self.ordered else "are of another type than its old ones"
            raise ValueError(f"Column {self.name!r} has new levels that {fault}: {show(new)}. Fit a new model.")
        return replace(self, levels=np.union1d(self.levels, new))

    def codes_of(self, earlier: Column) -> np.ndarray:
        """The code here of each code of the column that this one extends."""
        assert earlier.levels is not None
        return np.append(NULL, look_up(self.code_of_level, keys_of(earlier.levels)))

    @cached_property
    def code_of_level(self) -> dict[Any, int]:
        """The code of each level and of each known spelling of one, by its Python value."""
        return self._matcher.code_of_level

    @cached_property
    def _matcher(self) -> LevelMatcher:
        assert self.levels is not None
        return LevelMatcher(self.name, self.levels, self.spellings)
