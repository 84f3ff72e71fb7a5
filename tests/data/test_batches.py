import gc
import pickle
import weakref
from functools import reduce
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from fastgb import Booster, Dataset, cross_validate
from fastgb.binning.edges import EDGE_BITS, sample_rows
from fastgb.data.batches import Batch, Survey
from tests.support import assert_same_model, make_table

QUICK = {"n_estimators": 4, "max_depth": 4}
LIBRARIES = {"pandas": lambda frame: frame, "arrow": pa.Table.from_pandas, "polars": pl.from_pandas}


class Counted:
    """Batches that know how often they were read."""

    def __init__(self, batches):
        self.batches, self.n_passes = batches, 0

    def __call__(self):
        self.n_passes += 1
        return iter(self.batches)


def cut(limits, *parts):
    runs = pairwise([0, *limits, parts[0].shape[0]])
    return Counted([tuple(part[first:end] for part in parts) for first, end in runs])


def random_limits(n_rows, seed):
    """With empty and one-row batches."""
    limits = np.random.default_rng(seed).integers(n_rows, size=6)
    return sorted([0, 1, *limits, limits[0], limits[1] + 1, n_rows])


def assert_same_dataset(first, second):
    assert first.schema == second.schema
    for a, b in zip(first.parts, second.parts, strict=True):
        for name in "features", "n_codes", "edges", "has_missing", "codes", "defaults":
            assert_array_equal(getattr(a, name), getattr(b, name), name)
        for ours, theirs in zip([a.entries or (), *a.panels], [b.entries or (), *b.panels], strict=True):
            assert all(map(np.array_equal, ours, theirs, strict=True))
    for j, codes in first.levels.items():
        assert_array_equal(codes, second.levels[j])
    for name, held in vars(first.examples).items():
        if name != "all_rows":  # pickling makes a new one
            assert_array_equal(held, getattr(second.examples, name), name, strict=True)


def mixed_frame(n_rows=1500, seed=0):
    """The last third brings the first nulls of some columns, the first values of others, and new levels."""
    generator, is_late = np.random.default_rng(seed), np.arange(n_rows) >= 2 * n_rows // 3
    number, city = generator.normal(size=n_rows), generator.integers(20, size=n_rows) + 5 * is_late
    is_null = is_late & (generator.random(n_rows) < 0.2)
    frame = pd.DataFrame(
        {
            "number": number,
            "city": pd.Series([f"c{29 - each}" for each in city]).mask(is_null),
            "late text": pd.Series(generator.choice(["a", "b"], n_rows)).where(is_late),
            "late number": np.where(is_late, number**2, np.nan),
            "count": pd.Series(generator.integers(9, size=n_rows), dtype="Int64").mask(is_null),
            "flag": number > 1,
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(10**6, size=n_rows), "s"),
            "day as text": [f"2024-03-{day:02}" for day in generator.integers(1, 29, n_rows)],
            "size": pd.Categorical(np.where(is_late, "small", np.where(number > 0, "large", "medium"))),
            "code": generator.integers(15, size=n_rows) * 10 - 70 * is_late,
        }
    )
    frame["size"] = frame["size"].cat.reorder_categories(["small", "medium", "large"], ordered=True)
    signal = number + city % 3 + (frame["code"] % 30 == 0) + generator.normal(size=n_rows)
    return frame, np.where(signal > 1.5, "yes", "no").astype(object)


