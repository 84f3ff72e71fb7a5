"""From the user's columns to the columns of bins that a constraint binds."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.encoding.encoder import BinnedFeatures
from fastgb.kernels.tree import Tree
from fastgb.model.derived import Derived, Rules
from fastgb.params import Params
from fastgb.tables import Schema


def _positions(keys: Iterable[Any], schema: Schema, parameter: str) -> list[int]:
    try:
        return [schema.position(key) for key in keys]
    except ValueError as error:
        raise ValueError(f"In {parameter}: {error}") from None


def read_signs(given: Any, schema: Schema) -> dict[int, int]:
    """By position, also those that are given as 0."""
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
    sets = [
        frozenset(_positions(each, schema, "interaction_constraints")) for each in params.interaction_constraints or ()
    ]
    rest = [frozenset(range(schema.n_columns)).difference(*sets)] if sets else []
    signs = read_signs({} if params.monotone_constraints is None else params.monotone_constraints, schema)
    return Rules({j: sign for j, sign in signs.items() if sign}, sets + rest)


def by_name(params: Params, schema: Schema) -> Params:
    """The same settings, with names for positions."""
    signs, sets = params.monotone_constraints, params.interaction_constraints

    def names(keys: Iterable[Any]) -> list[Any]:
        return [schema.names[schema.position(key)] for key in keys]

    def named(pairs: Any) -> Any:
        return pairs and [(kind, *names(columns), factor) for kind, *columns, factor in pairs]

    variants = [
        {name: named(value) if name == "pair_features" else value for name, value in each.items()}
        for each in params.variants or ()
    ]
    return replace(
        params,
        pair_features=named(params.pair_features),
        variants=variants or params.variants,
        monotone_constraints=signs and {schema.names[j]: sign for j, sign in read_signs(signs, schema).items()},
        interaction_constraints=sets and list(map(names, sets)),
    )


def constrain(tree: Tree, rules: Rules, binned: BinnedFeatures, derived: Derived) -> None:
    features = np.concatenate([part.features for part in binned.parts(0)]).tolist()
    if not (rules.signs or rules.sets):
        return
    behind = [derived.columns_behind(feature) if feature >= 0 else () for feature in features]
    if rules.signs:
        tree.signs = np.array([rules.signs.get(each[0], 0) if len(each) == 1 else 0 for each in behind], np.float32)
    if rules.sets:
        is_within = np.zeros((len(features), -(-len(rules.sets) // 64) * 64), bool)
        is_within[:, : len(rules.sets)] = [[each.issuperset(columns) for each in rules.sets] for columns in behind]
        tree.column_sets = np.packbits(is_within, axis=1).view(np.int64)
        tree.node_sets = np.full((len(tree.nodes), tree.column_sets.shape[1]), -1)
