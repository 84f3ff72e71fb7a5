"""A categorical column's levels: finding them at fit, and matching later values to them, for `column.py`.

Values are matched by what they mean, since another library or file may deliver the same level in another type.
"""

import re
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from fastgb.tables.cells import FEW_ROWS, Cells, factorize, is_null
from fastgb.tables.kinds import convert, family_of, mismatch, to_seconds
from fastgb.tables.readers import read_cells
from fastgb.tables.text import fold, parse_number, show, spell_bytes, tidy

# The codes of levels start at 1.
NULL = 0
UNSEEN = -1
_AMBIGUOUS = -2  # a loose match fits more than one level
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def levels_of(cells: Cells, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The levels in order, and each row's code. An ordered column keeps the declared levels that no row has."""
    if cells.places is None:
        return cells.rank()
    cells.require_order(what)
    declared = read_cells(cells.declared, what)
    levels, codes = replace(declared, places=np.arange(len(declared.values))).rank()
    return levels, cells.spread(codes[cells.places], NULL)


def tidy_levels(levels: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Merge text levels that are the same once tidied. Returns the new levels and codes, and the untidy spellings."""
    texts = levels.tolist() if levels.dtype == object else []
    tidied = list(map(tidy, texts))
    if tidied == texts:
        return levels, codes, ()
    levels, new_codes = Cells(np.array(tidied, object)).rank()
    spellings = tuple(text for text, level in zip(texts, tidied, strict=True) if text != level)
    return levels, np.append(np.int32(NULL), new_codes)[codes], spellings


def keys_of(values: np.ndarray) -> list[Any]:
    """Python values, which compare exactly across types: 10 equals 10.0, and 2**53 + 1 equals no float."""
    return (to_seconds(values) if values.dtype.kind in "mM" else values).tolist()


def is_within(some: list[Any], levels: list[Any]) -> bool:
    """Whether `levels` holds all of `some`, in their order."""
    wanted = set(some)
    return [level for level in levels if level in wanted] == some


def look_up(code_of_key: dict[Any, int], keys: list[Any]) -> np.ndarray:
    """The int32 code of each key, or `UNSEEN`."""
    return np.fromiter(map(code_of_key.get, keys, repeat(UNSEEN)), np.int32, len(keys))


@dataclass(eq=False)
class LevelMatcher:
    """Finds the codes of values among one column's levels. Its look-up tables are built when first needed."""

    name: Hashable
    levels: np.ndarray
    spellings: tuple[str, ...]

    def codes(self, values: np.ndarray) -> np.ndarray:
        """An int32 for each of `Cells.values`: its level's code, `NULL` or `UNSEEN`."""
        if values.dtype == object and len(values) and len(self.levels):  # text has no nulls, and few repeats
            return self._match(values)
        index = None
        if len(values) > FEW_ROWS:
            values, index = factorize(values)
        null = is_null(values)
        codes = np.where(null, np.int32(NULL), np.int32(UNSEEN))
        if len(self.levels) and not null.all():
            codes[~null] = self._match(values[~null])
        return codes if index is None else codes[index]

    def _match(self, values: np.ndarray) -> np.ndarray:
        """The codes of values that are not null."""
        if self.levels.dtype != object:
            if values.dtype.kind == "f" and self.levels.dtype.kind in "iu":
                self._refuse_rounded(values)
            # As objects, integers of any size that came as text stay exact.
            values = convert(values, family_of(self.levels), self.name, dtype=object)
            return look_up(self.code_of_level, keys_of(values))
        if values.dtype != object:
            return self._match_numbers_to_text(values)
        codes = look_up(self.code_of_level, values.tolist())
        (unseen,) = (codes == UNSEEN).nonzero()
        if len(unseen):
            codes[unseen] = self._match_respelled(values[unseen])
        return codes

    def _match_respelled(self, texts: np.ndarray) -> np.ndarray:
        """For texts that are no level as they stand: try them tidied, and then loosely, if that fits only one."""
        codes = look_up(self.code_of_level, [tidy(text) for text in texts])
        (unseen,) = (codes == UNSEEN).nonzero()
        if len(unseen):
            loose = look_up(self._code_of_loose_text, [_loose(text) for text in texts[unseen]])
            codes[unseen] = loose.clip(min=UNSEEN)  # `_AMBIGUOUS` becomes `UNSEEN`
        return codes

    def _match_numbers_to_text(self, values: np.ndarray) -> np.ndarray:
        """A file's reader has made numbers of what was text in training."""
        if family_of(values) != "number" or not self._code_of_number:
            raise mismatch(self.name, "text", values)
        codes = look_up(self._code_of_number, values.tolist())
        is_ambiguous = codes == _AMBIGUOUS  # 1 could be "1" or "01"
        if is_ambiguous.any():
            raise mismatch(self.name, "text", values[is_ambiguous])
        return codes

    def _refuse_rounded(self, values: np.ndarray) -> None:
        """Past a limit, one float stands for several integers, and so could match the wrong level."""
        limit = 2 ** (np.finfo(values.dtype).nmant + 1)
        is_large = abs(values) >= limit
        if is_large.any() and max(int(self.levels.max()), -int(self.levels.min())) >= limit:
            raise ValueError(
                f"Column {self.name!r} has integer levels too large for {values.dtype}, so {show(values[is_large])} "
                "may have been rounded. Pass it as integers (nullable, if some are missing) or as text."
            )

    @cached_property
    def code_of_level(self) -> dict[Any, int]:
        codes = range(1, len(self.levels) + 1)
        code_of_key = {}
        if self.levels.dtype.kind == "f":  # 0.1 is one level in float32 and float64, though they are two numbers
            with np.errstate(over="ignore"):
                twins = self.levels.astype(np.float32 if self.levels.itemsize > 4 else str).astype(float)
            code_of_key = {twin: code for twin, code in zip(twins.tolist(), codes, strict=True) if twin % 1 > 0}
        code_of_key.update(zip(keys_of(self.levels), codes, strict=True))
        code_of_key.update({spelling: code_of_key[tidy(spelling)] for spelling in self.spellings})
        return code_of_key

    @cached_property
    def _code_of_loose_text(self) -> dict[Any, int]:
        return {"": NULL} | self._codes_by(_loose)  # a reader leaves an empty cell as text if spaces pad it

    @cached_property
    def _code_of_number(self) -> dict[Any, int]:
        return self._codes_by(parse_number)

    def _codes_by(self, key_of: Callable[[str], Any]) -> dict[Any, int]:
        """The code for each key that some text level has, or `_AMBIGUOUS` if several have it."""
        code_of_key: dict[Any, int] = {}
        for level, code in self.code_of_level.items():
            key = key_of(level)
            if key is not None:
                code_of_key[key] = code if code_of_key.get(key, code) == code else _AMBIGUOUS
        return code_of_key


def _loose(text: str) -> str:
    """What is left of a text when all that a trip through another library may change is set aside."""
    folded = fold(text)
    if _UUID.fullmatch(folded):  # some libraries read a UUID as its bytes
        folded = fold(spell_bytes(uuid.UUID(folded).bytes))
    return folded.removesuffix(".0")
