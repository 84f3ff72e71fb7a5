"""fastgb and its peers at matched settings. `fit` starts from the raw table, so binning is timed too.

All use an L2 of 1 and one Newton step for a leaf. A `Task` holds the other settings.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, softmax

import fastgb
from bench import tables
from bench.options import N_THREADS

DEPTH = 6
QUANTILE = 0.9
SHAPES = ("depthwise", "symmetric")
LIGHTGBM_MODES = {"LightGBM": {}, "LightGBM quantised": {"use_quantized_grad": True}}
# By default LightGBM adds 0.7 to the log of the hessian, which halves every step.
LIGHTGBM_POISSON = {"objective": "poisson", "poisson_max_delta_step": 1e-9}


@dataclass(frozen=True)
class Task:
    X: Any
    y: np.ndarray
    n_rounds: int
    learning_rate: float = 0.1
    n_classes: int = 2
    validation: tuple[np.ndarray, np.ndarray] | None = None
    patience: int | None = None
    loss: str = "log_loss"
    depth: int = DEPTH
    max_leaves: int | None = None  # for leafwise trees of any depth
    n_bins: int = 255
    weights: np.ndarray | None = None
    queries: np.ndarray | None = None  # rising
    subsample: float = 1.0
    sampling: str = "uniform"
    colsample: float = 1.0
    monotone: list[int] | None = None
    interactions: list[list[int]] | None = None
    categorical: list[str] | None = None
    is_ordered: bool = False
    is_binned: bool = False  # `read` must do the binning
    as_estimator: bool = False  # for fastgb; the peers keep their native calls, which are no slower
    n_threads: int = N_THREADS

    @property
    def objective(self) -> str:
        return "classes" if self.loss == "log_loss" and self.n_classes > 2 else self.loss


class Fitted(NamedTuple):
    predict: Callable[[Any], np.ndarray]  # probabilities or values, from the rounds that were kept
    predict_at: Callable[[Any, int], np.ndarray]  # the same from only so many rounds; never timed
    n_rounds: int
    predict_one: Callable[[np.ndarray], Any] | None = None  # the library's call for a single row, if it has one


class Entrant(NamedTuple):
    library: str
    shape: str
    read: Callable[[Task], Any]  # into the library's own container
    train: Callable[[Task, Any], Fitted]
    can: Callable[[Task], bool] = lambda task: True

    def fit(self, task: Task) -> Fitted:
        return self.train(task, self.read(task))


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def from_scores(objective: str, scores: np.ndarray) -> np.ndarray:
    """Probabilities or values, by the inverse of the objective's link."""
    if objective == "log_loss":
        return expit(scores)
    if objective == "classes":
        return softmax(scores, axis=1)
    if objective in ("poisson", "gamma", "tweedie"):
        return np.exp(scores)
    return scores


def _fastgb_rows(task: Task) -> dict[str, Any]:
    rows = {"X": task.X, "y": task.y, "sample_weight": task.weights, "groups": task.queries}
    return {"X": fastgb.Dataset(**rows, max_bins=task.n_bins, n_jobs=task.n_threads)} if task.is_binned else rows


