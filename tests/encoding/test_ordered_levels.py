"""Levels that an ordered categorical declares and the training rows lack."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset

GRADES = list("gfedcba")  # not in the order of their spelling
RISING = {"monotone_constraints": {"grade": 1}}


def frame_of(codes, levels=GRADES):
    return pd.DataFrame({"grade": pd.Categorical.from_codes(codes, levels, ordered=True)})


def without(absent, levels=GRADES):
    codes = np.tile(np.delete(np.arange(len(levels)), absent), 60)
    return frame_of(codes, levels), 10.5 * codes


def levels_of(data):
    return data.schema.column(0).levels.tolist()


@pytest.mark.parametrize("constraint", [{}, RISING], ids=["free", "monotone"])
@pytest.mark.parametrize("n_levels", [7, 40])
def test_an_absent_level_scores_as_its_nearest_neighbour(n_levels, constraint):
    levels = [f"level {number}" for number in range(n_levels)]
    model = Booster(n_estimators=60, **constraint).fit(*without([0, 3, 4, -1], levels))
    predicted = model.predict(frame_of(range(n_levels), levels))
    assert_array_equal(predicted[[0, 3, 4, -1]], predicted[[1, 2, 5, -2]])
    assert_allclose(predicted[[1, 2, 5, -2]] / 10.5, [1, 2, 5, n_levels - 2], atol=0.2)


def test_more_levels_than_bins_keep_their_statistics():
    X, _ = without([0], list(range(600)))
    y = np.random.default_rng(0).normal(size=600)[X.grade.cat.codes]
    assert "statistic" in set(Booster(n_estimators=3).fit(X, y).trees_to_frame().kind)


def test_every_source_keeps_the_declared_levels(tmp_path):
    X, y = without([0, 3, 6])
    X = X.sort_values("grade")
    arrow = pa.Table.from_pandas(X, preserve_index=False)
    X.assign(y=y).to_parquet(tmp_path / "grades.parquet", row_group_size=50)
    every = np.arange(70) % 7
    sources = [
        Dataset(X, y),
        Dataset(arrow, y),
        Dataset(arrow.to_pandas(types_mapper=pd.ArrowDtype), y),
        Dataset(frame_of(every), every, sample_weight=every % 3),
        Dataset.from_batches(lambda: [(X[:50], y[:50]), (frame_of([-1]), [0]), (arrow[50:], y[50:])]),
        Dataset.from_batches(lambda: [(frame_of(every), every, every % 3)]),
        Dataset.from_batches(lambda: [(frame_of([1], GRADES[1:4]), [0]), (X, y)]),
        Dataset.from_parquet(tmp_path / "grades.parquet", label="y"),
    ]
    assert [levels_of(data) for data in sources] == [GRADES] * len(sources)


@pytest.mark.parametrize(
    "levels",
    [
        [30, 10, 20],
        [2.5, 1.5, 0.5],
        [1, 2, "3 or more"],
        pd.interval_range(0, 3),
        pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
    ],
    ids=["integers", "floats", "mixed", "intervals", "times"],
)
def test_levels_of_any_type(levels):
    model = Booster(n_estimators=10, **RISING).fit(*without([2], levels))
    low, middle, high = (model.predict(frame_of([code], levels))[0] for code in range(3))
    assert low < middle == high


def test_an_arrow_dictionary_may_hold_nulls_and_repeats():
    grades = pa.DictionaryArray.from_arrays([3, 1, 0, 2], ["z", None, "y", "z", "x"], ordered=True)
    data = Dataset({"grade": grades}, np.arange(4.0))
    assert levels_of(data) == ["z", "y", "x"]
    assert data.levels[0].tolist() == [1, 0, 1, 2]


def test_an_absent_level_is_served_alike_in_every_way(tmp_path):
    import onnxruntime

    model = Booster(n_estimators=20, **RISING).fit(*without([0, 3, 6]))
    table = frame_of(range(7))
    expected = model.predict(table)
    model.save(tmp_path / "model")
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_array_equal(Booster.load(tmp_path / "model").predict({"grade": GRADES}), expected)
    assert_array_equal([model.predict_one([grade]) for grade in GRADES], expected)
    assert_allclose(model.shap_values(table).sum(axis=1), expected)
    assert_allclose(session.run(None, {"grade": np.array(GRADES, object)[:, None]})[0].ravel(), expected)


@pytest.mark.parametrize("absent", [[0, 3, 6], range(7)], ids=["some", "all"])
def test_continuing_learns_the_absent_levels(absent, tmp_path):
    X, y = without([])
    lacking = frame_of(np.where(np.isin(X.grade.cat.codes, absent), -1, X.grade.cat.codes))
    Booster(n_estimators=10, **RISING).fit(lacking, y).save(tmp_path / "first")
    model = Booster(n_estimators=80, **RISING).fit(X, y, init_model=tmp_path / "first")
    # Trees that only rise cannot shorten a step that the first model made too tall.
    assert_allclose(model.predict(X), y, atol=2)
