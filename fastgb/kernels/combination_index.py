"""Number the combinations of levels that occur in two columns, with a hash table."""

import numpy as np

from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.structs import Array, Ints, Longs, Struct

UNSEEN = -1


class _Numbering(Struct):
    first: Ints  # [row]: its level in one column
    second: Ints  # [row]
    keys: Longs  # [combination]: the first level in the high half, and the second in the low half
    n_keys: int
    slots: Ints  # a key's number plus 1, or 0 if empty; never more than half full
    adds: bool
    numbers: Ints


@inline
def slot_of(key: int, keys: Longs, slots: Ints, n_slots: int) -> int:
    """Where a key is, or else where it would go. A key with an unseen level is negative, and so never found."""
    last = n_slots - 1
    slot = ((key ^ key >> 21) * 0x2545F4914F6CDD1D >> 32) & last
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & last
    return slot


@kernel
def _number_rows(numbering: _Numbering) -> None:
    """Set `numbers`, [row]. With `adds` a new combination gets the next number, and otherwise UNSEEN."""
    keys, slots = numbering.keys, numbering.slots
    n_keys = numbering.n_keys
    for row in range(len(numbering.first)):
        key = numbering.first[row] << 32 | numbering.second[row]
        slot = slot_of(key, keys, slots, len(slots))
        if numbering.adds and not slots[slot]:
            keys[n_keys] = key
            n_keys += 1
            slots[slot] = n_keys
        numbering.numbers[row] = slots[slot] - 1
    numbering.n_keys = n_keys


def split_keys(keys: Array) -> tuple[Array, Array]:
    """Each key's two levels."""
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


class CombinationIndex:
    """The distinct combinations of two columns of level codes, numbered as they first appear."""

    def __init__(self, first: Array, second: Array) -> None:
        most = min(len(first), (int(first.max(initial=0)) + 1) * (int(second.max(initial=0)) + 1))
        self.keys = np.empty(most, np.int64)
        self.slots = np.zeros(2 << most.bit_length(), np.int32)
        numbering = self._number(first, second, 0, adds=True)
        self.keys = self.keys[: numbering.n_keys].copy()
        self.numbers = numbering.numbers  # [row]

    def look_up(self, first: Array, second: Array) -> Array:
        """Each row's number, or UNSEEN."""
        return self._number(first, second, len(self.keys), adds=False).numbers

    def _number(self, first: Array, second: Array, n_keys: int, adds: bool) -> _Numbering:
        numbering = _Numbering(
            first=np.ascontiguousarray(first),
            second=np.ascontiguousarray(second),
            keys=self.keys,
            n_keys=n_keys,
            slots=self.slots,
            adds=adds,
            numbers=np.empty(len(first), np.int32),
        )
        _number_rows(numbering)
        return numbering
