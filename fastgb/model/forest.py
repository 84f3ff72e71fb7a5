"""Trees as parallel arrays. A tree stands alone: its thresholds are real values, and it names its own output.

Or all trees of a forest are *shared*, and each leaf has a value for every output. Prediction and SHAP know such
trees. Whatever else reads values asks for `Forest.separated`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastgb.kernels.tree import SET_BYTES
from fastgb.runtime.structs import Array

LEAF = -1
NO_SET = -1
DEPTH_LIMIT = 2**16  # no node of a file may be this deep


def _array(dtype: type, per: str) -> Any:
    """Declare an array that has an element for each "tree", "node" or "set"."""
    return field(metadata={"dtype": np.dtype(dtype), "per": per})


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees lie end to end. A tree starts with its root, and a parent precedes its children."""

    size: Array = _array(np.int32, "tree")  # its number of nodes
    output: Array = _array(np.int32, "tree")  # 0 if it is shared
    round: Array = _array(np.int32, "tree")  # never falling
    feature: Array = _array(np.int32, "node")  # as `derived.py` numbers them; LEAF in a leaf
    threshold: Array = _array(np.float64, "node")  # values up to this go left
    missing_left: Array = _array(np.bool_, "node")
    left: Array = _array(np.int32, "node")  # within the tree; the right child follows; 0 in a leaf
    depth: Array = _array(np.int32, "node")  # in a symmetric tree, the depth that a node's split was chosen for
    value: Array = _array(np.float64, "node")  # with the learning rate applied; [leaf][output] in shared trees
    gain: Array = _array(np.float64, "node")
    cover: Array = _array(np.float64, "node")  # the weight of its training rows
    count: Array = _array(np.int64, "node")  # the number of its training rows
    left_set: Array = _array(np.int32, "node")  # in `sets`, if that decides in place of the threshold; else NO_SET
    sets: Array = _array(np.uint8, "set")  # [set][byte]: a bit for each value of a "set" feature, 1 if it goes left

    @classmethod
    def of(cls, **arrays: Any) -> Forest:
        """From a list or array for each field, of any type. Those of sets may be left out."""
        arrays = without_sets(len(arrays["feature"])) | arrays
        dtypes = {declared.name: declared.metadata["dtype"] for declared in fields(cls)}
        return cls(**{name: np.ascontiguousarray(arrays[name], dtype) for name, dtype in dtypes.items()})

    @classmethod
    def joined(cls, forests: list[Forest]) -> Forest:
        """Their trees end to end, with the rounds and the features as they are."""
        if not all(forest.is_shared for forest in forests):
            forests = [forest.separated() for forest in forests]
        names = [declared.name for declared in fields(cls)]
        joined = cls.of(**{name: np.concatenate([getattr(forest, name) for forest in forests]) for name in names})
        n_sets = np.array([len(forest.sets) for forest in forests])
        first_sets = np.repeat(np.cumsum(n_sets) - n_sets, [len(forest.feature) for forest in forests])
        joined.left_set[joined.left_set != NO_SET] += first_sets[joined.left_set != NO_SET]
        return joined

    def arrays(self) -> dict[str, Array]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:  # leaves the cached properties behind
        return Forest, tuple(self.arrays().values())

    @property
    def is_shared(self) -> bool:
        return self.value.ndim == 2

    def _kinds(self) -> dict[str, str]:
        """By the name of each array, whether it has an element for each "tree", "node", "leaf" or "set"."""
        kinds = {declared.name: declared.metadata["per"] for declared in fields(self)}
        if self.is_shared:
            kinds["value"] = "leaf"
        return kinds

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

    def set_bits(self, nodes: Any) -> Array:
        """[node][value of its feature]: whether it goes left, for these splits on sets."""
        return np.unpackbits(self.sets[self.left_set[nodes]], axis=-1, bitorder="little").view(bool)

    def first_rounds(self, n_rounds: int) -> Forest:
        """The trees of the first `n_rounds` rounds, uncopied."""
        n_trees = int(np.searchsorted(self.round, n_rounds))
        n_nodes = self.size[:n_trees].sum()
        return self._select({"tree": slice(n_trees), "node": slice(n_nodes), "leaf": slice((n_nodes + n_trees) // 2)})

    def take(self, trees: Any) -> Forest:
        """The trees with these numbers, in that order."""
        n_leaves = (self.size + 1) // 2
        return self._select({"tree": trees, "node": _ranges(self.size, trees), "leaf": _ranges(n_leaves, trees)})

    def with_children_swapped(self, is_chosen: Array) -> Forest:
        """With the left and the right subtree changing places, under the splits for which `is_chosen[node]`."""
        lefts = self.lefts[is_chosen[self.splits]]
        nodes = np.arange(len(self.feature))
        nodes[lefts] += 1
        nodes[lefts + 1] -= 1
        is_leaf = self.feature == LEAF
        leaves = (np.cumsum(is_leaf) - 1)[nodes[is_leaf[nodes]]]
        return self._select({"tree": slice(None), "node": nodes, "leaf": leaves})

    def _select(self, chosen: dict[str, Any]) -> Forest:
        """With each array indexed by `chosen[its kind]`. All the sets stay."""
        chosen = chosen | {"set": slice(None)}
        return Forest(**{name: getattr(self, name)[chosen[kind]] for name, kind in self._kinds().items()})

    def splits_by_depth(self) -> Iterator[tuple[Array, Array]]:
        """From the roots down: the splits of each depth, and their left children."""
        depths = self.depth[self.splits]
        for depth in np.unique(depths):
            is_at_depth = depths == depth
            yield self.splits[is_at_depth], self.lefts[is_at_depth]

    def separated(self) -> Forest:
        """With each shared tree as a tree for every output, which give the same scores and share its gains equally."""
        if not self.is_shared:
            return self
        n_outputs = self.value.shape[1]
        values = np.empty((len(self.feature), n_outputs))  # a split's is the mean of its leaves'
        values[self.feature == LEAF] = self.value
        for splits, lefts in reversed(list(self.splits_by_depth())):
            left_share = self.cover[lefts] / (self.cover[lefts] + self.cover[lefts + 1])
            values[splits] = values[lefts + 1] + left_share[:, None] * (values[lefts] - values[lefts + 1])

        trees, outputs = np.divmod(np.arange(len(self.size) * n_outputs, dtype=np.int32), n_outputs)
        copies = replace(self, value=values[:, 0], gain=self.gain / n_outputs).take(trees)
        return replace(copies, output=outputs, value=values[_ranges(self.size, trees), outputs.repeat(copies.size)])

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise a ValueError unless these are trees that the kernels can trust. Each step relies on those before it."""
        n_leaves = np.count_nonzero(self.feature == LEAF)
        shapes = {"tree": (self.size.size,), "node": (self.feature.size,), "leaf": (n_leaves, n_outputs)}
        shapes["set"] = len(self.sets), SET_BYTES
        for declared in fields(self):
            array = getattr(self, declared.name)
            has_type = array.dtype == declared.metadata["dtype"]
            has_length = array.shape == shapes[self._kinds()[declared.name]]
            _require(has_type and has_length, f"{declared.name} has the wrong type or length")
        _require(
            (self.size > 0).all() and self.size.sum(dtype=np.int64) == self.feature.size, "the sizes do not add up"
        )
        last_output = 0 if self.is_shared else n_outputs - 1
        _require(((self.output >= 0) & (self.output <= last_output)).all(), "an output is out of range")
        _require((np.diff(self.round.astype(np.int64), prepend=0) >= 0).all(), "the rounds are out of order")
        _require(((self.feature >= LEAF) & (self.feature < n_features)).all(), "a feature is out of range")
        _require(((self.left_set >= NO_SET) & (self.left_set < len(self.sets))).all(), "a set is out of range")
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


def without_sets(n_nodes: int) -> dict[str, Array]:
    """The fields for sets, of a forest that has none."""
    return {"left_set": np.full(n_nodes, NO_SET, np.int32), "sets": np.empty((0, SET_BYTES), np.uint8)}


def _ranges(sizes: Array, chosen: Any) -> Array:
    """The positions in the `chosen` ones of the ranges that have these sizes and lie end to end."""
    shifts = np.cumsum(sizes)[chosen] - np.cumsum(sizes[chosen])
    return np.arange(sizes[chosen].sum()) + shifts.repeat(sizes[chosen])


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"in its trees, {fault}")
