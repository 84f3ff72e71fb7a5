"""Small mixed tables under any combination of settings."""

import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastgb import Booster, Dataset
from tests.formats.test_onnx import feeds
from tests.mixed import LIBRARIES, LOSSES, answers, copies, labels_for, text
from tests.support import POLICIES

COLUMNS = {
    "number": lambda codes: pd.Series(np.sin(codes)),
    "extreme": lambda codes: pd.Series(np.array([np.inf, -np.inf, 0, 1e308, 5e-324])[codes % 5]),
    "flag": lambda codes: pd.Series(codes % 2 == 0, dtype="boolean"),
    "text": lambda codes: pd.Series(text(codes)),
    "category": lambda codes: pd.Series(text(codes), dtype="category"),
    "ordered": lambda codes: pd.Series(pd.Categorical.from_codes(codes, text(range(40))[::-1], ordered=True)),
    "time": lambda codes: pd.Series(pd.to_datetime(codes, unit="D")),
    "duration": lambda codes: pd.Series(pd.to_timedelta(codes, unit="ms")),
}
SETTINGS = {
    "grow_policy": POLICIES,
    "boosting": ["ordered"],
    "max_depth": [1, 3, 9],
    "max_bins": [2, 17],
    "learning_rate": [1.0],
    "reg_lambda": [0.0, 50.0],
    "min_child_weight": [0.0],
    "min_samples_leaf": [3],
    "subsample": [0.05, 0.7],
    "colsample": [0.4],
    "one_hot_max_size": [0, 254],
    "max_combination_size": [1, 3],
    "early_stopping_rounds": [1],
    "n_models": [2],
    "monotone_constraints": [{0: 1}, {0: -1}],
    "interaction_constraints": [[[0]], [[]]],
}
# What the drawn fits may rightly be refused for.
CAUSES = re.compile(
    "no order|needs Newton steps|more than two classes|two classes among|not among|no place in its|tree for each"
)


@st.composite
def fits(draw):
    generator, n_rows = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([150, 40, 9, 3, 2, 1]))
    shapes = st.tuples(st.sampled_from(list(COLUMNS)), st.sampled_from([6, 40, 2, 1]), st.sampled_from([0, 0.3, 1]))
    tables, columns = [], draw(st.lists(shapes, min_size=1, max_size=4))
    task, size = draw(st.sampled_from(list(LOSSES))), draw(st.sampled_from([1, 0, 6]))
    extras = draw(st.sets(st.sampled_from(["sample_weight", "offset", "groups", "time"])))
    for _ in range(2):
        codes = [generator.integers(0, n_values, n_rows) for _, n_values, _ in columns]
        cells = (COLUMNS[kind](each) for (kind, _, _), each in zip(columns, codes, strict=True))
        X = pd.DataFrame({f"c{j}": each.mask(generator.random(n_rows) < columns[j][2]) for j, each in enumerate(cells)})
        rows = {
            "sample_weight": np.r_[1, generator.choice([0, 1e-6, 1, 1e6], n_rows - 1)],
            "offset": generator.normal(size=n_rows),
            "groups": generator.integers(0, 4, n_rows),
            "time": generator.integers(0, 4, n_rows),
        }
        signal = size * (np.sin(codes[0] * (1 + codes[-1])) + generator.normal(0, 0.3, n_rows))
        tables.append((X, labels_for(task, signal) | {name: rows[name] for name in extras}))
    optional = {name: st.sampled_from(values) for name, values in SETTINGS.items()}
    if "classes" in task:
        optional |= {"class_weight": st.just("balanced"), "eval_metric": st.sampled_from(["auc", "f_score"])}
    if task in ("three classes", "quantiles"):
        optional["multi_output"] = st.just("shared")
    rounds = {"n_estimators": draw(st.sampled_from([4] * 5 + [None]))}
    return LOSSES[task] | rounds | draw(st.fixed_dictionaries({}, optional=optional)), *tables


@settings(max_examples=80, derandomize=True)
@pytest.mark.filterwarnings("ignore:(early_stopping_rounds|multi_output) has no effect")
@given(fits(), st.sampled_from(list(LIBRARIES)), st.booleans(), st.booleans())
def test_a_fit_names_its_fault_or_predicts_alike_everywhere(tmp_path_factory, drawn, library, validates, continues):
    params, (X, rows), (new, new_rows) = drawn
    convert, model = LIBRARIES[library], Booster(**params)
    try:
        model.fit(convert(X), **rows, eval_set=Dataset(new, **new_rows) if validates else None)
        if continues:
            model.fit(convert(new), **new_rows, init_model=model)
    except (ValueError, TypeError) as error:
        if not (cause := CAUSES.search(str(error))):
            raise
        event(cause[0])
        return
    offset = new_rows.get("offset")
    expected = answers(model, convert(new), offset=offset)
    assert np.isfinite(expected).all()
    assert np.isfinite(model.feature_importances_).all()
    one = answers(model, convert(new[-1:]), offset=None if offset is None else offset[-1:])
    assert_array_equal(one, expected[-1:])
    row = model.predict_one(new.iloc[-1].to_dict(), offset=None if offset is None else offset[-1])
    assert_array_equal(row, expected[-1])
    parts, raw = model.shap_values(new), model.predict_raw(new)
    assert_allclose(parts.sum(axis=-1), raw, rtol=0, atol=1e-12 * (1 + np.abs(parts).max()))
    folder, options = tmp_path_factory.getbasetemp(), onnxruntime.SessionOptions()
    for copy in copies(model, folder):
        assert_array_equal(answers(copy, new, offset=offset), expected)
    model.to_onnx(folder / "model.onnx")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    assert_allclose(session.run(None, feeds(session, new, offset))[0], expected, rtol=1e-9, atol=1e-12)


def test_a_default_fit_that_finds_no_split_gives_the_mean():
    X = pd.DataFrame({"shop": text(np.arange(150) % 6)})
    assert_array_equal(Booster().fit(X, np.full(150, 1.5)).predict(X), 1.5)
