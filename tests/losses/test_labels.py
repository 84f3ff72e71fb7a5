import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster
from tests.support import POLICIES, leaves_of, make_table


@pytest.mark.parametrize(
    "classes",
    [
        [False, True],
        [-1, 1],
        [0.5, 2.5],
        ["no", "yes"],
        [1, 2, 3, 6],
        [1.0, 2.0, 5.0, 7.0],
        ["a", "b", "nan", "é"],
        [2**62, 2**62 + 1, 2**62 + 2, 2**62 + 3],
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.Categorical])
def test_any_labels_come_back_as_given(tmp_path, classes, form):
    X, numbers = make_table(300, task="two classes" if len(classes) == 2 else "four classes")
    y = form([classes[number] for number in numbers])
    expected = Booster(loss="log_loss", n_estimators=3).fit(X, numbers, eval_set=(X, numbers))
    model = Booster(loss="log_loss", n_estimators=3).fit(X, y, eval_set=(X, y))
    model.save(tmp_path / "model")
    for each in (model, Booster.load(tmp_path / "model")):
        assert repr(each.classes_.tolist()) == repr(classes)
        assert each.predict(X).tolist() == [classes[number] for number in expected.predict(X)]
        assert each.history_.equals(expected.history_)


@pytest.mark.parametrize(
    ("labels", "loss"),
    [
        (["a", "b", "c"], "log_loss"),
        ([True, False, True], "log_loss"),
        ([3, 7, 3], "log_loss"),
        (pd.Categorical([1, 2, 3]), "log_loss"),
        ([0.5, 1, 2], "squared_error"),
    ],
)
def test_the_labels_decide_an_unset_loss(labels, loss):
    assert Booster(n_estimators=1).fit(np.eye(3), labels).params_["loss"] == loss


@pytest.mark.parametrize(
    ("loss", "labels", "error", "message"),
    [
        (None, [1, 2, 3], ValueError, "log_loss.*squared_error"),
        ("log_loss", [0.1, 0.2, 0.3], ValueError, "continuous"),
        ("squared_error", ["a", "b", "c"], TypeError, "needs numbers"),
        ("squared_error", [0, 1, 1e200], ValueError, "Rescale"),
    ],
)
def test_labels_that_do_not_suit_the_loss(loss, labels, error, message):
    with pytest.raises(error, match=message):
        Booster(loss=loss).fit(np.eye(3), labels)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.uint64, np.float16, np.float32, ">f8"])
def test_amounts_of_any_dtype(dtype):
    X, y = make_table(300)
    y = np.clip(np.round(y * 50 - 100), -127 * (np.dtype(dtype).kind in "if"), 127).astype(dtype)
    model = Booster(loss="squared_error", n_estimators=3)
    assert_array_equal(model.fit(X, y).predict(X), model.fit(X, y.astype(float)).predict(X))


@pytest.mark.parametrize("label", [2.5, 0.0, "only"])
def test_a_constant_label(label):
    X, _ = make_table(50)
    assert Booster().fit(X, [label] * 50).predict(X).tolist() == [label] * 50


def test_a_class_may_be_absent_from_validation():
    X, y = make_table(300, task="four classes")
    model = Booster(loss="log_loss", n_estimators=3).fit(X, y, eval_set=(X[y > 1], y[y > 1]))
    expected = -np.log(model.predict_proba(X)[np.arange(len(y)), y])[y > 1].mean()
    assert_allclose(model.history_.iloc[-1, 0], expected)


@pytest.mark.parametrize(("classes", "new"), [([0, 1], 7), ([0, 2, 4], 3), ([0, 2, 4], 9), (["a", "b"], "zebra")])
def test_a_class_seen_only_in_validation_is_named_before_training(internals, classes, new):
    X, _ = make_table(60)
    with pytest.raises(ValueError, match=rf"\['?{new}'?\]"):
        Booster(loss="log_loss").fit(X, np.resize(classes, 60), eval_set=(X[:2], [classes[0], new]))
    assert not internals.trees


def test_a_hundred_small_classes_without_l2_stay_finite():
    X, _ = make_table(1600)
    params = {"n_estimators": 6, "max_depth": 3, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}
    model = Booster(loss="log_loss", **params).fit(X, np.arange(1600) % 100)
    assert leaves_of(model).value.abs().max() == 3
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("policy", POLICIES)
def test_separable_data_stays_finite_for_2000_rounds(policy, n_classes):
    X, _ = make_table(60, 2)
    y = (X[:, 0] * n_classes).astype(int)
    params = {"grow_policy": policy, "n_estimators": 2000, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}
    model = Booster(loss="log_loss", **params).fit(X, y)
    assert np.isfinite(model.predict_raw(X)).all()
    assert_allclose(model.predict_proba(X), np.eye(n_classes)[y], atol=1e-9)
