"""Trees as parallel arrays. A tree stands alone: its thresholds are real values, and it names its own output."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from fastgb.runtime.structs import Array

LEAF = -1
DEPTH_LIMIT = 2**16  # no node of a file may be this deep


def _array(dtype: type, per: str) -> Any:
    """Declare an array that has an element for each "tree" or for each "node"."""
    return field(metadata={"dtype": np.dtype(dtype), "per": per})


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees lie end to end. A tree starts with its root, and a parent precedes its children."""

    size: Array = _array(np.int32, "tree")  # its number of nodes
    output: Array = _array(np.int32, "tree")
    round: Array = _array(np.int32, "tree")  # never falling
    feature: Array = _array(np.int32, "node")  # as `derived.py` numbers them; LEAF in a leaf
    threshold: Array = _array(np.float64, "node")  # values up to this go left
    missing_left: Array = _array(np.bool_, "node")
    left: Array = _array(np.int32, "node")  # within the tree; the right child follows; 0 in a leaf
    depth: Array = _array(np.int32, "node")  # in a symmetric tree, the depth that a node's split was chosen for
    value: Array = _array(np.float64, "node")  # with the learning rate applied
    gain: Array = _array(np.float64, "node")
    cover: Array = _array(np.float64, "node")  # the weight of its training rows
    count: Array = _array(np.int64, "node")  # the number of its training rows

    @classmethod
    def of(cls, **arrays: Any) -> Forest:
        """From a list or array for each field, of any type."""
        dtypes = {declared.name: declared.metadata["dtype"] for declared in fields(cls)}
        return cls(**{name: np.ascontiguousarray(arrays[name], dtype) for name, dtype in dtypes.items()})

    @classmethod
    def joined(cls, forests: list[Forest]) -> Forest:
        """Their trees end to end, with the rounds and the features as they are."""
        names = [declared.name for declared in fields(cls)]
        return cls.of(**{name: np.concatenate([getattr(forest, name) for forest in forests]) for name in names})

    def arrays(self) -> dict[str, Array]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:  # leaves the cached properties behind
        return Forest, tuple(self.arrays().values())

    @property
    def n_rounds(self) -> int:
        return int(self.round[-1]) + 1 if len(self.round) else 0

    @cached_property
    def root(self) -> Array:
        """Each tree's first node."""
        return np.cumsum(self.size, dtype=np.int64) - self.size

    @cached_property
    def tree(self) -> Array:
        """Each node's tree."""
        return np.repeat(np.arange(len(self.size)), self.size)

    @cached_property
    def splits(self) -> Array:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.feature != LEAF)

    @cached_property
    def lefts(self) -> Array:
        """The left child of each of `splits`, among all nodes."""
        return self.root[self.tree[self.splits]] + self.left[self.splits]

    def used_features(self) -> list[int]:
        """The features that some split tests, rising."""
        return np.unique(self.feature[self.splits]).tolist()

    def first_rounds(self, n_rounds: int) -> Forest:
        """The trees of the first `n_rounds` rounds, uncopied."""
        n_trees = int(np.searchsorted(self.round, n_rounds))
        lengths = {"tree": n_trees, "node": self.size[:n_trees].sum()}
        cut = {declared.name: lengths[declared.metadata["per"]] for declared in fields(self)}
        return Forest(**{name: array[: cut[name]] for name, array in self.arrays().items()})

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise a ValueError unless these are trees that the kernels can trust. Each step relies on those before it."""
        lengths = {"tree": self.size.size, "node": self.feature.size}
        for declared in fields(self):
            array = getattr(self, declared.name)
            has_type = array.dtype == declared.metadata["dtype"]
            has_length = array.shape == (lengths[declared.metadata["per"]],)
            _require(has_type and has_length, f"{declared.name} has the wrong type or length")
        _require((self.size > 0).all() and self.size.sum(dtype=np.int64) == lengths["node"], "the sizes do not add up")
        _require(((self.output >= 0) & (self.output < n_outputs)).all(), "an output is out of range")
        _require((np.diff(self.round.astype(np.int64), prepend=0) >= 0).all(), "the rounds are out of order")
        _require(((self.feature >= LEAF) & (self.feature < n_features)).all(), "a feature is out of range")
        self._check_children()
        _require(not np.isnan(self.threshold).any() and np.isfinite(self.value).all(), "a value is not finite")
        _require((self.missing_left.view(np.uint8) <= 1).all(), "a flag is neither true nor false")
        has_cover = np.isfinite(self.cover) & (self.cover > 0)
        _require(has_cover.all() and (self.gain >= 0).all(), "a cover or gain is impossible")

    def _check_children(self) -> None:
        _require(not self.left[self.feature == LEAF].any(), "a leaf has a child")
        splits = self.splits
        lefts, rights = self.lefts, self.lefts + 1
        tree_ends = (self.root + self.size)[self.tree[splits]]
        _require(((lefts > splits) & (rights < tree_ends)).all(), "a child lies outside its tree or before its parent")
        n_parents = np.bincount(np.concatenate([lefts, rights, self.root]), minlength=len(self.feature))
        _require((n_parents == 1).all(), "a node has no parent or several")
        are_children_deeper = np.minimum(self.depth[lefts], self.depth[rights]) > self.depth[splits]
        is_in_range = (self.depth >= 0) & (self.depth < DEPTH_LIMIT)
        _require(are_children_deeper.all() and is_in_range.all(), "the depths are inconsistent")


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"in its trees, {fault}")
