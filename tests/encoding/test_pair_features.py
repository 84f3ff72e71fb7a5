from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fastgb import Booster, Dataset
from fastgb.model.derived import Derived, Feature
from fastgb.tables import Columns, Schema

NAN, INF = np.nan, np.inf
GENERATOR = np.random.default_rng(0)
FRAME = pd.DataFrame(GENERATOR.uniform(1, 2, (1200, 4)) * [1, 100, 1, 1], columns=list("abcd"))
FRAME["level"] = GENERATOR.choice([f"v{number}" for number in range(20)], len(FRAME))
Y = 2 * (FRAME.a > 0.01 * FRAME.b) + FRAME.level.str.len() + 0.05 * GENERATOR.normal(size=len(FRAME))


@pytest.mark.parametrize(
    ("kind", "factor", "expected"),
    [
        ("sum", -2.0, [2, 1, 1, NAN, NAN, -INF]),
        ("product", 1.0, [12, 0, 0, NAN, INF, INF]),
        ("ratio", 1.0, [3, NAN, NAN, NAN, NAN, 0]),
    ],
)
def test_a_pair_is_missing_where_it_is_undefined(kind, factor, expected):
    table = Columns([np.array([6, 1, 1, NAN, INF, 1], np.float32), np.array([2, 0, -0.0, 1, INF, INF], np.float32)])
    values = Feature(kind, 0, 1, np.array([factor])).column(table, {})
    assert values.dtype == np.float64
    np.testing.assert_array_equal(values, expected)


def test_a_pair_names_two_numeric_columns_and_a_factor():
    schema, table = Schema.infer(pd.DataFrame({"a": [1.0, 2], "text": ["x", "y"], "b": [3.0, 4]}), None, None)
    pair = Feature("ratio", 2, 0, np.ones(1))
    derived = Derived(3, (), (pair,))
    derived.check(schema)
    assert derived.followed_by(derived).keep([1]).columns_behind(3) == (2, 0)
    assert derived.levels(table) == {}
    for fault in ({"detail": 1}, {"detail": 2}, {"source": 3}, {"source": -1}, {"values": np.array([NAN])}):
        with pytest.raises(ValueError, match="a pair"):
            Derived(3, (), (replace(pair, **fault),)).check(schema)


def test_a_pair_trains_validates_and_predicts_as_a_column_of_its_values():
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.c < 1.1), b=FRAME.b.mask(FRAME.d < 1.1, 0))
    settings = {"n_estimators": 10, "early_stopping_rounds": 10, "max_depth": 2}
    paired, plain = Booster(**settings, pair_features=[("ratio", "a", "b")]), Booster(**settings)
    widened = frame.assign(ratio=frame.a / frame.b.replace(0, NAN))
    for rows in (None, slice(200)):
        for model, table in ((paired, frame), (plain, widened)):
            model.fit(table, Y, eval_set=rows and (table[rows], Y[rows]))
        np.testing.assert_allclose(paired.history_, plain.history_)
        np.testing.assert_allclose(paired.predict(frame), plain.predict(widened))
    assert "ratio" in set(paired.trees_to_frame()["kind"])


def test_a_default_fit_finds_a_slanted_boundary():
    train = Dataset(FRAME[:800], Y[:800])
    found, without = (Booster(learning_rate=0.3, pair_features=pairs).fit(train) for pairs in (None, []))
    assert set(found.params_["pair_features"][0][1:3]) == {"a", "b"}
    losses = [each.evaluate(FRAME[800:], Y[800:])["squared_error"] for each in (found, without)]
    assert losses[0] < 0.8 * losses[1]


@pytest.mark.parametrize("rule", [{"monotone_constraints": {"b": -1}}, {"interaction_constraints": [["a", "c"]]}])
def test_no_pair_breaks_a_constraint(rule):
    nodes = Booster(learning_rate=0.3, **rule).fit(FRAME, Y).trees_to_frame()
    assert not {("a", "b"), ("b", "a")} & set(nodes["feature"])
    with pytest.raises(ValueError, match="would break a constraint"):
        Booster(n_estimators=1, pair_features=[("sum", "a", "b")], **rule).fit(FRAME, Y)


@pytest.mark.parametrize(
    "pair", [("sum", "a", "level"), ("sum", "a", "z"), ("sum", "a"), ("power", "a", "b"), ("sum", "a", "b", INF), "ab"]
)
def test_a_bad_pair_is_refused(pair):
    with pytest.raises((TypeError, ValueError), match="pair_features"):
        Booster(n_estimators=1, pair_features=[pair]).fit(FRAME, Y)


def test_a_model_with_pairs_and_statistics_can_be_continued():
    settings = {"pair_features": [("sum", "a", "b", -0.01)], "max_depth": 3}
    first = Booster(n_estimators=5, **settings).fit(FRAME, Y)
    both = Booster(n_estimators=5, **settings).fit(FRAME, Y, init_model=first)
    np.testing.assert_array_equal(
        both.predict(FRAME), Booster(n_estimators=10, **settings).fit(FRAME, Y).predict(FRAME)
    )


def test_a_default_fit_divides_by_no_rounded_zero():
    generator = np.random.default_rng(0)
    hour = generator.integers(0, 24, 3000)
    X = np.c_[np.sin(2 * np.pi * hour / 24), np.cos(2 * np.pi * hour / 24)]
    model = Booster(learning_rate=0.3).fit(X, np.tanh(np.tan(np.pi * hour / 12)) + generator.normal(0, 0.1, 3000))
    assert "ratio" not in set(model.trees_to_frame()["kind"])
    np.testing.assert_array_equal(model.predict(X.round(12)), model.predict(X))
