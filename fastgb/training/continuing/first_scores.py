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
from fastgb.encoding.target_statistics import LevelSource, Statistic, variances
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


StandIns = dict[int, StandIn]  # by the number of the model's feature


def _shares_rows(old: Feature, new: Statistic, source: LevelSource, target: int, learner: LevelLearner) -> bool:
    """Whether two statistics are closer than those of separate rows could be, given the noise of the new one alone."""
    prior = old.values[-1]
    old_values = np.append(old.values, prior)  # `source` has one more level, for those that `old` has not seen
    differences = new.by_level - old_values
    if np.abs(differences)[:-2].max(initial=0) <= 1e-9 * np.ptp(old_values):
        return True
    rows = learner.order.rows
    sizes = np.bincount(source.levels[rows], learner.targets[target].exposures[rows], len(old_values))
    is_in_both = (sizes > 0) & (old_values != prior)
    noise = _variance_within_levels(source, target, learner)
    if not is_in_both.any():
        return False
    # Separate rows would put this at the noise of one label or above, give or take its standard error.
    sizes = sizes[is_in_both]
    distance = np.mean(differences[is_in_both] ** 2 * (sizes + source.prior_weight) ** 2 / sizes)
    standard_error = np.sqrt(2 / len(sizes))
    return bool(distance < noise * min(MOST_DISTANCE, 1 - 4 * standard_error))


def _variance_within_levels(source: LevelSource, target: int, learner: LevelLearner) -> float:
    """Of the labels. If too few rows share a level to tell, it is their whole variance."""
    centred = learner.targets[target]
    (levels,) = learner.sample.levels([source.levels])
    surplus, exposures = learner.sample.sums([centred.surplus, centred.exposures])
    both = variances(levels, surplus, exposures)
    return both[0] if both else float(np.mean(surplus * surplus / exposures))


def find_stand_ins(model: Model, columns: dict[int, Array], learner: LevelLearner) -> StandIns:
    """`columns` are the level codes of the rows that `learner` knows."""
    levels = model.derived.levels_from(columns.__getitem__)
    is_training = np.zeros(len(learner.turns.examples), bool)
    is_training[learner.order.rows] = True
    amounts_of = lru_cache(maxsize=1)(learner.amounts)  # a target's statistics follow each other
    stand_ins = {}
    unchanged_counts = []
    shares_rows = False
    for number, old in enumerate(model.derived.features, model.schema.n_columns):
        if old.kind not in ("statistic", "count"):
            continue
        codes = levels[old.source]
        source = LevelSource(codes % np.int32(len(old.values)), len(old.values))  # unseen ones become one more level
        if old.kind == "statistic":
            (source,) = learner.with_priors([source], old.detail)
            (new,) = learner.statistics([source], amounts_of(old.detail))
            shares_rows = shares_rows or _shares_rows(old, new, source, old.detail, learner)
        else:
            (new,) = learner.counts([source])

        # By row: what the model would look up, and what these rows would make of it.
        stored = old.values[codes]
        recomputed = new.by_level[source.levels]
        is_unchanged = (stored == recomputed) & (codes >= 0)
        may_hold_own_row = is_unchanged
        if old.kind == "statistic" or learner.turns.is_for_other_rows:
            may_hold_own_row = is_unchanged | (stored != old.values[-1])  # a new level's value does not
        if old.kind == "count" and is_unchanged[is_training].all():
            unchanged_counts.append(number)
        values = np.where(may_hold_own_row, np.where(is_training, new.by_row, recomputed), stored)
        tops = np.append(np.unique(model.forest.threshold[model.forest.feature == number]), np.inf)
        stand_ins[number] = StandIn(np.searchsorted(tops, values).astype(np.min_scalar_type(len(tops))), tops)
    return stand_ins if shares_rows else {number: stand_ins[number] for number in unchanged_counts}


def _small_batches(table: Table) -> Iterator[tuple[slice, Table]]:
    """With their rows. Derived features are worked out as whole columns, which would be too large for all rows."""
    for rows, batch in table.batches():
        for first in range(0, batch.n_rows, _ROWS_AT_ONCE):
            end = min(first + _ROWS_AT_ONCE, batch.n_rows)
            yield slice(rows.start + first, rows.start + end), batch.take(slice(first, end))


def _on_plain_columns(model: Model) -> tuple[Model, list[int]]:
    """The same trees for a table with a column for each feature that they use, and those features.

    A "set" feature's column holds levels, from which it is still derived. Any other's holds its values.
    """
    forest = model.forest
    used, columns = np.unique(forest.feature[forest.splits], return_inverse=True)
    numbers = np.arange(len(used))
    on_sets: list[Feature] = []
    for column, derived in enumerate(map(model.derived.numbered, used.tolist())):
        if derived and derived.kind == "set":
            numbers[column] = len(used) + len(on_sets)
            on_sets.append(replace(derived, source=column))
    feature = forest.feature.copy()
    feature[forest.splits] = numbers[columns]
    forest = replace(forest, feature=feature)
    plain = replace(model, schema=Schema(len(used)), derived=Derived(len(used), (), tuple(on_sets)), forest=forest)
    return plain, used.tolist()


def earlier_scores(model: Model, table: Table, stand_ins: StandIns, offset: Array | None, n_jobs: int) -> Array:
    """The model's raw scores, [output][row], with `stand_ins` in place of those features."""
    if not stand_ins:
        return table.map(partial(Predictor(model).predict, n_jobs=n_jobs), offset=offset).T
    plain, used = _on_plain_columns(model)
    predictor = Predictor(plain)
    scores = []
    for rows, batch in _small_batches(table):
        levels = model.derived.levels(batch)
        columns = []
        for feature in used:
            derived = model.derived.numbered(feature)
            if derived is None:
                columns.append(batch.column(feature))
            elif feature in stand_ins:
                columns.append(stand_ins[feature].values[stand_ins[feature].codes[rows]])
            elif derived.kind == "set":
                columns.append(levels[derived.source])
            else:
                columns.append(derived.column(batch, levels))
        scores.append(predictor.predict(Columns(columns), n_jobs, offset=None if offset is None else offset[rows]))
    return np.concatenate(scores).T
