"""Runs that differ in their seed and perhaps their kind of tree, averaged into one list of trees."""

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


def _average(forests: list[Forest]) -> Forest:
    both = Forest.joined(forests)
    trees, nodes = np.argsort(both.round, kind="stable"), np.argsort(both.round[both.tree], kind="stable")
    arrays = {
        name: array[trees if name in ("size", "output", "round") else nodes] for name, array in both.arrays().items()
    }
    return Forest.of(**arrays | {"value": arrays["value"] / len(forests)})


def _averaged(models: list[Model]) -> Model:
    """All derive the same features of levels from the same rows, so the first's serve. Their pairs may differ."""
    first, forests = models[0], []
    features = [each for each in first.derived.features if not each.is_pair]
    numbers = dict[tuple[str, int, int, float], int]()

    def number(pair: Feature) -> int:
        key = pair.kind, pair.source, pair.detail, pair.values[0]
        if key not in numbers:
            numbers[key] = n_shared + len(numbers)
            features.append(pair)
        return numbers[key]

    n_shared = first.schema.n_columns + len(features)
    for model in models:
        moved = np.array([*range(n_shared), *(number(each) for each in model.derived.features if each.is_pair), LEAF])
        forests.append(replace(model.forest, feature=moved[model.forest.feature]))
    return replace(first, derived=replace(first.derived, features=tuple(features)), forest=_average(forests))


def run_models(params: Params, problem: Problem) -> RunResult:
    """The first run is validated and may stop; the others take its number of rounds."""
    first = Run(params, problem).boost()
    models, variants = [first.model], iter(params.variants or ())
    for number in range(1, 1 if first.was_cut_short else params.n_models):
        seed = random_key(params.random_state, Purpose.MODELS, number)
        settings = replace(params, n_estimators=first.model.forest.n_rounds, early_stopping_rounds=None)
        settings = fill(replace(settings, random_state=seed, **next(variants, {})), problem.dataset, problem.loss, {})
        other = Run(settings, problem.unwatched()).boost()
        if other.was_cut_short:
            first = replace(first, stop_reason=other.stop_reason)
            break
        models.append(other.model)
    used = replace(params, n_models=len(models), variants=(params.variants or [])[: len(models) - 1] or None)
    model = _averaged(models) if len(models) > 1 else first.model
    forest = replace(model.forest, value=model.forest.value * params.leaf_scale)
    return replace(first, model=replace(model, forest=forest), params=used)
