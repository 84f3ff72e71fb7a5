"""All randomness. A draw is a hash of a key and of a row's number, never the next value of a stream.

So it does not depend on the order of the draws, nor on which thread or worker makes them. Python makes a key with
`random_key`, and hashes numbers under it with `random_words`, or with `scramble` inside a kernel.
"""

from enum import IntEnum, auto
from typing import Any

import numpy as np
from numba import uint32

from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector, full

_ALL_64_BITS = 0xFFFFFFFFFFFFFFFF
_GOLDEN_64 = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: its multiples are evenly spread
_GOLDEN_32 = 0x9E3779B1


class Purpose(IntEnum):
    """What a draw is for. The numbers go into keys, so a new purpose must come last or models change."""

    EDGES = auto()
    HOLDOUT = auto()
    ROUNDING = auto()
    ROWS = auto()
    COLUMNS = auto()
    ORDER = auto()
    MODELS = auto()
    TRIALS = auto()
    GRIDS = auto()
    PROJECTIONS = auto()


def _mix(word: Any) -> Any:
    """SplitMix64's finaliser, for a Python integer or a uint64 array."""
    word = ((word ^ word >> 30) * 0xBF58476D1CE4E5B9) & _ALL_64_BITS
    word = ((word ^ word >> 27) * 0x94D049BB133111EB) & _ALL_64_BITS
    return word ^ word >> 31


def random_key(*parts: int) -> int:
    """32 bits from a seed, a purpose and whatever else tells this draw from others."""
    key = 0
    for part in parts:
        key = _mix((key * 31 + part + _GOLDEN_64) & _ALL_64_BITS)
    return key >> 32


def random_words(numbers: Array, key: int) -> Array:
    """A distinct uint64 for each number."""
    return _mix((numbers.astype(np.uint64) + np.uint64(key << 32)) * np.uint64(_GOLDEN_64))


@inline
def scramble(numbers: Vector, key: int) -> Vector:
    """32 random bits for each uint32 lane."""
    word = (numbers * _GOLDEN_32) ^ key
    word = (word ^ word >> 16) * 0x21F0AAAD
    word = (word ^ word >> 15) * 0x735A2D97
    return word ^ word >> 15


@inline
def scramble_one(number: int, key: int) -> int:
    """The same for a single number."""
    return scramble(full(number, uint32, 1), key)[0]
