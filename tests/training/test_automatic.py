import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset
from fastgb.errors import NoEffectWarning
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.training.automatic import fit as automatic

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(1500, 6))
LEVEL = GENERATOR.integers(0, 40, len(X))
TABLE = {"level": np.char.add("v", LEVEL.astype(str)), "a": X[:, 0], "b": X[:, 1]}
Y = X[:, 0] + LEVEL % 3 + GENERATOR.normal(size=len(X))


def test_several_models_are_the_mean_of_single_ones():
    seeds = [0, *(random_key(0, Purpose.MODELS, number) for number in (1, 2))]
    singles = [Booster(n_estimators=12, subsample=0.7, random_state=seed).fit(TABLE, Y) for seed in seeds]
    model = Booster(n_estimators=12, subsample=0.7, n_models=3).fit(TABLE, Y)
    assert model.n_rounds_ == 12
    for n_rounds in (5, 12):
        expected = np.mean([each.predict_raw(TABLE, n_rounds=n_rounds) for each in singles], axis=0)
        assert_allclose(model.predict_raw(TABLE, n_rounds=n_rounds), expected, atol=1e-9)


def test_the_chosen_parameters_give_the_same_model_from_all_rows(tmp_path):
    model = Booster().fit(TABLE, Y)
    assert model.params_["n_models"] > 1
    assert model.params_["n_estimators"] == model.n_rounds_ == model.history_.iloc[:, 0].idxmin()
    assert (model.trees_to_frame().query("node == 0")["count"] == len(Y)).all()
    model.save(tmp_path / "model")
    for other in (Booster(**model.params_).fit(TABLE, Y), Booster.load(tmp_path / "model")):
        assert_array_equal(other.predict(TABLE), model.predict(TABLE))


def test_the_race_gives_a_deep_pattern_to_leafwise_trees_and_noise_to_small_ones():
    generator = np.random.default_rng(1)
    points = generator.uniform(-1, 1, (4000, 12))
    node = np.ones(len(points), int)
    for _ in range(5):  # each node of a hidden tree tests its own column, at its own threshold
        node = 2 * node + (points[np.arange(len(points)), node * 5 % 12] > (node % 7 - 3) / 10)
    deep, noisy = node + 10.5 * (node % 2), points.sum(axis=1) + 4 * generator.normal(size=len(points))
    deep, noisy = (Booster(n_models=1, learning_rate=0.3).fit(points, y).params_ for y in (deep, noisy))
    assert (deep["grow_policy"], deep["reg_lambda"] <= 1, noisy["reg_lambda"] >= 5) == ("leafwise", True, True)


def test_variants_with_their_own_shapes_and_pairs_are_averaged(tmp_path):
    ratio, difference = ("ratio", "a", "b"), ("sum", "a", "b", -1)
    first = {"n_estimators": 8, "grow_policy": "symmetric", "pair_features": [ratio]}
    variants = [
        {"grow_policy": "leafwise", "max_depth": None, "pair_features": [difference, ratio]},
        {"learning_rate": 0.3, "pair_features": None},
    ]
    seeds = [0, *(random_key(0, Purpose.MODELS, number) for number in (1, 2))]
    singles = [Booster(**first | each, random_state=seed) for each, seed in zip([{}, *variants], seeds, strict=True)]
    model = Booster(**first, variants=variants).fit(TABLE, Y)
    assert_allclose(model.predict(TABLE), np.mean([each.fit(TABLE, Y).predict(TABLE) for each in singles], axis=0))
    model.save(tmp_path / "model")
    assert Booster.load(tmp_path / "model").params_ == model.params_


@pytest.mark.parametrize("variants", [[{"max_bins": 9}], [{"max_depth": 0}], {"max_depth": 3}])
def test_a_bad_variant_is_refused(variants):
    with pytest.raises((TypeError, ValueError), match=r"(variants|max_depth) must be"):
        Booster(variants=variants)


