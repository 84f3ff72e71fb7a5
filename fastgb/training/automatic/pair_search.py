"""Find the sums, products and ratios of two numeric columns that trees would rather split on than on the columns.

A short run on a sample of rows is offered all such features of the leading columns. Their gains rank them.
"""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.model.constraints import Rules
from fastgb.model.derived import Feature
from fastgb.model.model import Model
from fastgb.model.views import importances
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.tables import Columns
from fastgb.training.automatic.presets import Family
from fastgb.training.constraints import read_rules
from fastgb.training.problem import Problem
from fastgb.training.run import Run
from fastgb.training.settings import fill

FEWEST_BINS = 5  # trees combine columns with fewer well enough by themselves
MOST_ROWS = 4_000_000  # pairs are worked out from whole columns, which larger tables may have no room for
DUST = 2.0**-23  # of a column's spread: a divisor so small may be a rounded zero, whose ratio rounding decides
# The run only has to rank hundreds of columns, so it is small in every other way.
SAMPLE_BITS = 14  # of its number of rows
MOST_ROUNDS = 30
MOST_TREES = 200
RANKING_BINS = 63


def find_pairs(model: Model, params: Params, problem: Problem, family: Family) -> list[tuple[Any, ...]]:
    """The best pairs of the columns that `model` uses most, as entries of `pair_features`."""
    dataset = problem.dataset
    rules = read_rules(params, dataset.schema)
    columns = _leading_columns(model, dataset, rules)[: family.n_columns]
    all_pairs = itertools.combinations(range(len(columns)), 2)
    pairs = [(first, second) for first, second in all_pairs if rules.allows((columns[first], columns[second]))]
    if not pairs or len(dataset.examples) > MOST_ROWS:
        return []
    rows = dataset.examples.sample(SAMPLE_BITS, problem.is_member)
    table = Columns(dataset.numeric_columns(columns, rows))
    candidates = _candidates(table, pairs)
    gains = _gain_shares(table, candidates, rows, params, problem)
    best = [candidates[number] for number in np.argsort(-gains, kind="stable")[: family.n_pairs] if gains[number]]
    names = [dataset.schema.names[j] for j in columns]
    return [(each.kind, names[each.source], names[each.detail], float(each.values[0])) for each in best]


def _leading_columns(model: Model, dataset: Dataset, rules: Rules) -> list[int]:
    """Numeric ones, by falling gain. A pair would break the monotone constraint of a column in it."""
    fine = {j for part in dataset.parts for j in part.features[part.n_bins >= FEWEST_BINS].tolist()}
    shares = importances(model)
    return [j for j in np.argsort(-shares, kind="stable").tolist() if j in fine and j not in rules.signs and shares[j]]


def _spread(values: Array) -> float:
    """The range of the middle three fifths of the distinct values."""
    distinct = np.unique(values[np.isfinite(values)])
    if not len(distinct):
        return 0.0
    fifth = len(distinct) // 5
    return float(distinct[-1 - fifth]) - float(distinct[fifth])


def _sum_factors(first_spread: float, second_spread: float) -> list[float]:
    """Columns are added as they are, in case they share a unit, and scaled to one spread, in case they do not."""
    ratio = float(f"{first_spread / (second_spread or math.inf):.2g}")
    factors = []
    if 1 / 30 < ratio < 30:  # or the narrower would not show in the sum
        factors.append(1.0)
    if 0 < ratio < math.inf and not 0.7 < ratio < 1.4:  # or it would be much the same feature
        factors.append(ratio)
    return factors


def _candidates(table: Columns, pairs: list[tuple[int, int]]) -> list[Feature]:
    spreads = list(map(_spread, table.arrays))
    has_dust = [
        ((values != 0) & (np.abs(values) < DUST * spread)).any()
        for values, spread in zip(table.arrays, spreads, strict=True)
    ]
    candidates = []
    for first, second in pairs:
        forms = [("product", 1.0)]
        if not has_dust[second]:
            forms.append(("ratio", 1.0))
        for factor in _sum_factors(spreads[first], spreads[second]):
            forms += [("sum", factor), ("sum", -factor)]
        candidates += [Feature(kind, first, second, np.array([factor])) for kind, factor in forms]
    return candidates


def _gain_shares(table: Columns, candidates: list[Feature], rows: Array, params: Params, problem: Problem) -> Array:
    """[candidate], in a run on these `rows` that also has the columns themselves."""
    values = np.array([*table.arrays, *(each.column(table, {}) for each in candidates)]).T
    sample = Dataset(values, np.zeros(len(rows)), max_bins=RANKING_BINS, n_jobs=problem.threads.n_threads)
    on_sample = replace(problem.unwatched(), dataset=sample, examples=problem.examples.take(rows))
    n_rounds = min(MOST_ROUNDS, math.ceil(MOST_TREES / problem.loss.n_outputs))
    given = Params(n_estimators=n_rounds, learning_rate=0.15, max_depth=5, colsample=0.5, max_bins=RANKING_BINS)
    given = replace(given, reg_lambda=params.reg_lambda, random_state=params.random_state, verbose=False)
    run = Run(fill(given, sample, problem.loss, {}), replace(on_sample, holdout=None, earlier=None))
    return importances(run.boost().model)[table.n_columns :]
