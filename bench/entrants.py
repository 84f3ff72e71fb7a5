"""fastgb and its peers at matched settings, for log loss. Each starts from raw arrays, so binning is timed too.

All use depth 6, 255 bins, an L2 of 1, every row and column, and one Newton step for a leaf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from bench.options import N_THREADS
from fastgb import Booster

DEPTH = 6
SHAPES = ("depthwise", "symmetric")
LIGHTGBM_MODES = {"LightGBM": {}, "LightGBM quantised": {"use_quantized_grad": True}}


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    n_rounds: int
    learning_rate: float = 0.1
    n_classes: int = 2
    validation: tuple[np.ndarray, np.ndarray] | None = None
    patience: int | None = None


class Fitted(NamedTuple):
    predict: Callable[[np.ndarray], np.ndarray]  # probabilities, from the rounds that were kept
    n_rounds: int


class Entrant(NamedTuple):
    library: str
    shape: str
    fit: Callable[[Task], Fitted]


def _fastgb(task: Task, grow_policy: str) -> Fitted:
    model = Booster(
        loss="log_loss",
        grow_policy=grow_policy,
        n_estimators=task.n_rounds,
        early_stopping_rounds=task.patience,
        learning_rate=task.learning_rate,
        max_depth=DEPTH,
        max_bins=255,
        reg_lambda=1,
        n_jobs=N_THREADS,
        verbose=False,
    ).fit(task.X, task.y, eval_set=task.validation)
    return Fitted(model.predict_proba, model.n_rounds_)


def _lightgbm(task: Task, **mode: Any) -> Fitted:
    import lightgbm

    params = {
        **({"objective": "multiclass", "num_class": task.n_classes} if task.n_classes > 2 else {"objective": "binary"}),
        "learning_rate": task.learning_rate,
        "max_depth": DEPTH,
        "num_leaves": 2**DEPTH,
        "lambda_l2": 1,
        "min_data_in_leaf": 1,
        "early_stopping_round": task.patience or 0,
        "num_threads": N_THREADS,
        "verbose": -1,
    }
    rows = lightgbm.Dataset(task.X, task.y)
    watched = [rows.create_valid(*task.validation)] if task.validation else []
    model = lightgbm.train(params | mode, rows, task.n_rounds, watched)
    return Fitted(partial(model.predict, num_threads=N_THREADS), model.best_iteration or model.current_iteration())


def _train_like_xgboost(library: str, task: Task, rows: Any, held: Any, **mode: Any) -> tuple[Any, int]:
    many = {"objective": "multi:softprob", "num_class": task.n_classes, "eval_metric": "mlogloss"}
    params = {
        **(many if task.n_classes > 2 else {"objective": "binary:logistic", "eval_metric": "logloss"}),
        "tree_method": "hist",
        "eta": task.learning_rate,
        "max_depth": DEPTH,
        "min_child_weight": 1e-3,
        "nthread": N_THREADS,
    }
    stopping = {"evals": [(held, "validation")], "early_stopping_rounds": task.patience} if task.validation else {}
    model = import_module(library).train(params | mode, rows, task.n_rounds, verbose_eval=False, **stopping)
    return model, model.best_iteration + 1 if stopping else task.n_rounds


def _xgboost(task: Task) -> Fitted:
    from xgboost import QuantileDMatrix

    rows = QuantileDMatrix(task.X, task.y, nthread=N_THREADS)
    held = task.validation and QuantileDMatrix(*task.validation, ref=rows, nthread=N_THREADS)
    model, n_rounds = _train_like_xgboost("xgboost", task, rows, held)
    return Fitted(partial(model.inplace_predict, iteration_range=(0, n_rounds)), n_rounds)


def _hessboost(task: Task, **mode: Any) -> Fitted:
    from hessboost import DMatrix

    held = task.validation and DMatrix(task.validation[0], label=task.validation[1])
    model, n_rounds = _train_like_xgboost("hessboost", task, DMatrix(task.X, label=task.y), held, **mode)
    return Fitted(model.predict, n_rounds)


def _catboost(task: Task) -> Fitted:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(
        iterations=task.n_rounds,
        early_stopping_rounds=task.patience,
        learning_rate=task.learning_rate,
        depth=DEPTH,
        border_count=254,
        l2_leaf_reg=1,
        boosting_type="Plain",
        bootstrap_type="No",
        random_strength=0,
        leaf_estimation_iterations=1,
        thread_count=N_THREADS,
        verbose=0,
        allow_writing_files=False,
    ).fit(task.X, task.y, eval_set=task.validation)
    return Fitted(partial(model.predict_proba, thread_count=N_THREADS), model.tree_count_)


def _chimeraboost(task: Task) -> Fitted:
    from chimeraboost import ChimeraBoostClassifier

    model = ChimeraBoostClassifier(
        n_estimators=task.n_rounds,
        early_stopping=task.validation is not None,
        early_stopping_rounds=task.patience,
        learning_rate=task.learning_rate,
        depth=DEPTH,
        max_bins=255,
        linear_leaves=False,
        cross_features=False,
        leaf_estimation_iterations=1,
        thread_count=N_THREADS,
        random_state=0,
    ).fit(task.X, task.y, eval_set=task.validation)
    return Fitted(model.predict_proba, len(model.model_.trees_))


_ALL = {
    **{f"fastgb {shape}": Entrant("fastgb", shape, partial(_fastgb, grow_policy=shape)) for shape in SHAPES},
    **{name: Entrant("lightgbm", "depthwise", partial(_lightgbm, **mode)) for name, mode in LIGHTGBM_MODES.items()},
    "XGBoost": Entrant("xgboost", "depthwise", _xgboost),
    "hessboost": Entrant("hessboost", "depthwise", _hessboost),
    "hessboost quantised": Entrant("hessboost", "depthwise", partial(_hessboost, use_quantized_grad=True)),
    "hessboost symmetric": Entrant("hessboost", "symmetric", partial(_hessboost, grow_policy="symmetric")),
    "CatBoost": Entrant("catboost", "symmetric", _catboost),
    "ChimeraBoost": Entrant("chimeraboost", "symmetric", _chimeraboost),
}
ENTRANTS = {name: entrant for name, entrant in _ALL.items() if find_spec(entrant.library)}
HAS_CATBOOST = "CatBoost" in ENTRANTS
INSTALLED_LIGHTGBM_MODES = LIGHTGBM_MODES if "LightGBM" in ENTRANTS else {}


def default_catboost(loss: str, categorical: list[str], **settings: Any) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if loss == "log_loss" else CatBoostRegressor
    return kind(cat_features=categorical, thread_count=N_THREADS, verbose=0, allow_writing_files=False, **settings)
