"""How one column was read at fit, and reading later cells the same way."""

import re
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from fastgb.tables.cells import FEW_ROWS, Cells, factorize, is_null, spell_bytes, tidy_levels
from fastgb.tables.dates import Dates, look_like_dates, parse_iso, read_dates
from fastgb.tables.table import as_floats
from fastgb.tables.text import OVERRIDE, fold, parse_number, parse_numbers, show, text_kind, tidy

# Kinds of one family can stand in for each other at prediction.
FAMILIES = {"number": "number", "boolean": "number", "datetime": "datetime", "date": "datetime", "duration": "duration"}
_KINDS = {"b": "boolean", "M": "datetime", "m": "duration", "O": "text"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NULL, UNSEEN, _AMBIGUOUS = 0, -1, -2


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
        return Column, tuple(getattr(self, each.name) for each in fields(self))

    def _identity(self) -> tuple[Any, ...]:
        levels = None if self.levels is None else keys_of(self.levels)
        return self.name, self.kind, self.ordered, self.empty, levels, self.spellings, self.is_verbatim, self.date_order

    @classmethod
    def infer(cls, name: Hashable, cells: Cells, listed: bool) -> tuple[Column, np.ndarray]:
        """Decide what the cells are, and read them. `listed`: the user says that they are levels."""
        what = f"Column {name!r}"
        kind, empty = _kind(cells.values), cells.is_empty()
        if not (listed or cells.categorical or (kind == "text" and not empty)):
            column = cls(name, "number" if kind == "text" else kind, empty=empty)
            return column, column.read(cells)
        levels, codes = cells.levels(what)
        is_declared = listed or cells.categorical
        if not is_declared and look_like_dates(levels.tolist()):
            dates = read_dates(levels.tolist(), what, or_else=f", {OVERRIDE}")
            kind = "datetime" if any(":" in text for text in levels) else "date"
            return cls(name, kind, date_order=dates.order), np.append(np.nan, _seconds(dates.instants))[codes]
        spellings: tuple[str, ...] = ()
        if not (listed or cells.ordered):
            levels, codes, spellings = tidy_levels(levels, codes)
        if not is_declared and text_kind(levels.tolist(), np.bincount(codes, cells.counts)[1:], what) == "number":
            return cls(name), cls(name).read(cells)
        is_verbatim = listed and kind == "text"
        return cls(name, "category", levels, cells.ordered, not len(levels), spellings, is_verbatim), codes

    def read(self, cells: Cells) -> np.ndarray:
        """Floats with NaN for null, or int32 codes."""
        if self.levels is not None:
            return cells.spread(self._codes(cells.values, self.levels), NULL)
        numbers = self._convert(cells.values, FAMILIES[self.kind])
        return cells.spread(_seconds(numbers) if numbers.dtype.kind in "mM" else as_floats(numbers), np.nan)

    def extended(self, cells: Cells) -> Column:
        """This column with what later cells add to it: levels, spellings, or an order of day and month."""
        if self.levels is None:
            has_text_dates = FAMILIES[self.kind] == "datetime" and cells.values.dtype == object and not cells.is_empty()
            if has_text_dates and not self.empty and parse_iso(cells.values.tolist()) is None:
                return replace(self, date_order=self._read_dates(cells.values).order)
            return self
        levels, codes = cells.levels(f"Column {self.name!r}")
        new = levels[np.unique(codes[self.read(cells) == UNSEEN]) - 1]
        wider = self._with_levels(new, levels if cells.ordered else None) if len(new) else self
        if wider.is_verbatim or levels.dtype != object:
            return wider
        spellings = [text for text in levels if text not in wider.code_of_level and tidy(text) in wider.code_of_level]
        return replace(wider, spellings=(*wider.spellings, *spellings)) if spellings else wider

    def _with_levels(self, new: np.ndarray, declared_order: np.ndarray | None) -> Column:
        assert self.levels is not None
        if declared_order is not None:
            keeps_order = self.ordered and is_within(keys_of(self.levels), keys_of(declared_order))
            if keeps_order or self.empty:
                return replace(self, levels=declared_order, ordered=True, empty=False)
        if not self.is_verbatim:
            new = tidy_levels(new, np.zeros(0, np.int32))[0]
        if self.empty:
            return replace(self, levels=new, empty=False)
        if self.ordered or family_of(new) != family_of(self.levels):
            fault = "have no place in its order" if self.ordered else "are of another type than its old ones"
            raise ValueError(f"Column {self.name!r} has new levels that {fault}: {show(new)}. Fit a new model.")
        return replace(self, levels=np.union1d(self.levels, new))

    def _read_dates(self, texts: np.ndarray) -> Dates:
        return read_dates(texts.tolist(), f"Column {self.name!r}", self.date_order)

    def codes_of(self, earlier: Column) -> np.ndarray:
        """The code here of each code of the column that this one extends."""
        assert self.levels is not None
        assert earlier.levels is not None
        return np.append(NULL, _look_up(self.code_of_level, keys_of(earlier.levels)))

    def _convert(self, values: np.ndarray, family: str) -> np.ndarray:
        """The values as members of `family`. Objects, if integers of any size came from text."""
        if family_of(values) == family:
            return values
        odd = values[~is_null(values)]
        if values.dtype == object and family == "number" and len(odd):
            if (numbers := parse_numbers(values.tolist())) is not None:
                return np.array(numbers, float if self.levels is None else object)
            odd = np.array([text for text in values if parse_number(text) is None], object)
        if values.dtype == object and family == "datetime" and len(odd):
            if (instants := parse_iso(values.tolist())) is not None:
                return instants
            if not self.empty:
                return self._read_dates(values).instants
        if len(odd) and not self.empty:
            raise self._mismatch(family, odd)
        return np.full(len(values), np.nan)

    def _mismatch(self, family: str, values: np.ndarray) -> ValueError:
        return ValueError(
            f"Column {self.name!r} held {family} values in training, but now holds {family_of(values)} values such as "
            f"{show(values)}. Pass it as it was in training (levels as they are, not as codes)."
        )

    def _codes(self, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        if values.dtype == object and len(values) and len(levels):  # text has no nulls, and few repeats
            return self._match(values, levels)
        index = None
        if len(values) > FEW_ROWS:
            values, index = factorize(values)
        null = is_null(values)
        codes = np.where(null, np.int32(NULL), np.int32(UNSEEN))
        if len(levels) and not null.all():
            codes[~null] = self._match(values[~null], levels)
        return codes if index is None else codes[index]

    def _match(self, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The codes of values that are not null."""
        if levels.dtype != object:
            if values.dtype.kind == "f" and levels.dtype.kind in "iu":
                self._refuse_rounded(values, levels)
            return _look_up(self.code_of_level, keys_of(self._convert(values, family_of(levels))))
        if values.dtype == object:
            codes = _look_up(self.code_of_level, values.tolist())
            if len(unseen := (codes == UNSEEN).nonzero()[0]):
                codes[unseen] = _look_up(self.code_of_level, [tidy(text) for text in values[unseen]])
            if len(unseen := (codes == UNSEEN).nonzero()[0]):
                codes[unseen] = _look_up(self._folded, [_loose(text) for text in values[unseen]]).clip(UNSEEN)
            return codes
        # A reader has made numbers of what was text in training.
        if family_of(values) != "number" or not self._numeric:
            raise self._mismatch("text", values)
        codes = _look_up(self._numeric, values.tolist())
        if (ambiguous := codes == _AMBIGUOUS).any():
            raise self._mismatch("text", values[ambiguous])
        return codes

    def _refuse_rounded(self, values: np.ndarray, levels: np.ndarray) -> None:
        limit = 2 ** (np.finfo(values.dtype).nmant + 1)
        if (rounded := abs(values) >= limit).any() and max(int(levels.max()), -int(levels.min())) >= limit:
            raise ValueError(
                f"Column {self.name!r} has integer levels too large for {values.dtype}, so {show(values[rounded])} "
                "may have been rounded. Pass it as integers (nullable, if some are missing) or as text."
            )

    @cached_property
    def code_of_level(self) -> dict[Any, int]:
        """For each level and each known spelling of one, as a Python value."""
        assert self.levels is not None
        codes = range(1, len(self.levels) + 1)
        index = {}
        if self.levels.dtype.kind == "f":  # 0.1 is one level in float32 and float64, though they are two numbers
            with np.errstate(over="ignore"):
                twins = self.levels.astype(np.float32 if self.levels.itemsize > 4 else str).astype(float)
            index = {twin: code for twin, code in zip(twins.tolist(), codes, strict=True) if twin % 1 > 0}
        index.update(zip(keys_of(self.levels), codes, strict=True))
        index.update({spelling: index[tidy(spelling)] for spelling in self.spellings})
        return index

    @cached_property
    def _folded(self) -> dict[Any, int]:
        return {"": NULL} | self._index_by(_loose)  # a reader leaves an empty cell as text if spaces pad it

    @cached_property
    def _numeric(self) -> dict[Any, int]:
        return self._index_by(parse_number)

    def _index_by(self, key_of: Callable[[str], Any]) -> dict[Any, int]:
        index: dict[Any, int] = {}
        for level, code in self.code_of_level.items():
            if (key := key_of(level)) is not None:
                index[key] = code if index.get(key, code) == code else _AMBIGUOUS
        return index


def _kind(values: np.ndarray) -> str:
    kind = _KINDS.get(values.dtype.kind, "number")
    return "date" if kind == "datetime" and np.datetime_data(values.dtype)[0] in "YMWD" else kind


def family_of(values: np.ndarray) -> str:
    return FAMILIES.get(_kind(values), "text")


def _loose(text: str) -> str:
    folded = fold(text)
    if _UUID.fullmatch(folded):  # some libraries read a UUID as its bytes
        folded = fold(spell_bytes(uuid.UUID(folded).bytes))
    return folded.removesuffix(".0")


def keys_of(values: np.ndarray) -> list[Any]:
    """Python values, which compare exactly across types: 10 equals 10.0, and 2**53 + 1 equals no float."""
    return (_seconds(values) if values.dtype.kind in "mM" else values).tolist()


def is_within(some: list[Any], levels: list[Any]) -> bool:
    """Whether `levels` holds all of `some`, in their order."""
    wanted = set(some)
    return [level for level in levels if level in wanted] == some


def _look_up(index: dict[Any, int], keys: list[Any]) -> np.ndarray:
    return np.fromiter(map(index.get, keys, repeat(UNSEEN)), np.int32, len(keys))


def _seconds(times: np.ndarray) -> np.ndarray:
    """Seconds since the epoch. The fraction is divided on its own, so that every unit rounds alike."""
    unit = np.datetime_data(times.dtype)[0]
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}.get(unit, 1)
    ticks = times.astype(f"{times.dtype.kind}8[{unit if per_second > 1 else 's'}]", copy=False).view(np.int64)
    whole, fraction = np.divmod(ticks, per_second)
    return np.where(np.isnat(times), np.nan, whole + fraction / per_second)