def test_the_choices_do_not_depend_on_the_threads():
    one, two = (Booster(n_jobs=n_jobs, learning_rate=0.3).fit(X, X[:, 0] * X[:, 1] + Y) for n_jobs in (1, 2))
    assert one.params_["pair_features"]
    assert_array_equal(one.predict(X), two.predict(X))


@pytest.mark.parametrize(
    "given",
    [{"learning_rate": 0.3}, {"max_depth": 2}, {"max_leaves": 5}, {"grow_policy": "depthwise"}, {"n_models": 2}],
)
def test_a_given_setting_is_obeyed(given):
    params = Booster(**given).fit(TABLE, Y).params_
    for variant in [{}, *(params["variants"] or ())]:
        assert (params | variant).items() >= given.items()


def test_the_race_leaves_most_of_a_time_limit_to_the_fit(monkeypatch):
    clock = itertools.count()  # a second passes at each look
    for name in ("time.monotonic", "fastgb.booster.monotonic"):
        monkeypatch.setattr(name, lambda: float(next(clock)))
    model = Booster(time_limit=60).fit(TABLE, Y)
    assert (model.stop_reason_, model.n_rounds_ > 15) == ("time_limit", True)


def test_runs_that_would_not_differ_are_not_averaged():
    given = {"max_depth": 3, "reg_lambda": 1, "colsample": 1, "pair_features": []}
    assert Booster(**given).fit(TABLE, Y, time=np.arange(len(Y))).params_["n_models"] == 1


@pytest.mark.parametrize("side", [-1, 1])
def test_a_value_missing_only_outside_a_subset_takes_the_heavier_side(side):
    column = np.where(np.arange(len(X)) < 1400, X[:, 0], np.nan)[:, None]
    rows = Dataset(column, side * X[:, 0] > 1).subset(np.arange(1400))
    model = Booster(grow_policy="symmetric", n_estimators=1, max_depth=1).fit(rows)
    assert model.predict_raw([[np.nan]]) == model.predict_raw([[0.0]])


def test_early_stopping_with_nothing_to_hold_out_warns():
    with pytest.warns(NoEffectWarning, match="no rows can be held out"):
        Booster(n_estimators=2, early_stopping_rounds=1).fit(X, Y, time=np.zeros(len(Y)))


def test_leaf_scale_scales_the_trees_but_not_the_start():
    points, y = X, Y > 0
    given = {"n_estimators": 5, "max_depth": 2}
    whole, halved = (Booster(**given, leaf_scale=scale).fit(points, y) for scale in (1, 0.5))
    start = whole.predict_raw(points, n_rounds=0)
    assert_allclose(halved.predict_raw(points) - start, (whole.predict_raw(points) - start) / 2)


@pytest.mark.parametrize("n_rows", [2, 5, 30])
def test_a_tiny_table_with_a_class_of_one_row_fits_on_all_rows(n_rows):
    labels = np.where(np.arange(n_rows) == 0, "rare", np.where(X[:n_rows, 0] > 0, "high", "low"))
    model = Booster().fit(X[:n_rows], labels)
    assert (model.trees_to_frame().query("node == 0")["count"] == n_rows).all()
    assert_array_equal(Booster(**model.params_).fit(X[:n_rows], labels).predict_proba(X), model.predict_proba(X))


def test_runs_hurry_to_make_room_for_one_that_nearly_fits(monkeypatch):
    monkeypatch.setattr(automatic, "_affordable_models", lambda *_: 1.4)
    single = Booster().fit(TABLE, Y).params_
    monkeypatch.setattr(automatic, "_affordable_models", lambda *_: 1.6)
    model = Booster().fit(TABLE, Y)
    assert (single["n_models"], model.params_["n_models"]) == (1, 2)
    assert model.n_rounds_ == np.ceil(single["n_estimators"] / 1.25)
    assert model.params_["learning_rate"] == pytest.approx(1.25 * single["learning_rate"], abs=0.002)
    assert_array_equal(Booster(**model.params_).fit(TABLE, Y).predict(TABLE), model.predict(TABLE))
