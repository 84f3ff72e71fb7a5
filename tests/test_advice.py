"""Advice on a name that is not ours keeps its meaning, or is not given."""

import re

import pytest

from fastgb import Booster, FastGBRegressor
from fastgb.metrics import catalogue
from fastgb.params import NAMES


def refusal_of_parameter(name, kind=Booster, **others):
    with pytest.raises(TypeError, match=f"no parameter '{name}'") as caught:
        kind(**{name: 1}, **others)
    return str(caught.value)


def refusal_of_metric(name):
    with pytest.raises(ValueError, match="eval_metric must be") as caught:
        catalogue.listed(name)
    return str(caught.value)


def suggested(message):
    return re.findall(r"Did you mean '(.*?)'\?", message)


@pytest.mark.parametrize("kind", [Booster, FastGBRegressor])
@pytest.mark.parametrize(
    ("loss", "meanings"),
    [
        ("quantile", ["quantiles"]),
        ("huber", ["huber_delta"]),
        ("poisson", ["reg_alpha"]),
        (None, ["quantiles", "huber_delta", "reg_alpha"]),
        (print, ["quantiles", "huber_delta", "reg_alpha"]),
    ],
)
def test_alpha_depends_on_the_loss(kind, loss, meanings):
    message = refusal_of_parameter("alpha", kind, loss=loss)
    assert [name for name in NAMES if repr(name) in message] == meanings


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("quantile", "quantiles"),
        ("num_rounds", "n_estimators"),
        ("feature_fraction", "colsample"),
        ("class_weights", "class_weight"),
        ("n_estimator", "n_estimators"),
        ("n_estimaters", "n_estimators"),
        ("learningRate", "learning_rate"),
        ("reg_lamdba", "reg_lambda"),
        ("col_sample", "colsample"),
        ("n_job", "n_jobs"),
        ("los", "loss"),
    ],
)
def test_a_parameters_synonym_or_typo_gets_its_name(given, meant):
    assert suggested(refusal_of_parameter(given)) == [meant]


@pytest.mark.parametrize(
    "given",
    [
        *("num_class", "bagging_freq", "subsample_freq", "subsample_for_bin", "bagging_seed", "min_data_in_bin"),
        *("rsm", "colsample_bylevel", "colsample_bynode", "max_features", "feature_fraction_seed", "silent"),
        *("ccp_alpha", "linear_lambda", "min_samples_split", "max_delta_step", "random_strength", "time_out"),
        *("max_cat_threshold", "sampling_unit", "scale_pos_weight", "booster", "min_depth", "max_samples_leaf"),
    ],
)
def test_a_parameter_of_another_meaning_gets_no_name(given):
    assert suggested(refusal_of_parameter(given)) == []


@pytest.mark.parametrize(("given", "words"), [("silent", "verbose=False"), ("rsm", "not for each level")])
def test_a_near_relative_is_explained(given, words):
    assert words in refusal_of_parameter(given)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("aucpr", "average_precision"),
        ("PRAUC", "average_precision"),
        ("roc_auc", "auc"),
        ("AUC", "auc"),
        ("l1", "mae"),
        ("f1", "f_score"),
        ("Logloss", "log_loss"),
        ("mlogloss", "log_loss"),
        ("ndgc@5", "ndcg@5"),
        ("average_precison", "average_precision"),
    ],
)
def test_a_metrics_synonym_or_typo_gets_its_name(given, meant):
    assert suggested(refusal_of_metric(given)) == [meant]
    catalogue.listed(meant)


@pytest.mark.parametrize(
    "given",
    [
        *("rmsle", "mse", "rmspe", "mape", "map", "map@5", "mphe", "auc_mu", "error", "f2_score", "r2_score"),
        *("dcg", "NDCG", "ndcg-", "ndcg@5-", "ndcg@0", "balanced_accuracy", "precision", "f1_macro", ""),
    ],
)
def test_a_metric_of_another_meaning_gets_no_name(given):
    assert suggested(refusal_of_metric([given])) == []
