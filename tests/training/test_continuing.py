import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from fastgb import Booster, Dataset
from tests.mixed import LEVELS, LIBRARIES, LOSSES, assert_travels, labels_for, make_frame, text
from tests.support import POLICIES, assert_same_model, make_table, make_weights

(X, signal), (new, new_signal) = make_frame(800), make_frame(800, 1)


@pytest.mark.parametrize("policy", POLICIES)
def test_fifty_rounds_and_fifty_more_are_a_hundred(tmp_path, policy):
    settings = {"grow_policy": policy, "subsample": 0.7, "colsample": 0.8, **LEVELS}
    rows = {"y": signal, "eval_set": (new, new_signal)}
    Booster(n_estimators=50, **settings).fit(X, **rows).save(tmp_path / "half")
    model = Booster(n_estimators=50, **settings).fit(X, **rows, init_model=tmp_path / "half")
    assert_same_model(model, Booster(n_estimators=100, **settings).fit(X, **rows), new)
    assert_travels(model, new, tmp_path)


@pytest.mark.parametrize("task", LOSSES)
def test_three_fits_are_one_under_every_loss(task):
    settings = {"subsample": 0.7, "sampling": "gradient", "monotone_constraints": {"x": 1}, **LEVELS}
    offset = None if task == "three classes" else np.sin(np.arange(800))
    rows = labels_for(task, signal) | {"sample_weight": make_weights(800), "time": X.when, "offset": offset}
    model = Booster(n_estimators=3, **LOSSES[task], **settings).fit(X, **rows)
    for _ in range(2):
        model = Booster(n_estimators=3, **settings).fit(X, **rows, init_model=model)
    whole = Booster(n_estimators=9, **LOSSES[task], **settings).fit(X, **rows)
    assert_allclose(model.predict_raw(new), whole.predict_raw(new), atol=1e-6)


@pytest.mark.parametrize("library", LIBRARIES)
def test_new_levels_and_another_column_order(tmp_path, library):
    first = Booster(n_estimators=20, **LEVELS).fit(X, signal)
    trees, later, row = first.trees_to_frame(), new.copy(), np.arange(800)
    later.loc[row % 5 == 0, "city"], later.loc[row % 7 == 0, "colour"] = "a new city", "amber"
    y, table = new_signal + 3 * (row % 5 == 0) - 3 * (row % 7 == 0), LIBRARIES[library](later.iloc[:, ::-1])
    model = Booster(n_estimators=40, **LEVELS).fit(table, y, init_model=first, eval_set=(later, y))
    assert_frame_equal(first.trees_to_frame(), trees)
    assert_frame_equal(model.trees_to_frame()[: len(trees)], trees)
    for each in (X, later):
        assert_array_equal(model.predict_raw(each, n_rounds=20), first.predict_raw(each))
    error = np.mean((model.predict(table) - y) ** 2)
    assert error < 0.3
    assert_allclose(model.history_.loc[60], error)
    assert list(model.feature_names_in_) == list(X)
    assert_travels(model, later, tmp_path)


def test_a_listed_column_stays_categorical():
    codes = np.arange(600) % 12
    first = Booster(n_estimators=5, categorical_features=["code"]).fit({"code": codes * 2}, np.sin(codes))
    model = Booster(n_estimators=40).fit({"code": codes + 0.0}, np.cos(codes), init_model=first)
    assert list(model.schema_.levels[0]) == sorted({*codes, *codes * 2})
    assert_array_equal(model.predict_raw({"code": range(30)}, n_rounds=5), first.predict({"code": range(30)}))


def test_a_listed_column_with_stray_cells_need_not_be_listed_again():
    table = {"code": np.where(np.arange(800) % 200, (np.arange(800) % 90).astype(str), "?")}
    first = Booster(n_estimators=1, categorical_features=["code"]).fit(table, signal)
    assert Booster(n_estimators=1).fit(table, signal, init_model=first).n_rounds_ == 2


def test_positions_mean_the_columns_of_the_table_that_is_given():
    table = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["a", "b"])
    y = table.a - table.b
    first = Booster(n_estimators=1, max_depth=1).fit(table, y)
    by_name, by_position = (
        Booster(n_estimators=9, monotone_constraints=signs).fit(table[["b", "a"]], y, init_model=first)
        for signs in ({"b": -1, "a": 1}, [-1, 1])
    )
    assert_same_model(by_name, by_position, table)


