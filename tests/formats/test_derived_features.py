"""Files with a right checksum, whose derived features were changed by hand."""

import contextlib
import copy

import numpy as np
import pytest

from fastgb import Booster
from fastgb.errors import ModelFileError
from fastgb.formats import container
from tests.mixed import LEVELS, make_frame

X, y = make_frame(2000)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    Booster(n_estimators=10, **LEVELS).fit(X, y).save(path)
    header, arrays = container.read(path)
    assert header["combinations"]
    return header, arrays


def load(folder, header, arrays):
    container.write(folder / "changed", header, arrays)
    return Booster.load(folder / "changed")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("feature_0", lambda values: values[:-1]),
        ("feature_0", lambda values: np.append(values, 0)),
        ("feature_0", lambda values: values.astype(np.float32)),
        ("combination_0", lambda keys: keys[:-1]),
        ("combination_0", lambda keys: keys.astype(np.float64)),
        ("combination_0", lambda keys: np.append(keys[1:], keys[1])),
        *(("combination_0", lambda keys, key=key: np.append(keys[1:], key)) for key in (-1, 999, 2**31, 999 << 32)),
    ],
)
def test_changed_arrays_are_refused(tmp_path, saved, name, change):
    header, arrays = saved
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path, header, arrays | {name: change(arrays[name])})


@pytest.mark.parametrize(
    ("key", "entry"),
    [
        *(("combinations", entry) for entry in ([0, 2], [1, 0], [6, 2], [1, 6], [-1, 2], [1.0, 2], [1], None)),
        *(("features", ["other_than", *entry]) for entry in ([3, 3], [3, -1], [0, 0], [99, 0], [3, "0"])),
        ("features", ["mean", 3, 0]),
    ],
)
def test_changed_entries_are_refused(tmp_path, saved, key, entry):
    header, arrays = saved
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path, header | {key: [entry, *header[key][1:]]}, arrays)


@pytest.mark.parametrize("key", ["features", "combinations"])
def test_dropped_entries_are_refused(tmp_path, saved, key):
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path, saved[0] | {key: saved[0][key][:-1]}, saved[1])


def test_any_other_kind_or_value_is_refused_or_usable(tmp_path, saved):
    for number in range(len(saved[0]["features"])):
        for kind, value in (("rank", np.nan), ("other_than", np.inf), ("count", -1e300)):
            header, arrays = copy.deepcopy(saved)
            header["features"][number][0], arrays[f"feature_{number}"][::2] = kind, value
            with contextlib.suppress(ModelFileError):
                model = load(tmp_path, header, arrays)
                assert np.isfinite(model.predict(X[:300])).all()
                assert len(model.trees_to_frame())
