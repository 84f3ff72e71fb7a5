import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from fastgb import Booster, Dataset
from fastgb.tables import parquet_batches

KEYS = {
    "years": [2023, 2024, -1],
    "large numbers": [1, 2, 2**40],
    "postcodes": ["01234", "1234", "10001"],
    "long identifiers": ["1" * 20, "1" * 19 + "2", "3"],
    "escaped text": ["a/b c", "é=%41", "x+y"],
    "fractions": [1.0, 2.5, 1e-7],
    "booleans": [True, False],
    "dates": [dt.date(2024, 1, 2), dt.date(2023, 12, 31)],
    "times": [dt.datetime(2024, 1, 2, 3, 4, 5), dt.datetime(2024, 1, 2, 3, 4, 6)],
    "zoned times": [dt.datetime(2024, 1, 2, hour, tzinfo=dt.UTC) for hour in (1, 2)],
}


def table_keyed_by(keys):
    """The label tells the keys apart."""
    return pa.table({"key": keys * 5, "y": np.tile(np.arange(len(keys), dtype=float), 5)})


def write_with_arrow(table, folder):
    """It leaves the key out of the files."""
    parquet.write_to_dataset(table, folder, partition_cols=["key"])


def write_with_polars(table, folder):
    """It keeps the key in the files."""
    pl.from_arrow(table).write_parquet(folder, partition_by="key")


def assert_reads_as(paths, table):
    dataset = Dataset.from_parquet(paths, label="y")
    assert dataset.schema == Dataset(table.select(["key"]), table["y"]).schema
    model = Booster(loss="squared_error", n_estimators=1, learning_rate=1, reg_lambda=0).fit(dataset)
    assert model.predict(table.to_pandas()) == pytest.approx(table["y"].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("write", [write_with_arrow, write_with_polars])
@pytest.mark.parametrize("nulls", [[], [None]])
@pytest.mark.parametrize("kind", KEYS)
def test_a_partitioned_folder_reads_as_the_table_that_was_written(tmp_path, kind, nulls, write):
    table = table_keyed_by(KEYS[kind] + nulls)
    write(table, tmp_path)
    assert_reads_as(tmp_path, table)


@pytest.mark.parametrize("write_first", [write_with_arrow, write_with_polars])
@pytest.mark.parametrize("kind", KEYS)
def test_a_key_has_one_type_over_all_paths(tmp_path, kind, write_first):
    table = table_keyed_by([*KEYS[kind], None])
    writers = [write_first] + [write_with_arrow] * len(KEYS[kind])
    folders = [tmp_path / str(number) for number in range(len(writers))]
    for number, write in enumerate(writers):
        write(table.filter(table["y"].to_numpy() == number), folders[number])
    assert_reads_as(folders, table)


def test_a_key_may_be_of_a_type_that_text_cannot_be_cast_to(tmp_path):
    table = table_keyed_by([dt.timedelta(1), dt.timedelta(2)])
    for days in 1, 2:
        (tmp_path / f"key={days}d").mkdir()
        parquet.write_table(table.filter(table["y"].to_numpy() == days - 1), tmp_path / f"key={days}d" / "0.parquet")
    assert_reads_as(tmp_path, table)


def test_a_key_that_is_stored_as_a_category_under_another_path(tmp_path):
    pd.DataFrame({"key": pd.Categorical(["1", "2"]), "y": [0.5, 1.5]}).to_parquet(tmp_path / "file")
    write_with_arrow(table_keyed_by(["3"]), tmp_path / "folder")
    dataset = Dataset.from_parquet([tmp_path / "file", tmp_path / "folder"], label="y")
    assert dataset.schema.column(0).levels.tolist() == ["1", "2", "3"]


def test_keys_are_those_below_the_path_and_null_where_a_folder_is_left_out(tmp_path):
    root = tmp_path / "run=7"
    for folder in "a=1/b=x", "a=2/other":
        (root / folder).mkdir(parents=True)
        parquet.write_table(pa.table({"y": [0.5]}), root / folder / "c=3.parquet")
    batches = parquet_batches(root, ["y"], None)()
    assert [X.to_pylist() for X, _ in batches] == [[{"a": 1, "b": "x"}], [{"a": 2, "b": None}]]


def test_a_key_may_be_the_label_or_listed_as_levels(tmp_path):
    write_with_arrow(table_keyed_by([False, True]), tmp_path / "truth")
    assert_array_equal(Dataset.from_parquet(tmp_path / "truth", label="key").examples.labels, [False] * 5 + [True] * 5)
    write_with_arrow(table_keyed_by([7, 8]), tmp_path / "shops")
    dataset = Dataset.from_parquet(tmp_path / "shops", label="y", categorical_features=["key"])
    assert dataset.schema.column(0).levels.tolist() == [7, 8]


def test_home_relative_paths_and_uris(tmp_path, monkeypatch):
    folder = tmp_path / "my 100% table"
    table = table_keyed_by(["a b", "c"])
    write_with_arrow(table, folder)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for path in f"~/{folder.name}", folder.as_uri(), folder.as_uri() + "/", f"./{folder.name}/":
        assert_reads_as(path, table)
    with pytest.raises(FileNotFoundError, match="absent"):
        Dataset.from_parquet((tmp_path / "absent").as_uri(), label="y")
    dataset = pickle.loads(pickle.dumps(Dataset.from_parquet(folder.name, label="y")))
    monkeypatch.chdir(folder)
    assert dataset.whole_table().column(0).tolist() == [1] * 5 + [2] * 5


@pytest.mark.parametrize("n_groups", [1, 40])
def test_a_file_is_never_held_whole(tmp_path, monkeypatch, n_groups):
    values = np.random.default_rng(0).random(1_000_000)
    options = {"row_group_size": len(values) // n_groups, "data_page_size": 2**16, "use_dictionary": False}
    parquet.write_table(pa.table({"x": values, "y": values}), tmp_path / "file", **options)
    monkeypatch.setattr("fastgb.tables.parquet.CELLS_A_BATCH", 20_000)
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in parquet_batches(tmp_path / "file", ["y"], None)())
    assert peak - before < (tmp_path / "file").stat().st_size / 5


def test_keys_that_differ_only_as_text_are_levels(tmp_path):
    table = table_keyed_by(["1.1", "1.10", "1.2"])
    write_with_arrow(table, tmp_path)
    assert Dataset.from_parquet(tmp_path, label="y").schema.column(0).levels.tolist() == ["1.1", "1.10", "1.2"]