@pytest.mark.parametrize("n_rows", [5, 3000, 32_769, 140_000])
def test_arrays_give_the_same_dataset_in_two_passes(n_rows):
    X, y = make_table(n_rows, 6, missing=0.05)
    generator = np.random.default_rng(1)
    X[:, 3] = np.floor(generator.exponential(2, n_rows))  # the sample misses the largest of these
    X[:, 4] = np.where(generator.random(n_rows) < 0.002, X[:, 4] - 0.5, 0)
    X[:-3, 5] = np.nan
    weights = generator.choice([0, 1, 2.5], n_rows, p=[0.1, 0.6, 0.3])
    weights[n_rows // 3 : n_rows // 2], weights[0] = 0, 1
    for seed, beside in enumerate([(), (weights,)]):
        if beside:
            X[weights == 0], y[weights == 0] = 1e9, np.nan
        batches = cut(sorted([*random_limits(n_rows, seed), n_rows // 3, n_rows // 2]), X, y, *beside)
        dataset, expected = Dataset.from_batches(batches), Dataset(X, y, sample_weight=weights if beside else None)
        assert_same_dataset(dataset, expected)
        assert_same_model(Booster(**QUICK).fit(dataset), Booster(**QUICK).fit(expected), X[:500])
        assert batches.n_passes == 2


@pytest.mark.parametrize("n_rows", [700, 70_000])
def test_sparse_batches_are_stored_as_the_whole_matrix_is(n_rows):
    generator = np.random.default_rng(0)
    density = np.r_[0, np.geomspace(1e-4, 0.03, 10), np.full(20, 0.04), 0.5]
    X = sparse.csr_array(np.round(generator.normal(size=(n_rows, 32)), 2) * (generator.random((n_rows, 32)) < density))
    y = X.sum(axis=1) + generator.normal(size=n_rows)
    batches = cut(random_limits(n_rows, 0), X, y)
    batches.batches[3] = batches.batches[3][0].tocoo(), batches.batches[3][1]
    dataset, expected = Dataset.from_batches(batches), Dataset(X, y)
    assert_same_dataset(dataset, expected)
    assert_same_model(*(Booster(**QUICK).fit(each, eval_set=each) for each in (dataset, expected)), X)


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames_with_late_levels_and_nulls(library):
    (frame, y), convert = mixed_frame(), LIBRARIES[library]
    batches = cut(random_limits(len(y), 0), frame, y)
    batches.batches = [(convert(X.reset_index(drop=True)), labels) for X, labels in batches.batches]
    dataset = Dataset.from_batches(batches, categorical_features=["code"])
    expected = Dataset(convert(frame), y, categorical_features=["code"])
    assert_same_dataset(dataset, expected)
    assert_same_model(Booster(**QUICK).fit(dataset), Booster(**QUICK).fit(expected), frame)


def test_a_frame_longer_than_the_sample():
    frame, y = mixed_frame(100_000)
    assert_same_dataset(Dataset.from_batches(cut(random_limits(len(y), 1), frame, y)), Dataset(frame, y, n_jobs=2))


def test_types_and_the_order_of_columns_may_differ_between_batches():
    first = {"a": [1, 2], "b": [None, None], "c": [np.nan] * 2, "d": [True, False], "e": [7, 8], "f": [7, 8]}
    second = {"f": ["x", "7"], "e": [7.0, 0.5], "d": [3, None], "c": ["x", "y"], "b": [1.5, 2], "a": [0.5, np.nan]}
    whole = {name: first[name] + second[name] for name in first}
    batches = [(pd.DataFrame(first), [1, 2]), ([], []), (pd.DataFrame(second), [0.5, 1.5])]
    dataset = Dataset.from_batches(lambda: batches, categorical_features=["e", "f"])
    assert_same_dataset(dataset, Dataset(whole, [1, 2, 0.5, 1.5], categorical_features=["e", "f"]))
    arrays = [np.array([[1, 2]], np.int8), np.array([[0.1, None]]), np.array([[0.1, np.nan]], np.float32)]
    dataset = Dataset.from_batches(lambda: [(each, [0]) for each in arrays])
    assert_same_dataset(dataset, Dataset(np.concatenate(arrays), [0, 0, 0]))


def test_surveys_merge_in_any_grouping():
    X, y = make_table(300_000, 1)
    runs = pairwise([0, 1, 2, 70_000, 70_001, 70_002, 262_144, 262_145, len(y)])
    surveys = [Survey.of(Batch.read(X[first:end], y[first:end]).X, first) for first, end in runs]
    surveys = pickle.loads(pickle.dumps(surveys))
    for merged in reduce(Survey.followed_by, surveys), reduce(lambda a, b: b.followed_by(a), surveys[::-1]):
        assert_array_equal(merged.summary.sample.matrix, X[sample_rows(len(X), EDGE_BITS)])


def test_no_batch_is_kept_and_a_buffer_may_be_reused():
    block, seen = np.column_stack(make_table(3000)), []

    def fresh():
        for first in range(0, 3000, 500):
            assert sum(each() is not None for each in seen) <= 2
            seen.append(weakref.ref(batch := block[first : first + 500].copy()))
            yield batch[:, :-1], batch[:, -1]

    def reused():
        buffer = np.empty((500, 6))
        for first in range(0, 3000, 500):
            buffer[:] = block[first : first + 500]
            yield dict(enumerate(buffer.T[:-1])), buffer[:, -1]

    dataset = Dataset.from_batches(fresh)
    assert all(each() is None for each in seen)
    assert_same_dataset(dataset, Dataset(block[:, :-1], block[:, -1]))
    dataset = Dataset.from_batches(reused)
    assert_same_dataset(dataset, Dataset(dict(enumerate(block.T[:-1])), block[:, -1]))
    assert_array_equal(dataset.numeric_columns([3, 1]), block.T[[3, 1]])
    assert_array_equal(dataset.numeric_columns([2], np.array([0, 499, 2999]))[0], block[[0, 499, 2999], 2])


@pytest.fixture(scope="module")
def twins():
    """Training and validation rows, from batches and in memory."""
    tables = mixed_frame(), mixed_frame(600, seed=1)
    return [Dataset.from_batches(cut([1, 130, 500], *each)) for each in tables], [Dataset(*each) for each in tables]


def test_the_automatic_fit_and_cross_validation(twins):
    (train, valid), (whole, _) = twins
    assert_same_model(*(Booster(learning_rate=0.5, n_jobs=1).fit(each) for each in (train, whole)), valid)
    first, second = (cross_validate(Booster(**QUICK), each, cv=2) for each in (train, whole))
    assert_frame_equal(first.scores, second.scores, check_exact=True)
    assert_array_equal(first.out_of_fold, second.out_of_fold)


def test_validating_predicting_and_evaluating(twins):
    (train, valid), (whole, whole_valid) = twins
    model = Booster(**QUICK).fit(train, eval_set=valid)
    assert_same_model(model, Booster(**QUICK).fit(whole, eval_set=whole_valid), whole_valid)
    assert_array_equal(model.predict(valid), model.predict(whole_valid))
    assert_array_equal(model.predict_proba(valid), model.predict_proba(whole_valid))
    assert_array_equal(model.shap_values(valid), model.shap_values(whole_valid))
    assert model.evaluate(valid) == model.evaluate(whole_valid)


def test_predicting_holds_one_batch_at_a_time(twins, monkeypatch):
    (train, valid), _ = twins
    model = Booster(**QUICK).fit(train)
    monkeypatch.setattr("fastgb.tables.Streamed.columns", lambda *_: pytest.fail("a whole column was read"))
    for call in model.predict, model.predict_raw, model.shap_values:
        assert len(call(valid)) == len(valid)


def test_a_validation_set_is_coded_once_for_all_the_runs_of_a_fit():
    X, y = make_table(600, 1)
    batches = cut([100], *make_table(600, 1, seed=1))
    Booster(learning_rate=0.5).fit(X, y, eval_set=Dataset.from_batches(batches))
    assert batches.n_passes == 3


@pytest.mark.parametrize("is_same_table", [True, False])
def test_continuing(twins, is_same_table):
    frame, y = mixed_frame()
    early = Dataset(frame.assign(city=frame["city"].replace("c20", "c21")).iloc[:, ::-1], y)
    earlier = Booster(**QUICK).fit(twins[1][0] if is_same_table else early)
    for settings in {}, {"early_stopping_rounds": 2}:
        models = [Booster(**QUICK, **settings).fit(train, init_model=earlier) for train, _ in twins]
        assert_same_model(*models, frame)
    assert_same_model(*(Booster(**QUICK).fit(a, eval_set=b, init_model=earlier) for a, b in twins), frame)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_the_cache_is_mapped_and_goes_with_the_dataset(tmp_path):
    def n_mapped():
        gc.collect()
        return Path("/proc/self/maps").read_text().count(str(tmp_path))

    frame, y = mixed_frame()
    dataset = Dataset.from_batches(cut([700], frame, y == "yes"), cache_dir=tmp_path / "new")
    assert n_mapped() == 3  # bins, levels and labels
    assert_same_dataset(pickle.loads(pickle.dumps(dataset)), Dataset(frame, y == "yes"))
    model = Booster(**QUICK).fit(dataset, eval_set=dataset)
    assert_array_equal(model.predict_raw(frame), Booster(**QUICK).fit(frame, y).predict_raw(frame))
    del dataset
    once = iter([(frame, y == "yes")])
    with pytest.raises(ValueError, match="ended after 0 rows"):
        Dataset.from_batches(lambda: once, cache_dir=tmp_path / "new")
    assert n_mapped() == 0
    assert list((tmp_path / "new").iterdir()) == []


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, lambda X: {"a": X[:, 0].astype(str)}])
def test_other_data_on_a_later_pass_is_an_error(form):
    X, y = make_table(40)
    changed = X.copy()
    changed[17, 0] += 1
    for later in [(changed, y)], [(X[::-1], y)], [(X, -y)], [(X[1:], y[1:])], [(X, y), (X, y)], []:
        passes = iter([[(X, y)], later])
        with pytest.raises(ValueError, match="When read again"):
            Dataset.from_batches(lambda passes=passes: [(form(X), y) for X, y in next(passes)])


def ordered(values, categories):
    return pd.DataFrame({"a": pd.Categorical(values, categories, ordered=True)})


@pytest.mark.parametrize(
    ("batches", "error", "message"),
    [
        ([], ValueError, "no rows"),
        ([([[1]], [1], [0])], ValueError, "none with a weight"),
        ([np.ones((2, 2))], TypeError, r"Batch 0 must be \(X, y\)"),
        ([([[1]], [1]), ([[1]], [np.nan])], ValueError, "about batch 1"),
        ([([[1]], [1], [2]), ([[1]], [1])], ValueError, "Only 1 of 2 batches have a sample_weight"),
        ([([[1]], [1]), ([[1, 2]], [1])], ValueError, "array of 1 columns, and a later one an array of 2"),
        ([([[1]], [1]), (sparse.eye_array(1), [1])], ValueError, "a later one a sparse matrix"),
        ([({"a": [1]}, [1]), ({"a": [1], "b": [1]}, [1])], ValueError, "Only some batches have the column.*'b'"),
        ([({"a": [1]}, [1]), ({"a": ["x"]}, [1])], ValueError, "'a' holds number values.*text values"),
        ([({"a": ["red"]}, [1]), ({"a": ["Red"]}, [1])], ValueError, "differ only in letter case"),
        ([(ordered(["x"], ["x", "y"]), [1]), (ordered(["x"], ["y", "x"]), [1])], ValueError, "ordered levels"),
    ],
)
def test_bad_batches_are_refused(batches, error, message):
    with pytest.raises(error, match=message):
        Dataset.from_batches(lambda: batches)


def test_an_iterator_is_no_function():
    with pytest.raises(TypeError, match="must be a function"):
        Dataset.from_batches(iter([([[1]], [1])]))


def test_parquet_files_and_folders(tmp_path):
    frame, y = mixed_frame()
    weights = np.arange(len(y)) % 3
    stored = frame.assign(y=y, w=weights).set_axis(np.random.default_rng(0).permutation(len(y)))
    paths = [tmp_path / f"year={year}" / "part.parquet" for year in (2023, 2024)]
    for path, part in zip(paths, (stored[:900], stored[900:]), strict=True):
        path.parent.mkdir()
        part.to_parquet(path, row_group_size=400)
    (tmp_path / "_SUCCESS").touch()
    assert_same_dataset(Dataset.from_parquet(paths, label="y", weight="w"), Dataset(frame, y, sample_weight=weights))
    with_year = frame.assign(w=weights, year=np.repeat([2023, 2024], [900, 600]))
    assert_same_dataset(Dataset.from_parquet(tmp_path, label="y"), Dataset(with_year, y))
    dataset = Dataset.from_parquet(str(paths[0]), label="y", columns=["code", "city"], max_bins=4)
    assert_same_dataset(dataset, Dataset(frame[["code", "city"]][:900], y[:900], max_bins=4))
    with pytest.raises(ValueError, match="has no column 'label'"):
        Dataset.from_parquet(paths, label="label")
    with pytest.raises(ValueError, match="columns lists 'y'"):
        Dataset.from_parquet(paths, label="y", columns=["y", "city"])
    with pytest.raises(FileNotFoundError):
        Dataset.from_parquet(tmp_path / "absent", label="y")
