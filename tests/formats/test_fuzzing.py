"""Files with a right checksum and one part changed at random. Each is refused, or is safe in every use."""

import copy
import sys
from contextlib import suppress

import numpy as np
import pytest

from fastgb import Booster
from fastgb.errors import ModelFileError
from fastgb.formats import container
from tests.mixed import LEVELS, make_frame, make_level_table
from tests.paired import fit_with_pairs
from tests.support import run_python

ENTRIES = [None, True, -1, 0, 1, 2, 7, 65_535, 2**31 - 1, 2**63, 1.5, "", "\ud800", [], [0], {}]
ENTRIES += ["log", "sorted", "softmax", "category", "number", "date", "ratio", "rank", "other_than", "set", "text"]
FLOATS = [np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, 0, -1]


def models():
    (frame, y), matrix = make_frame(1500), np.random.default_rng(0).normal(size=(300, 2))
    classes = np.digitize(y, [-0.4, 0.4])
    small = {"n_estimators": 2, "max_depth": 3, **LEVELS}
    yield Booster(**small).fit(frame, y), frame[:300]
    yield Booster(**small, loss="log_loss", grow_policy="symmetric").fit(frame, classes), frame[:300]
    yield Booster(**small, loss="quantile", quantiles=[0.2, 0.8]).fit(matrix, matrix[:, 0]), matrix
    yield fit_with_pairs(matrix)[0], matrix
    levels, y = make_level_table(3000, [6, 30])
    yield Booster(**small | {"one_hot_max_size": 40}, categorical_features=[0, 1]).fit(levels, y), levels[:300]


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list) and key not in ("arrays", "params"):
            yield from places(holder[key])


def change(header, arrays, generator):
    def any_of(choices):
        return choices[generator.integers(len(choices))]

    name = any_of([name for name, array in arrays.items() if len(array)])
    if (luck := generator.random()) < 0.4:
        holder, key = any_of(list(places(header)))
        holder[key] = any_of(ENTRIES)
    elif luck < 0.5:
        arrays[name] = np.resize(arrays[name], any_of([0, 1, len(arrays[name]) + 1, 10**5]))
    else:
        array, whole = arrays[name], np.array([-1, 0, 1, 2, 17, 65_535, 2**31 - 1, -(2**31)])
        cells = any_of([generator.integers(len(array)), -1, slice(None), slice(None, None, 2)])
        array[cells] = any_of(FLOATS if array.dtype.kind == "f" else whole.astype(array.dtype))


def use(model, table):
    model.trees_to_frame()
    model.to_onnx("model.onnx")
    with suppress(ValueError):  # the model may now be one of other columns
        model.predict(table)
        model.predict_one(table.iloc[0] if hasattr(table, "iloc") else table[0])
        model.shap_values(table)


def fuzz(n_files):
    import resource

    originals, generator, n_loaded = [], np.random.default_rng(0), 0
    for model, table in models():
        use(model, table)
        model.save("model")
        originals.append((container.read("model"), table))
    with open("/proc/self/statm") as sizes:
        resource.setrlimit(resource.RLIMIT_AS, (int(sizes.read().split()[0]) * resource.getpagesize() + 2**29,) * 2)
    for number in range(n_files):
        parts, table = originals[number % len(originals)]
        change(*(parts := copy.deepcopy(parts)), generator)
        container.write("model", *parts)
        try:
            model = Booster.load("model", n_jobs=1)
        except ModelFileError:
            continue
        use(model, table)
        n_loaded += 1
    assert n_files / 10 < n_loaded < n_files / 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on address space")
def test_changed_files_are_refused_or_safe_within_half_a_gigabyte(tmp_path):
    run_python("from tests.formats.test_fuzzing import fuzz; fuzz(500)", cwd=tmp_path)


@pytest.mark.parametrize("claim", ["columns", "quantiles"])
def test_sizes_that_no_fit_allows_are_refused(tmp_path, claim):
    model = Booster(n_estimators=1, loss="quantile", quantiles=[0.2, 0.8]).fit([[0], [1]], [0.5, 1])
    model.save(tmp_path / "model")
    header, arrays = container.read(tmp_path / "model")
    if claim == "columns":
        header["schema"]["n_columns"] = 2**31 - 1
    else:
        arrays["start"] = np.zeros(10**5)  # to sort so many for each row would take hours
    container.write(tmp_path / "model", header, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        Booster.load(tmp_path / "model")
