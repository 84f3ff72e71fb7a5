"""The columns that a model was fitted on, as a `Dataset` inferred them, and reading any later table to match them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from fastgb.params import MAX_COLUMNS
from fastgb.tables.column import Column
from fastgb.tables.kinds import FAMILIES
from fastgb.tables.readers import read_cells
from fastgb.tables.serialisation import Parts, column_from_parts, column_to_parts, plain_name
from fastgb.tables.sources import Source, open_table
from fastgb.tables.table import Columns, Table
from fastgb.tables.text import show
from fastgb.tables.text_checks import refuse_unsplit_lines


@dataclass(frozen=True)
class Schema:
    """A table's columns: how many, their names if they have any, and how each is read."""

    n_columns: int
    _names: tuple[Hashable, ...] | None = None
    # Only the columns that are not plain numbers, by position, so that 100,000 columns cost nothing.
    _special: dict[int, Column] = field(default_factory=dict, hash=False)

    def __reduce__(self) -> tuple[Any, ...]:  # leaves the cached properties behind
        return Schema, (self.n_columns, self._names, self._special)

    @property
    def has_names(self) -> bool:
        return self._names is not None

    @cached_property
    def names(self) -> tuple[Hashable, ...]:
        """The names as given, or the positions if there were none."""
        return self._names or tuple(range(self.n_columns))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(map(self.column, range(self.n_columns)))

    def column(self, j: int) -> Any:
        return self._special.get(j) or Column(self._names[j] if self._names else j)

    @property
    def special(self) -> list[int]:
        """The positions of the columns that are not plain numbers."""
        return sorted(self._special)

    @cached_property
    def categorical(self) -> tuple[int, ...]:
        """The positions of the columns that have levels."""
        return tuple(sorted(j for j, column in self._special.items() if column.kind == "category"))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: j for j, name in enumerate(self._names or ())}

    @cached_property
    def is_all_numbers(self) -> bool:
        return all(FAMILIES.get(column.kind) == "number" for column in self._special.values())

    def position(self, key: Any) -> int:
        """Where a column is. An integer is a name if some column has that name, and otherwise a position."""
        if isinstance(key, Hashable) and not isinstance(key, bool | np.bool_):
            if key in self._positions:
                return self._positions[key]
            if isinstance(key, int | np.integer) and 0 <= key < self.n_columns:
                return int(key)
        names = f"a name ({show(self.names)}) or " if self.has_names else "(as the table has no names) "
        raise ValueError(f"There is no column {key!r}. Give {names}a position from 0 to {self.n_columns - 1}.")

    def positions(self, keys: Any) -> set[int]:
        """As `position`, for None, one key or several."""
        return set(map(self.position, _as_list(keys)))

    @classmethod
    def plain(cls, source: Source, rows: np.ndarray | None = None) -> Schema:
        """The schema in which every column is a number, once the table's shape and names are checked."""
        shape = (source.shape[0] if rows is None else len(rows), source.shape[1])
        if 0 in shape:
            axis = "feature" if shape[1] == 0 else "sample"
            raise ValueError(f"X has 0 {axis}(s) (shape={shape}) while a minimum of 1 is required.")
        if shape[1] > MAX_COLUMNS:
            raise ValueError(f"X has {shape[1]:,} columns, but the limit is {MAX_COLUMNS:,}. Drop the empty ones.")
        names = None if source.names is None else tuple(map(plain_name, source.names))
        _refuse_duplicates(names or ())
        return cls(shape[1], names)

    @classmethod
    def infer(
        cls,
        X: Any,
        categorical_features: Any = None,
        rows: np.ndarray | None = None,
        map_: Callable[..., Any] = map,
        earlier: Schema | None = None,
    ) -> tuple[Schema, Table]:
        """Find what each column is, from `rows` alone if given, and read those rows. `map_` may use threads.

        Text that an `earlier` schema read as dates or as levels is read so again, however few values it has here.
        """
        keys = _as_list(categorical_features)
        source = open_table(X, exact=bool(keys))
        plain = cls.plain(source, rows)
        listed = plain.positions(keys)
        if source.matrix is not None and not listed:
            return plain, source.as_table(rows)
        known = {}  # the earlier dates and categories, by their places in this table
        if earlier is not None:
            places = earlier.find_columns(source)
            known = {places[j]: c for j, c in earlier._special.items() if c.kind in ("category", "date", "datetime")}
        given = list(map(source.column, range(plain.n_columns)))

        def infer_column(j: int) -> tuple[Column, np.ndarray]:
            name = plain.names[j]
            cells = read_cells(given[j], f"Column {name!r}", rows)
            if j in known and j not in listed and cells.values.dtype == object:
                if known[j].levels is None:
                    column = replace(known[j], name=name).extended(cells)
                    return column, column.read(cells)
                cells = replace(cells, categorical=True)
            return Column.infer(name, cells, is_listed=j in listed)

        special = {}
        arrays = []
        for j, (column, array) in enumerate(map_(infer_column, range(plain.n_columns))):
            arrays.append(array)
            if plain.n_columns == 1 and column.levels is not None and not listed:
                refuse_unsplit_lines(column.name, column.spellings or column.levels)
            if column.kind != "number" or column.empty:
                special[j] = column
        return cls(plain.n_columns, plain._names, special), Columns(arrays)

    def read(self, X: Any, rows: np.ndarray | None = None) -> Table:
        """Read a table as the first was read: columns by name if both have names, and levels by value."""
        source = open_table(X, exact=not self.is_all_numbers)
        places = self.find_columns(source)
        if source.matrix is not None and self.is_all_numbers:
            return source.as_table(rows)
        arrays = []
        for column, j in zip(self.columns, places, strict=True):
            arrays.append(column.read(read_cells(source.column(j), f"Column {column.name!r}", rows)))
        return Columns(arrays)

    def extended(self, X: Any, rows: np.ndarray | None = None) -> Schema:
        """This schema with what only `X` has added to its columns, such as new levels."""
        source = open_table(X, exact=not self.is_all_numbers)
        places = self.find_columns(source)
        special = {}
        for j, column in self._special.items():
            special[j] = column.extended(read_cells(source.column(places[j]), f"Column {column.name!r}", rows))
        return Schema(self.n_columns, self._names, special)

    def find_columns(self, source: Source) -> Sequence[int]:
        """Where another table has each column: found by name if both have names, and else by position."""
        if source.names is None or self._names is None:
            if source.shape[1] != self.n_columns:
                raise ValueError(
                    f"X has {source.shape[1]} features, but fastgb is expecting {self.n_columns} features as input."
                )
            return range(self.n_columns)
        places = {name: j for j, name in enumerate(source.names)}
        if len(places) < len(source.names):
            _refuse_duplicates(name for name in source.names if name in self._positions)
        missing = [name for name in self._names if name not in places]
        if missing:
            others = [name for name in places if name not in self._positions]
            hint = f"Add them, or rename some of {show(others)}." if others else "Add them."
            raise ValueError(f"X lacks {len(missing)} column(s) that the model was fitted on: {show(missing)}. {hint}")
        return [places[name] for name in self._names]

    def to_frame(self) -> Any:
        """How each column was read, as a pandas frame with a row for each."""
        import pandas

        rows = [(column.name, column.kind, column.levels, column.ordered) for column in self.columns]
        frame = pandas.DataFrame(rows, columns=["name", "kind", "levels", "ordered"], dtype=object)
        frame.insert(2, "n_levels", [0 if levels is None else len(levels) for levels in frame["levels"]])
        return frame.astype({"ordered": bool})

    def to_parts(self) -> Parts:
        columns = []
        arrays = {}
        for j, column in self._special.items():
            header, levels = column_to_parts(column, f"levels_{j}")
            columns.append({"position": j, **header})
            arrays.update(levels)
        names = None if self._names is None else list(self._names)
        return {"n_columns": self.n_columns, "names": names, "columns": columns}, arrays

    @classmethod
    def from_parts(cls, header: Any, arrays: dict[str, np.ndarray]) -> Schema:
        """The inverse of `to_parts`. It trusts nothing, and ignores arrays that are not its own."""
        try:
            return cls._from_parts(header["n_columns"], header["names"], header["columns"], arrays)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"The stored schema is damaged: {error!r}") from error

    @classmethod
    def _from_parts(cls, n_columns: Any, names: Any, columns: Any, arrays: dict[str, np.ndarray]) -> Schema:
        if type(n_columns) is not int or not 0 < n_columns <= MAX_COLUMNS or type(columns) is not list:
            raise ValueError("it has no proper count or list of columns")
        if names is not None:
            if type(names) is not list or len(names) != n_columns:
                raise ValueError(f"it has no list of {n_columns} names")
            names = tuple(map(plain_name, names))
            _refuse_duplicates(names)
        special: dict[int, Column] = {}
        for entry in columns:
            j = entry["position"]
            if type(j) is not int or not 0 <= j < n_columns or j in special:
                raise ValueError(f"position {j!r} is repeated or out of range")
            special[j] = column_from_parts(names[j] if names else j, entry, arrays, f"levels_{j}")
        return cls(n_columns, names, special)


def _is_mask(listed: list[Any] | None) -> bool:
    return {type(value) for value in listed or ()} == {bool}


def unmasked(listed: list[Any] | None, names: Sequence[Hashable]) -> list[Any] | None:
    """The names that a mask of `categorical_features` marks, since positions may change. A list stays as it is."""
    if listed is None or not _is_mask(listed):
        return listed
    if len(listed) != len(names):
        raise ValueError(
            f"categorical_features is a mask of {len(listed)} value(s), but X has {len(names)} column(s). "
            "Give True or False for each column, or list names or positions."
        )
    return list(compress(names, listed))


def unmasked_for(listed: list[Any] | None, X: Any) -> list[Any] | None:
    """The same for the columns of a table, whose positions stand in for names if it has none."""
    if not _is_mask(listed):
        return listed
    source = open_table(X)
    names = range(source.shape[1]) if source.names is None else list(map(plain_name, source.names))
    return unmasked(listed, names)


def _as_list(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return [keys] if np.isscalar(keys) else list(keys)


def _refuse_duplicates(names: Iterable[Hashable]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"More than one column is named {show(repeated)}. Give each a name of its own.")
