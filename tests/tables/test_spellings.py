"""One level, spelled or stored in several ways."""

import unicodedata
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastgb import Booster, Dataset
from fastgb.tables import Schema, read_keys

CITIES = ["Zürich", "New York", "Oslo", "서울"]
PADDING = st.sampled_from(["", " ", "\t", "\r", "\xa0"])
UNTIDY = st.tuples(st.sampled_from(CITIES), st.sampled_from(["NFC", "NFD"]), PADDING, PADDING)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(UNTIDY, min_size=1), st.sampled_from([pd.Series, pd.Categorical, pl.Series, pa.array]))
def test_untidy_text_reads_as_tidy_text(cells, make):
    clean = [city for city, *_ in cells]
    untidy = make([before + unicodedata.normalize(form, city) + after for city, form, before, after in cells])
    (schema, table), (clean_schema, expected) = Schema.infer({"x": untidy}), Schema.infer({"x": clean})
    stored = Schema.from_parts(*schema.to_parts())
    assert stored == schema
    assert_array_equal(schema.column(0).levels, clean_schema.column(0).levels)
    for found in table, stored.read({"x": untidy}), stored.read({"x": clean}), clean_schema.read({"x": untidy}):
        assert_array_equal(found.column(0), expected.column(0))
    assert_array_equal(read_keys(untidy, len(cells), "groups"), expected.column(0) - 1)


def test_a_listed_column_keeps_its_spellings_apart():
    assert Schema.infer({"x": ["the", " the"]}, ["x"])[1].column(0).tolist() == [2, 1]


def test_padding_does_not_confuse_levels_that_differ_in_case():
    assert Schema.infer({"x": ["ab", "AB"]}, ["x"])[0].read({"x": ["ab ", " AB"]}).column(0).tolist() == [2, 1]


def test_bytes_are_not_tidied():
    cells = [b"\0\t", b"\0\n", b"\xb5\t", b"\xb5\n"]
    assert len(Schema.infer({"x": cells})[0].column(0).levels) == 4


def test_new_levels_are_tidied_too():
    schema = Schema.infer({"x": ["b "]})[0].extended({"x": [" b", "a ", "a", " c"]})
    assert schema.column(0).levels.tolist() == ["a", "b", "c"]
    assert schema.read({"x": ["a ", "b ", " c"]}).column(0).tolist() == [1, 2, 3]


def test_spellings_may_differ_between_batches():
    cities, y = np.array(CITIES * 25), np.arange(100) % 4 + 0.5
    batches = [({"x": cities}, y), ({"x": np.char.add(cities, " ")}, y)]
    streamed = Booster(n_estimators=3).fit(Dataset.from_batches(lambda: batches))
    clean = Booster(n_estimators=3).fit({"x": np.tile(cities, 2)}, np.tile(y, 2))
    assert_array_equal(streamed.predict({"x": cities}), clean.predict({"x": cities}))


IDS = [uuid.UUID(bytes=np.random.default_rng(seed).bytes(16)) for seed in range(30)] + [None]
BYTES = [each and each.bytes for each in IDS]
UUIDS = {
    "objects": pd.Series(IDS),
    "text": [each and str(each).upper() for each in IDS],
    "arrow": pa.array(BYTES, pa.uuid()),
    "chunks": pa.chunked_array([pa.array(part, pa.uuid()) for part in (BYTES[:9], BYTES[9:])]),
    "bytes": pd.Series(BYTES),
    "polars": pl.from_arrow(pa.array(BYTES, pa.binary(16))),
}


@pytest.mark.parametrize("trained", UUIDS)
def test_a_uuid_is_one_level_in_every_form(trained):
    schema, table = Schema.infer({"x": UUIDS[trained]})
    assert sorted(table.column(0)) == list(range(31))
    for served in UUIDS.values():
        assert_array_equal(schema.read({"x": served}).column(0), table.column(0))


def test_uuids_from_arrow_and_from_pandas_give_one_schema():
    assert Schema.infer({"x": UUIDS["chunks"]})[0] == Schema.infer({"x": UUIDS["objects"]})[0]


@pytest.mark.parametrize("text", ["می\u200cخ", "C:\\xl"])
def test_unusual_text_is_tidied(text):
    assert Schema.infer({"x": [text, f"{text} "]})[0].column(0).levels.tolist() == [text]


def test_a_continued_fit_notes_new_spellings_and_keeps_a_listed_column_as_it_is():
    assert Schema.infer({"x": ["a"]})[0].extended({"x": ["a "]}).column(0).spellings == ("a ",)
    listed = Schema.from_parts(*Schema.infer({"x": ["a"]}, ["x"])[0].to_parts())
    assert listed.extended({"x": ["c", "c "]}).column(0).levels.tolist() == ["a", "c", "c "]
