import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster
from tests.mixed import LEVELS, LOSSES, QUANTILE_LOSSES, SIZES, assert_travels, labels_for, make_frame, splits_of
from tests.support import POLICIES

X, signal = make_frame(1000)
SIGNS = {"x": 1, "when": -1, "size": -1}
GRIDS = {"x": np.linspace(-3, 3, 40), "when": np.unique(X.when), "size": np.array(SIZES, object)}
CASES = [(task, {}) for task in LOSSES] + [
    ("two classes", {"boosting": "ordered", "subsample": 0.5, "sampling": "gradient"}),
    ("squared_error", {"reg_alpha": 1, "min_samples_leaf": 5, "colsample": 0.7}),
    ("squared_error", {"loss": lambda y, raw: (raw - y, 1)}),
]


def fit(task, policy, settings):
    model = Booster(**LOSSES[task] | LEVELS | {"n_estimators": 8, "max_depth": 5, "grow_policy": policy} | settings)
    return model.fit(X, **labels_for(task, signal))


def steps_along(predict, name):
    grid = GRIDS[name]
    rows = X.iloc[np.repeat(np.arange(30), len(grid))].assign(**{name: np.tile(grid, 30)})
    return np.diff(predict(rows).reshape(30, len(grid), -1), axis=1)


def paths(model):
    """The columns on the way to each node."""
    used = {}
    for node in splits_of(model).itertuples():
        own = set(node.feature) if isinstance(node.feature, tuple) else {node.feature}
        used[node.tree, node.left] = used[node.tree, node.right] = used.get((node.tree, node.node), set()) | own
    return list(used.values())


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("task", "settings"), CASES)
def test_never_a_step_the_wrong_way(task, settings, policy):
    model = fit(task, policy, settings | {"monotone_constraints": SIGNS, "learning_rate": 0.5})
    predict = model.predict if task in QUANTILE_LOSSES else model.predict_raw
    steps = {name: sign * steps_along(predict, name) for name, sign in SIGNS.items()}
    assert min(each.min() for each in steps.values()) >= 0
    assert steps["x"].max() > 0


def test_without_constraints_there_are_such_steps_and_paths():
    model = fit("squared_error", "depthwise", {"learning_rate": 0.5})
    assert all((sign * steps_along(model.predict, name)).min() < 0 for name, sign in SIGNS.items())
    assert any({"x", "city", "shop"} <= path for path in paths(model))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("task", "settings"), CASES)
def test_a_path_keeps_to_one_list(task, settings, policy):
    found = paths(fit(task, policy, settings | {"interaction_constraints": [["x", "city"], [1, "when"]]}))
    allowed = {"x", "city"}, {"city", "when"}, {"shop", "colour", "size"}
    assert all(any(path <= each for each in allowed) for path in found)
    assert max(map(len, found)) > 1


def test_more_lists_than_a_word_has_bits():
    table = np.random.default_rng(0).random((500, 140))
    model = Booster(n_estimators=5, interaction_constraints=np.arange(140).reshape(70, 2).tolist())
    found = paths(model.fit(table, table[:, 138] * table[:, 139] + table[:, 0] / 2))
    assert {138, 139} in found
    assert all(len({column // 2 for column in path}) == 1 for path in found)


def test_names_positions_and_a_list_mean_the_same(tmp_path):
    expected = fit("huber", "leafwise", {"monotone_constraints": SIGNS}).predict(X)
    for signs in ({0: 1, 4: -1, 5: -1}, [1, 0, 0, 0, -1, -1], np.array([1, 0, 0, 0, -1, -1])):
        model = fit("huber", "leafwise", {"monotone_constraints": signs})
        assert_array_equal(model.predict(X), expected)
        assert_travels(model, X, tmp_path)
        assert Booster.load(tmp_path / "model.fastgb").params_ == model.params_


@pytest.mark.parametrize("policy", POLICIES)
def test_missing_values_do_not_bend_a_monotone_column(policy):
    holed = X.assign(x=X.x.mask(signal > 1), size=X["size"].mask(signal < -1))
    model = Booster(n_estimators=15, grow_policy=policy, monotone_constraints=SIGNS).fit(holed, signal)
    assert all((sign * steps_along(model.predict, name)).min() >= 0 for name, sign in SIGNS.items())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone_constraints": {"city": 1}}, "'city'.*no order"),
        ({"monotone_constraints": {"z": 1}}, "monotone_constraints.*no column 'z'"),
        ({"monotone_constraints": {"x": 1, 0: -1}}, "'x' twice"),
        ({"monotone_constraints": [1, 0]}, "2 entries.* 6 columns"),
        ({"interaction_constraints": [["x", 6]]}, "interaction_constraints.*no column 6"),
    ],
)
def test_bad_constraints_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        Booster(n_estimators=1, **settings).fit(X, signal)


def test_an_order_is_the_categorys_own_and_not_the_alphabets():
    sizes = pd.DataFrame({"size": pd.Categorical(SIZES * 20, SIZES, ordered=True)})
    model = Booster(n_estimators=30, monotone_constraints=[1]).fit(sizes, np.arange(120) % 6 / 7)
    assert (np.diff(model.predict({"size": SIZES})) > 0.1).all()
