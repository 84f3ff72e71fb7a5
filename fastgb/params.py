"""Every parameter, declared once: for validation, the `Booster` signature and the parameter page.

`param_domains.py` checks their values, `advice.py` has the peers' names, and `training/settings.py` fills unset ones.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import fastgb.param_domains as domains
from fastgb.advice import SPELLINGS, advice_on_parameter

# `losses/choice.py` builds each of these, and `losses/base.py` says how to add one.
LOSSES = "log_loss", "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", "lambdarank"
MAX_COLUMNS = 100_000_000
MAX_QUANTILES = 1000
MAX_MODELS = 1000
MAX_BINS = 255  # with the code for missing values, they fill a byte
MAX_DEPTH = 1000
MAX_SYMMETRIC_DEPTH = 16
MAX_LEAVES = 131_072
MAX_THREADS = 1024
MAX_ONE_HOT_SIZE = 254
MAX_COMBINATION_SIZE = 8
# What averaged runs may differ in. The rest would change their categorical features, their loss or their rounds.
VARIABLE = "grow_policy", "learning_rate", "max_depth", "max_leaves", "reg_lambda", "colsample", "pair_features"


class Declaration(NamedTuple):
    domain: domains.Domain
    meaning: str
    unset: str  # what None means


def _declare(domain: domains.Domain, meaning: str, *, unset: str, default: Any = None) -> Any:
    return field(default=default, metadata={"declaration": Declaration(domain, meaning, unset)})


def _plain_variant(changes: dict[str, Any]) -> dict[str, Any]:
    checked = Params(**changes)
    return {name: getattr(checked, name) for name in changes}


@dataclass(frozen=True, kw_only=True)
class Params:
    """The parameters of one fit, checked and in Python's own types. None means unset."""

    loss: Any = _declare(
        domains.loss(LOSSES),
        "What the trees minimise.",
        unset="`log_loss` for text, boolean, categorical or two-valued labels, `squared_error` for fractional ones",
    )
    quantiles: Any = _declare(
        domains.quantiles(MAX_QUANTILES),
        "The levels of the `quantile` loss. Several give a column each, and never cross.",
        unset="0.5",
    )
    huber_delta: Any = _declare(
        domains.POSITIVE,
        "The error at which the `huber` loss turns from squared to absolute.",
        unset="the labels' median distance from their median",
    )
    tweedie_power: Any = _declare(domains.between(1, 2), "The variance power of the `tweedie` loss.", unset="1.5")
    grow_policy: Any = _declare(
        domains.one_of("depthwise", "symmetric", "leafwise"),
        "Depth by depth (CART), one split for each whole depth (oblivious), or best leaf first.",
        unset="`leafwise` if only `max_leaves` is given, else `depthwise`",
    )
    multi_output: Any = _declare(
        domains.one_of("separate", "shared"),
        "With several classes or quantiles: a tree for each in every round, or one whose leaves hold a value for each.",
        unset="`separate`",
    )
    n_estimators: Any = _declare(
        domains.whole(1),
        "The number of rounds. A round grows one tree for each output, or one that they share.",
        unset="early stopping picks it",
    )
    n_models: Any = _declare(
        domains.whole(1, MAX_MODELS),
        "The number of runs, each with its own seed, that are averaged. The first is the one that validation sees.",
        unset="1, and one more for each of `variants`",
    )
    variants: Any = _declare(
        domains.variants(VARIABLE, MAX_MODELS - 1, _plain_variant),
        "What the second, third and later of those runs set differently from the first.",
        unset="only their seeds differ",
    )
    early_stopping_rounds: Any = _declare(
        domains.whole(1),
        "Stop after this many rounds without a better validation score, and keep the best round.",
        unset="no early stopping",
    )
    eval_metric: Any = _declare(
        domains.METRICS,
        "What validation scores: `loss`, `auc`, `average_precision`, `accuracy`, `f_score`, `rmse`, `mae`, `ndcg`, "
        "`ndcg@k` or `coverage`. The first decides when to stop, unless it is `coverage`.",
        unset="the loss",
    )
    validation_fraction: Any = _declare(
        domains.between(0, 1), "The share of rows held out for early stopping when there is no `eval_set`.", unset="0.1"
    )
    learning_rate: Any = _declare(domains.POSITIVE, "The factor on each leaf's Newton step.", unset="0.1")
    leaf_scale: Any = _declare(
        domains.SHARE,
        "A factor on the finished trees, which tempers overconfident scores. Validation does not see it.",
        unset="1",
    )
    calibrate: Any = _declare(
        domains.BOOLEAN,
        "Shift the finished scores, so that quantiles cover their share of new rows and a log link keeps the total. "
        "Early stopping does not see it.",
        unset="True for `gamma` and `tweedie`, and for `quantile` without `n_estimators`",
    )
    max_depth: Any = _declare(
        domains.whole(1, MAX_DEPTH),
        f"The most splits from the root to a leaf; at most {MAX_SYMMETRIC_DEPTH} in symmetric trees.",
        unset="6, or no limit for leafwise trees",
    )
    max_leaves: Any = _declare(
        domains.whole(2, MAX_LEAVES),
        "The most leaves in a depthwise or leafwise tree.",
        unset="31 for leafwise trees, else what `max_depth` allows",
    )
    max_bins: Any = _declare(
        domains.whole(2, MAX_BINS),
        "The most bins for a column's values. Missing values have one more.",
        unset="255, or that of a `Dataset`",
    )
    split_search: Any = _declare(
        domains.one_of("exact", "coarse"),
        "Try every threshold of every column, or choose the column on a coarse grid and then try all its thresholds.",
        unset="`coarse` if a tree draws about ten columns of many values or more, where it is faster",
    )
    min_samples_leaf: Any = _declare(
        domains.whole(1, 2**30), "The fewest training rows in a leaf: an exact count.", unset="1"
    )
    min_child_weight: Any = _declare(
        domains.NOT_NEGATIVE,
        "The least sum of hessians in a leaf.",
        unset="0.001, times the mean weight if that is under 1",
    )
    min_split_gain: Any = _declare(
        domains.NOT_NEGATIVE,
        "A split's gain must exceed this. Gain is the rise in the sum of G^2 / (H + L2) over the leaves.",
        unset="0",
    )
    reg_alpha: Any = _declare(domains.NOT_NEGATIVE, "L1 on leaf values.", unset="0")
    reg_lambda: Any = _declare(
        domains.NOT_NEGATIVE,
        "L2 on leaf values.",
        unset="1, or the mean weight if that is under 1; less under a log link if all labels are under 0.5",
    )
    subsample: Any = _declare(domains.SHARE, "The expected share of rows that shape each tree.", unset="1")
    sampling: Any = _declare(
        domains.one_of("uniform", "gradient"),
        "How those rows are drawn: all alike, or by the size of their gradient and then weighted to stay unbiased.",
        unset="`uniform`",
    )
    colsample: Any = _declare(domains.SHARE, "The share of columns that each tree may use.", unset="1")
    categorical_features: Any = _declare(
        domains.COLUMNS,
        "Columns whose values are levels though they look like numbers. Text and categorical columns need no listing.",
        unset="none",
    )
    one_hot_max_size: Any = _declare(
        domains.whole(0, MAX_ONE_HOT_SIZE),
        "Trees split a column of up to this many levels by those levels. Others become target statistics.",
        unset="12",
    )
    level_sets: Any = _declare(
        domains.BOOLEAN,
        "Whether such a split may send any set of levels left, or only one. With sets, a column of up to "
        f"{MAX_ONE_HOT_SIZE} levels is also split by them if it has 1,000 rows for each.",
        unset="True",
    )
    max_combination_size: Any = _declare(
        domains.whole(1, MAX_COMBINATION_SIZE),
        "The most categorical columns that one target statistic combines.",
        unset="3",
    )
    pair_features: Any = _declare(
        domains.PAIRS,
        "More features, each from two numeric columns. The factor multiplies the second: -1 makes a sum a difference.",
        unset="none",
    )
    boosting: Any = _declare(
        domains.one_of("plain", "ordered"),
        "With `ordered`, splits are chosen on scores that each row owes only to the rows before it.",
        unset="`plain`",
    )
    monotone_constraints: Any = _declare(
        domains.SIGNS,
        "Scores never fall as a column marked 1 rises, and never rise as one marked -1 does.",
        unset="none",
    )
    interaction_constraints: Any = _declare(
        domains.COLUMN_SETS,
        "A path through a tree uses the columns of one list only. The columns in no list form one more.",
        unset="none",
    )
    class_weight: Any = _declare(
        domains.CLASS_WEIGHTS,
        "A factor on the weight of each class's rows, in training and validation alike.",
        unset="1 for every class",
    )
    time_limit: Any = _declare(domains.POSITIVE, "Seconds after which no new round starts.", unset="no limit")
    n_jobs: Any = _declare(
        domains.threads(MAX_THREADS),
        "Threads. The model does not depend on it.",
        unset="the cores that the process may use, up to `OMP_NUM_THREADS` and `NUMBA_NUM_THREADS`",
    )
    random_state: Any = _declare(
        domains.SEED,
        "The seed of every draw. Each fit takes a new one from a `RandomState` or `Generator`; `params_` holds it.",
        unset="0",
        default=0,
    )
    verbose: Any = _declare(
        domains.VERBOSITY,
        "True prints the settings and shows progress; False shows nothing.",
        unset="a progress bar on long fits in a terminal or notebook",
    )

    def __post_init__(self) -> None:
        for name, default in _DEFAULTS.items():
            value = getattr(self, name)
            checked = default if value is None else DECLARATIONS[name].domain.read(name, value)
            object.__setattr__(self, name, checked)  # the class is frozen
        if self.grow_policy == "symmetric" and (self.max_depth or 0) > MAX_SYMMETRIC_DEPTH:
            raise ValueError(f"max_depth of symmetric trees is at most {MAX_SYMMETRIC_DEPTH}, but is {self.max_depth}.")

    def seeded(self) -> Params:
        """With a whole number as the seed. Drawing it moves a user's generator on, as in scikit-learn."""
        if not domains.is_generator(self.random_state):
            return self
        return replace(self, random_state=int.from_bytes(self.random_state.bytes(4), "little"))

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in NAMES}


DECLARATIONS: dict[str, Declaration] = {declared.name: declared.metadata["declaration"] for declared in fields(Params)}
NAMES = tuple(DECLARATIONS)
_DEFAULTS = {declared.name: declared.default for declared in fields(Params)}
_OUR_NAME_OF = {spelling: name for name in NAMES for spelling in [name, *" ".join(SPELLINGS.get(name, ())).split()]}


def advice_on_name(name: str, loss: Any) -> str | None:
    """What a user who gave this name, and this `loss`, may have meant. None if nothing is sure."""
    is_our_loss = isinstance(loss, str) and loss in LOSSES
    return advice_on_parameter(name, _OUR_NAME_OF, loss if is_our_loss else None)


def refuse_unknown_names(given: dict[str, Any]) -> None:
    """Raise a TypeError, with advice, for the first name that is no parameter's."""
    for name in given:
        if name not in NAMES:
            advice = advice_on_name(name, given.get("loss")) or f"The parameters are {', '.join(NAMES)}."
            raise TypeError(f"There is no parameter {name!r}. {advice}")


def read_params(given: dict[str, Any]) -> Params:
    """`Params(**given)`, with a helpful error for a name that is not ours."""
    refuse_unknown_names(given)
    return Params(**given)
