"""What to tell a user who gives a name that is not ours. `params.py` and `metrics/` add it to their errors.

A name that merely looks like one of ours often means something else: `rmsle` is not `rmse`, nor `num_class`
`max_leaves`. So other libraries' names are looked up exactly, and only a slip of the keys is guessed at.
"""

from collections.abc import Iterable, Mapping

LEAST_LONG_NAME = 7  # letters; one letter more, less or different makes a shorter name another word


def _by_name(meanings: dict[str, str]) -> dict[str, str]:
    """From a meaning and its names, between spaces, to a name and its meaning."""
    return {name: meaning for meaning, names in meanings.items() for name in names.split()}


# For each of our parameters: the names of the same meaning in each of PEERS. LightGBM's include scikit-learn's.
PEERS = "LightGBM", "XGBoost", "CatBoost"
SPELLINGS = {
    "loss": ("objective application", "objective", "loss_function"),
    "quantiles": ("alpha", "quantile_alpha", ""),
    "huber_delta": ("alpha", "huber_slope", ""),
    "tweedie_power": ("tweedie_variance_power", "tweedie_variance_power", "variance_power"),
    "grow_policy": ("", "grow_policy", "grow_policy"),
    "multi_output": ("", "multi_strategy", ""),
    "n_estimators": (
        "num_iterations num_boost_round num_trees num_round n_iter max_iter",
        "num_boost_round",
        "iterations",
    ),
    "early_stopping_rounds": ("early_stopping_round n_iter_no_change", "early_stopping_rounds", "od_wait"),
    "eval_metric": ("metric scoring", "eval_metric", "eval_metric"),
    "validation_fraction": ("", "", "eval_fraction"),
    "learning_rate": ("shrinkage_rate", "eta", "learning_rate"),
    "max_depth": ("max_depth", "max_depth", "depth"),
    "max_leaves": ("num_leaves max_leaf_nodes", "max_leaves", "max_leaves"),
    "max_bins": ("max_bin", "max_bin", ""),
    "min_samples_leaf": ("min_data_in_leaf min_child_samples min_data", "", "min_data_in_leaf"),
    "min_child_weight": ("min_sum_hessian_in_leaf min_hessian", "min_child_weight", ""),
    "min_split_gain": ("min_gain_to_split", "gamma min_split_loss", ""),
    "reg_alpha": ("lambda_l1 l1_regularization", "alpha", ""),
    "reg_lambda": ("lambda_l2 l2_regularization", "lambda", "l2_leaf_reg"),
    "subsample": ("bagging_fraction sub_row", "subsample", "subsample"),
    "sampling": ("data_sample_strategy", "sampling_method", "bootstrap_type"),
    "colsample": ("feature_fraction colsample_bytree", "colsample_bytree", ""),
    "categorical_features": ("categorical_feature", "", "cat_features"),
    "one_hot_max_size": ("max_cat_to_onehot", "max_cat_to_onehot", "one_hot_max_size"),
    "max_combination_size": ("", "", "max_ctr_complexity"),
    "monotone_constraints": ("monotone_constraints monotonic_cst", "monotone_constraints", "monotone_constraints"),
    "interaction_constraints": ("interaction_constraints interaction_cst", "interaction_constraints", ""),
    "class_weight": ("", "", "class_weights"),
    "n_jobs": ("num_threads", "nthread", "thread_count"),
    "random_state": ("seed", "seed", "random_seed"),
    "verbose": ("verbosity", "verbosity", "logging_level"),
}
# Rarer spellings, which the parameter page leaves out.
_PARAMETER_ALIASES = _by_name(
    {
        "loss": "objective_type app",
        "quantiles": "quantile",
        "n_estimators": "num_iteration num_tree num_rounds nrounds num_estimators n_rounds n_trees",
        "eval_metric": "metrics metric_types",
        "max_leaves": "num_leaf max_leaf max_leafs",
        "min_samples_leaf": "min_data_per_leaf",
        "min_child_weight": "min_sum_hessian min_sum_hessian_per_leaf",
        "subsample": "bagging",
        "colsample": "sub_feature",
        "categorical_features": "cat_feature cat_column categorical_column",
        "monotone_constraints": "mc",
        "n_jobs": "num_thread nthreads",
    }
)
# Parameters that need more than a new name.
PARAMETER_NOTES = {
    "Columns are drawn only for a whole tree, by `colsample`, and not for each level or split.": (
        "colsample_bylevel rsm colsample_bynode feature_fraction_bynode sub_feature_bynode max_features"
    ),
    "Rows are drawn anew for every tree, so leave it out.": "bagging_freq subsample_freq",
    "The classes are found in `y`, so leave it out.": "num_class num_classes classes_count",
    "Text and category columns need no switch. List other columns of levels in `categorical_features`.": (
        "enable_categorical feature_types"
    ),
    "To weigh the classes equally, set `class_weight='balanced'`.": (
        "is_unbalance unbalance unbalanced_sets auto_class_weights"
    ),
    "Give that weight to the positive class in a dict, as in `class_weight={1: 5}`.": "scale_pos_weight",
    "It is the opposite of `verbose`: for silence, set `verbose=False`.": "silent",
    "Set `max_bins` to one more than the number of borders.": "border_count",
    "Set `early_stopping_rounds` to the number of rounds to wait.": "early_stopping",
    "List such metrics in `eval_metric`, after the one that decides when to stop.": "custom_metric custom_loss",
    "CatBoost's `Plain` and `Ordered` are `boosting='plain'` and `'ordered'`. LightGBM's `gbdt` is the default, and "
    "there is no `dart` or `rf`.": "boosting_type boost",
}
_PARAMETER_NOTE_OF = _by_name(PARAMETER_NOTES)
# By loss. LightGBM and scikit-learn give `alpha` to the loss, and XGBoost to L1.
_ADVICE_ON_ALPHA = {
    "quantile": "Did you mean 'quantiles'?",
    "huber": "Did you mean 'huber_delta'? That is an error's size, as in LightGBM, and not scikit-learn's quantile.",
    None: "It is 'quantiles' for the quantile loss, 'huber_delta' for the huber loss, or 'reg_alpha' for L1.",
}

