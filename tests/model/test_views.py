import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from fastgb import Booster
from tests.mixed import LEVELS, SIZES, make_frame, splits_of

X, y = make_frame(3000)


def test_importances_share_each_gain_among_the_users_columns():
    model, gains = Booster(n_estimators=30, **LEVELS).fit(X, y), pd.Series(0.0, X.columns)
    splits = splits_of(model)
    assert set(splits.kind) == {"value", "level", "rank", "count", "statistic"}
    assert ("city", "shop") in set(splits.feature)
    for split in splits.itertuples():
        names = list(split.feature) if isinstance(split.feature, tuple) else [split.feature]
        gains[names] += split.gain / len(names)
    assert_allclose(model.feature_importances_, gains / gains.sum())
    assert list(model.feature_names_in_) == list(X)


def test_a_one_hot_split_names_the_level_that_goes_left():
    for level, is_level in (("nan", X.colour == "nan"), ("red", X.colour == "red"), (None, X.colour.isna())):
        frame = Booster(n_estimators=1, max_depth=1, **LEVELS).fit(X, is_level).trees_to_frame()
        assert (frame.feature[0], frame.kind[0], frame.level[0]) == ("colour", "level", level)
        assert frame["count"][frame.left[0]] == is_level.sum()
        assert np.isnan(frame.threshold[0])


def test_a_split_of_an_ordered_column_names_the_last_level_that_goes_left():
    for level in SIZES[:-1]:
        model = Booster(n_estimators=1, max_depth=1, monotone_constraints={"size": 1}).fit(X, X["size"] > level)
        assert tuple(model.trees_to_frame().loc[0, ["feature", "kind", "level"]]) == ("size", "rank", level)
