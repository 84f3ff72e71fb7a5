import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster
from fastgb.errors import NotFittedError
from tests.support import POLICIES, leaves_of, make_table, run_python

X, y = make_table(300, 4, missing=0.05)
NAMES = ["a", "b", "c", "d"]


def test_the_worked_example():
    students = pd.DataFrame(
        {"cgpa": [6.82, 6.36, 5.39, 5.50, 6.39, 9.13, 7.17, 7.72], "iq": [118, 125, 99, 106, 148, 148, 147, 72]}
    )
    model = Booster(loss="log_loss", n_estimators=1, max_leaves=3, learning_rate=1, reg_lambda=0)
    model.fit(students, [0, 1, 1, 1, 0, 1, 1, 0])
    assert_allclose(model.predict_raw(students, n_rounds=0), np.log(5 / 3))
    assert sorted(leaves_of(model).value.round(4)) == [-2.6667, 0.1778, 1.6]
    assert model.predict_raw(students)[0].round(4) == -2.1558
    assert model.predict_proba(students)[0, 1].round(4) == 0.1038
    assert model.predict(students)[0] == 0


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "float32", "c": "Float64"}),
    "polars": lambda X: pl.DataFrame(X, NAMES, orient="row"),
    "arrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(form):
    plain = np.floor(X * 100)
    expected = Booster(n_estimators=5).fit(plain, y, eval_set=(plain, y))
    table = FORMS[form](plain)
    model = Booster(n_estimators=5).fit(table, y, eval_set=(table, y))
    assert_array_equal(model.predict(table), expected.predict(plain))
    assert model.history_.equals(expected.history_)


@pytest.mark.parametrize("use", ["fit(sparse, y).predict(X)", "fit(X, y).predict(sparse)"])
def test_a_sparse_matrix_is_read_rightly_or_refused(use):
    """In a process of its own, since reading the wrong memory may end it."""
    run_python(f"""
        import scipy.sparse
        from fastgb import Booster
        from tests.support import make_table

        X, y = make_table(3000, n_values=4)
        sparse, expected = scipy.sparse.csr_array(X), Booster(n_estimators=5).fit(X, y).predict(X)
        try:
            predictions = Booster(n_estimators=5).{use}
        except TypeError as error:
            assert "sparse" in str(error).lower()
        else:
            assert (predictions == expected).all(), f"{{(predictions != expected).sum()}} of 3000 rows differ"
    """)


def test_inputs_are_not_changed():
    table, labels, weights = X.copy(), y.copy(), np.linspace(0.1, 3, len(y))
    Booster(n_estimators=3, early_stopping_rounds=1).fit(table, labels, sample_weight=weights).predict(table)
    for after, before in ((table, X), (labels, y), (weights, np.linspace(0.1, 3, len(y)))):
        assert_array_equal(after, before)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=NAMES)
    shuffled = frame[NAMES[::-1]].assign(extra="text")
    model = Booster(n_estimators=5).fit(frame, y, eval_set=[(frame, y), (shuffled, y)])
    assert model.feature_names_in_.tolist() == NAMES
    assert set(model.trees_to_frame().feature.dropna()) == set(NAMES)
    assert_array_equal(model.predict(shuffled), model.predict(frame))
    assert_array_equal(*model.history_.to_numpy().T)
    with pytest.raises(ValueError, match="'c'"):
        model.predict(frame.drop(columns="c"))


def test_importances_are_shares_of_the_gain():
    model = Booster(n_estimators=10).fit(np.column_stack([np.ones(len(X)), X]), y)
    gains = model.trees_to_frame().groupby("feature").gain.sum()
    assert_allclose(model.feature_importances_, [0, *gains / gains.sum()])
    assert model.feature_importances_.argmax() == 1


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("cell", [1.0, np.nan])
def test_a_table_with_nothing_to_split_gives_the_mean(policy, cell):
    model = Booster(grow_policy=policy, n_estimators=3, colsample=0.5).fit(np.full_like(X, cell), y)
    assert_allclose(model.predict(X), y.mean())
    assert not model.feature_importances_.any()


def test_an_unfitted_model_says_so(tmp_path):
    model = pickle.loads(pickle.dumps(Booster(max_depth=3)))
    for use in (lambda: model.predict(X), lambda: model.save(tmp_path / "m"), model.trees_to_frame):
        with pytest.raises(NotFittedError):
            use()
    assert not hasattr(model, "classes_")


def test_a_refit_forgets_the_earlier_fit():
    model = Booster(n_estimators=3).fit(pd.DataFrame(X, columns=NAMES), y > 2).fit(X[:, :2], y)
    assert_array_equal(model.predict(X[:, :2]), Booster(n_estimators=3).fit(X[:, :2], y).predict(X[:, :2]))
    assert not hasattr(model, "classes_")
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="predict_proba needs"):
        model.predict_proba(X[:, :2])


def spoiled(values, value):
    return np.append([value] * 3, values[3:])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": X[:0], "y": y[:0]}, ValueError, "rows|sample"),
        ({"X": X[:, :0]}, ValueError, "columns|feature"),
        ({"X": X[:, 0]}, ValueError, "2-D|2D|dimension"),
        ({"X": X + 1j}, (TypeError, ValueError), "(?i)complex"),
        ({"X": None}, TypeError, "None"),
        ({"y": None}, ValueError, "y is None"),
        ({"y": y[1:]}, ValueError, "299 values.*300 rows"),
        ({"y": X}, ValueError, r"\by\b"),
        ({"y": spoiled(y, np.nan)}, ValueError, "y is .* 3 row"),
        ({"y": spoiled(y, np.inf)}, ValueError, "y is .* 3 row"),
        *(
            ({"sample_weight": spoiled(np.ones(300), value)}, ValueError, "sample_weight is .* 3 row")
            for value in (np.nan, np.inf, -1)
        ),
        ({"sample_weight": np.zeros(300)}, ValueError, "zero in every row"),
        ({"sample_weight": np.ones(5)}, ValueError, "sample_weight has 5"),
        ({"eval_set": X}, TypeError, "eval_set"),
        ({"eval_set": (X, y, y)}, TypeError, "eval_set"),
        ({"eval_set": (X[:0], y[:0])}, ValueError, "no rows"),
        ({"eval_set": (X[:, :3], y)}, ValueError, "3.*4|4.*3"),
        ({"eval_set": (X, spoiled(y, np.nan))}, ValueError, "3 row"),
        ({"eval_set": (X, ["a"] * 300)}, TypeError, "needs numbers"),
    ],
)
def test_bad_input_names_its_cause(change, error, message):
    with pytest.raises(error, match=message):
        Booster(n_estimators=2).fit(**{"X": X, "y": y} | change)


@pytest.mark.parametrize("table", [X[:, :3], np.hstack([X, X]), X[None], [["a"] * 4]])
def test_a_table_that_does_not_suit_the_model(table):
    with pytest.raises((TypeError, ValueError), match=r"(?i)column|feature|dimension|2-?D"):
        Booster(n_estimators=2).fit(X, y).predict(table)
