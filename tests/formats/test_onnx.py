import json
import os
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator
from scipy import sparse

from fastgb import Booster, FastGBClassifier
from fastgb.booster import fit_of
from fastgb.formats import onnx_graph
from tests.mixed import LEVELS, LOSSES, answers, labels_for, make_frame, make_level_table
from tests.paired import fit_with_pairs, with_model

FRAME, SIGNAL = make_frame(1500)
X = np.random.default_rng(0).normal(size=(400, 3))
WITH_OFFSET = ["two classes", "quantiles", "squared_error", "poisson"]
Y = X[:, 0] + X[:, 1] * X[:, 2]


@pytest.fixture
def serve(tmp_path):
    def session_of(model):
        model.to_onnx(tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(tmp_path / "model.onnx", options)

    return session_of


def fed(column, kind):
    if kind == "tensor(string)":
        return np.array(["__null__" if pd.isna(cell) else str(cell) for cell in column.astype(object)], object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype.kind in "mM":
        column = (column - pd.Timestamp(0) if column.dtype.kind == "M" else column).dt.total_seconds()
    return column.to_numpy(float, na_value=np.nan)


def feeds(session, table, offset=None):
    inputs = session.get_inputs()
    if isinstance(table, pd.DataFrame):
        arrays = [fed(table.iloc[:, j], inputs[j].type)[:, None] for j in range(table.shape[1])]
    else:
        arrays = [table]
    arrays += [] if offset is None else [offset[:, None]]
    return {each.name: array for each, array in zip(inputs, arrays, strict=True)}


def assert_agrees(session, model, table, offset=None):
    (served,) = session.run(None, feeds(session, table, offset))
    assert_allclose(served, answers(model, table, offset=offset), rtol=1e-11, atol=1e-13, strict=True)
    return served


def new_rows():
    """With unseen levels in either part of a combination, and nulls where training had none."""
    frame = make_frame(600, seed=1)[0]
    frame["size"] = frame["size"].cat.add_categories("tiny")
    for start, (name, cell) in enumerate([("city", "new"), ("shop", "new"), ("colour", "new"), ("size", "tiny")]):
        frame.loc[start :: 7 + start, name] = cell
    return frame.mask(np.random.default_rng(2).random(frame.shape) < 0.1)


@pytest.mark.parametrize(
    ("task", "has_offset"), [*((task, False) for task in LOSSES), *((task, True) for task in WITH_OFFSET)]
)
def test_every_loss_on_a_raw_table(task, has_offset, serve):
    offset = np.random.default_rng(3).normal(0, 0.3, len(FRAME)) if has_offset else None
    model = Booster(n_estimators=8, **LOSSES[task], **LEVELS).fit(FRAME, **labels_for(task, SIGNAL), offset=offset)
    assert_agrees(serve(model), model, new_rows(), offset[:600] if has_offset else None)


@pytest.mark.parametrize("policy", ["depthwise", "symmetric", "leafwise"])
def test_an_averaged_model_continued_on_new_levels(policy, serve):
    settings = {"n_estimators": 10, "grow_policy": policy, "subsample": 0.8, "n_models": 2, **LEVELS}
    first = Booster(**settings, monotone_constraints={"size": 1}).fit(FRAME, SIGNAL)
    later, signal = make_frame(1500, seed=4)
    model = Booster(**settings).fit(later.replace({"shop": {"shop001": "new"}}), signal, init_model=first)
    nodes = model.trees_to_frame()
    assert {"value", "level", "rank", "count", "statistic"} <= set(nodes["kind"])
    assert ("city", "shop") in set(nodes["feature"]) or ("shop", "city") in set(nodes["feature"])
    assert_agrees(serve(model), model, new_rows())


@pytest.mark.parametrize("multi_output", ["separate", "shared"])
@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_sets_of_few_and_of_many_levels(policy, multi_output, serve):
    table, y = make_level_table(30_000, [6, 40, 250])
    settings = {"n_estimators": 4, "grow_policy": policy, "multi_output": multi_output, "one_hot_max_size": 254}
    model = Booster(**settings, loss="log_loss", categorical_features=range(3)).fit(table, np.digitize(y, [-1, 1]))
    assert set(model.trees_to_frame().query("kind == 'set'").feature) == {0, 1, 2}
    assert_agrees(serve(model), model, make_level_table(3000, [8, 42, 255], seed=1)[0])


def test_a_combination_of_three_columns(serve):
    codes = np.random.default_rng(0).integers(0, 4, (4000, 3))
    y = np.random.default_rng(1).normal(size=(4, 4, 4))[*codes.T]
    model = Booster(n_estimators=5, categorical_features=[0, 1, 2], max_combination_size=3).fit(codes, y)
    assert any(isinstance(name, tuple) and len(name) == 3 for name in model.trees_to_frame()["feature"])
    assert_agrees(serve(model), model, np.random.default_rng(2).choice([0, -0.0, 1, 2, 3, 9, np.nan], (900, 3)))


def test_a_default_estimator(serve):
    model = FastGBClassifier().fit(FRAME[:200], np.where(SIGNAL[:200] > 0, "high", "низкий"))
    session = serve(model)
    assert_agrees(session, model, new_rows())
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["high", "низкий"]
    assert [each.name for each in session.get_inputs()] == list(FRAME)


def test_values_at_and_beside_every_threshold(serve):
    table = X * [1e-9, 1, 1] + [1, 1.7e9, 0]  # float32 could not tell these apart
    table[::9, 2], table[1::9, 2], table[2::9, 2] = np.nan, np.inf, -np.inf
    model = Booster(n_estimators=20).fit(table, Y + 3 * np.isnan(table[:, 2]) - 2 * np.isinf(table[:, 2]))
    splits = model.trees_to_frame().query("kind == 'value'")
    generator, columns = np.random.default_rng(1), []
    for j in range(3):
        at = splits["threshold"][splits["feature"] == j].to_numpy()
        with np.errstate(over="ignore"):
            near = np.r_[at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf), [np.nan, np.inf, -np.inf] * 20]
        columns.append(generator.choice(near, 5000))
    session = serve(model)
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("X", "tensor(double)", ["rows", 3])
    ]
    assert_agrees(session, model, np.column_stack(columns))