@pytest.mark.parametrize("change", [{"random_state": 1}, {"early_stopping_rounds": 50}])
def test_going_on_with_the_same_rows_does_not_trust_their_own_labels(change):
    generator = np.random.default_rng(0)
    codes = generator.integers(0, 1500, 12_000)
    table, y = pd.DataFrame({"id": text(codes)}), generator.normal(size=1500)[codes] + generator.normal(size=12_000)
    settings = {"n_estimators": 40, "max_depth": 3, **LEVELS}
    first = Booster(**settings).fit(table[:4000], y[:4000])
    second = Booster(**settings | change).fit(table[:4000], y[:4000], init_model=first)
    before, after = (model.evaluate(table[4000:], y[4000:])["squared_error"] for model in (first, second))
    assert after < 1.02 * before


def test_early_stopping_counts_the_earlier_rounds():
    first = Booster(n_estimators=5, **LEVELS).fit(X, signal)
    model = Booster(n_estimators=500, early_stopping_rounds=3, learning_rate=0.5, **LEVELS)
    scores = model.fit(X, signal, init_model=first, eval_set=(new, new_signal)).history_.iloc[:, 0]
    assert scores.loc[:5].isna().all()
    assert model.n_rounds_ == scores.idxmin() == len(scores) - 3 > 5


def test_a_class_may_be_absent_from_the_later_rows():
    y = labels_for("three classes", signal)["y"]
    first = Booster(loss="log_loss", n_estimators=2).fit(X, y)
    model = Booster(n_estimators=5, class_weight="balanced").fit(Dataset(X[y > 0], y[y > 0]), init_model=first)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(X)[:, 0].mean() < first.predict_proba(X)[:, 0].mean()


@pytest.mark.parametrize(
    ("settings", "change", "error", "message"),
    [
        ({"loss": "poisson"}, {}, ValueError, "init_model.*link logit"),
        ({}, {"y": np.arange(800) % 3}, ValueError, r"\[2\].*init_model"),
        ({}, {"offset": signal}, ValueError, "offset"),
        ({}, {"X": X.drop(columns="shop")}, ValueError, "'shop'"),
        ({}, {"init_model": Booster()}, ValueError, "not fitted"),
        ({}, {"init_model": 3}, TypeError, "init_model"),
    ],
)
def test_what_cannot_be_continued(settings, change, error, message):
    rows = {"X": X, **labels_for("two classes", signal)}
    first = Booster(n_estimators=1).fit(**rows)
    with pytest.raises(error, match=message):
        Booster(n_estimators=1, **settings).fit(**rows | {"init_model": first} | change)


def test_pairs_given_by_position_follow_their_columns_into_the_earlier_order():
    X, y = make_table(400, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    earlier, turned = Booster(n_estimators=1).fit(frame, y), frame[["c", "a", "b"]]

    def continued(first, second):
        pairs = [("product", first, second)]
        model = Booster(n_estimators=5, pair_features=pairs, n_models=2, variants=[{"pair_features": pairs}])
        return model.fit(turned, y + 9 * X[:, 0] * X[:, 1], init_model=earlier).predict(frame)

    assert_array_equal(continued(1, 2), continued("a", "b"))


def make_noisy(seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.random((700, 3)), columns=list("abc"))
    table["grade"] = pd.Categorical.from_codes(generator.integers(5, size=700), list("VWXYZ"), ordered=True)
    return table, table.a * table.b - table.grade.cat.codes / 5 + generator.normal(size=700)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("later", [{"n_estimators": 20}, {"monotone_constraints": {"grade": -1}}], ids=str)
def test_constraints_hold_without_being_repeated(tmp_path, policy, later):
    constraints = {"monotone_constraints": [1, 0, 0, -1], "interaction_constraints": [[0, 3], [1]]}
    Booster(n_estimators=10, grow_policy=policy, **constraints).fit(*make_noisy(0)).save(tmp_path / "first")
    table, y = make_noisy(1)
    model = Booster(**later).fit(table.iloc[:, ::-1], y, init_model=tmp_path / "first")
    model = Booster(n_estimators=10).fit(table, y, init_model=model)
    rise = model.predict(table.assign(a=table.a + 0.1)) - model.predict(table)
    assert rise.min() >= 0
    assert (model.predict(table.assign(grade="V")) >= model.predict(table)).all()
    moved = table.assign(b=1 - table.b)
    assert_allclose(model.predict(moved.assign(a=table.a + 0.1)) - model.predict(moved), rise, atol=1e-12)


def test_a_constraint_is_released_only_when_asked():
    first = Booster(n_estimators=5, monotone_constraints={"a": 1, "b": 1}, interaction_constraints=[["a"]])
    first.fit(*make_noisy(0))
    model = Booster(n_estimators=20, monotone_constraints={"a": 0}, interaction_constraints=[])
    table, y = make_noisy(1)
    model.fit(table, y, init_model=first)
    assert model.params_["monotone_constraints"] == {"a": 0, "b": 1}
    assert (model.predict(table.assign(a=table.a + 0.1)) < model.predict(table)).any()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"monotone_constraints": {"a": 1}}),
        ({}, {"monotone_constraints": {"grade": -1}}),
        ({"monotone_constraints": {"a": 1}}, {"monotone_constraints": {"a": -1}}),
        ({}, {"interaction_constraints": [["a"]]}),
        ({"interaction_constraints": [["a", "b"]]}, {"interaction_constraints": [["a", "c"]]}),
    ],
    ids=str,
)
def test_a_constraint_that_the_earlier_trees_break_is_refused(before, after):
    first = Booster(n_estimators=10, **before).fit(*make_noisy(0))
    with pytest.raises(ValueError, match=f"trees of init_model.*{next(iter(after))}"):
        Booster(n_estimators=1, **after).fit(*make_noisy(1), init_model=first)