def _fastgb(task: Task, rows: dict[str, Any], grow_policy: str, **mode: Any) -> Fitted:
    estimator = {"log_loss": "FastGBClassifier", "lambdarank": "FastGBRanker"}.get(task.loss, "FastGBRegressor")
    model = getattr(fastgb, estimator if task.as_estimator else "Booster")(
        loss=task.loss,
        quantiles=QUANTILE if task.loss == "quantile" else None,
        grow_policy="leafwise" if task.max_leaves else grow_policy,
        n_estimators=task.n_rounds,
        early_stopping_rounds=task.patience,
        learning_rate=task.learning_rate,
        max_depth=None if task.max_leaves else task.depth,
        max_leaves=task.max_leaves,
        max_bins=task.n_bins,
        reg_lambda=1,
        subsample=task.subsample,
        sampling=task.sampling if task.subsample < 1 else None,
        colsample=task.colsample,
        monotone_constraints=task.monotone,
        interaction_constraints=task.interactions,
        max_combination_size=1 if task.categorical else None,
        boosting="ordered" if task.is_ordered else "plain",
        n_jobs=task.n_threads,
        verbose=False,
        **mode,
    ).fit(**rows, eval_set=task.validation)
    booster = model.booster_ if task.as_estimator else model

    def predict_at(X: Any, n_rounds: int) -> np.ndarray:
        return from_scores(task.objective, booster.predict_raw(X, n_rounds=n_rounds))

    predict = model.predict_proba if task.loss == "log_loss" else model.predict
    return Fitted(predict, predict_at, model.n_rounds_, booster.predict_one)


def _lightgbm_rows(task: Task) -> Any:
    import lightgbm

    sizes = None if task.queries is None else np.unique(task.queries, return_counts=True)[1]
    params = {"max_bin": task.n_bins, "min_data_in_leaf": 1, "num_threads": task.n_threads, "verbose": -1}
    rows = lightgbm.Dataset(task.X, task.y, weight=task.weights, group=sizes, params=params)
    return rows.construct() if task.is_binned else rows


def _lightgbm(task: Task, rows: Any, **mode: Any) -> Fitted:
    import lightgbm

    objective = {
        "log_loss": {"objective": "binary"},
        "classes": {"objective": "multiclass", "num_class": task.n_classes},
        "squared_error": {"objective": "l2"},
        "quantile": {"objective": "quantile", "alpha": QUANTILE},
        "poisson": LIGHTGBM_POISSON,
        "lambdarank": {"objective": "lambdarank"},
    }
    # Its softmax hessian is the true one times this factor, which would shorten every step.
    factor = task.n_classes / (task.n_classes - 1) if task.objective == "classes" else 1
    third = task.subsample / 3
    sampling = {
        "uniform": {"bagging_fraction": task.subsample, "bagging_freq": int(task.subsample < 1)},
        "gradient": {"data_sample_strategy": "goss", "top_rate": third, "other_rate": 2 * third},
    }
    params = _given(
        **objective[task.objective],
        **sampling[task.sampling],
        learning_rate=factor * task.learning_rate,
        max_depth=-1 if task.max_leaves else task.depth,
        num_leaves=task.max_leaves or 2**task.depth,
        max_bin=task.n_bins,
        lambda_l2=factor,
        min_data_in_leaf=1,
        feature_fraction=task.colsample,
        monotone_constraints=task.monotone,
        interaction_constraints=task.interactions,
        early_stopping_round=task.patience or 0,
        num_threads=task.n_threads,
        verbose=-1,
    )
    watched = [rows.create_valid(*task.validation)] if task.validation else []
    model = lightgbm.train(params | mode, rows, task.n_rounds, watched)
    predict = partial(model.predict, num_threads=task.n_threads)
    n_rounds = model.best_iteration or model.current_iteration()
    return Fitted(predict, lambda X, n: predict(X, num_iteration=n), n_rounds)