@pytest.mark.parametrize("threshold", [np.inf, -np.inf])
def test_infinite_thresholds(threshold, serve):
    model = Booster(n_estimators=3, max_depth=2).fit(X, Y)
    inner = fit_of(model).model
    nodes = np.arange(len(inner.forest.feature))
    forest = replace(inner.forest, threshold=np.full(len(nodes), threshold), missing_left=nodes % 2 == 1)
    model = with_model(model, replace(inner, forest=forest))
    served = assert_agrees(serve(model), model, np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 0], (99, 3)))
    assert len(np.unique(served)) > 1


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_pairs_of_numeric_columns(form, serve):
    cells = [0, -0.0, np.nan, np.inf, -np.inf, 1e300, 1e-300, *X[:12, 0]]
    table = form(np.random.default_rng(0).choice(cells, (2000, 2)))
    model, expected = fit_with_pairs(table)
    assert_allclose(assert_agrees(serve(model), model, table), expected, rtol=1e-11, atol=1e-13)


def test_quantiles_that_cross_are_sorted(serve):
    model = Booster(loss="quantile", quantiles=[0.45, 0.5, 0.55], n_estimators=20).fit(X, Y)
    assert (np.diff(model.predict_raw(X)) < 0).any()
    assert (np.diff(assert_agrees(serve(model), model, X)) >= 0).all()


