"""Read the monotone and interaction constraints, and carry them from the user's columns to a run's columns of bins."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.binning.binned import PADDING
from fastgb.encoding.encoder import BinnedFeatures
from fastgb.kernels.tree import Tree
from fastgb.model.constraints import Rules
from fastgb.model.derived import Derived
from fastgb.params import Params
from fastgb.runtime.integers import round_up
from fastgb.tables import Schema


def _positions(keys: Iterable[Any], schema: Schema, parameter: str) -> list[int]:
    try:
        return [schema.position(key) for key in keys]
    except ValueError as error:
        raise ValueError(f"In {parameter}: {error}") from None


def read_signs(given: Any, schema: Schema) -> dict[int, int]:
    """`monotone_constraints` by position, also those that are given as 0."""
    if isinstance(given, list):
        if len(given) != schema.n_columns:
            raise ValueError(f"monotone_constraints has {len(given)} entries, but X has {schema.n_columns} columns.")
        signs = dict(enumerate(given))
    else:
        signs = {}
        for j, sign in zip(_positions(given, schema, "monotone_constraints"), given.values(), strict=True):
            if signs.setdefault(j, sign) != sign:
                raise ValueError(f"monotone_constraints has {schema.names[j]!r} twice, by name and position. Keep one.")
    for j in schema.categorical:
        if signs.get(j) and not schema.column(j).ordered:
            raise ValueError(
                f"Column {schema.names[j]!r} has a monotone constraint, but its levels have no order. "
                "Make it an ordered categorical, or a number."
            )
    return signs


def read_rules(params: Params, schema: Schema) -> Rules:
    """Both kinds, by position. Columns that are in no interaction set form one more."""
    given_sets = params.interaction_constraints or ()
    sets = [frozenset(_positions(each, schema, "interaction_constraints")) for each in given_sets]
    if sets:
        sets.append(frozenset(range(schema.n_columns)).difference(*sets))
    signs = read_signs({} if params.monotone_constraints is None else params.monotone_constraints, schema)
    return Rules({j: sign for j, sign in signs.items() if sign}, sets)


def by_name(params: Params, schema: Schema) -> Params:
    """The same settings, with names for positions."""

    def names(keys: Iterable[Any]) -> list[Any]:
        return [schema.names[schema.position(key)] for key in keys]

    def with_named_pairs(settings: dict[str, Any]) -> dict[str, Any]:
        if not settings.get("pair_features"):
            return settings
        pairs = [(kind, *names(columns), factor) for kind, *columns, factor in settings["pair_features"]]
        return settings | {"pair_features": pairs}

    changes = with_named_pairs({"pair_features": params.pair_features})
    if params.variants:
        changes["variants"] = list(map(with_named_pairs, params.variants))
    if params.monotone_constraints:
        signs = read_signs(params.monotone_constraints, schema)
        changes["monotone_constraints"] = {schema.names[j]: sign for j, sign in signs.items()}
    if params.interaction_constraints:
        changes["interaction_constraints"] = list(map(names, params.interaction_constraints))
    return replace(params, **changes)


def constrain(tree: Tree, rules: Rules, binned: BinnedFeatures, derived: Derived) -> None:
    """Set the tree's `signs` and sets. A derived feature is bound by the constraints of the columns behind it."""
    if not (rules.signs or rules.sets):
        return
    features = np.concatenate([part.features for part in binned.parts(0)]).tolist()
    behind = [() if feature == PADDING else derived.columns_behind(feature) for feature in features]
    if rules.signs:
        signs = [rules.signs.get(columns[0], 0) if len(columns) == 1 else 0 for columns in behind]
        tree.signs = np.array(signs, np.float32)
    if rules.sets:
        is_within = np.zeros((len(features), round_up(len(rules.sets), 64)), bool)
        is_within[:, : len(rules.sets)] = [[each.issuperset(columns) for each in rules.sets] for columns in behind]
        tree.column_sets = np.packbits(is_within, axis=1).view(np.int64)
        tree.node_sets = np.full((len(tree.nodes), tree.column_sets.shape[1]), -1)
