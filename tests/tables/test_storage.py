import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_array_equal

from fastgb.tables import Schema, values_from_parts, values_to_parts

TABLE = pd.DataFrame(
    {
        "é [a, b]": ["y", "x"],
        7: pd.Categorical([2**60 + 1, 2**60]),
        ("a", 1): pd.Categorical(["lo", "hi"], ["lo", "hi"], ordered=True),
        0.5: pd.to_datetime(["2020-01-01", None]),
        "7": [None, None],
        "plain": [1.0, 2.0],
    }
)


def through_json(header, arrays):
    assert all(array.dtype.kind in "iuf" for array in arrays.values())
    return json.loads(json.dumps(header, allow_nan=False)), arrays


def test_a_schema_survives_storage_and_pickle():
    schema, table = Schema.infer(TABLE)
    size = len(pickle.dumps(schema))
    for again in Schema.from_parts(*through_json(*schema.to_parts())), pickle.loads(pickle.dumps(schema)):
        assert (again, hash(again), again.names) == (schema, hash(schema), tuple(TABLE.columns))
        assert_array_equal(again.read(TABLE).arrays, table.arrays)
        assert len(pickle.dumps(again)) < 1.1 * size  # no cached look-ups
    assert schema != Schema.infer(TABLE.replace("y", "z"))[0]


def test_a_schema_is_immutable():
    schema, _ = Schema.infer(TABLE)
    with pytest.raises(AttributeError):
        schema.n_columns = 1
    with pytest.raises(ValueError, match="read-only"):
        schema.columns[0].levels[0] = "z"


def test_a_name_that_cannot_be_stored_is_refused_at_once():
    with pytest.raises(TypeError, match="Rename"):
        Schema.infer(pd.DataFrame({pd.Timestamp("2020"): [1]}))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    npst.arrays(st.sampled_from(["?", "i1", "u8", "f2", "f8", "M8[D]", "M8[ns]", "m8[s]"]), st.integers(0, 4))
    | st.lists(st.text(st.characters())).map(lambda texts: np.array(texts, object))
)
def test_values_come_back_the_same(values):
    assert_array_equal(values_from_parts(*through_json(*values_to_parts(values, "v")), "v"), values, strict=True)


def test_one_long_level_costs_only_its_length():
    schema, _ = Schema.infer([[f"id{i}"] for i in range(2000)] + [["x" * 100_000]])
    assert sum(array.nbytes for array in schema.to_parts()[1].values()) < 150_000


@pytest.mark.parametrize("junk", ["junk", -1, 1.5, [[]], {}, ...])
def test_every_field_of_the_header_is_checked(junk):
    header, arrays = through_json(*Schema.infer(TABLE)[0].to_parts())
    paths = [[key] for key in header] + [["columns", 0, "levels", "dtype"]]
    paths += [["columns", i, key] for i, column in enumerate(header["columns"]) for key in column]
    for *parents, last in paths:
        place = damaged = copy.deepcopy(header)
        for key in parents:
            place = place[key]
        place[last] = junk
        if junk is ...:
            del place[last]
        with pytest.raises(ValueError, match="damaged"):
            Schema.from_parts(damaged, arrays)


@pytest.mark.parametrize(
    ("key", "array"),
    [
        ("levels_0", np.uint8([255, 255])),
        ("levels_0", np.frombuffer(b"yx", np.uint8)),
        ("levels_0_offsets", np.int64([0, 3, 2])),
        ("levels_0_offsets", np.int64([])),
        ("levels_1", np.int64([1, 1])),
        ("levels_1", np.int64([[1, 2]])),
        ("levels_1", np.array([1, 2], object)),
        ("levels_1", None),
        ("levels_2", np.frombuffer(b"lolo", np.uint8)),
    ],
)
def test_damaged_levels_are_refused(key, array):
    header, arrays = Schema.infer(TABLE)[0].to_parts()
    with pytest.raises(ValueError, match="damaged"):
        Schema.from_parts(header, {**arrays, key: array})