@pytest.mark.parametrize("task", ["two classes", "poisson"])
def test_extreme_scores_keep_their_digits(task, serve):
    model = Booster(n_estimators=3, **LOSSES[task]).fit(X, **labels_for(task, Y), offset=np.zeros(len(X)))
    session, offset = serve(model), np.linspace(-600, 600, len(X))
    assert_allclose(session.run(None, feeds(session, X, offset))[0], answers(model, X, offset=offset), rtol=1e-11)


def test_trees_of_one_leaf_among_others(serve):
    model = Booster(loss="log_loss", n_estimators=30, min_split_gain=20, subsample=0.5).fit(X, np.digitize(Y, [0, 1]))
    trees = model.trees_to_frame().groupby("tree")["value"].agg(["size", "first"])
    assert trees["first"][trees["size"] == 1].any()
    assert trees["size"].max() > 1
    assert_agrees(serve(model), model, X)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
@pytest.mark.parametrize("table", [X, FRAME[["city", "x"]]], ids=["array", "frame"])
def test_a_constant_label(table, loss, serve):
    model = Booster(loss=loss, n_estimators=2).fit(table, np.full(len(table), 3))
    assert_agrees(serve(model), model, table)


CODES = np.random.default_rng(0).integers(0, 5, 400)
CELLS = {
    "booleans": pd.array([True, False, None, True, False], "boolean"),
    "integers": pd.array([10, -3, None, 0, 7], "Int64"),
    "huge integers": pd.array([2**62, 2**62 + 1, None, -(2**63), 7], "Int64"),
    "float32": np.array([0.1, 0.2, np.nan, -0.0, np.inf], np.float32),
    "datetimes": pd.to_datetime([1.7e9, 1.7e9 + 0.5, None, -5, 0], unit="s"),
    "durations": pd.to_timedelta([1, 1.25, None, -3, 1e6], unit="s"),
    "text": np.array(["", "nan", None, "東京", "a\0b"], object),
}


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize("kind", CELLS)
def test_every_kind_of_column(kind, is_listed, serve):
    frame = pd.DataFrame({"cell": CELLS[kind][CODES], "empty": None})
    seen = CODES < 4
    model = Booster(n_estimators=9, categorical_features=["cell"] if is_listed else None)
    model.fit(frame[seen], CODES[seen] + 0.5)
    assert len(np.unique(assert_agrees(serve(model), model, frame))) >= 3


def test_a_float32_level_is_matched_as_a_float64(serve):
    model = Booster(n_estimators=5, categorical_features=[0]).fit(CELLS["float32"][CODES, None], CODES + 0.5)
    assert len(np.unique(assert_agrees(serve(model), model, np.array([[0.1], [0.2], [0.0]])))) == 3


def test_an_array_of_text_takes_an_input_a_column(serve):
    frame = FRAME[["x", "shop"]]
    model = Booster(n_estimators=5).fit(frame.to_numpy(), SIGNAL)
    session = serve(model)
    assert [each.name for each in session.get_inputs()] == ["0", "1"]
    assert_agrees(session, model, frame)


def test_a_model_of_a_sparse_matrix_takes_a_dense_one(serve):
    table = X * (X > 0.5)
    model = Booster(n_estimators=5).fit(sparse.csr_array(table), Y)
    assert_agrees(serve(model), model, table)


def test_any_column_name(serve):
    names = [1, "1", "", "column_2", "offset", "value", "Concat_0", "constant_0", ("a", 2), "größe [cm]", "a\0\ud800"]
    table = np.random.default_rng(0).normal(size=(400, len(names)))
    frame = pd.DataFrame(table, columns=pd.Index(names, dtype=object, tupleize_cols=False))
    model = Booster(n_estimators=20).fit(frame, table.sum(axis=1), offset=Y)
    session = serve(model)
    expected = ["1_", "1", "column_2_", *names[3:8], "('a', 2)", "größe [cm]", "a??", "offset_"]
    assert [each.name for each in session.get_inputs()] == expected
    assert_agrees(session, model, frame, Y)


