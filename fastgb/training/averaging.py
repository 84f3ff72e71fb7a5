"""Runs that differ only in their seed, averaged into one list of trees."""

from dataclasses import replace

import numpy as np

from fastgb.model.forest import Forest
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.structs import Array
from fastgb.training.run import Outcome, Run, Task


def _average(forests: list[Forest]) -> Forest:
    both = Forest.joined(forests)
    trees, nodes = np.argsort(both.round, kind="stable"), np.argsort(both.round[both.tree], kind="stable")
    arrays = {
        name: array[trees if name in ("size", "output", "round") else nodes] for name, array in both.arrays().items()
    }
    return Forest.of(**arrays | {"value": arrays["value"] / len(forests)})


def run_models(params: Params, task: Task, held: Array | None = None) -> Outcome:
    """The first run is validated and may stop; the others take its number of rounds.

    They all derive the same features from the same rows, so the first's serve for all.
    """
    first = Run(params, task, held).boost()
    forests = [first.model.forest]
    for number in range(1, 1 if first.was_cut_short else params.n_models):
        seed = random_key(params.random_state, Purpose.MODELS, number)
        settings = replace(params, n_estimators=forests[0].n_rounds, early_stopping_rounds=None, random_state=seed)
        other = Run(settings, replace(task, eval_sets=[], callbacks=()), held).boost()
        if other.was_cut_short:
            first = replace(first, stop_reason=other.stop_reason)
            break
        forests.append(other.model.forest)
    model = replace(first.model, forest=_average(forests)) if len(forests) > 1 else first.model
    return replace(first, model=model, params=replace(params, n_models=len(forests)))
