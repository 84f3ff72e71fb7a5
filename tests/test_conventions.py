"""The ways of passing arguments that users bring from scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut

from fastgb import Booster, Dataset, FastGBRegressor, cross_validate, random_search
from fastgb.inference.predictor import Predictor
from tests.support import make_table

X, y = make_table(300, 3, n_values=5)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
SAMPLED = {"n_estimators": 3, "subsample": 0.5}

each_model = pytest.mark.parametrize("kind", [Booster, FastGBRegressor])
each_generator = pytest.mark.parametrize("make_generator", [np.random.RandomState, np.random.default_rng])


@each_model
@each_generator
def test_each_fit_draws_a_seed_that_params_and_the_file_hold(kind, make_generator, tmp_path):
    generator = make_generator(5)
    model = kind(**SAMPLED, random_state=generator)
    first = model.fit(X, y).predict(X)
    second = model.fit(X, y).predict(X)
    assert (first != second).any()
    assert model.get_params()["random_state"] is generator
    model.save(tmp_path / "model")
    for params in model.params_, Booster.load(tmp_path / "model").get_params():
        assert type(params["random_state"]) is int
        assert_array_equal(Booster(**params).fit(X, y).predict(X), second)
    shared = make_generator(5)
    for expected in first, second:
        assert_array_equal(kind(**SAMPLED, random_state=shared).fit(X, y).predict(X), expected)


@each_generator
def test_a_clone_has_a_copy_of_the_generator(make_generator):
    model = FastGBRegressor(**SAMPLED, random_state=make_generator(5))
    assert_array_equal(clone(model).fit(X, y).predict(X), model.fit(X, y).predict(X))


@each_model
@each_generator
def test_cross_validation_draws_one_seed_a_call(kind, make_generator):
    model = kind(**SAMPLED, random_state=make_generator(5))
    result = cross_validate(model, X, y, cv=3)
    (seed,) = {each.params_["random_state"] for each in result.models}
    assert_frame_equal(result.scores, cross_validate(kind(**SAMPLED, random_state=seed), X, y, cv=3).scores)
    assert not result.scores.equals(cross_validate(model, X, y, cv=3).scores)


@each_model
@each_generator
def test_a_search_draws_one_seed_a_call(kind, make_generator):
    model = kind(**SAMPLED, random_state=make_generator(5))
    result = random_search(model, X, y, n_trials=3, cv=2)
    seed = result.best_model.params_["random_state"]
    again = random_search(kind(**SAMPLED, random_state=seed), X, y, n_trials=3, cv=2)
    assert_frame_equal(result.trials.drop(columns="seconds"), again.trials.drop(columns="seconds"))
    assert random_search(model, X, y, n_trials=3, cv=2).best_params != result.best_params


def test_a_generator_in_the_space_gives_a_trial_and_its_refit_one_seed():
    folds = [(np.arange(200), np.arange(200, 300))]
    result = random_search(Booster(**SAMPLED), X, y, space={"random_state": [np.random.default_rng(5)]}, cv=folds)
    assert cross_validate(result.best_model, X, y, cv=folds).scores.iloc[0, 0] == result.best_score


def levels_in(model):
    return model.schema_.query("kind == 'category'")["name"].tolist()


@each_model
@pytest.mark.parametrize("make_mask", [list, np.array, pd.Series])
@pytest.mark.parametrize(("table", "name"), [(X, 2), (FRAME, "c"), (FRAME.set_axis([2, 1, 0], axis=1), 0)])
def test_a_mask_marks_columns_by_position(kind, make_mask, table, name, tmp_path):
    model = kind(n_estimators=3, categorical_features=make_mask([False, False, True])).fit(table, y)
    assert levels_in(model) == [name]
    assert model.params_["categorical_features"] == [name]
    model.save(tmp_path / "model")
    again = Booster(**Booster.load(tmp_path / "model").params_).fit(table, y)
    assert_array_equal(again.predict(table), model.predict(table))


def test_a_mask_reaches_datasets_batches_folds_and_continued_fits():
    mask = [True, False, False]
    reordered = FRAME[["c", "b", "a"]]
    expected = Booster(n_estimators=3, categorical_features=["a"]).fit(FRAME, y)
    batches = [(FRAME[:100], y[:100]), (reordered[100:], y[100:])]
    datasets = (
        Dataset(FRAME, y, categorical_features=mask),
        Dataset.from_batches(lambda: batches, categorical_features=mask),
    )
    for dataset in datasets:
        for listed in None, mask, ["a"]:
            model = Booster(n_estimators=3, categorical_features=listed).fit(dataset)
            assert_array_equal(model.predict(FRAME), expected.predict(FRAME))
    masked = FastGBRegressor(n_estimators=3, categorical_features=np.array(mask))
    assert levels_in(cross_validate(masked, FRAME, y, cv=2).models[0]) == ["a"]
    assert levels_in(random_search(masked, FRAME, y, cv=2, n_trials=2).best_model) == ["a"]
    continued = Booster(n_estimators=1, categorical_features=mask[::-1]).fit(reordered, y, init_model=expected)
    assert continued.params_["categorical_features"] == ["a"]


def test_a_mask_is_not_taken_for_the_positions_that_it_equals():
    with pytest.raises(ValueError, match="but the Dataset has"):
        Booster(categorical_features=[True, False]).fit(Dataset(X[:, :2], y, categorical_features=[1, 0]))


def test_a_mask_that_marks_nothing_suits_a_sparse_matrix():
    dataset = Dataset.from_batches(lambda: [(csr_array(X), y)], categorical_features=[False] * 3)
    assert levels_in(Booster(n_estimators=1).fit(dataset)) == []


@pytest.mark.parametrize("mask", [[True, False], [False] * 4])
def test_a_mask_of_the_wrong_length_is_refused(mask):
    message = rf"mask of {len(mask)} value\(s\), but X has 3 column"
    for arguments in (X, y), (Dataset(X, y),):
        with pytest.raises(ValueError, match=message):
            Booster(categorical_features=mask).fit(*arguments)
    with pytest.raises(ValueError, match=message):
        Dataset.from_batches(lambda: [(X, y)], categorical_features=mask)


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", 7]])
def test_an_estimator_has_feature_names_only_if_all_are_strings(names):
    model = FastGBRegressor(n_estimators=1).fit(FRAME, y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    model.fit(FRAME.set_axis(names, axis=1), y)
    assert not hasattr(model, "feature_names_in_")
    assert model.booster_.feature_names_in_.tolist() == names


@each_model
def test_n_jobs_reaches_a_fitted_model(kind, monkeypatch):
    model = kind(n_estimators=1, n_jobs=1).fit(X, y)
    seen = []

    def note(predictor, table, n_jobs, **_):
        seen.append(n_jobs)
        return np.zeros((table.n_rows, 1))

    monkeypatch.setattr(Predictor, "predict", note)
    monkeypatch.setattr(Predictor, "explain", note)
    for n_jobs in 3, None:
        model.set_params(n_jobs=n_jobs)
        model.predict(X)
        model.predict_raw(X)
        model.shap_values(X)
        model.evaluate(X, y)
    assert seen == [3] * 4 + [None] * 4


class ByColumn:
    """A splitter that looks at the table."""

    def split(self, X, y, groups):
        return LeaveOneGroupOut().split(X, groups=X["a"])


@pytest.mark.parametrize("cv", [KFold(3), GroupKFold(3), ByColumn()])
@pytest.mark.parametrize("make_column", [list, pl.Series, pa.array, lambda cells: pd.Series(cells, np.arange(300) + 9)])
def test_a_splitter_takes_a_dict_of_columns(cv, make_column):
    table = {"a": FRAME["a"], "b": make_column(X[:, 1]), "c": X[:, 2:]}
    arguments = {"cv": cv, "groups": np.arange(300) % 7 if isinstance(cv, GroupKFold) else None}
    model = Booster(n_estimators=2)
    expected = cross_validate(model, FRAME, y, **arguments)
    assert_array_equal(cross_validate(model, table, y, **arguments).out_of_fold, expected.out_of_fold)
    search = random_search(model, table, y, space={"max_depth": [6]}, **arguments)
    assert search.best_score == pytest.approx(expected.scores.iloc[:, 0].mean())


@pytest.mark.parametrize("offset", [0.5, np.float32(0.5), np.array(0.5)])
def test_one_offset_stands_for_all_rows(offset):
    each = np.full(len(y), 0.5)
    model, expected = (Booster(n_estimators=3).fit(X, y, offset=given) for given in (offset, each))
    assert_array_equal(model.predict(X, offset=offset), expected.predict(X, offset=each))
    assert model.predict_one(X[0], offset=offset) == expected.predict(X, offset=each)[0]
    with pytest.raises(ValueError, match="offset is missing"):
        model.predict(X, offset=np.nan)
