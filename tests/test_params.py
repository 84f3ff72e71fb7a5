import copy
import inspect
import pickle

import numpy as np
import pytest

from fastgb import Booster
from fastgb.errors import NoEffectWarning
from fastgb.inference.predictor import Predictor
from tests.support import TASKS, assert_same_model, make_table, make_weights

OUT_OF_RANGE = {
    "loss": ["mse"],
    "grow_policy": ["lossguide"],
    "n_estimators": [0, -1],
    "early_stopping_rounds": [0],
    "validation_fraction": [0, 1],
    "learning_rate": [0, -0.1, np.nan, np.inf],
    "max_depth": [0, -1, 10**6],
    "max_leaves": [1, 10**9],
    "max_bins": [1, 256],
    "min_samples_leaf": [0, 2**40],
    "min_child_weight": [-1, np.nan],
    "min_split_gain": [-1],
    "reg_alpha": [-1, np.inf],
    "reg_lambda": [-1, np.nan],
    "subsample": [0, 1.1],
    "sampling": ["goss"],
    "colsample": [0, 2],
    "n_jobs": [0, 10**6],
    "random_state": [-1, 2**64],
    "verbose": [-1],
}


@pytest.mark.parametrize(("name", "value"), [(name, v) for name, values in OUT_OF_RANGE.items() for v in values])
def test_a_value_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* but is {value!r}"):
        Booster(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("n_estimators", 10.5), ("max_depth", True), ("learning_rate", "0.1"), ("grow_policy", 1)]
)
def test_a_value_of_the_wrong_type_is_named(name, value):
    with pytest.raises(TypeError, match=name):
        Booster(**{name: value})


def test_symmetric_trees_have_a_lower_depth_limit():
    with pytest.raises(ValueError, match="at most 16"):
        Booster(grow_policy="symmetric", max_depth=17)


@pytest.mark.parametrize(
    ("given", "meant"),
    [("num_leaves", "max_leaves"), ("eta", "learning_rate"), ("l2_leaf_reg", "reg_lambda"), ("max_dept", "max_depth")],
)
def test_an_unknown_name_suggests_the_right_one(given, meant):
    with pytest.raises(TypeError, match=f"'{given}'.*'{meant}'"):
        Booster(**{given: 3})


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("max_leaves", {"grow_policy": "symmetric", "max_leaves": 8}),
        ("sampling", {"sampling": "gradient"}),
        ("validation_fraction", {"validation_fraction": 0.2}),
    ],
)
def test_a_setting_without_effect_warns_at_the_users_line(name, params):
    with pytest.warns(NoEffectWarning, match=name) as caught:
        Booster(n_estimators=1, **params).fit(*make_table(50))
    assert caught[0].filename == __file__


def test_the_signature_and_repr_show_the_parameters():
    assert OUT_OF_RANGE.keys() <= inspect.signature(Booster).parameters.keys()
    assert repr(Booster(max_depth=np.int64(3), subsample=np.float32(0.5))) == "Booster(max_depth=3, subsample=0.5)"


def test_set_params_changes_the_next_fit_and_not_the_fitted_model():
    X, y = make_table(50)
    model = Booster(n_estimators=5, max_depth=2, subsample=0.5).fit(X, y)
    before = copy.copy(model)
    assert model.set_params(n_estimators=3, subsample=None) is model
    assert_same_model(model, before, X)
    assert model.params_ == before.params_
    assert before.get_params()["n_estimators"] == 5
    assert_same_model(model.fit(X, y), Booster(n_estimators=3, max_depth=2).fit(X, y), X)


def test_set_params_gives_a_fitted_model_its_threads(monkeypatch):
    X, y = make_table(50)
    model = Booster(n_estimators=1, n_jobs=1).fit(X, y).set_params(n_jobs=3)
    monkeypatch.setattr(Predictor, "predict", lambda self, table, n_jobs, **_: np.array([[n_jobs]]))
    assert model.predict(X) == 3


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        ({"subsample": 2}, ValueError, "subsample must be"),
        ({"max_depth": 17}, ValueError, "at most 16"),
        ({"alpha": 0.9}, TypeError, "Did you mean 'quantiles'"),
    ],
)
def test_set_params_changes_nothing_on_an_error(wrong, error, message):
    model = Booster(loss="quantile", grow_policy="symmetric")
    before = model.get_params()
    with pytest.raises(error, match=message):
        model.set_params(n_estimators=3, **wrong)
    assert model.get_params() == before


@pytest.mark.parametrize("name", ["n_estimators", "loss", "num_leaves", "alpha", "silent", "n_estimator"])
def test_assigning_to_a_parameter_is_refused(name):
    with pytest.raises(AttributeError, match=f"{name} .*set_params"):
        setattr(Booster(), name, 3)


class Seeded(Booster):
    verbose = False

    def __init__(self, seed):
        self.seed = seed
        super().__init__(random_state=seed)


def test_other_attributes_may_be_set_and_survive_copies():
    for model in Booster(random_state=4), Seeded(4):
        model.owner = "pricing"
        for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
            assert (twin.owner, twin.get_params()["random_state"]) == ("pricing", 4)


def test_a_subclass_may_set_only_the_parameter_names_that_it_declares():
    model = Seeded(4)
    model.verbose = True
    with pytest.raises(AttributeError, match="set_params"):
        model.n_estimators = 3


def test_max_leaves_alone_means_leafwise_without_a_depth_limit():
    params = Booster(n_estimators=1, max_leaves=9).fit(*make_table(50)).params_
    assert (params["grow_policy"], params["max_depth"]) == ("leafwise", None)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"n_estimators": 5, "max_leaves": 9, "max_bins": 20},
        {"n_estimators": 5, "grow_policy": "symmetric", "subsample": 0.5, "random_state": 3},
        {"n_estimators": 50, "early_stopping_rounds": 2, "learning_rate": 0.6, "colsample": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("has_eval_set", [False, True])
def test_the_chosen_params_give_the_same_model(given, task, has_eval_set):
    X, y = make_table(300, task=task)
    inputs = {
        "sample_weight": make_weights(300) / 300,
        "eval_set": make_table(99, task=task, seed=1) if has_eval_set else None,
    }
    model = Booster(loss=TASKS[task], **given).fit(X, y, **inputs)
    assert given.items() <= model.params_.items()
    assert_same_model(Booster(**model.params_).fit(X, y, **inputs), model, X, with_history=False)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "extreme",
    [
        *({name: 1e308} for name in ("reg_alpha", "reg_lambda", "min_child_weight", "min_split_gain")),
        *({name: 1e-300} for name in ("reg_alpha", "reg_lambda", "learning_rate", "subsample", "colsample")),
        {"subsample": 1e-300, "sampling": "gradient"},
        {"min_samples_leaf": 2**30},
        {"max_depth": 1000},
        {"max_leaves": 131_072},
        {"n_jobs": 1024},
    ],
    ids=str,
)
def test_extreme_settings_give_finite_models(extreme, task):
    X, y = make_table(200, task=task)
    assert np.isfinite(Booster(loss=TASKS[task], n_estimators=3, **extreme).fit(X, y).predict_raw(X)).all()


@pytest.mark.parametrize(("learning_rate", "n_rounds"), [(10, 500), (1e308, 1)])
def test_a_fit_that_diverges_says_so(learning_rate, n_rounds):
    X, y = make_table(200)
    with pytest.raises(ValueError, match="learning_rate"):
        Booster(n_estimators=n_rounds, learning_rate=learning_rate).fit(X, y * 100)
