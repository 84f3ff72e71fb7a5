"""Every parameter, declared once: for validation, the `Booster` signature and the parameter page."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastgb.advice import advice_on_parameter

LOSSES = "log_loss", "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", "lambdarank"
MAX_COLUMNS = 100_000_000
MAX_QUANTILES = 1000
MAX_BINS = 255
MAX_DEPTH = 1000
MAX_SYMMETRIC_DEPTH = 16
MAX_LEAVES = 131_072
MAX_THREADS = 1024
MAX_ONE_HOT_SIZE = 254
MAX_COMBINATION_SIZE = 8
# What averaged runs may differ in. The rest would change their categorical features, their loss or their rounds.
VARIABLE = "grow_policy", "learning_rate", "max_depth", "max_leaves", "reg_lambda", "colsample", "pair_features"


class Domain(NamedTuple):
    """The values that a parameter may take, besides None."""

    words: str
    has_type: Callable[[Any], bool]
    contains: Callable[[Any], bool] = lambda _: True
    plain: Callable[[Any], Any] = lambda value: value


def _whole(least: int, most: int = 2**63 - 1) -> Domain:
    words = f"a whole number from {least:,}" + (f" to {most:,}" if most < 2**63 - 1 else " up")
    return Domain(
        words, lambda v: isinstance(v, Integral) and not isinstance(v, bool), lambda v: least <= v <= most, int
    )


def _real(words: str, contains: Callable[[float], bool]) -> Domain:
    return Domain(words, lambda v: isinstance(v, Real) and not isinstance(v, bool), contains, float)


def _one_of(*names: str) -> Domain:
    return Domain("one of " + ", ".join(map(repr, names)), lambda v: isinstance(v, str), names.__contains__, str)


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | dict)


def _listed(value: Any) -> list[Any]:
    return list(value) if _is_list(value) else [value]


def _plain(values: Any) -> Any:
    """A copy of a list or dict in Python's own types, which a model file can hold. A tuple in it is a column's name."""
    if isinstance(values, dict):
        return dict(zip(_plain(values.keys()), _plain(values.values()), strict=True))
    return [
        tuple(_plain(each)) if isinstance(each, list | tuple) else getattr(each, "item", lambda each=each: each)()
        for each in values
    ]


def _is_pair(entry: Any) -> bool:
    kind, _, _, *factor = entry if len(entry) in (3, 4) else [None] * 3
    return kind in ("sum", "product", "ratio") and all(
        isinstance(each, Real) and math.isfinite(each) for each in factor
    )


def _plain_variant(changes: dict[str, Any]) -> dict[str, Any]:
    checked = Params(**changes)
    return {name: getattr(checked, name) for name in changes}


def _is_generator(value: Any) -> bool:
    return isinstance(value, np.random.RandomState | np.random.Generator)


_SEED = Domain(
    f"{_whole(0).words}, or a NumPy RandomState or Generator",
    lambda v: _is_generator(v) or _whole(0).has_type(v),
    lambda v: _is_generator(v) or _whole(0).contains(v),
    lambda v: v if _is_generator(v) else int(v),
)
_POSITIVE = _real("a number above 0", lambda v: 0 < v < math.inf)
_NOT_NEGATIVE = _real("a number from 0 up", lambda v: 0 <= v < math.inf)
_SHARE = _real("a number above 0 and at most 1", lambda v: 0 < v <= 1)


def _declare(domain: Domain, meaning: str, unset: str, peers: str = "||", default: Any = None) -> Any:
    """`peers` holds the spellings of LightGBM, XGBoost and CatBoost, between bars: only those of the same meaning."""
    spellings = dict(zip(("LightGBM", "XGBoost", "CatBoost"), map(str.split, peers.split("|")), strict=True))
    return field(default=default, metadata={"domain": domain, "meaning": meaning, "unset": unset, "peers": spellings})


@dataclass(frozen=True, kw_only=True)
class Params:
    loss: Any = _declare(
        Domain(
            f"{_one_of(*LOSSES).words}, or an object with a method gradients(y, raw)",
            lambda v: isinstance(v, str) or callable(getattr(v, "gradients", v)),
            lambda v: not isinstance(v, str) or v in LOSSES,
        ),
        "What the trees minimise.",
        "`log_loss` for text, boolean, categorical or two-valued labels, `squared_error` for fractional ones",
        "objective application | objective | loss_function",
    )
    quantiles: Any = _declare(
        Domain(
            f"a number between 0 and 1, or a rising list of up to {MAX_QUANTILES:,}",
            lambda v: all(isinstance(each, Real) for each in _listed(v)),
            lambda v: 0 < len(_listed(v)) <= MAX_QUANTILES and all(a < b for a, b in pairwise([0, *_listed(v), 1])),
            lambda v: [float(each) for each in _listed(v)],
        ),
        "The levels of the `quantile` loss. Several give a column each, and never cross.",
        "0.5",
        "alpha | quantile_alpha |",
    )
    huber_delta: Any = _declare(
        _POSITIVE,
        "The error at which the `huber` loss turns from squared to absolute.",
        "the labels' median distance from their median",
        "alpha | huber_slope |",
    )
    tweedie_power: Any = _declare(
        _real("a number between 1 and 2", lambda v: 1 < v < 2),
        "The variance power of the `tweedie` loss.",
        "1.5",
        "tweedie_variance_power | tweedie_variance_power | variance_power",
    )
    grow_policy: Any = _declare(
        _one_of("depthwise", "symmetric", "leafwise"),
        "Level by level (CART), one split for each whole level (oblivious), or best leaf first.",
        "`leafwise` if only `max_leaves` is given, else `depthwise`",
        "| grow_policy | grow_policy",
    )
    n_estimators: Any = _declare(
        _whole(1),
        "The number of rounds. A round grows one tree for each output.",
        "early stopping picks it",
        "num_iterations num_boost_round num_trees num_round n_iter max_iter | num_boost_round | iterations",
    )
    n_models: Any = _declare(
        _whole(1, 1000),
        "The number of runs, each with its own seed, that are averaged. The first is the one that validation sees.",
        "1, and one more for each of `variants`",
    )
    variants: Any = _declare(
        Domain(
            f"a list of dicts with keys among {', '.join(VARIABLE)}",
            lambda v: _is_list(v) and all(isinstance(each, dict) for each in v),
            lambda v: len(v) < 1000 and all(each.keys() <= set(VARIABLE) for each in v),
            lambda v: list(map(_plain_variant, v)),
        ),
        "What the second, third and later of those runs set differently from the first.",
        "only their seeds differ",
    )
    early_stopping_rounds: Any = _declare(
        _whole(1),
        "Stop after this many rounds without a better validation score, and keep the best round.",
        "no early stopping",
        "early_stopping_round n_iter_no_change | early_stopping_rounds | od_wait",
    )
    eval_metric: Any = _declare(
        Domain(
            "a metric's name, a fastgb.Metric, or a list of those",
            lambda v: all(isinstance(each, str) or callable(getattr(each, "function", each)) for each in _listed(v)),
            lambda v: len(_listed(v)) > 0,
            lambda v: list(v) if _is_list(v) else v,
        ),
        "What validation scores: `loss`, `auc`, `average_precision`, `accuracy`, `f_score`, `rmse`, `mae`, `ndcg`, "
        "`ndcg@k` or `coverage`. The first decides when to stop, unless it is `coverage`.",
        "the loss",
        "metric scoring | eval_metric | eval_metric",
    )
    validation_fraction: Any = _declare(
        _real("a number between 0 and 1", lambda v: 0 < v < 1),
        "The share of rows held out for early stopping when there is no `eval_set`.",
        "0.1",
        "| | eval_fraction",
    )
    learning_rate: Any = _declare(
        _POSITIVE, "The factor on each leaf's Newton step.", "0.1", "shrinkage_rate | eta | learning_rate"
    )
    leaf_scale: Any = _declare(
        _SHARE, "A factor on the finished trees, which tempers overconfident scores. Validation does not see it.", "1"
    )
    calibrate: Any = _declare(
        Domain("True or False", lambda v: isinstance(v, bool)),
        "Shift the finished scores, so that quantiles cover their share of new rows and a log link keeps the total. "
        "Early stopping does not see it.",
        "True for `gamma` and `tweedie`, and for `quantile` without `n_estimators`",
    )
    max_depth: Any = _declare(
        _whole(1, MAX_DEPTH),
        f"The most splits from the root to a leaf; at most {MAX_SYMMETRIC_DEPTH} in symmetric trees.",
        "6, or no limit for leafwise trees",
        "max_depth | max_depth | depth",
    )
    max_leaves: Any = _declare(
        _whole(2, MAX_LEAVES),
        "The most leaves in a depthwise or leafwise tree.",
        "31 for leafwise trees, else what `max_depth` allows",
        "num_leaves max_leaf_nodes | max_leaves | max_leaves",
    )
    max_bins: Any = _declare(
        _whole(2, MAX_BINS),
        "The most bins for a column's values. Missing values have one more.",
        "255, or that of a `Dataset`",
        "max_bin | max_bin |",
    )
    min_samples_leaf: Any = _declare(
        _whole(1, 2**30),
        "The fewest training rows in a leaf: an exact count.",
        "1",
        "min_data_in_leaf min_child_samples min_data | | min_data_in_leaf",
    )
    min_child_weight: Any = _declare(
        _NOT_NEGATIVE,
        "The least sum of hessians in a leaf.",
        "0.001, times the mean weight if that is under 1",
        "min_sum_hessian_in_leaf min_hessian | min_child_weight |",
    )
    min_split_gain: Any = _declare(
        _NOT_NEGATIVE,
        "A split's gain must exceed this. Gain is the rise in the sum of G^2 / (H + L2) over the leaves.",
        "0",
        "min_gain_to_split | gamma min_split_loss |",
    )
    reg_alpha: Any = _declare(_NOT_NEGATIVE, "L1 on leaf values.", "0", "lambda_l1 l1_regularization | alpha |")
    reg_lambda: Any = _declare(
        _NOT_NEGATIVE,
        "L2 on leaf values.",
        "1, or the mean weight if that is under 1; less under a log link if all labels are under 0.5",
        "lambda_l2 l2_regularization | lambda | l2_leaf_reg",
    )
    subsample: Any = _declare(
        _SHARE,
        "The expected share of rows that shape each tree.",
        "1",
        "bagging_fraction sub_row | subsample | subsample",
    )
    sampling: Any = _declare(
        _one_of("uniform", "gradient"),
        "How those rows are drawn: all alike, or by the size of their gradient and then weighted to stay unbiased.",
        "`uniform`",
        "data_sample_strategy | sampling_method | bootstrap_type",
    )
    colsample: Any = _declare(
        _SHARE,
        "The share of columns that each tree may use.",
        "1",
        "feature_fraction colsample_bytree | colsample_bytree |",
    )
    categorical_features: Any = _declare(
        Domain("a list of column names or positions, or of True or False for each column", _is_list, plain=_plain),
        "Columns whose values are levels though they look like numbers. Text and categorical columns need no listing.",
        "none",
        "categorical_feature | | cat_features",
    )
    one_hot_max_size: Any = _declare(
        _whole(0, MAX_ONE_HOT_SIZE),
        "A column of up to this many levels is split one level against the rest. Others become target statistics.",
        "12",
        "max_cat_to_onehot | max_cat_to_onehot | one_hot_max_size",
    )
    max_combination_size: Any = _declare(
        _whole(1, MAX_COMBINATION_SIZE),
        "The most categorical columns that one target statistic combines.",
        "3",
        "| | max_ctr_complexity",
    )
    pair_features: Any = _declare(
        Domain(
            "a list of (kind, column, column) or (kind, column, column, factor), of kind 'sum', 'product' or 'ratio'",
            lambda v: _is_list(v) and all(isinstance(each, list | tuple) for each in v),
            lambda v: all(map(_is_pair, v)),
            lambda v: [(str(kind), *_plain([a, b]), float(*factor or [1])) for kind, a, b, *factor in v],
        ),
        "More features, each from two numeric columns. The factor multiplies the second: -1 makes a sum a difference.",
        "none",
    )
    boosting: Any = _declare(
        _one_of("plain", "ordered"),
        "With `ordered`, splits are chosen on scores that each row owes only to the rows before it.",
        "`plain`",
    )
    monotone_constraints: Any = _declare(
        Domain(
            "a dict of columns to 1, 0 or -1, or a list of those with one for each column",
            lambda v: isinstance(v, dict) or _is_list(v),
            lambda v: all(
                isinstance(each, Real) and each in (-1, 0, 1) for each in (v.values() if isinstance(v, dict) else v)
            ),
            _plain,
        ),
        "Scores never fall as a column marked 1 rises, and never rise as one marked -1 does.",
        "none",
        "monotone_constraints monotonic_cst | monotone_constraints | monotone_constraints",
    )
    interaction_constraints: Any = _declare(
        Domain(
            "a list of lists of columns",
            lambda v: _is_list(v) and all(map(_is_list, v)),
            plain=lambda v: list(map(_plain, v)),
        ),
        "A path through a tree uses the columns of one list only. The columns in no list form one more.",
        "none",
        "interaction_constraints interaction_cst | interaction_constraints |",
    )
    class_weight: Any = _declare(
        Domain(
            "'balanced', or a dict of classes to weights above 0",
            lambda v: isinstance(v, str | dict),
            lambda v: (
                v == "balanced"
                if isinstance(v, str)
                else all(isinstance(w, Real) and 0 < float(w) < 1e30 for w in v.values())
            ),
            lambda v: v if isinstance(v, str) else _plain(v),
        ),
        "A factor on the weight of each class's rows, in training and validation alike.",
        "1 for every class",
        "| | class_weights",
    )
    time_limit: Any = _declare(_POSITIVE, "Seconds after which no new round starts.", "no limit")
    n_jobs: Any = _declare(
        _whole(-MAX_THREADS, MAX_THREADS)._replace(
            words=f"a number of threads up to {MAX_THREADS}, or -1 for all cores",
            contains=lambda v: 0 < abs(v) <= MAX_THREADS,
        ),
        "Threads. The model does not depend on it.",
        "the cores that the process may use, up to `OMP_NUM_THREADS` and `NUMBA_NUM_THREADS`",
        "num_threads | nthread | thread_count",
    )
    random_state: Any = _declare(
        _SEED,
        "The seed of every draw. Each fit takes a new one from a `RandomState` or `Generator`; `params_` holds it.",
        "0",
        "seed | seed | random_seed",
        default=0,
    )
    verbose: Any = _declare(
        Domain("True or False", lambda v: isinstance(v, Integral), lambda v: v >= 0, bool),
        "True prints the settings and shows progress; False shows nothing.",
        "a progress bar on long fits in a terminal or notebook",
        "verbosity | verbosity | logging_level",
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            value, domain = getattr(self, each.name), each.metadata["domain"]
            if value is None:
                object.__setattr__(self, each.name, each.default)
            elif domain.has_type(value) and domain.contains(value):
                object.__setattr__(self, each.name, domain.plain(value))
            else:
                error = ValueError if domain.has_type(value) else TypeError
                raise error(f"{each.name} must be {domain.words}, or None, but is {value!r}.")
        if self.grow_policy == "symmetric" and (self.max_depth or 0) > MAX_SYMMETRIC_DEPTH:
            raise ValueError(f"max_depth of symmetric trees is at most {MAX_SYMMETRIC_DEPTH}, but is {self.max_depth}.")

    def seeded(self) -> Params:
        """With a whole number as the seed. Drawing it moves a user's generator on, as in scikit-learn."""
        if not _is_generator(self.random_state):
            return self
        return replace(self, random_state=int.from_bytes(self.random_state.bytes(4), "little"))

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in NAMES}


NAMES = tuple(each.name for each in fields(Params))
OUR_NAME_OF = {
    spelling: each.name
    for each in fields(Params)
    for spellings in ([each.name], *each.metadata["peers"].values())
    for spelling in spellings
}


def refuse_unknown_names(given: dict[str, Any]) -> None:
    """Raise a TypeError, with advice, for the first name that is no parameter's."""
    for name in given:
        if name not in NAMES:
            advice = advice_on_parameter(name, OUR_NAME_OF, given.get("loss"))
            advice = advice or f"The parameters are {', '.join(NAMES)}."
            raise TypeError(f"There is no parameter {name!r}. {advice}")


def read_params(given: dict[str, Any]) -> Params:
    refuse_unknown_names(given)
    return Params(**given)
