"""All randomness: a hash of what a draw is for and of a row's number, never a stream."""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector


class Purpose(IntEnum):
    EDGES = auto()
    HOLDOUT = auto()
    ROUNDING = auto()
    ROWS = auto()
    COLUMNS = auto()
    ORDER = auto()
    MODELS = auto()
    TRIALS = auto()


def _mix(word: Any) -> Any:
    """SplitMix64's finaliser, for a Python integer or a uint64 array."""
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & 0xFFFFFFFFFFFFFFFF
    word = (word ^ word >> 27) * 0x94D049BB133111EB & 0xFFFFFFFFFFFFFFFF
    return word ^ word >> 31


def random_key(*parts: int) -> int:
    """32 bits from a seed, a purpose and whatever else tells this draw from others."""
    key = 0
    for part in parts:
        key = _mix(key * 31 + part + 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF)
    return key >> 32


def random_words(numbers: Array, key: int) -> Array:
    """A distinct uint64 for each number."""
    return _mix((numbers.astype(np.uint64) + np.uint64(key << 32)) * np.uint64(0x9E3779B97F4A7C15))


@inline
def scramble(numbers: Vector, key: int) -> Vector:
    """32 random bits for each uint32 lane."""
    word = (numbers * 0x9E3779B1) ^ key
    word = (word ^ word >> 16) * 0x21F0AAAD
    word = (word ^ word >> 15) * 0x735A2D97
    return word ^ word >> 15
