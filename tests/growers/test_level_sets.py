"""Splits on sets of levels: their choice, and all that a model does with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Metric
from fastgb.booster import fit_of
from fastgb.inference.packing import MASK, MASK_THEN_WALK, TABLE
from fastgb.inference.predictor import Predictor
from tests.mixed import assert_travels, make_level_table, splits_of, text
from tests.reference import level_sets
from tests.reference.prediction import predict_raw
from tests.reference.shap import by_enumeration
from tests.support import LENGTHS, POLICIES

SIZES = 3, 6, 14, 15, 40  # with null and unseen ones, 14 levels are the most that one shuffle looks up
X, Y = make_level_table(9000, SIZES)
NEW = make_level_table(300, [size + 2 for size in SIZES], seed=1)[0]
SETTINGS = {"n_estimators": 4, "one_hot_max_size": 254, "max_combination_size": 1, "categorical_features": range(5)}
SHAPES = {
    "table": ({"grow_policy": "symmetric", "max_depth": 5}, TABLE),
    "deep table": ({"grow_policy": "symmetric", "max_depth": 10}, TABLE),
    "masks": ({"grow_policy": "depthwise", "max_depth": 5}, MASK),
    "walk": ({"grow_policy": "leafwise", "max_leaves": 400, "max_depth": 14}, MASK_THEN_WALK),
}
OUTPUTS = {
    "one": {},
    "separate": {"loss": "quantile", "quantiles": [0.3, 0.7], "multi_output": "separate"},
    "shared": {"loss": "quantile", "quantiles": [0.3, 0.7], "multi_output": "shared", "calibrate": False},
}


def fitted(table=X, y=Y, **settings):
    model = Booster(**SETTINGS | settings).fit(table, y)
    assert "set" in set(splits_of(model).kind)
    return model


def as_text(table):
    frame = pd.DataFrame(table).add_prefix("c")
    for name in frame.columns[:-1]:
        frame[name] = np.where(frame[name].isna(), None, text(frame[name].fillna(0).astype(int)))
    return frame


@pytest.mark.parametrize("policy", POLICIES)
def test_a_tree_has_the_sets_of_the_twin(policy):
    table, y = make_level_table(9000, SIZES, missing=0)
    codes = table[:, :-1].astype(int)
    leaves = {"max_leaves": 20} if policy == "leafwise" else {}
    model = fitted(codes, y, n_estimators=1, grow_policy=policy, max_depth=5, split_search="exact", **leaves)
    assert_allclose(model.predict(codes), level_sets.scores(codes, y, model.params_), atol=1e-6)


@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_follows_the_levels_in_the_frame(shape, outputs):
    settings, method = SHAPES[shape]
    model = fitted(**settings, **OUTPUTS[outputs])
    assert method in Predictor(fit_of(model).model).packed.trees["method"]
    expected = predict_raw(model, NEW)
    for n_rows in (n for n in (1, *LENGTHS, 31, 33, 129) if n <= len(NEW)):
        assert_array_equal(model.predict_raw(NEW[:n_rows]), expected[:n_rows])
    assert_array_equal([model.predict_one(row) for row in NEW], model.predict(NEW))
    assert_array_equal(model.predict_raw(np.tile(NEW, (40, 1)))[-len(NEW) :], expected)


@pytest.mark.parametrize("outputs", ["one", "shared"])
@pytest.mark.parametrize("policy", POLICIES)
def test_predictions_have_the_bits_of_the_scores_in_training(policy, outputs):
    seen = []

    def keep(labels, predictions, weights=None):
        seen.append(predictions.copy())
        return 0.0

    table = np.vstack([X, NEW])  # with levels that training lacks
    model = Booster(
        **SETTINGS,
        **OUTPUTS[outputs],
        grow_policy=policy,
        eval_metric=Metric(keep, higher_is_better=False),
    )
    model.fit(X, Y, eval_set=(table, np.resize(Y, len(table))))
    assert "set" in set(splits_of(model).kind)
    assert_array_equal(model.predict(table), seen[-1])


def test_a_set_lists_only_levels_that_its_node_had():
    model = fitted(*make_level_table(9000, SIZES, missing=0), max_depth=3)
    sets = splits_of(model).query("kind == 'set'")
    assert all(set(node.level) < set(range(SIZES[node.feature])) for node in sets.itertuples())
    assert sets.threshold.isna().all()
    assert any(None in levels for levels in splits_of(fitted()).query("kind == 'set'").level)


@pytest.mark.parametrize("outputs", ["one", "shared"])
@pytest.mark.parametrize("shape", ["table", "masks"])
def test_shap_values_are_those_of_the_definition(shape, outputs):
    model = fitted(**SHAPES[shape][0], **OUTPUTS[outputs])
    assert_allclose(model.shap_values(NEW), by_enumeration(model, NEW), atol=1e-12)


def test_an_average_is_that_of_its_models_and_travels(tmp_path):
    symmetric = fitted(subsample=1, colsample=1, grow_policy="symmetric", split_search="exact")
    variant = {"grow_policy": "symmetric"}
    first = fitted(subsample=1, colsample=1, grow_policy="depthwise", split_search="exact")
    both = fitted(**first.get_params() | {"n_models": 2, "variants": [variant]})
    for n_rounds in 2, 4:
        mean = (first.predict_raw(NEW, n_rounds=n_rounds) + symmetric.predict_raw(NEW, n_rounds=n_rounds)) / 2
        assert_allclose(both.predict_raw(NEW, n_rounds=n_rounds), mean, atol=1e-6)
    assert_travels(both, NEW, tmp_path)


@pytest.mark.parametrize("most_levels", [254, 16], ids=["sets", "sets and statistics"])
def test_a_model_goes_on_with_new_levels_among_the_old(most_levels, tmp_path):
    frame = as_text(X)
    settings = SETTINGS | {"categorical_features": None, "one_hot_max_size": most_levels}
    first = fitted(frame, **settings)
    later = frame.copy()
    later.loc[::50, "c1"] = "a first level"
    model = Booster(**settings).fit(later, Y, init_model=first)
    assert_array_equal(model.predict_raw(later, n_rounds=4), first.predict(later))
    assert np.std(model.predict(later) - Y) < np.std(first.predict(later) - Y)
    assert_array_equal(splits_of(model).query("round < 4").level, splits_of(first).level)
    assert any("a first level" in levels for levels in splits_of(model).query("kind == 'set'").level)
    assert_travels(model, later, tmp_path)


def test_four_rounds_and_four_more_equal_eight():
    frame = as_text(X)
    settings = SETTINGS | {"categorical_features": None, "one_hot_max_size": 16, "learning_rate": 0.1}
    whole = fitted(frame, **settings | {"n_estimators": 8})
    assert "statistic" in set(splits_of(whole).kind)  # so that the first scores come from stand-ins
    halves = Booster(**settings).fit(frame, Y, init_model=fitted(frame, **settings))
    assert_allclose(halves.predict(frame), whole.predict(frame), atol=1e-6)


def test_going_on_refuses_constraints_that_sets_break():
    first = fitted(max_depth=3)
    with pytest.raises(ValueError, match="join columns"):
        Booster(**SETTINGS, interaction_constraints=[[each] for each in range(6)]).fit(X, Y, init_model=first)


@pytest.mark.parametrize("policy", POLICIES)
def test_sets_have_the_same_bits_on_any_threads_and_none_past_their_levels(policy):
    forests = [fit_of(fitted(grow_policy=policy, n_jobs=n_jobs)).model.forest for n_jobs in (1, 3)]
    for one, other in zip(*(forest.arrays().values() for forest in forests), strict=True):
        assert_array_equal(one, other)
    model = fit_of(fitted(grow_policy=policy)).model
    for node in np.flatnonzero(model.forest.left_set >= 0):
        places = model.derived.numbered(model.forest.feature[node]).values[:-1]
        assert np.isin(np.flatnonzero(model.forest.set_bits(node)), places).all()


def test_sets_that_do_not_fit_are_refused():
    model = fit_of(fitted()).model
    left_set = model.forest.left_set
    for wrong, fault in [
        (np.where(left_set < 0, left_set, len(model.forest.sets)), "out of range"),
        (np.full_like(left_set, -1), "does not fit its feature"),
        (np.zeros_like(left_set), "does not fit its feature"),
    ]:
        with pytest.raises(ValueError, match=fault):
            replace(model, forest=replace(model.forest, left_set=wrong)).check()
    features = tuple(replace(each, values=each.values + 250) for each in model.derived.features)
    with pytest.raises(ValueError, match="no bit"):
        replace(model, derived=replace(model.derived, features=features)).check()


def test_sets_fit_a_table_of_prices_far_better():
    generator = np.random.default_rng(0)
    codes = generator.integers(12, size=(30_000, 3))
    prices = np.exp(generator.normal(0, 0.5, (3, 12)))[np.arange(3), codes].prod(axis=1)
    settings = {"n_estimators": 100, "max_depth": 4, "categorical_features": range(3), "max_combination_size": 1}
    errors = {}
    for has_sets in True, False:
        model = Booster(**settings, level_sets=has_sets).fit(codes[:20_000], prices[:20_000])
        errors[has_sets] = np.std(model.predict(codes[20_000:]) - prices[20_000:])
    assert errors[True] < 0.6 * errors[False]


def test_a_column_of_254_levels_is_split_by_sets_if_each_has_a_thousand_rows():
    codes = np.arange(254_000)[:, None] % 254
    is_dear = np.random.default_rng(0).random(254) < 0.5
    settings = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "categorical_features": [0]}
    model = Booster(**settings, loss="squared_error").fit(codes, is_dear[codes[:, 0]] * 1.0)
    assert_allclose(model.predict(codes[:254]), is_dear, atol=1e-3)
    assert_allclose([model.predict_one(row) for row in codes[:254]], is_dear, atol=1e-3)
    assert splits_of(model).kind.tolist() == ["set"]
    fewer = Booster(**settings, loss="squared_error").fit(codes[:100_000], is_dear[codes[:100_000, 0]] * 1.0)
    assert splits_of(fewer).kind.tolist() == ["statistic"]


def test_a_lone_level_of_a_large_column_is_kept_as_a_set():
    levels = np.random.default_rng(0).integers(20, size=30_000)
    X, y = pd.DataFrame({"shop": pd.Categorical(levels)}), 1.0 * (levels == 13)
    model = Booster(loss="squared_error", n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0).fit(X, y)
    root = model.trees_to_frame().iloc[0]
    assert (root.kind, root.level) == ("set", (13,))
    assert_allclose(model.predict(X), y, atol=1e-6)
