"""The scores that an earlier model gives the rows of a fit that goes on from it.

If those rows include the model's own, its target statistics hold their labels, and they would look better fitted than
they are. Ordered statistics of the same levels then stand in, as they did when the model was trained.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from fastgb.encoding.level_learner import LevelLearner
from fastgb.encoding.target_statistics import Source, Statistic, variances
from fastgb.inference.predictor import Predictor
from fastgb.model.derived import Derived, Feature
from fastgb.model.model import Model
from fastgb.runtime.structs import Array
from fastgb.tables import Columns, Schema, Table

_ROWS_AT_ONCE = 2**16
MOST_DISTANCE = 0.8  # see `_shares_rows`: this is passed when the rows that differ are about half of the shared ones


class StandIn(NamedTuple):
    """A feature's value for each row of the Dataset, as finely as the earlier trees' thresholds tell values apart."""

    codes: Array
    values: Array  # [code]


def _shares_rows(old: Feature, new: Statistic, source: Source, target: int, learner: LevelLearner) -> bool:
    """Whether two statistics are closer than those of separate rows could be, given the noise of the new one alone."""
    old_values = np.append(old.values, old.values[-1])
    if np.abs(new.by_level - old_values)[:-2].max(initial=0) <= 1e-9 * np.ptp(old_values):
        return True
    centred = learner.targets[target]
    (levels,) = learner.sample.levels([source.levels])
    surplus, exposures = learner.sample.sums([centred.surplus, centred.exposures])
    within, _ = variances(levels, surplus, exposures) or (np.mean(surplus * surplus / exposures), 0)
    sizes = np.bincount(source.levels[learner.order.rows], centred.exposures[learner.order.rows], len(old_values))
    is_shared = (sizes > 0) & (old_values != old_values[-1])
    if not is_shared.any():
        return False
    sizes = sizes[is_shared]
    distance = np.mean((new.by_level - old_values)[is_shared] ** 2 * (sizes + source.prior_weight) ** 2 / sizes)
    return bool(distance < within * min(MOST_DISTANCE, 1 - 4 * np.sqrt(2 / len(sizes))))


def _coded(values: Array, thresholds: Array) -> StandIn:
    tops = np.append(np.unique(thresholds), np.inf)
    return StandIn(np.searchsorted(tops, values).astype(np.min_scalar_type(len(tops))), tops)


def find_stand_ins(model: Model, columns: dict[int, Array], learner: LevelLearner) -> dict[int, StandIn]:
    """By the number of the model's feature. `columns` are the level codes of the rows that `learner` knows."""
    levels = model.derived.levels_from(columns.__getitem__)
    is_training = np.zeros(len(learner.turns.examples), bool)
    is_training[learner.order.rows] = True
    amounts_of = lru_cache(maxsize=1)(learner.amounts)  # a target's statistics follow each other
    stand_ins, same_counts, shares_rows = {}, [], False
    for number, old in enumerate(model.derived.features, model.schema.n_columns):
        if old.kind not in ("statistic", "count"):
            continue
        codes = levels[old.source]
        source = Source(codes % np.int32(len(old.values)), len(old.values))  # the unseen ones become one more level
        if old.kind == "statistic":
            (source,) = learner.with_priors([source], old.detail)
            (new,) = learner.statistics([source], amounts_of(old.detail))
            shares_rows = shares_rows or _shares_rows(old, new, source, old.detail, learner)
        else:
            (new,) = learner.counts([source])
        real, final = old.values[codes], new.by_level[source.levels]
        is_same = (real == final) & (codes >= 0)
        may_hold_label = is_same | (real != old.values[-1])  # a new level's does not
        if old.kind == "count" and not learner.turns.is_for_other_rows:
            may_hold_label = is_same
        if old.kind == "count" and is_same[is_training].all():
            same_counts.append(number)
        values = np.where(may_hold_label, np.where(is_training, new.by_row, final), real)
        stand_ins[number] = _coded(values, model.forest.threshold[model.forest.feature == number])
    return stand_ins if shares_rows else {number: stand_ins[number] for number in same_counts}


def _chunks(table: Table) -> Iterator[tuple[slice, Table]]:
    for rows, piece in table.pieces():
        for first in range(0, piece.n_rows, _ROWS_AT_ONCE):
            end = min(first + _ROWS_AT_ONCE, piece.n_rows)
            yield slice(rows.start + first, rows.start + end), piece.take(slice(first, end))


def earlier_scores(
    model: Model, table: Table, stand_ins: dict[int, StandIn], offset: Array | None, n_jobs: int
) -> Array:
    """[row][output]. The `stand_ins` have a code for each row of the table."""
    if not stand_ins:
        return table.map(partial(Predictor(model).predict, n_jobs=n_jobs), offset=offset)
    n_columns, derived, forest = model.schema.n_columns, model.derived, model.forest
    used, columns = np.unique(forest.feature[forest.splits], return_inverse=True)  # each becomes a plain column
    feature = forest.feature.copy()
    feature[forest.splits] = columns
    plain = replace(
        model, schema=Schema(len(used)), derived=Derived(len(used)), forest=replace(forest, feature=feature)
    )
    predictor, scores = Predictor(plain), []
    for rows, part in _chunks(table):
        levels, arrays = derived.levels(part), []
        for number in used.tolist():
            if number < n_columns:
                arrays.append(part.column(number))
            elif number in stand_ins:
                arrays.append(stand_ins[number].values[stand_ins[number].codes[rows]])
            else:
                arrays.append(derived.features[number - n_columns].column(part, levels))
        scores.append(predictor.predict(Columns(arrays), n_jobs, offset=None if offset is None else offset[rows]))
    return np.concatenate(scores)