@pytest.mark.parametrize("n_rows", [0, 1])
@pytest.mark.parametrize("task", ["two classes", "quantiles", "gamma"])
def test_the_fewest_rows(task, n_rows, serve):
    model = Booster(n_estimators=3, **LOSSES[task], **LEVELS).fit(FRAME, **labels_for(task, SIGNAL))
    assert_agrees(serve(model), model, FRAME[:n_rows])


def test_the_reference_evaluator_reads_the_graph_alike(serve, tmp_path):
    model = Booster(n_estimators=3, **LEVELS).fit(FRAME, SIGNAL > 0)
    session, rows = serve(model), new_rows()[:60]
    (evaluated,) = ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, feeds(session, rows))
    assert_allclose(evaluated, model.predict_proba(rows), rtol=1e-11)


def test_a_level_cannot_be_the_null_string(tmp_path):
    model = Booster(n_estimators=2).fit(pd.DataFrame({"note": np.where(Y > 0, "__null__", "a")}), Y)
    with pytest.raises(ValueError, match="'note' has the level '__null__'"):
        model.to_onnx(tmp_path / "model.onnx")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    model, path = Booster(n_estimators=2).fit(X, Y), tmp_path / "model.onnx"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.onnx"):
        model.to_onnx(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_missing_extra_says_how_to_install_it(monkeypatch, tmp_path):
    for name in [name for name in sys.modules if name.startswith("fastgb.formats.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        Booster(n_estimators=1).fit(X, Y).to_onnx(tmp_path / "model.onnx")


def many_long_levels():
    shop = np.arange(6000) % 3000
    table = pd.DataFrame({"shop": [f"{number} {'é' * (number % 90)}" for number in shop]})
    return Booster(n_estimators=2).fit(table, np.sin(shop))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: Booster(n_estimators=100).fit(X, Y),
        lambda: Booster(n_estimators=30).fit(FRAME, SIGNAL),
        lambda: Booster(n_estimators=1).fit(X, np.where(Y > 0, "a" * 50_000, "b")),
        many_long_levels,
    ],
    ids=["trees", "mixed columns", "classes", "levels"],
)
def test_a_graph_over_the_limit_is_refused_and_one_just_under_it_is_written(tmp_path, monkeypatch, fit):
    model = fit()
    path = tmp_path / "model.onnx"
    model.to_onnx(path)
    content = path.read_bytes()
    monkeypatch.setattr(onnx_graph, "MOST_BYTES", len(content) - 1)
    with pytest.raises(ValueError, match=r"over 2 GB.*nothing was written.*Booster\.load"):
        model.to_onnx(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == content
    monkeypatch.setattr(onnx_graph, "MOST_BYTES", len(content) + 10_000)  # what surrounds the values is overcounted
    model.to_onnx(path)


def test_trees_far_over_the_limit_are_refused_before_a_graph_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_graph, "MOST_BYTES", 1000)
    monkeypatch.setattr("fastgb.formats.onnx_file.Graph", pytest.fail)
    with pytest.raises(ValueError, match="over 2 GB"):
        Booster(n_estimators=5).fit(X, Y).to_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("value", [0, 127, 128, 2**14 - 1, 2**14, 2**32, 2**63 - 1, -1])
def test_integers_are_counted_as_protobuf_writes_them(value):
    assert onnx_graph.bytes_of_integers(np.int64([value] * 3)) == onnx.AttributeProto(ints=[value] * 3).ByteSize()


def test_untidy_spellings_from_training_are_their_levels(serve):
    table = pd.DataFrame({"city": ["Oslo ", "Lima", " Lima", "Zu\u0308rich"] * 50})
    model = Booster(n_estimators=5).fit(table, [0.5, 1.5, 1.5, 2.5] * 50)
    assert_agrees(serve(model), model, pd.concat([table[:4], pd.DataFrame({"city": ["Oslo", "Zürich"]})]))
