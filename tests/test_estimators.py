import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import fastgb
from fastgb import Booster, FastGBClassifier, FastGBRanker, FastGBRegressor

KINDS = [FastGBClassifier, FastGBRegressor, FastGBRanker]
EXPECTED_FAILURES = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "On 15 rows of 30 columns many splits tie, and the random rounding of each row's gradient picks among them, "
    "so repeated rows pick others than weighted rows do. In a ranker, repeating a row also shifts the ranks.",
)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=300), "shop": random.integers(8, size=300)})
    X["colour"] = random.choice(["red", "green", "blue"], 300)
    return X, (X["size"] + (X["colour"] == "red") + random.normal(0, 0.3, 300)).to_numpy()


@pytest.mark.filterwarnings("ignore:No groups were given")
@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learn_checks(kind):
    results = check_estimator(
        kind(n_estimators=20), expected_failed_checks=EXPECTED_FAILURES, on_skip=None, on_fail=None
    )
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert len(results) > 30


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_are_the_boosters(kind):
    assert kind().get_params() == Booster().get_params()
    assert list(inspect.signature(kind).parameters) == list(inspect.signature(Booster).parameters)
    with pytest.raises(TypeError, match="Did you mean 'max_leaves'"):
        kind(num_leaves=7)


@pytest.mark.parametrize(("kind", "loss"), list(zip(KINDS, ["log_loss", "squared_error", "lambdarank"], strict=True)))
def test_an_early_stopped_estimator_equals_its_booster_through_clone_and_pickle(table, kind, loss):
    X, y = table[0], np.digitize(table[1], [0, 1])
    params = {"categorical_features": ["shop"], "early_stopping_rounds": 5}
    rows = {"sample_weight": 1 + np.arange(300) % 3, "groups": np.arange(300) // 10, "time": np.arange(300) // 30}
    fitted = pickle.loads(pickle.dumps(clone(kind(**params)).fit(X, y, **rows)))
    booster = Booster(loss=loss, **params).fit(X, y, **rows)
    np.testing.assert_array_equal(fitted.predict(X), booster.predict(X))
    np.testing.assert_array_equal(fitted.predict_raw(X), booster.predict_raw(X))
    assert fitted.params_ == booster.params_
    assert list(fitted.feature_names_in_) == list(X)
    assert hasattr(fitted, "predict_proba") == hasattr(fitted, "classes_") == (kind is FastGBClassifier)


def test_offset_eval_set_callbacks_and_init_model_reach_the_booster(table):
    X, y = table
    shifted = FastGBRegressor(n_estimators=5).fit(X, y, offset=y / 2)
    np.testing.assert_allclose(shifted.predict(X, offset=y), shifted.predict_raw(X) + y)
    first = FastGBRegressor(n_estimators=9).fit(X, y, eval_set=(X, y), callbacks=[lambda each: each.n_rounds == 3])
    assert len(first.history_) == 3
    assert FastGBRegressor(n_estimators=4).fit(X, y, init_model=first).n_rounds_ == 7


def test_a_loss_of_another_kind_and_an_unfitted_model_are_refused(table):
    with pytest.raises(ValueError, match="Use FastGBClassifier"):
        FastGBRegressor(loss="log_loss").fit(*table)
    with pytest.raises(ValueError, match="Use FastGBRegressor"):
        FastGBClassifier(loss="squared_error").fit(*table)
    with pytest.raises(NotFittedError):
        FastGBRegressor().predict_raw(table[0])


def test_grid_search_over_a_pipeline_in_worker_processes(table):
    X, y = table[0], np.where(table[1] > 0.3, "high", "low")
    pipeline = make_pipeline(FunctionTransformer(), FastGBClassifier(n_estimators=20, categorical_features=["shop"]))
    grid = {"fastgbclassifier__learning_rate": [0.001, 0.2]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, -1)
    )
    get_reusable_executor().shutdown()  # later tests fork, and count threads
    assert parallel.best_params_ == {"fastgbclassifier__learning_rate": 0.2}
    assert parallel.best_score_ == serial.best_score_


def test_calibration_mends_a_timid_model(table):
    X, y = table[0], table[1] > 0.3
    calibrated = CalibratedClassifierCV(FastGBClassifier(n_estimators=2), cv=3).fit(X, y)
    assert calibrated.predict_proba(X)[y, 1].mean() > 0.75


def test_groups_are_routed_to_a_rankers_fit_and_score(table):
    X, y, groups = table[0], np.digitize(table[1], [0, 1]), np.arange(300) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = FastGBRanker(n_estimators=10, eval_metric="ndcg").set_fit_request(groups=True)
        scores = cross_val_score(
            ranker.set_score_request(groups=True), X, y, cv=GroupKFold(3), params={"groups": groups}
        )
    assert scores.min() > 0.9
    with pytest.warns(UserWarning, match="one query"):
        ranker.fit(X, y)


def test_importing_fastgb_leaves_the_heavy_libraries_alone():
    code = "import sys, fastgb; assert not {'sklearn', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(fastgb.__file__).parents[1])
    assert all(hasattr(fastgb, name) and name in dir(fastgb) for name in fastgb.__all__)
    assert not hasattr(fastgb, "FastGBClusterer")