def _train_like_xgboost(library: str, task: Task, rows: Any, held: Any, **mode: Any) -> tuple[Any, int]:
    objective = {
        "log_loss": {"objective": "binary:logistic", "eval_metric": "logloss"},
        "classes": {"objective": "multi:softprob", "num_class": task.n_classes, "eval_metric": "mlogloss"},
        "squared_error": {"objective": "reg:squarederror"},
        "quantile": {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
        "poisson": {"objective": "count:poisson", "max_delta_step": 0},
        "lambdarank": {"objective": "rank:ndcg"},
    }
    doubling = 2 if task.objective == "classes" else 1  # their softmax hessian is twice the true one
    leafwise = {"grow_policy": "lossguide", "max_leaves": task.max_leaves, "max_depth": 0}
    params = _given(
        **objective[task.objective],
        **(leafwise if task.max_leaves else {"max_depth": task.depth}),
        tree_method="hist",
        max_bin=task.n_bins,
        eta=doubling * task.learning_rate,
        reg_lambda=doubling,
        min_child_weight=1e-3,
        subsample=task.subsample,
        sampling_method="gradient_based" if task.sampling == "gradient" else None,
        colsample_bytree=task.colsample,
        monotone_constraints=task.monotone and tuple(task.monotone),
        interaction_constraints=task.interactions and str(task.interactions),
        nthread=task.n_threads,
    )
    stopping = {"evals": [(held, "validation")], "early_stopping_rounds": task.patience} if task.validation else {}
    model = import_module(library).train(params | mode, rows, task.n_rounds, verbose_eval=False, **stopping)
    return model, model.best_iteration + 1 if stopping else task.n_rounds


def _xgboost_matrix(task: Task, X: Any, y: np.ndarray, **more: Any) -> Any:
    from xgboost import QuantileDMatrix

    return QuantileDMatrix(X, y, max_bin=task.n_bins, enable_categorical=True, nthread=task.n_threads, **more)


def _xgboost_rows(task: Task) -> Any:
    return _xgboost_matrix(task, task.X, task.y, weight=task.weights, qid=task.queries)


def _xgboost(task: Task, rows: Any, **mode: Any) -> Fitted:
    held = task.validation and _xgboost_matrix(task, *task.validation, ref=rows)
    model, n_rounds = _train_like_xgboost("xgboost", task, rows, held, **mode)

    def predict_at(X: Any, n_rounds: int) -> np.ndarray:
        return model.inplace_predict(X, iteration_range=(0, n_rounds))

    return Fitted(partial(predict_at, n_rounds=n_rounds), predict_at, n_rounds)


def _hessboost_rows(task: Task) -> Any:
    from hessboost import BinnedMatrix, DMatrix

    X = task.X
    can_borrow = isinstance(X, np.ndarray) and X.dtype == np.float32 and X.flags.c_contiguous and not X.flags.writeable
    rows = DMatrix(X, label=task.y, weight=task.weights, qid=task.queries, copy=not can_borrow)
    return BinnedMatrix(rows, task.n_bins) if task.is_binned else rows


def _hessboost(task: Task, rows: Any, **mode: Any) -> Fitted:
    from hessboost import DMatrix

    held = task.validation and DMatrix(task.validation[0], label=task.validation[1])
    model, n_rounds = _train_like_xgboost("hessboost", task, rows, held, **mode)
    return Fitted(model.predict, lambda X, n: model.predict(X, iteration_range=(0, n)), n_rounds, model.predict_row)


def _catboost_start(task: Task) -> np.ndarray | None:
    """The scores that the others start from, for the losses with which CatBoost would start from 0."""
    if task.objective == "poisson":
        return np.log([np.average(task.y, weights=task.weights)])
    if task.objective == "classes":
        counts = np.unique(task.y, return_counts=True)[1]
        return np.log(counts / len(task.y))
    return None


def _catboost_pool(task: Task, X: Any, y: np.ndarray, **more: Any) -> Any:
    from catboost import Pool

    start = _catboost_start(task)
    baseline = None if start is None else np.tile(start, (len(y), 1))
    return Pool(X, y, task.categorical, baseline=baseline, thread_count=task.n_threads, **more)


def _catboost_rows(task: Task) -> Any:
    rows = _catboost_pool(task, task.X, task.y, weight=task.weights, group_id=task.queries)
    if task.is_binned:
        rows.quantize(border_count=task.n_bins - 1)
    return rows


def _catboost(task: Task, rows: Any) -> Fitted:
    from catboost import CatBoost

    objective = {
        "log_loss": "Logloss",
        "classes": "MultiClass",
        "squared_error": "RMSE",
        "quantile": f"Quantile:alpha={QUANTILE}",
        "poisson": "Poisson",
        "lambdarank": "LambdaMart",
    }
    leafwise = {"grow_policy": "Lossguide", "max_leaves": task.max_leaves, "depth": 16}
    sampled = {"bootstrap_type": "MVS" if task.sampling == "gradient" else "Bernoulli", "subsample": task.subsample}
    params = _given(
        **(leafwise if task.max_leaves else {"depth": task.depth}),
        **(sampled if task.subsample < 1 else {"bootstrap_type": "No"}),
        loss_function=objective[task.objective],
        iterations=task.n_rounds,
        early_stopping_rounds=task.patience,
        learning_rate=task.learning_rate,
        border_count=task.n_bins - 1,
        l2_leaf_reg=1,
        rsm=task.colsample,
        monotone_constraints=task.monotone,
        max_ctr_complexity=1,
        boost_from_average=task.objective == "log_loss" or None,
        boosting_type="Ordered" if task.is_ordered else "Plain",
        random_strength=0,
        leaf_estimation_iterations=1,
        thread_count=task.n_threads,
        verbose=0,
        allow_writing_files=False,
    )
    held = task.validation and _catboost_pool(task, *task.validation)
    model = CatBoost(params).fit(rows, eval_set=held)
    if (start := _catboost_start(task)) is not None:
        model.set_scale_and_bias(1, start.tolist())
    scale = {"log_loss": "Probability", "poisson": "Exponent"}.get(task.loss, "RawFormulaVal")
    predict = partial(model.predict, prediction_type=scale, thread_count=task.n_threads)
    return Fitted(predict, lambda X, n: predict(X, ntree_end=n), model.tree_count_)


def _chimeraboost(task: Task, _: None) -> Fitted:
    from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor

    kind = {
        "log_loss": ChimeraBoostClassifier,
        "squared_error": ChimeraBoostRegressor,
        "quantile": partial(ChimeraBoostRegressor, loss="Quantile", alpha=QUANTILE),
        "poisson": partial(ChimeraBoostRegressor, loss="Poisson"),
    }
    model = kind[task.loss](
        n_estimators=task.n_rounds,
        early_stopping=task.validation is not None,
        early_stopping_rounds=task.patience,
        learning_rate=task.learning_rate,
        depth=task.depth,
        max_bins=task.n_bins,
        subsample=task.subsample,
        colsample=task.colsample,
        ordered_boosting=task.is_ordered,
        cat_combinations=False,
        linear_leaves=False,
        cross_features=False,
        leaf_estimation_iterations=1,
        thread_count=task.n_threads,
        random_state=0,
    ).fit(task.X, task.y, task.categorical, eval_set=task.validation, sample_weight=task.weights)
    method = "predict_proba" if task.loss == "log_loss" else "predict"

    def predict_at(X: Any, n_rounds: int) -> np.ndarray:
        shorter = copy(model)
        shorter.model_ = copy(model.model_)  # a copy has no packed trees
        shorter.model_.trees_ = model.model_.trees_[:n_rounds]
        return getattr(shorter, method)(X)

    return Fitted(getattr(model, method), predict_at, len(model.model_.trees_))


def _bonsai_rows(task: Task) -> tuple[Any, Callable[[Any], np.ndarray]]:
    """Its `Dataset`, and how other rows become the float32 array that it needs."""
    from bonsai import Dataset, OrderedTargetEncoder

    convert = partial(np.ascontiguousarray, dtype=np.float32)
    if task.categorical:
        encoder = OrderedTargetEncoder(task.X.columns.get_indexer(task.categorical))
        X = encoder.fit_transform(tables.as_numbers(task.X), task.y)
    else:
        X = task.X

    def read(X: Any) -> np.ndarray:
        return convert(encoder.transform(tables.as_numbers(X)) if task.categorical else X)

    weights = None if task.weights is None else convert(task.weights)
    return Dataset(convert(X), convert(task.y), weights, max_bin=task.n_bins, n_threads=task.n_threads), read


def bonsai_params(task: Task, grower: str) -> dict[str, Any]:
    objective = {"log_loss": "logloss", "classes": "softmax", "squared_error": "mse"}
    params = {
        "dispatch.objective_name": objective.get(task.objective, task.objective),
        "dispatch.grower_name": grower,
        "booster.n_iters": task.n_rounds,
        "booster.learning_rate": task.learning_rate,
        "booster.early_stopping_rounds": task.patience or 0,
        "objective.n_classes": task.n_classes if task.objective == "classes" else None,
        "objective.quantile_alpha": QUANTILE,
        "tree.max_depth": task.depth,
        "tree.lambda_l2": 1,
        "tree.min_data_in_leaf": 1,
        "tree.min_child_hess": 1e-3,
        "tree.feature_fraction": task.colsample,
        "tree.monotone_constraints": task.monotone,
        "tree.interaction_constraints": task.interactions and ["+".join(map(str, each)) for each in task.interactions],
        "parallel.n_threads": task.n_threads,
    }
    if task.max_leaves:
        params["dispatch.grower_name"] = "leafwise"
        params["tree.max_leaves"] = task.max_leaves
        params["tree.max_depth"] = task.max_leaves - 1  # it has no setting for any depth
    if task.sampling == "gradient":
        params["dispatch.sampler_name"] = "goss"
        params["sampler.top_rate"] = task.subsample / 3
        params["sampler.other_rate"] = 2 * task.subsample / 3
    elif task.subsample < 1:
        params["dispatch.sampler_name"] = "bernoulli"
        params["sampler.subsample"] = task.subsample
    return _given(**params)


def _bonsai(task: Task, rows: tuple[Any, Callable[[Any], np.ndarray]], grower: str) -> Fitted:
    import bonsai
    import msgpack

    dataset, read = rows
    held = task.validation and (read(task.validation[0]), task.validation[1].astype(np.float32))
    model = bonsai.train(bonsai_params(task, grower), dataset, eval_set=held)
    if task.objective != "classes":
        return Fitted(lambda X: model.predict(read(X)), lambda X, n: model.predict(read(X), n), model.n_iters)
    saved = cache(lambda: msgpack.unpackb(model.__getstate__()))

    def predict_at(X: Any, n_rounds: int) -> np.ndarray:
        """`predict_proba` takes no number of rounds, so the later trees are cut from a saved model."""
        shorter = bonsai.Model.__new__(bonsai.Model)
        shorter.__setstate__(msgpack.packb(saved() | {"trees": saved()["trees"][: n_rounds * task.n_classes]}))
        return shorter.predict_proba(read(X))

    return Fitted(lambda X: model.predict_proba(read(X)), predict_at, model.n_iters)


def _is_plain(task: Task) -> bool:
    return not task.is_ordered


def _has_many_classes(task: Task) -> bool:
    return task.objective == "classes"


def _suits_symmetric_hessboost(task: Task) -> bool:
    return not (task.is_ordered or task.max_leaves or task.categorical)


def _suits_chimeraboost(task: Task) -> bool:
    is_constrained = task.monotone or task.interactions
    return not (task.max_leaves or is_constrained or task.is_binned or issparse(task.X) or task.loss == "lambdarank")


def _suits_bonsai(task: Task) -> bool:
    lacks_encoder = task.categorical and _has_many_classes(task)
    return not (task.is_ordered or lacks_encoder or issparse(task.X) or task.loss == "lambdarank")


def _suits_symmetric_bonsai(task: Task) -> bool:
    crashes = task.colsample < 1  # in 2.10.0, with a segmentation fault
    return _suits_bonsai(task) and not (task.max_leaves or task.interactions or crashes)


def ours(shape: str, **mode: Any) -> Entrant:
    """`mode` has further parameters of fastgb."""

    def can(task: Task) -> bool:
        return shape != "symmetric" or not task.max_leaves

    return Entrant("fastgb", shape, _fastgb_rows, partial(_fastgb, grow_policy=shape, **mode), can)


def ours_for(task: Task, **mode: Any) -> dict[str, Entrant]:
    """fastgb in each tree shape that suits the task, by that shape."""
    shapes = ("leafwise",) if task.max_leaves else SHAPES
    entrants = {shape: ours(shape, **mode) for shape in shapes}
    if _has_many_classes(task):
        entrants["vector"] = ours("depthwise", multi_output="shared", **mode)._replace(shape="vector")
    return entrants


def _hessboost_in(shape: str, can: Callable[[Task], bool] = _is_plain, **mode: Any) -> Entrant:
    return Entrant("hessboost", shape, _hessboost_rows, partial(_hessboost, **mode), can)


def _installed(entrants: dict[str, Entrant]) -> dict[str, Entrant]:
    return {name: entrant for name, entrant in entrants.items() if find_spec(entrant.library)}


_PEERS = {
    **{
        name: Entrant("lightgbm", "depthwise", _lightgbm_rows, partial(_lightgbm, **mode), _is_plain)
        for name, mode in LIGHTGBM_MODES.items()
    },
    "XGBoost": Entrant("xgboost", "depthwise", _xgboost_rows, _xgboost, _is_plain),
    "hessboost": _hessboost_in("depthwise"),
    "hessboost quantised": _hessboost_in("depthwise", use_quantized_grad=True),
    "hessboost symmetric": _hessboost_in("symmetric", _suits_symmetric_hessboost, grow_policy="symmetric"),
    "CatBoost": Entrant("catboost", "symmetric", _catboost_rows, _catboost, lambda task: not task.interactions),
    "ChimeraBoost": Entrant("chimeraboost", "symmetric", lambda task: None, _chimeraboost, _suits_chimeraboost),
    "bonsai": Entrant("bonsai", "depthwise", _bonsai_rows, partial(_bonsai, grower="depthwise"), _suits_bonsai),
    "bonsai symmetric": Entrant(
        "bonsai", "symmetric", _bonsai_rows, partial(_bonsai, grower="levelwise"), _suits_symmetric_bonsai
    ),
}
_VECTOR_LEAVES = {"multi_strategy": "multi_output_tree"}
_SPECIAL_MODES = {
    "XGBoost vector leaves": Entrant(
        "xgboost", "vector", _xgboost_rows, partial(_xgboost, **_VECTOR_LEAVES), _has_many_classes
    ),
    "hessboost vector leaves": _hessboost_in("vector", _has_many_classes, **_VECTOR_LEAVES),
    "hessboost exact leaves": _hessboost_in(
        "depthwise", lambda task: task.loss == "quantile", leaf_estimation_method="exact"
    ),
}
ENTRANTS = {f"fastgb {shape}": ours(shape) for shape in SHAPES} | _installed(_PEERS)
HAS_CATBOOST = "CatBoost" in ENTRANTS
INSTALLED_LIGHTGBM_MODES = LIGHTGBM_MODES if "LightGBM" in ENTRANTS else {}


def peers_for(task: Task) -> dict[str, Entrant]:
    """Every installed peer that can do the task, in each of its modes. Given `max_leaves`, all grow leafwise."""
    able = {name: peer for name, peer in _installed(_PEERS | _SPECIAL_MODES).items() if peer.can(task)}
    return {name: peer._replace(shape="leafwise") for name, peer in able.items()} if task.max_leaves else able


def default_catboost(loss: str, categorical: list[str], **settings: Any) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if loss == "log_loss" else CatBoostRegressor
    return kind(cat_features=categorical, thread_count=N_THREADS, verbose=0, allow_writing_files=False, **settings)
