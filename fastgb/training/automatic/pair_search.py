"""Find the sums, products and ratios of two numeric columns that trees would rather split on than on the columns."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.model.derived import Feature, Rules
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

FEWEST_BINS = 5
SAMPLE_BITS = 14
DUST = 2.0**-23  # of a column's spread: a divisor so small may be a rounded zero, whose ratio rounding decides
MOST_ROWS = 4_000_000  # pairs are worked out from whole columns, which larger tables may have no room for
ROUNDS, MOST_TREES = 30, 200
SCREENING: dict[str, Any] = {"learning_rate": 0.15, "max_depth": 5, "colsample": 0.5, "max_bins": 63, "verbose": False}


def _leading_columns(model: Model, dataset: Dataset, rules: Rules) -> list[int]:
    """A pair would break the monotone constraint of a column in it."""
    free = {j for part in dataset.parts for j in part.features[part.n_bins >= FEWEST_BINS].tolist()} - set(rules.signs)
    shares = importances(model)
    return [j for j in np.argsort(-shares, kind="stable").tolist() if j in free and shares[j]]


def _spread(values: Array) -> float:
    ordered = np.unique(values[np.isfinite(values)])
    return float(ordered[-1 - len(ordered) // 5]) - float(ordered[len(ordered) // 5]) if len(ordered) else 0.0


def _candidates(table: Columns, pairs: list[tuple[int, int]]) -> list[Feature]:
    """Columns are added as they are, in case they share a unit, and scaled to one spread, in case they do not."""
    spreads, features = list(map(_spread, table.arrays)), []
    has_dust = [
        ((each != 0) & (np.abs(each) < DUST * size)).any() for each, size in zip(table.arrays, spreads, strict=True)
    ]
    for first, second in pairs:
        scale = float(f"{spreads[first] / (spreads[second] or math.inf):.2g}")
        factors = [1.0] * (1 / 30 < scale < 30) + [scale] * (0 < scale < math.inf and not 0.7 < scale < 1.4)
        forms = [("product", 1.0), ("ratio", 1.0), *(("sum", sign * each) for each in factors for sign in (1, -1))]
        if has_dust[second]:
            forms.remove(("ratio", 1.0))
        features += [Feature(kind, first, second, np.array([factor])) for kind, factor in forms]
    return features


def find_pairs(model: Model, params: Params, problem: Problem, family: Family) -> list[tuple[Any, ...]]:
    """A short run on a sample of rows sees all pairs of the columns that `model` uses most. The gain ranks them."""
    dataset, rules = problem.dataset, read_rules(params, problem.dataset.schema)
    columns = _leading_columns(model, dataset, rules)[: family.n_columns]
    pairs = [
        (a, b) for a, b in itertools.combinations(range(len(columns)), 2) if rules.allows((columns[a], columns[b]))
    ]
    if not pairs or len(dataset.examples) > MOST_ROWS:
        return []
    rows = dataset.examples.sample(SAMPLE_BITS, problem.is_member)
    table = Columns(dataset.numeric_columns(columns, rows))
    candidates = _candidates(table, pairs)
    values = np.array([*table.arrays, *(each.column(table, {}) for each in candidates)]).T
    sample = Dataset(values, np.zeros(len(rows)), max_bins=SCREENING["max_bins"], n_jobs=problem.threads.n_threads)
    n_rounds = min(ROUNDS, math.ceil(MOST_TREES / problem.loss.n_outputs))
    settings = Params(
        n_estimators=n_rounds, reg_lambda=params.reg_lambda, random_state=params.random_state, **SCREENING
    )
    screening = replace(
        problem.unwatched(), dataset=sample, examples=problem.examples.take(rows), holdout=None, earlier=None
    )
    shares = importances(Run(fill(settings, sample, problem.loss, {}), screening).boost().model)[len(columns) :]
    best = (candidates[number] for number in np.argsort(-shares, kind="stable")[: family.n_pairs] if shares[number])
    names = [dataset.schema.names[j] for j in columns]
    return [(each.kind, names[each.source], names[each.detail], float(each.values[0])) for each in best]
