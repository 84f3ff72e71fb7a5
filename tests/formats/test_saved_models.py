"""Files that earlier versions wrote. Add one for each new format, and never write the old ones again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster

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


@pytest.mark.parametrize("name", ["format1_classes", "format1_quantiles"])
def test_a_saved_model_still_predicts_the_same(name):
    model = Booster.load(SAVED / f"{name}.fastgb")
    assert_array_equal(model.predict_raw(table()), np.load(SAVED / f"{name}.npy"))
    assert model.feature_names_in_.tolist() == table().columns.tolist()
    assert model.params_["n_estimators"] == model.n_rounds_ == 3
