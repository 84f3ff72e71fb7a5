"""Trees as parallel arrays. A tree stands alone: its thresholds are real values, and it names its own output."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LEAF = -1


def _array(dtype: type, per: str) -> Any:
    return field(metadata={"dtype": np.dtype(dtype), "per": per})


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees lie end to end. A tree starts with its root, and a parent precedes its children."""

    size: Array = _array(np.int32, "tree")
    output: Array = _array(np.int32, "tree")
    round: Array = _array(np.int32, "tree")  # never falling
    feature: Array = _array(np.int32, "node")  # LEAF in a leaf
    threshold: Array = _array(np.float64, "node")  # values up to this go left
    missing_left: Array = _array(np.bool_, "node")
    left: Array = _array(np.int32, "node")  # within the tree; the right child follows; 0 in a leaf
    depth: Array = _array(np.int32, "node")  # in a symmetric tree, the level of a node's split
    value: Array = _array(np.float64, "node")  # with the learning rate applied
    gain: Array = _array(np.float64, "node")
    cover: Array = _array(np.float64, "node")  # the weight of its training rows
    count: Array = _array(np.int64, "node")

    @classmethod
    def of(cls, **arrays: Any) -> Forest:
        return cls(
            **{each.name: np.ascontiguousarray(arrays[each.name], each.metadata["dtype"]) for each in fields(cls)}
        )

    @classmethod
    def joined(cls, forests: list[Forest]) -> Forest:
        return cls.of(**{each.name: np.concatenate([getattr(f, each.name) for f in forests]) for each in fields(cls)})

    def arrays(self) -> dict[str, Array]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:  # leaves the cached properties behind
        return Forest, tuple(self.arrays().values())

    @property
    def n_rounds(self) -> int:
        return int(self.round[-1]) + 1 if len(self.round) else 0

    @cached_property
    def root(self) -> Array:
        return np.cumsum(self.size, dtype=np.int64) - self.size

    @cached_property
    def tree(self) -> Array:
        """Each node's tree."""
        return np.repeat(np.arange(len(self.size)), self.size)

    @cached_property
    def splits(self) -> Array:
        return np.flatnonzero(self.feature != LEAF)

    @cached_property
    def lefts(self) -> Array:
        """The left child of each of `splits`, among all nodes."""
        return self.root[self.tree[self.splits]] + self.left[self.splits]

    def first_rounds(self, n_rounds: int) -> Forest:
        n_trees = int(np.searchsorted(self.round, n_rounds))
        ends = {"tree": n_trees, "node": self.size[:n_trees].sum()}
        return Forest(**{each.name: getattr(self, each.name)[: ends[each.metadata["per"]]] for each in fields(self)})

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise a ValueError unless these are trees that the kernels can trust."""
        lengths = {"tree": self.size.size, "node": self.feature.size}
        for each in fields(self):
            array, (dtype, per) = getattr(self, each.name), each.metadata.values()
            _require(
                array.dtype == dtype and array.shape == (lengths[per],), f"{each.name} has the wrong type or length"
            )
        _require((self.size > 0).all() and self.size.sum(dtype=np.int64) == lengths["node"], "the sizes do not add up")
        _require(((self.output >= 0) & (self.output < n_outputs)).all(), "an output is out of range")
        _require((np.diff(self.round.astype(np.int64), prepend=0) >= 0).all(), "the rounds are out of order")
        _require(((self.feature >= LEAF) & (self.feature < n_features)).all(), "a feature is out of range")
        _require(not self.left[self.feature == LEAF].any(), "a leaf has a child")
        splits, lefts = self.splits, self.lefts
        ends = (self.root + self.size)[self.tree[splits]]
        _require(((lefts > splits) & (lefts + 1 < ends)).all(), "a child lies outside its tree or before its parent")
        n_parents = np.bincount(np.concatenate([lefts, lefts + 1, self.root]), minlength=lengths["node"])
        _require((n_parents == 1).all(), "a node has no parent or several")
        is_deeper = np.minimum(self.depth[lefts], self.depth[lefts + 1]) > self.depth[splits]
        _require(is_deeper.all() and ((self.depth >= 0) & (self.depth < 2**16)).all(), "the depths are inconsistent")
        _require(not np.isnan(self.threshold).any() and np.isfinite(self.value).all(), "a value is not finite")
        _require((self.missing_left.view(np.uint8) <= 1).all(), "a flag is neither true nor false")
        _require(
            (np.isfinite(self.cover) & (self.cover > 0)).all() and (self.gain >= 0).all(),
            "a cover or gain is impossible",
        )


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"in its trees, {fault}")
