import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from fastgb import Booster
from tests.reference import prediction
from tests.support import POLICIES, assert_same_model, audit, leaves_of

SETTINGS = st.fixed_dictionaries(
    {
        "grow_policy": st.sampled_from(POLICIES),
        "n_estimators": st.integers(1, 3),
        "max_depth": st.integers(1, 10),
        "min_samples_leaf": st.sampled_from([1, 2, 5]),
        "reg_alpha": st.sampled_from([0, 0.3]),
        "reg_lambda": st.sampled_from([0, 0.5]),
    }
)
SAMPLING = st.sampled_from(
    [
        {},
        {"subsample": 0.01},
        {"subsample": 0.5, "sampling": "gradient"},
        {"colsample": 0.3, "early_stopping_rounds": 1},
    ]
)


@st.composite
def jobs(draw, cells):
    n_rows, loss = draw(st.integers(1, 40)), draw(st.sampled_from(["squared_error", "log_loss"]))
    X = draw(arrays(np.float64, (n_rows, draw(st.integers(1, 10))), elements=cells, fill=st.nothing()))
    generator = np.random.default_rng(draw(st.integers(0, 1000)))
    y = np.unique(generator.integers(draw(st.integers(1, 4)), size=n_rows), return_inverse=True)[1]
    weights = generator.uniform(0.1, 3, n_rows) if draw(st.booleans()) else None
    return X, y, weights, draw(SETTINGS) | {"loss": loss if y.any() else "squared_error"}


@settings(max_examples=80)
@given(jobs(st.sampled_from([0, 1, 2, 3, 4, np.nan])))
def test_every_node_agrees_with_the_twin(job):
    X, y, weights, params = job
    model = Booster(**params).fit(X, y, sample_weight=weights)
    audit(model, X, y, weights, is_greedy=params["grow_policy"] != "symmetric")


@settings(max_examples=80)
@given(jobs(st.floats()), SAMPLING)
@pytest.mark.filterwarnings("ignore:early_stopping_rounds has no effect")  # one row cannot be held out
def test_any_small_table_gives_a_sound_model(tmp_path_factory, job, sampling):
    X, y, weights, params = job
    model = Booster(**params, **sampling).fit(X, y, sample_weight=weights)
    assert np.isfinite(model.predict_raw(X)).all()
    assert_array_equal(model.predict_raw(X), prediction.predict_raw(model, X))
    leaves = leaves_of(model)
    assert (leaves.depth <= params["max_depth"]).all()
    assert (leaves["count"][leaves.depth > 0] >= params["min_samples_leaf"]).all()
    path = tmp_path_factory.getbasetemp() / "small model"
    model.save(path)
    assert_same_model(Booster.load(path), model, X)


@settings(max_examples=40)
@given(jobs(st.integers(-20, 20)))
def test_only_the_order_of_a_columns_values_matters(job):
    X, y, weights, params = job
    plain, stretched = (Booster(**params).fit(Z, y, sample_weight=weights).predict_raw(Z) for Z in (X, np.exp(X)))
    assert_array_equal(plain, stretched)
