"""The `n_models` runs of one model. They differ in their seed and perhaps their kind of tree, and are averaged."""

from dataclasses import replace

import numpy as np

from fastgb.model.derived import Feature
from fastgb.model.forest import LEAF, Forest
from fastgb.model.model import Model
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.training.problem import Problem
from fastgb.training.run import Run, RunResult
from fastgb.training.settings import fill


def run_models(params: Params, problem: Problem) -> RunResult:
    """The first run is validated and may stop early. The others take its number of rounds."""
    first = Run(params, problem).boost()
    models = [first.model]
    while len(models) < params.n_models and not first.was_cut_short:
        other = Run(_later_params(params, problem, len(models), first.n_rounds), problem.unwatched()).boost()
        if other.was_cut_short:
            first = replace(first, stop_reason=other.stop_reason)
        else:
            models.append(other.model)
    model = _averaged(models) if len(models) > 1 else first.model
    forest = replace(model.forest, value=model.forest.value * params.leaf_scale)
    used = replace(params, n_models=len(models), variants=(params.variants or [])[: len(models) - 1] or None)
    return replace(first, model=replace(model, forest=forest), params=used)


def _later_params(params: Params, problem: Problem, number: int, n_rounds: int) -> Params:
    """Of the run with this number, from 1."""
    variants = params.variants or []
    changes = variants[number - 1] if number <= len(variants) else {}
    seed = random_key(params.random_state, Purpose.MODELS, number)
    later = replace(params, n_estimators=n_rounds, early_stopping_rounds=None, random_state=seed)
    return fill(replace(later, **changes), problem.dataset, problem.loss, {})


def _averaged(models: list[Model]) -> Model:
    """All derive the same features of levels from the same rows, so the first's serve. Their pairs may differ."""
    first = models[0]
    features = [each for each in first.derived.features if not each.is_pair]
    n_shared = first.schema.n_columns + len(features)
    number_of_pair: dict[tuple[str, int, int, float], int] = {}

    def number_in_average(pair: Feature) -> int:
        key = pair.kind, pair.source, pair.detail, pair.values[0]
        if key not in number_of_pair:
            number_of_pair[key] = n_shared + len(number_of_pair)
            features.append(pair)
        return number_of_pair[key]

    forests = []
    for model in models:
        pairs = [number_in_average(each) for each in model.derived.features if each.is_pair]
        new_number = np.array([*range(n_shared), *pairs, LEAF])  # LEAF is -1, and so finds itself
        forests.append(replace(model.forest, feature=new_number[model.forest.feature]))
    return replace(first, derived=replace(first.derived, features=tuple(features)), forest=_mean_forest(forests))


def _mean_forest(forests: list[Forest]) -> Forest:
    """All their trees, round by round, so that a prediction may still stop at any round."""
    joined = Forest.joined(forests)
    return replace(joined, value=joined.value / len(forests)).take(np.argsort(joined.round, kind="stable"))
