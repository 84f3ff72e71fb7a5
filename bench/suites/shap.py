"""Exact SHAP values, against LightGBM and against the fastest peer with the same shape of tree."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from bench import tables
from bench.entrants import DEPTH, Task, bonsai_params
from bench.options import N_THREADS, Options
from bench.page import NO_PEER, Section, figure, table, verdict
from bench.timing import best_peer, race, race_rules, timed
from fastgb import Booster


class Shape(NamedTuple):
    policy: str
    n_leaves: int = 2**DEPTH
    n_classes: int = 2
    n_rounds: int = 100


SHAPES = {
    "depthwise": Shape("depthwise"),
    "symmetric": Shape("symmetric"),
    "leafwise": Shape("leafwise", n_leaves=255),
    "multiclass": Shape("depthwise", n_classes=5, n_rounds=20),
}
JOBS = tuple(SHAPES)
N_TRAINING_ROWS, N_COLUMNS, BATCHES = 20_000, 28, (1, 5_000, 100_000)
LEARNING_RATE = 0.1
FIRST_SAMPLE, GROWTH, LONG_ENOUGH = 20, 4, 0.7  # rows, a factor and seconds
OVER_LIGHTGBM, OVER_FASTEST = 10, 2

Explain = Callable[[np.ndarray], np.ndarray]


class Figures(NamedTuple):
    seconds: dict[int, dict[str, float]]  # by rows, then by entrant
    sampled: dict[str, int]  # the most rows that a slow peer was timed on
    first_call: float
    error: float


def _lightgbm(X: np.ndarray, y: np.ndarray, shape: Shape) -> Explain:
    import lightgbm

    params = {
        **(
            {"objective": "multiclass", "num_class": shape.n_classes}
            if shape.n_classes > 2
            else {"objective": "binary"}
        ),
        "learning_rate": LEARNING_RATE,
        "max_depth": -1 if shape.policy == "leafwise" else DEPTH,
        "num_leaves": shape.n_leaves,
        "lambda_l2": 1,
        "min_data_in_leaf": 1,
        "num_threads": N_THREADS,
        "verbose": -1,
    }
    model = lightgbm.train(params, lightgbm.Dataset(X, y), shape.n_rounds)
    return partial(model.predict, pred_contrib=True, num_threads=N_THREADS)


def _like_xgboost(name: str, X: np.ndarray, y: np.ndarray, shape: Shape) -> Explain:
    library, many = import_module(name), {"objective": "multi:softprob", "num_class": shape.n_classes}
    leafwise = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": shape.n_leaves}
    params = {
        **(many if shape.n_classes > 2 else {"objective": "binary:logistic"}),
        **(leafwise if shape.policy == "leafwise" else {"grow_policy": shape.policy, "max_depth": DEPTH}),
        "tree_method": "hist",
        "eta": LEARNING_RATE,
        "min_child_weight": 1e-3,
        "nthread": N_THREADS,
    }
    model = library.train(params, library.DMatrix(X, label=y), shape.n_rounds)
    return lambda rows: model.predict(library.DMatrix(rows), pred_contribs=True)


def _catboost(X: np.ndarray, y: np.ndarray, shape: Shape) -> Explain:
    from catboost import CatBoostClassifier, Pool

    model = CatBoostClassifier(
        iterations=shape.n_rounds,
        learning_rate=LEARNING_RATE,
        depth=DEPTH,
        l2_leaf_reg=1,
        thread_count=N_THREADS,
        verbose=0,
        allow_writing_files=False,
    ).fit(X, y)
    return lambda rows: model.get_feature_importance(Pool(rows), type="ShapValues", thread_count=N_THREADS)


def _chimeraboost(X: np.ndarray, y: np.ndarray, shape: Shape) -> Explain:
    from chimeraboost import ChimeraBoostClassifier

    model = ChimeraBoostClassifier(
        n_estimators=shape.n_rounds,
        early_stopping=False,
        learning_rate=LEARNING_RATE,
        depth=DEPTH,
        linear_leaves=False,
        cross_features=False,
        thread_count=N_THREADS,
        random_state=0,
    )
    return model.fit(X, y).shap_values


def _bonsai(X: np.ndarray, y: np.ndarray, shape: Shape) -> Explain:
    import bonsai

    max_leaves = shape.n_leaves if shape.policy == "leafwise" else None
    task = Task(X, y, shape.n_rounds, LEARNING_RATE, shape.n_classes, max_leaves=max_leaves)
    params = bonsai_params(task, "levelwise" if shape.policy == "symmetric" else "depthwise")
    return bonsai.train(params, X, y.astype(np.float32)).pred_contribs


_UNEVEN = ("depthwise", "leafwise")
PEERS: dict[str, tuple[Callable[[np.ndarray, np.ndarray, Shape], Explain], tuple[str, ...]]] = {
    "LightGBM": (_lightgbm, _UNEVEN),
    "XGBoost": (partial(_like_xgboost, "xgboost"), _UNEVEN),
    "hessboost": (partial(_like_xgboost, "hessboost"), (*_UNEVEN, "symmetric")),
    "CatBoost": (_catboost, ("symmetric",)),
    "ChimeraBoost": (_chimeraboost, ("symmetric",)),
    "bonsai": (_bonsai, (*_UNEVEN, "symmetric")),
}


def _sample(explain: Explain, X: np.ndarray) -> tuple[int, Callable[[int], float]]:
    """The most rows that a peer was timed on, and its time for more by the line through its last two runs."""
    runs = [(1, timed(partial(explain, X[:1])).seconds)]
    while len(runs) < 2 or (runs[-1][0] < len(X) and runs[-1][1] - runs[0][1] < LONG_ENOUGH):
        n_rows = min(max(FIRST_SAMPLE, GROWTH * runs[-1][0]), len(X))
        runs.append((n_rows, timed(partial(explain, X[:n_rows])).seconds))
    (few, short), (many, long) = runs[-2:]
    return many, lambda n_rows: long + (long - short) / (many - few) * (n_rows - many)


def measure(job: str, options: Options) -> Figures:
    shape = SHAPES[job]._replace(n_rounds=options.rounds(SHAPES[job].n_rounds))
    batches, n_training_rows = [options.rows(each) for each in BATCHES], options.rows(N_TRAINING_ROWS)
    X, y = tables.synthetic(n_training_rows + max(batches), N_COLUMNS)
    if shape.n_classes > 2:
        y = (2 * y + X[:, 12] + X[:, 13]).argsort().argsort() * shape.n_classes // len(y)
    training, X = (X[:n_training_rows], y[:n_training_rows]), X[n_training_rows:]
    size: dict[str, Any] = {"max_leaves": shape.n_leaves} if shape.policy == "leafwise" else {"max_depth": DEPTH}
    settings = {"loss": "log_loss", "grow_policy": shape.policy, "learning_rate": LEARNING_RATE, "reg_lambda": 1}
    settings |= size | {"n_jobs": N_THREADS, "verbose": False}
    Booster(n_estimators=1, **settings).fit(*training).shap_values(X)  # compiles
    model = Booster(n_estimators=shape.n_rounds, **settings).fit(*training)
    first_call = timed(partial(model.shap_values, X[: batches[1]]))
    error = np.abs(first_call.result.sum(axis=-1) - model.predict_raw(X[: batches[1]])).max()

    explainers, samples = {"fastgb": model.shap_values}, {}
    for name, (fit, policies) in PEERS.items():
        if find_spec(name.lower()) and (shape.policy in policies or name == "LightGBM"):
            explainers[name] = fit(*training, shape)
            explainers[name](X[:1])
            samples[name] = _sample(explainers[name], X)
    seconds = {}
    for n_rows in batches:
        scaled = {name: line(n_rows) for name, (most, line) in samples.items() if most < n_rows}
        calls = {name: partial(explain, X[:n_rows]) for name, explain in explainers.items() if name not in scaled}
        found = {name: run.seconds for name, run in race(calls, options.repeats).items()} | scaled
        seconds[n_rows] = {name: found[name] for name in explainers}
    return Figures(seconds, {name: most for name, (most, _) in samples.items()}, first_call.seconds, error)


def report(results: dict[str, Figures], options: Options) -> Section:
    rows, leads = [], {"LightGBM": [], "the fastest peer": []}
    for job, figures in results.items():
        for n_rows, seconds in figures.seconds.items():
            row = {"ms to explain": f"{job}, {n_rows:,} row{'s' * (n_rows > 1)}"}
            for name in ("fastgb", *PEERS):
                mark = "†" * (figures.sampled.get(name, n_rows) < n_rows)
                row[name] = figure(1000 * seconds[name]) + mark if name in seconds else ""
            alike = {name: seconds[name] for name in figures.sampled if SHAPES[job].policy in PEERS[name][1]}
            for rival, name in zip(leads, ("LightGBM", best_peer(alike)), strict=True):
                if name in seconds:
                    row[f"over {rival}"] = f"{seconds[name] / seconds['fastgb']:.1f}x"
                    leads[rival] += [seconds[name] / seconds["fastgb"]] * (n_rows > 1)
            rows.append(row)
    verdicts = [
        f"Speed-up over {rival} on batches: {min(found):.1f}x at least; "
        f"target {target}x: {verdict(min(found) >= target)}."
        for (rival, found), target in zip(leads.items(), (OVER_LIGHTGBM, OVER_FASTEST), strict=True)
        if found
    ]
    error, many = max(figures.error for figures in results.values()), SHAPES["multiclass"]
    first_calls = ", ".join(f"{job} {figure(1000 * figures.first_call)}" for job, figures in results.items())
    method = (
        f"Each library explains its own model of {SHAPES['depthwise'].n_rounds} trees, fitted on {N_TRAINING_ROWS:,} "
        f"synthetic rows of {N_COLUMNS} columns: of depth {DEPTH}, or leafwise with {SHAPES['leafwise'].n_leaves} "
        f"leaves, or for {many.n_classes} classes depthwise in {many.n_rounds} rounds. LightGBM has no symmetric "
        "trees, so depthwise ones stand in, and do not count as the fastest peer's. ChimeraBoost's values are "
        "interventional, over its default background, and it and CatBoost run only with their usual symmetric trees. "
        f"{race_rules(options.repeats)}"
    )
    notes = (
        f"† Not timed on all rows. The peer ran once each on {GROWTH} times as many rows as before, until a run took "
        f"{LONG_ENOUGH} s longer than one row, and its last two times are extended in a straight line.",
        "fastgb arranges a model's trees on the first call, and keeps nothing else between calls. That call took, in "
        f"ms for the smaller batch: {first_calls}. Its values sum to the raw score within {error:.0e}.",
    )
    summary = " ".join(verdicts) or NO_PEER
    return Section("SHAP values", summary, [method, table(rows), *notes], passed=error < 1e-9)
