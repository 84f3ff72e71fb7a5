"""Frames as they come, through fit, validation, predict, save and load."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster
from tests.mixed import LEVELS, LIBRARIES, SIZES, assert_travels, copies, labels_for, make_frame, text
from tests.support import POLICIES, assert_same_model, make_weights

(X, y), (new, new_y) = make_frame(800), make_frame(300, 1)


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def fit(table, labels=y, valid=None, **settings):
    return Booster(**{"n_estimators": 10, **LEVELS} | settings).fit(table, labels, eval_set=valid)


@pytest.mark.parametrize("policy", POLICIES)
def test_validation_scores_what_prediction_gives(tmp_path, convert, policy):
    served = new.assign(city=new.city.mask(new.x > 1, "nowhere"), colour=new.colour.mask(new.x < -1, "blue"))
    served = convert(
        served.assign(size=new["size"].astype(object).mask(new.x.abs() < 0.1, "tiny"), extra=1).iloc[:, ::-1]
    )
    settings = {"grow_policy": policy, "n_estimators": 300, "early_stopping_rounds": 3, "learning_rate": 0.4}
    model = fit(convert(X), valid=(served, new_y), **settings)
    assert model.stop_reason_ == "early_stopping"
    assert_allclose(model.history_.loc[model.n_rounds_], np.mean((model.predict(served) - new_y) ** 2))
    assert model.history_.min().item() < 0.6 * new_y.var()
    assert_travels(model, served, tmp_path)


def test_every_library_gives_the_same_model(convert):
    plain = X.astype({"size": object})  # polars drops the order of a pandas category
    model = fit(convert(plain))
    assert_same_model(model, fit(plain), new)
    assert_array_equal(model.predict(convert(new)), model.predict(new))
    assert model.schema_.kind.tolist() == ["number", "category", "category", "category", "datetime", "category"]


def test_polars_enums_and_categoricals():
    table = pl.from_pandas(X.astype({"size": object})).cast({"size": pl.Enum(SIZES), "city": pl.Categorical})
    assert_same_model(fit(table), fit(X), new)
    rising = {"monotone_constraints": {"size": 1}}
    assert_same_model(fit(table, **rising), fit(X, **rising), new)


@pytest.mark.parametrize("n_declared", [40, 255, 300])
def test_an_enum_that_only_lists_its_levels_fits_as_well_as_text(n_declared):
    generator = np.random.default_rng(0)
    names = text(range(n_declared))
    codes = generator.integers(0, min(n_declared - 1, 200), 4000)
    labels = generator.normal(size=n_declared)[codes] + generator.normal(0, 0.5, 4000)
    errors = []
    for dtype in pl.String, pl.Enum(names.tolist()):
        table = pl.DataFrame({"shop": names[codes].tolist()}).cast(dtype)
        model = fit(table[:3000], labels[:3000], n_estimators=30, learning_rate=0.2, max_depth=3)
        errors.append(np.mean((model.predict(table[3000:]) - labels[3000:]) ** 2))
    assert errors[1] < 1.05 * errors[0]


def test_other_dtypes_give_the_same_model():
    plain = X.assign(x=(X.x * 4).round(), flag=(X.x > 0) * 1.0)
    expected = fit(plain)
    for table in (
        plain.convert_dtypes(),
        plain.convert_dtypes(dtype_backend="pyarrow"),
        plain.astype({"x": "int8", "flag": bool, "city": "category", "shop": object}),
        plain.astype({"x": "float16", "when": "datetime64[s]"}),
        plain.assign(x=plain.x.map(Decimal), when=plain.when.dt.date),
    ):
        assert_same_model(fit(table), expected, plain)
        assert_array_equal(expected.predict(table), expected.predict(plain))


def test_null_is_a_level_apart_from_the_text_nan(tmp_path, convert):
    levels = pd.DataFrame({"level": ["nan", None, "None", "", "x", "y"]})
    model = fit(convert(pd.concat([levels] * 99)), np.arange(594) % 6 + 0.5, n_estimators=60, one_hot_max_size=6)
    for each in copies(model, tmp_path):
        assert_allclose(each.predict(convert(levels)), np.arange(6) + 0.5, atol=0.1)


def test_levels_are_matched_by_value(convert):
    model = fit(X.astype({"city": "category"}))
    expected, backwards = model.predict(new), pd.CategoricalDtype(sorted(set(X.city.dropna()), reverse=True))
    assert_array_equal(model.predict(convert(new.astype({"city": backwards}))), expected)
    for row in range(12):
        one = new[row : row + 1].astype({"city": "category", "colour": "category"})
        assert model.predict(convert(one)) == expected[row]


def test_whole_levels_may_be_served_as_floats_or_text(tmp_path, convert):
    codes = pd.DataFrame({"code": np.arange(800) % 20})
    model = fit(convert(codes), np.sin(codes.code), categorical_features=["code"])
    assert len(set(model.predict(codes))) > 5
    for each in copies(model, tmp_path):
        for dtype in (float, str):
            assert_array_equal(each.predict(convert(codes.astype(dtype))), model.predict(codes))


def test_an_array_is_read_as_values_and_never_as_codes():
    table = X[["x", "city"]]
    model = fit(table)
    assert_array_equal(model.predict(table.to_numpy()), model.predict(table))
    with pytest.raises(ValueError, match="'city'"):
        model.predict(np.c_[X.x, X.city.astype("category").cat.codes])


def test_the_same_instant_gives_the_same_answer(tmp_path, convert):
    ticks = pd.to_timedelta(np.arange(200) % 50, unit="s")
    table = pd.DataFrame({"at": pd.Timestamp("2024-03-01", tz="UTC") + ticks, "took": ticks[::-1]})
    served = table.assign(at=table["at"].dt.tz_convert("Asia/Tokyo").dt.as_unit("ms"), took=table.took.dt.as_unit("ns"))
    labels = np.arange(200) % 50 > 23
    for name in table:
        model = fit(convert(table[[name]]), labels, valid=(convert(served), labels), eval_metric="accuracy")
        assert model.history_.iloc[-1, 0] == 1
        for each in copies(model, tmp_path):
            assert_array_equal(each.predict(convert(served)), labels)


def test_numbers_with_a_few_stray_cells_are_refused_unless_listed(convert):
    table = convert(X.assign(x=X.x.round(2).astype(str).mask(np.arange(800) % 200 == 0, "?")))
    for attempt in (lambda: fit(table), lambda: fit(X, valid=(table, y)), lambda: fit(X).predict(table)):
        with pytest.raises(ValueError, match=r"'x'.*'\?'"):
            attempt()
    listed = fit(table, categorical_features=["x"])
    assert listed.schema_.kind[0] == "category"


def test_a_missing_column_is_named(convert):
    with pytest.raises(ValueError, match="'shop'"):
        fit(convert(X), valid=(convert(new.drop(columns="shop")), new_y))


def test_any_names_survive_in_constraints_and_combinations(tmp_path):
    names = ["a b", "a_b", ("é", 1), 0, "[x], y", 2]
    table = X.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
    settings = {"monotone_constraints": {2: -1, "a b": 1}, "interaction_constraints": [["a_b", ("é", 1)]]}
    model = fit(table, categorical_features=[("é", 1)], **settings)
    for each in copies(model, tmp_path):
        assert list(each.feature_names_in_) == names
        assert_same_model(Booster(**each.params_).fit(table, y), model, table)


def test_constant_empty_and_distinct_columns_give_a_constant(tmp_path, convert):
    table = pd.DataFrame({"same": "a", "null": None, "id": text(range(800)), "never": pd.NaT})
    model = fit(convert(table))
    assert_allclose(model.predict(convert(table.assign(null="now text", same="b"))), y.mean())
    assert_travels(model, convert(table), tmp_path)


def test_two_rows_give_a_finite_model(convert):
    assert np.isfinite(Booster().fit(convert(X[:2]), y[:2]).predict(convert(new))).all()


@pytest.mark.parametrize("task", ["poisson", "two classes", "lambdarank"])
def test_junk_in_rows_of_zero_weight_reaches_nothing(convert, task):
    is_junk, rows = np.arange(800) % 3 == 0, labels_for(task, y)
    rows |= {"offset": np.sin(np.arange(800)), "sample_weight": make_weights(800) * ~is_junk}
    rows |= {"time": np.arange(800) // 9} if task == "poisson" else {}
    plain = X.astype({"size": object})
    junk = plain.assign(city=X.city.mask(is_junk, "junk"), colour=X.colour.mask(is_junk, X.city), x=X.x + 99 * is_junk)
    settings = {"loss": "log_loss" if task == "two classes" else task, "subsample": 0.8, "early_stopping_rounds": 5}
    spoilt = {name: np.where(is_junk, np.nan, each) for name, each in rows.items() if name != "sample_weight"}
    model = Booster(n_estimators=8, **settings).fit(convert(junk), **rows | spoilt)
    kept = {name: each[~is_junk] for name, each in rows.items()}
    assert_same_model(model, Booster(n_estimators=8, **settings).fit(plain[~is_junk], **kept), new)


def test_weights_that_sum_to_one_learn_as_weights_of_one():
    model = Booster(n_estimators=10, max_depth=3, **LEVELS).fit(X, y, sample_weight=np.full(800, 1 / 800))
    assert model.evaluate(new, new_y) == pytest.approx(fit(X, max_depth=3).evaluate(new, new_y), rel=0.02)


def test_labels_weights_and_times_from_the_same_frame(tmp_path, convert):
    table = convert(X.assign(label=np.where(y > 0, "yes", "no"), weight=make_weights(800)))
    rows = {"y": table["label"], "sample_weight": table["weight"], "time": table["when"], "groups": table["shop"]}
    model = Booster(n_estimators=30, early_stopping_rounds=5).fit(convert(X), **rows)
    assert np.mean(model.predict(convert(new)) == np.where(new_y > 0, "yes", "no")) > 0.7
    assert_travels(model, convert(new), tmp_path)