_METRIC_ALIASES = _by_name(
    {
        "auc": "roc_auc roc_auc_ovr roc_auc_score",
        "average_precision": "aucpr PRAUC pr_auc average_precision_score",
        "accuracy": "accuracy_score",
        "f_score": "f1 F1 f1_score",
        "rmse": "l2_root root_mean_squared_error neg_root_mean_squared_error",
        "mae": "l1 regression_l1 mean_absolute_error neg_mean_absolute_error",
        "log_loss": "binary_logloss multi_logloss mlogloss neg_log_loss MultiClass",
        "gamma": "gamma-deviance neg_mean_gamma_deviance",
        "poisson": "neg_mean_poisson_deviance",
    }
)
_METRIC_NOTE_OF = _by_name(
    {
        "It is 1 less `accuracy`.": "error merror binary_error multi_error ZeroOneLoss",
        "It is the square of `rmse`.": "l2 mse regression_l2 mean_squared_error",
        "The gains of `ndcg` are 2^label - 1, as with CatBoost's `NDCG:type=Exp`.": "NDCG",
    }
)


def _is_typo(given: str, name: str) -> bool:
    """Whether one slip of the keys turns `name` into `given`, apart from case and underscores."""
    given, name = given.lower().replace("_", ""), name.replace("_", "")
    if given in (name, name[:-1]):
        return True
    is_long = len(name) >= LEAST_LONG_NAME
    while given and name and given[0] == name[0]:
        given, name = given[1:], name[1:]
    is_swapped = given[:2] == name[:2][::-1] and given[2:] == name[2:]
    is_one_letter_off = given[1:] == name[1:] or given[1:] == name or given == name[1:]
    return is_swapped or (is_long and is_one_letter_off)


def _meant(given: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if _is_typo(given, name)), None)


def advice_on_parameter(name: str, our_name_of: Mapping[str, str], loss: str | None) -> str | None:
    """`our_name_of` maps spellings to our names, and `loss` is one of ours or None. Gives None if nothing is sure."""
    if name == "alpha":
        return _ADVICE_ON_ALPHA.get(loss, "Did you mean 'reg_alpha'?")
    if name in _PARAMETER_NOTE_OF:
        return _PARAMETER_NOTE_OF[name]
    meant = our_name_of.get(name) or _PARAMETER_ALIASES.get(name) or _meant(name, our_name_of.values())
    return None if meant is None else f"Did you mean {meant!r}?"


def advice_on_metric(name: str, our_names: Iterable[str]) -> str | None:
    """A sentence, or None if nothing is sure."""
    if name in _METRIC_NOTE_OF:
        return _METRIC_NOTE_OF[name]
    stem, _, cutoff = name.partition("@")
    if "@" not in name:
        meant = _METRIC_ALIASES.get(name) or _meant(name, (ours for ours in our_names if "@" not in ours))
    elif _is_typo(stem, "ndcg") and cutoff.isdecimal() and int(cutoff) > 0:
        meant = f"ndcg@{int(cutoff)}"
    else:
        meant = None
    return None if meant is None else f"Did you mean {meant!r}?"