def test_class_weights_hold_without_being_repeated():
    table, y = make_noisy(0)
    settings = {"class_weight": {True: 9}}
    first = Booster(n_estimators=5, **settings).fit(table, y > 1)
    model = Booster(n_estimators=5).fit(table, y > 1, init_model=first)
    assert_same_model(model, Booster(n_estimators=10, **settings).fit(table, y > 1), table)


@pytest.mark.parametrize(("rows", "is_shared"), [((0, 3200), True), ((400, 3000), True), ((3000, 6000), False)])
def test_the_earlier_statistics_stand_aside_only_for_rows_whose_labels_they_hold(internals, rows, is_shared):
    generator = np.random.default_rng(0)
    codes = generator.integers(0, 1000, 6000)
    table, y = pd.DataFrame({"id": text(codes)}), generator.normal(size=1000)[codes] + generator.normal(size=6000)
    first = Booster(n_estimators=40, max_depth=3).fit(table[:3000], y[:3000])
    rows = slice(*rows)
    Booster(n_estimators=1).fit(table[rows], y[rows], init_model=first)
    residuals, predicted = internals.trees[-1].derivatives[:, 1], first.predict(table[rows]) - y[rows]
    if is_shared:
        assert np.mean(residuals**2) > 1.3 > 1 > np.mean(predicted**2)  # the noise alone is 1
    else:
        assert_allclose(residuals, predicted, atol=1e-5)


def test_an_ordered_column_may_gain_levels_within_its_order():
    def table(levels):
        return pd.DataFrame({"size": pd.Categorical(levels * 100, levels, ordered=True)})

    old, wider = table(["S", "M", "XL"]), table(["XS", "S", "M", "L", "XL"])
    amounts, settings = {"XS": 0.5, "S": 1, "M": 2, "L": 3, "XL": 4}, {"n_estimators": 30, "learning_rate": 0.5}
    y_old, y_wider = (each["size"].astype(str).map(amounts) for each in (old, wider))
    first = Booster(loss="squared_error", **settings, one_hot_max_size=2).fit(old, y_old)
    model = Booster(**settings).fit(wider, y_wider, init_model=first)
    assert_array_equal(model.predict_raw(wider, n_rounds=30), first.predict_raw(wider))
    assert_allclose(model.predict(wider), y_wider, atol=0.05)
    with pytest.raises(ValueError, match="no place in its order"):
        Booster(**settings).fit(table(["M", "S", "L", "XL"]), y_wider[:400], init_model=first)
    rising = Booster(loss="squared_error", **settings, monotone_constraints={"size": 1}).fit(old, y_old)
    with pytest.raises(ValueError, match="'size' has new levels"):
        Booster(**settings).fit(wider, y_wider, init_model=rising)
