"""The values that parameters may take. `params.py` gives each parameter one of these domains."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

_LARGEST_WHOLE = 2**63 - 1


class Domain(NamedTuple):
    """The values that a parameter may take, besides None."""

    words: str  # for errors and for the parameter page
    has_type: Callable[[Any], bool]
    contains: Callable[[Any], bool] = lambda value: True  # asked only of a value that has the type
    plain: Callable[[Any], Any] = lambda value: value  # a copy in Python's own types, which a model file can hold

    def read(self, name: str, value: Any) -> Any:
        """The plain form of a value of the parameter `name`, or a TypeError or ValueError."""
        has_type = self.has_type(value)
        if has_type and self.contains(value):
            return self.plain(value)
        error = ValueError if has_type else TypeError
        raise error(f"{name} must be {self.words}, or None, but is {value!r}.")


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | dict)


def _is_list_of(value: Any, kind: Any) -> bool:
    return _is_list(value) and all(isinstance(entry, kind) for entry in value)


def _listed(value: Any) -> list[Any]:
    return list(value) if _is_list(value) else [value]


def _plain_value(value: Any) -> Any:
    if isinstance(value, list | tuple):  # a column's name may be a tuple
        return tuple(_plain_list(value))
    return value.item() if hasattr(value, "item") else value


def _plain_list(values: Iterable[Any]) -> list[Any]:
    return [_plain_value(value) for value in values]


def _plain_dict(values: dict[Any, Any]) -> dict[Any, Any]:
    return {_plain_value(key): _plain_value(value) for key, value in values.items()}


def whole(least: int, most: int = _LARGEST_WHOLE) -> Domain:
    limit = "up" if most == _LARGEST_WHOLE else f"to {most:,}"
    return Domain(f"a whole number from {least:,} {limit}", _is_whole, lambda value: least <= value <= most, int)


def between(low: float, high: float) -> Domain:
    """Without the ends."""
    return Domain(f"a number between {low} and {high}", _is_real, lambda value: low < value < high, float)


def one_of(*names: str) -> Domain:
    words = "one of " + ", ".join(map(repr, names))
    return Domain(words, lambda value: isinstance(value, str), lambda value: value in names, str)


def threads(most: int) -> Domain:
    words = f"a number of threads up to {most}, or -1 for all cores"
    return Domain(words, _is_whole, lambda value: 0 < abs(value) <= most, int)


def loss(names: Sequence[str]) -> Domain:
    return Domain(
        f"{one_of(*names).words}, or an object with a method gradients(y, raw)",
        has_type=lambda value: isinstance(value, str) or callable(getattr(value, "gradients", value)),
        contains=lambda value: not isinstance(value, str) or value in names,
    )


def quantiles(most: int) -> Domain:
    def are_rising(value: Any) -> bool:
        alphas = _listed(value)
        return 0 < len(alphas) <= most and all(lower < upper for lower, upper in pairwise([0, *alphas, 1]))

    return Domain(
        f"a number between 0 and 1, or a rising list of up to {most:,}",
        has_type=lambda value: _is_list_of(_listed(value), Real),
        contains=are_rising,
        plain=lambda value: [float(alpha) for alpha in _listed(value)],
    )


def variants(names: Sequence[str], most: int, plain_variant: Callable[[dict[str, Any]], dict[str, Any]]) -> Domain:
    """Up to `most` dicts with keys among `names`. `plain_variant` checks and converts the values of one."""
    return Domain(
        f"a list of dicts with keys among {', '.join(names)}",
        has_type=lambda value: _is_list_of(value, dict),
        contains=lambda value: len(value) <= most and all(variant.keys() <= set(names) for variant in value),
        plain=lambda value: [plain_variant(variant) for variant in value],
    )


POSITIVE = Domain("a number above 0", _is_real, lambda value: 0 < value < math.inf, float)
NOT_NEGATIVE = Domain("a number from 0 up", _is_real, lambda value: 0 <= value < math.inf, float)
SHARE = Domain("a number above 0 and at most 1", _is_real, lambda value: 0 < value <= 1, float)
BOOLEAN = Domain("True or False", lambda value: isinstance(value, bool))
VERBOSITY = Domain("True or False", lambda value: isinstance(value, Integral), lambda value: value >= 0, bool)
COLUMNS = Domain(
    "a list of column names or positions, or of True or False for each column", _is_list, plain=_plain_list
)
COLUMN_SETS = Domain(
    "a list of lists of columns",
    has_type=lambda value: _is_list(value) and all(map(_is_list, value)),
    plain=lambda value: [_plain_list(columns) for columns in value],
)


def is_generator(value: Any) -> bool:
    return isinstance(value, np.random.RandomState | np.random.Generator)


SEED = Domain(
    "a whole number from 0 up, or a NumPy RandomState or Generator",
    has_type=lambda value: is_generator(value) or _is_whole(value),
    contains=lambda value: is_generator(value) or 0 <= value <= _LARGEST_WHOLE,
    plain=lambda value: value if is_generator(value) else int(value),
)


def _is_metric(value: Any) -> bool:
    """A bare function passes, so that `metrics/` can say how to wrap it."""
    return isinstance(value, str) or callable(getattr(value, "function", value))


METRICS = Domain(
    "a metric's name, a fastgb.Metric, or a list of those",
    has_type=lambda value: all(map(_is_metric, _listed(value))),
    contains=lambda value: len(_listed(value)) > 0,
    plain=lambda value: list(value) if _is_list(value) else value,
)


def _is_pair(entry: Sequence[Any]) -> bool:
    if len(entry) not in (3, 4):
        return False
    kind, _, _, factor = entry if len(entry) == 4 else (*entry, 1)
    return kind in ("sum", "product", "ratio") and isinstance(factor, Real) and math.isfinite(factor)


def _plain_pair(kind: str, first: Any, second: Any, factor: float = 1) -> tuple[str, Any, Any, float]:
    return str(kind), _plain_value(first), _plain_value(second), float(factor)


PAIRS = Domain(
    "a list of (kind, column, column) or (kind, column, column, factor), of kind 'sum', 'product' or 'ratio'",
    has_type=lambda value: _is_list_of(value, list | tuple),
    contains=lambda value: all(map(_is_pair, value)),
    plain=lambda value: [_plain_pair(*entry) for entry in value],
)


def _are_signs(value: Any) -> bool:
    signs = value.values() if isinstance(value, dict) else value
    return all(isinstance(sign, Real) and sign in (-1, 0, 1) for sign in signs)


SIGNS = Domain(
    "a dict of columns to 1, 0 or -1, or a list of those with one for each column",
    has_type=lambda value: isinstance(value, dict) or _is_list(value),
    contains=_are_signs,
    plain=lambda value: _plain_dict(value) if isinstance(value, dict) else _plain_list(value),
)


def _are_class_weights(value: str | dict[Any, Any]) -> bool:
    if isinstance(value, str):
        return value == "balanced"
    return all(isinstance(weight, Real) and 0 < float(weight) < 1e30 for weight in value.values())


CLASS_WEIGHTS = Domain(
    "'balanced', or a dict of classes to weights above 0",
    has_type=lambda value: isinstance(value, str | dict),
    contains=_are_class_weights,
    plain=lambda value: value if isinstance(value, str) else _plain_dict(value),
)
