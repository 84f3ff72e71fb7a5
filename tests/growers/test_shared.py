"""Trees that all outputs share: their splits and values, and the models that are made of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset, plot
from fastgb.booster import fit_of
from fastgb.errors import ModelFileError
from fastgb.formats import container
from fastgb.growers import shared
from fastgb.losses.classification import LogLoss
from tests.mixed import LEVELS, answers, assert_travels, make_frame, splits_of
from tests.reference import prediction
from tests.reference import shared_trees as twin
from tests.support import LENGTHS, POLICIES, assert_same_model, leaves_of, make_table, make_weights

SHARED = {"loss": "log_loss", "multi_output": "shared"}
QUANTILES = {"loss": "quantile", "quantiles": [0.1, 0.5, 0.8], "multi_output": "shared"}


def classes_of(signal, n_classes):
    return signal.argsort().argsort() * n_classes // len(signal)


def make_classes(n_rows, n_classes):
    X, signal = make_table(n_rows, missing=0.05)
    return X, classes_of(signal, n_classes)


def is_shared(model):
    return fit_of(model).model.forest.is_shared


def leaves_with_rows(model, X):
    for _, tree in model.trees_to_frame().groupby("tree"):
        yield from ((node, rows) for node, rows in prediction.route(tree, X) if node.is_leaf)


def assert_newton_steps(model, X, y, weights):
    params = model.params_
    scores = [model.predict_raw(X, n_rounds=round_) for round_ in range(model.n_rounds_)]
    derivatives = [np.array(twin.softmax_derivatives(each, y)) * weights for each in scores]
    for leaf, rows in leaves_with_rows(model, X):
        steps = twin.steps(*derivatives[leaf.round][:, :, rows], params["reg_alpha"], params["reg_lambda"])
        assert leaf.count == len(rows)
        assert_allclose(leaf.value, params["learning_rate"] * steps[leaf.output], rtol=1e-5, atol=1e-6)  # of float32


@pytest.mark.parametrize("n_rows", LENGTHS[1:])
def test_leaves_take_every_outputs_newton_step_at_any_length(n_rows):
    X, y = make_classes(n_rows, 3)
    assert_newton_steps(Booster(**SHARED, n_estimators=2, max_depth=2).fit(X, y), X, y, 1)


@pytest.mark.parametrize("n_classes", [4, 5, 9])
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "settings", [{"reg_alpha": 2.0}, {"subsample": 0.5}, {"subsample": 0.5, "sampling": "gradient"}], ids=str
)
def test_leaves_take_weighted_steps_of_all_their_rows(settings, policy, n_classes):
    X, y = make_classes(1000, n_classes)
    weights = make_weights(1000)
    model = Booster(**SHARED, n_estimators=2, max_depth=3, grow_policy=policy, **settings)
    assert_newton_steps(model.fit(X, y, sample_weight=weights), X, y, weights)


def test_splits_are_chosen_by_the_weighted_projection(internals, monkeypatch):
    direction = np.array([0.1, -0.7, 0.5, 0.0, 0.5])
    monkeypatch.setattr(shared, "direction", lambda loss, key: direction)
    X, y = make_classes(9000, 5)
    weights = make_weights(9000)
    model = Booster(**SHARED, n_estimators=3).fit(X, y, sample_weight=weights)
    assert len(internals.trees) == 3
    for round_, tree in enumerate(internals.trees):
        expected = twin.project(*twin.softmax_derivatives(model.predict_raw(X, n_rounds=round_), y), direction)
        assert_allclose(tree.derivatives, expected * weights[:, None], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("n_classes", [3, 4, 27])
def test_a_direction_sets_half_the_classes_against_the_others(n_classes):
    directions = np.array([shared.direction(LogLoss(np.arange(n_classes)), key) for key in range(50)])
    assert_allclose(np.linalg.norm(directions, axis=1), 1)
    assert ((directions > 0).sum(axis=1) == n_classes // 2).all()
    assert len(np.unique(directions, axis=1).T) == n_classes, "two classes are never told apart"


def test_outputs_that_move_together_are_learnt():
    X, y = make_table(2000)
    model = Booster(**QUANTILES | {"quantiles": [0.5, 0.500001]}, n_estimators=60, max_depth=3).fit(X, y)
    assert np.abs(model.predict(X) - y[:, None]).mean() < 0.45  # the noise leaves 0.4, and a constant 1.1


def test_leaves_hold_every_quantile_and_keep_their_least_size():
    X, y = make_table(1500, missing=0.05)
    model = Booster(**QUANTILES, n_estimators=3, max_depth=5, min_samples_leaf=30).fit(X, y)
    for leaf, rows in leaves_with_rows(model, X):
        residuals = y[rows] - model.predict_raw(X[rows], n_rounds=leaf.round)[:, leaf.output]
        expected = np.quantile(residuals, QUANTILES["quantiles"][leaf.output], method="inverted_cdf")
        assert_allclose(leaf.value, 0.1 * expected, rtol=1e-6, atol=1e-9)
    assert leaves_of(model)["count"].min() == 30


def test_held_rows_shape_no_value():
    X, y = make_classes(1000, 5)
    model = Booster(**SHARED, n_estimators=1, early_stopping_rounds=1, max_depth=1, reg_lambda=0).fit(X, y)
    leaves = leaves_of(model)
    assert leaves[leaves.output == 0]["count"].sum() == 900
    # The start is the best constant for the training rows, so their gradients cancel over the two leaves.
    assert_allclose((leaves.value * leaves["count"]).groupby(leaves.output).sum()[2], 0, atol=1e-4)


def test_weights_equal_repeated_rows():
    X, signal = make_table(600, n_values=6)
    y = classes_of(signal, 5)
    repeats = np.arange(600) % 3 + 1
    model = Booster(**SHARED, n_estimators=5, max_depth=2)
    weighted = model.fit(X, y, sample_weight=repeats).predict_raw(X)
    assert_allclose(model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict_raw(X), weighted, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_any_fit_has_the_same_bits_on_any_threads_and_when_continued(seed):
    generator = np.random.default_rng(seed)
    X, signal = make_frame(int(generator.integers(2000, 20_000)), seed)
    y = classes_of(signal, [3, 11, 18][seed % 3])
    data = Dataset(X, y, sample_weight=make_weights(len(y)) if seed % 2 else None)
    settings = SHARED | LEVELS | {"grow_policy": POLICIES[seed // 2], "random_state": seed}
    settings |= {name: generator.choice([0.6, 1]) for name in ("subsample", "colsample")}
    whole = Booster(**settings, n_estimators=8, n_jobs=1).fit(data)
    assert_same_model(whole, Booster(**settings, n_estimators=8, n_jobs=3).fit(data), X)
    first = Booster(**settings, n_estimators=5).fit(data)
    both = Booster(**settings | {"multi_output": None}, n_estimators=3).fit(data, init_model=first)
    assert is_shared(both)
    assert_array_equal(both.predict_raw(X), whole.predict_raw(X))


def test_trees_see_the_statistics_of_every_class_in_time():
    X, signal = make_frame(4000)
    y = classes_of(signal, 19)
    model = Booster(**SHARED, **LEVELS, n_estimators=30).fit(X[["city"]], y, eval_set=(X[["city"]][:500], y[:500]))
    features = fit_of(model).model.derived.features
    assert {each.detail for each in features if each.kind == "statistic"} == set(range(19))
    assert_allclose(model.history_.iloc[-1, 0], model.evaluate(X[["city"]][:500], y[:500])["log_loss"], rtol=1e-12)


@pytest.mark.parametrize("n_classes", [3, 8, 9])
@pytest.mark.parametrize(
    "shape",
    [
        {"n_estimators": 2, "min_split_gain": 1e9},
        {"n_estimators": 131, "max_depth": 2},
        {"n_estimators": 9, "grow_policy": "symmetric"},
        {"n_estimators": 1, "grow_policy": "symmetric", "max_depth": 10},
        {"n_estimators": 1, "max_leaves": 300, "reg_lambda": 0.0},
    ],
    ids=str,
)
def test_every_way_to_predict_adds_the_leaves_in_order(shape, n_classes):
    X, y = make_classes(3000, n_classes)
    model = Booster(**SHARED, **shape).fit(X, y)
    expected = prediction.predict_raw(model, X[:700])
    for n_rows in (1, 6, 7, 129, 257, 700):
        assert_array_equal(model.predict_raw(X[:n_rows]), expected[:n_rows])
    assert_array_equal(model.predict_raw(np.tile(X[:700], (30, 1)))[-700:], expected)
    assert_array_equal(model.predict_one(X[5]), model.predict_proba(X)[5])


def test_averaged_runs_stay_shared_and_may_stop_at_any_round():
    X, y = make_classes(1000, 4)
    settings = SHARED | {"n_models": 2, "variants": [{"max_leaves": 5}], "leaf_scale": 0.5}
    model = Booster(**settings, n_estimators=4).fit(X, y)
    assert is_shared(model)
    assert_array_equal(model.predict_raw(X, n_rounds=2), Booster(**settings, n_estimators=2).fit(X, y).predict_raw(X))
    alone = Booster(**SHARED, n_estimators=4).fit(X, y)
    assert_array_equal(leaves_of(model).query("tree == 0").value * 4, leaves_of(alone).query("tree == 0").value)


@pytest.mark.parametrize("kinds", [("shared", "separate"), ("separate", "shared")])
def test_one_kind_of_tree_may_follow_the_other(kinds, tmp_path):
    X, y = make_classes(1000, 4)
    first = Booster(loss="log_loss", n_estimators=3, multi_output=kinds[0]).fit(X, y)
    both = Booster(n_estimators=3, multi_output=kinds[1]).fit(X, y, init_model=first, eval_set=(X[:99], y[:99]))
    assert_array_equal(both.predict_raw(X, n_rounds=3), first.predict_raw(X))
    assert_allclose(both.history_.iloc[-1, 0], both.evaluate(X[:99], y[:99])["log_loss"], rtol=1e-12)
    assert_travels(both, X, tmp_path)


def test_the_frame_and_the_plot_show_a_shared_tree_once_for_each_output():
    X, y = make_classes(1000, 3)
    model = Booster(**SHARED, n_estimators=2, max_depth=1).fit(X, y)
    frame = model.trees_to_frame()
    splits = splits_of(model)
    assert splits[["round", "output"]].to_numpy().tolist() == [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]]
    assert (splits.groupby("round").threshold.nunique() == 1).all()
    assert_allclose(splits.gain.sum(), fit_of(model).model.forest.gain.sum())
    last = frame[frame.tree == 5]
    assert_allclose(last.value.iloc[0], np.average(last.value[1:], weights=last.cover[1:]))
    ax = plot.tree(model, -1)
    assert "tree 5" in ax.get_title() + ax.get_title("left")
    drawn = [
        float(text.get_text().split()[1].replace("\N{MINUS SIGN}", "-"))
        for text in ax.texts
        if "value" in text.get_text()
    ]
    assert_allclose(drawn, last.value[1:], rtol=1e-3)


@pytest.mark.parametrize("change", [lambda values: values[:-1], lambda values: values[:-4], lambda values: values / 0])
def test_a_file_with_wrong_vectors_is_refused(change, tmp_path):
    X, y = make_classes(300, 4)
    model = Booster(**SHARED, n_estimators=2).fit(X, y)
    assert_travels(model, X, tmp_path)
    header, arrays = container.read(tmp_path / "model.fastgb")
    with np.errstate(all="ignore"):
        container.write(tmp_path / "damaged", header, arrays | {"forest_value": change(arrays["forest_value"])})
    with pytest.raises(ModelFileError, match="damaged"):
        Booster.load(tmp_path / "damaged")


@pytest.mark.parametrize("setting", [{"boosting": "ordered"}, {"monotone_constraints": {0: 1}}], ids=str)
def test_what_needs_separate_trees_is_refused_or_gets_them(setting):
    X, y = make_classes(200, 8)
    with pytest.raises(ValueError, match=f"but {next(iter(setting))}.* needs a tree for each output"):
        Booster(**SHARED, **setting, n_estimators=2).fit(X, y)
    assert Booster(loss="log_loss", **setting).fit(X, y).params_["multi_output"] == "separate"


def test_paths_keep_to_interaction_sets():
    X, y = make_classes(1000, 4)
    model = Booster(**SHARED, n_estimators=10, interaction_constraints=[[0], [1]]).fit(X, y)
    used = splits_of(model).groupby("tree").feature.agg(frozenset)
    assert {frozenset({0}), frozenset({1})} <= set(used)
    assert all(columns in ({0}, {1}) or columns <= {2, 3, 4} for columns in used)


def test_a_given_number_of_rounds_has_separate_trees():
    assert not is_shared(Booster(loss="log_loss", n_estimators=2).fit(*make_classes(200, 8)))


def test_a_default_fit_shares_trees_among_clusters():
    generator = np.random.default_rng(0)
    y = np.arange(600) % 30
    X = generator.normal(size=(30, 5))[y] + generator.normal(0, 0.6, (600, 5))
    model = Booster(loss="log_loss").fit(X, y)
    assert is_shared(model)
    assert_array_equal(answers(Booster(**model.params_).fit(X, y), X), answers(model, X))


def test_a_default_fit_separates_classes_that_have_columns_of_their_own():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(9000, 3, 12))  # three columns for each class
    signal = 1.5 * (X[:, 0] + (X[:, 1] > 0) * X[:, 2])
    y = (signal + generator.gumbel(size=signal.shape)).argmax(axis=1)
    assert not is_shared(Booster(loss="log_loss", n_models=1).fit(X.reshape(9000, -1), y))
