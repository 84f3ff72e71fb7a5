"""Files that earlier versions wrote. Add one for each new format or kind, and never write the old ones again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster
from tests.mixed import answers

SAVED = Path(__file__).parent / "saved"


def table():
    row = np.arange(240)
    return pd.DataFrame(
        {
            "amount": np.where(row % 11 == 0, np.nan, row * 37 % 101 / 7),
            "shop": [f"shop {number}" for number in row * 7 % 20],
            "colour": np.array(["red", "grün", None], object)[row // 20 % 3],
            "size": pd.Categorical.from_codes(row // 3 % 4, ["S", "M", "L", "XL"], ordered=True),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(row * 13 % 60, "D"),
        }
    )


def matrix(n_rows=240):
    return np.arange(n_rows)[:, None] * [37, 59, 83, 17] % [101, 103, 107, 109] / 32 - 1.5


@pytest.mark.parametrize("name", ["format1_classes", "format1_quantiles"])
def test_a_saved_model_still_predicts_the_same(name):
    model = Booster.load(SAVED / f"{name}.fastgb")
    assert_array_equal(model.predict_raw(table()), np.load(SAVED / f"{name}.npy"))
    assert model.feature_names_in_.tolist() == table().columns.tolist()
    assert model.params_["n_estimators"] == model.n_rounds_ == 3


@pytest.mark.parametrize(
    ("name", "X", "kinds"),
    [
        ("format1_default_pairs", matrix(), {"sum", "product", "ratio"}),
        ("format1_default_two_classes", table(), {"statistic"}),
        ("format1_counts_with_offset", table(), {"statistic", "level"}),
        ("format1_ranking", matrix(), {"value"}),
        ("format1_own_loss", matrix(), {"value"}),
        ("format2_calibrated_in_time", table(), {"statistic"}),
        ("format2_shared_trees", table(), {"statistic", "value"}),
        ("format2_sets", table(), {"set", "level"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_saved_model_still_answers_the_same_through_its_link(name, X, kinds):
    model = Booster.load(SAVED / f"{name}.fastgb")
    offset = np.arange(240) % 3 / 2 if "offset" in name else None
    assert_array_equal(answers(model, X, offset=offset), np.load(SAVED / f"{name}.npy"))
    assert kinds <= set(model.trees_to_frame().kind)


def test_a_saved_model_keeps_its_calibration_and_its_note_on_the_rows():
    model = Booster.load(SAVED / "format2_calibrated_in_time.fastgb")
    assert model.params_["calibrate"]
    assert "order of the dates" in model._repr_html_()


@pytest.mark.parametrize("name", ["format1_quantiles", "format2_calibrated_in_time"])
def test_a_saved_model_can_be_continued(name):
    first = Booster.load(SAVED / f"{name}.fastgb")
    model = Booster(n_estimators=2).fit(table(), np.arange(240) % 7, init_model=first)
    assert_array_equal(model.predict_raw(table(), n_rounds=2), first.predict_raw(table(), n_rounds=2))
