"""The round loop, and setting up its rows."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.features.dataset import Dataset
from fastgb.growers.grower import Grower
from fastgb.growers.harvest import harvest
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.workspace import make_tree
from fastgb.losses.choice import make_loss
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.team import Team, threads_for
from fastgb.training.holdout import pick_holdout
from fastgb.training.progress import Progress
from fastgb.training.sampling import Sampler
from fastgb.training.settings import MAX_AUTOMATIC_ROUNDS, resolve
from fastgb.training.validation import Watcher, read_eval_sets

CELLS_PER_THREAD = 4000
ROUNDS_WITHOUT_HOLDOUT = 100


def boost(params: Params, grower: Grower, watcher: Watcher, progress: Progress) -> tuple[list[bytes], str]:
    sampler, n_outputs, trees = Sampler(params, grower), grower.rows.loss.n_outputs, []
    for round_ in range(params.n_estimators):
        for output in range(n_outputs):
            sampler.prepare(round_, output)
            trees.append(grower.grow(random_key(params.random_state, Purpose.ROUNDING, round_, output)))
        watcher.evaluate(round_ + 1)
        progress.update(round_ + 1)
        if watcher.has_stalled(round_ + 1):
            return trees[: watcher.best_rounds * n_outputs], "early_stopping"
    return trees[: watcher.best_rounds * n_outputs], "n_estimators"


def train(given: Params, dataset: Dataset, eval_set: Any) -> Fit:
    examples, binned = dataset.examples, dataset.binned
    loss = make_loss(given, examples)
    eval_sets = read_eval_sets(eval_set, dataset.schema)
    params = resolve(given, dataset, loss, bool(eval_sets))
    if params.verbose:
        print(
            "fastgb:", {name: value for name, value in params.as_dict().items() if value is not None}, file=sys.stderr
        )
    labels = loss.encode(examples.labels)
    with Team(threads_for(len(examples) * len(binned.features) / CELLS_PER_THREAD, params.n_jobs)) as team:
        sets, is_member, tree = {}, None, make_tree(params, len(examples))
        for number, (table, held) in enumerate(eval_sets):
            name = f"valid{number}" if len(eval_sets) > 1 else "valid"
            sets[name] = Rows([binned.recode(table, team)], loss.encode(held.labels), held.weights, loss, tree, team)
        if params.validation_fraction and params.early_stopping_rounds and not eval_sets:
            is_held = pick_holdout(labels, loss.classes is not None, params.validation_fraction, params.random_state)
            if is_held.any():
                rows, is_member = np.flatnonzero(is_held), ~is_held
                sets["holdout"] = Rows([binned.take(rows)], labels[rows], examples.take(rows).weights, loss, tree, team)
            elif not given.n_estimators:
                params = replace(params, n_estimators=ROUNDS_WITHOUT_HOLDOUT)
        members = slice(None) if is_member is None else is_member
        weights = None if examples.weights is None else examples.weights[members]
        start = np.array(loss.start(labels[members].astype(np.float64, copy=False), weights))
        training = TrainingRows(
            [binned],
            labels,
            examples.weights,
            loss,
            tree,
            team,
            is_member=is_member,
            is_sampled=params.subsample < 1,
        )
        for each in (training, *sets.values()):
            each.scores.values[:] = start[:, None]
        watcher = Watcher(sets, params.early_stopping_rounds)
        total = None if params.n_estimators == MAX_AUTOMATIC_ROUNDS else params.n_estimators
        with Progress(
            total, params.verbose, lambda: watcher.latest() or {loss.name: training.mean_loss(members)}
        ) as bar:
            trees, stop_reason = boost(params, Grower(params, training, list(sets.values())), watcher, bar)
    model = Model(dataset.schema, harvest(trees, training), start, loss.link, loss.classes)
    return Fit(model, params, watcher.history, stop_reason)
