import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

from fastgb import Booster, Dataset, FastGBClassifier, FastGBRanker, cross_validate
from fastgb.params import Params
from fastgb.selection.folds import Folds

N_ROWS = 240
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(12, size=(N_ROWS, 3)).astype(float)  # every fold sees every value, so it finds the same bins
Y = X[:, 0] + RANDOM.normal(size=N_ROWS)
ROWS = np.arange(N_ROWS)


def splits(cv, y=Y, **rows):
    return Folds(Params(), X, cv, **{"y": y, "groups": None} | rows).splits


def test_each_fold_equals_a_fit_on_its_rows():
    weights, offset, cv = 1.0 + ROWS % 3, X[:, 1] / 2, KFold(3, shuffle=True, random_state=1)
    model = Booster(n_estimators=10, max_depth=1)
    result = cross_validate(model, X, Y, cv=cv, sample_weight=weights, offset=offset)
    for fold, (train, test) in enumerate(cv.split(X)):
        alone = Booster(**model.get_params()).fit(
            X[train], Y[train], sample_weight=weights[train], offset=offset[train]
        )
        # The gradients are rounded by row number, which differs between the two.
        np.testing.assert_allclose(result.out_of_fold[test], alone.predict(X[test], offset=offset[test]), atol=1e-4)
        scores = alone.evaluate(X[test], Y[test], sample_weight=weights[test], offset=offset[test])
        assert result.scores.loc[fold].to_dict() == pytest.approx(scores, rel=1e-4)
    assert [type(each) for each in result.models] == [Booster] * 3
    assert not hasattr(model, "n_rounds_")


def test_an_estimator_gives_estimators_and_probabilities():
    y = np.digitize(Y, [4, 8])
    result = cross_validate(FastGBClassifier(n_estimators=10, eval_metric=["loss", "accuracy"]), X, y, cv=3)
    assert [type(each) for each in result.models] == [FastGBClassifier] * 3
    assert list(result.scores) == ["log_loss", "accuracy"]
    assert result.scores["log_loss"].mean() == pytest.approx(log_loss(y, result.out_of_fold))


def test_a_ranker_is_scored_by_query():
    ranker = FastGBRanker(n_estimators=10, eval_metric="ndcg@3")
    assert cross_validate(ranker, X, np.digitize(Y, [4, 8]), groups=ROWS // 8).scores["ndcg@3"].mean() > 0.85


def test_classes_are_spread_evenly():
    y = np.where(ROWS < 20, "rare", "common")
    assert [np.sum(y[test] == "rare") for _, test in splits(5, y)] == [4] * 5


def test_groups_stay_whole():
    groups = np.array([f"shop {each % 11}" for each in ROWS])
    folds = splits(4, groups=groups)
    assert all(not set(groups[train]) & set(groups[test]) for train, test in folds)
    assert sorted(np.concatenate([test for _, test in folds])) == list(ROWS)


@pytest.mark.parametrize(("cv", "days"), [(3, ROWS * 7 % 13), (TimeSeriesSplit(3), ROWS // 7)])
def test_folds_go_forward_and_never_cut_through_a_time(cv, days):
    time = np.datetime64("2020-01-01") + days
    folds = splits(cv, time=time)
    assert len(folds) == 3
    assert all(time[train].max() < time[test].min() for train, test in folds)
    predicted = cross_validate(Booster(n_estimators=2), X, Y, cv=cv, time=time).out_of_fold
    assert np.isnan(predicted[days == 0]).all()
    assert np.isfinite(predicted[days == days.max()]).all()


@pytest.mark.parametrize("is_users", [False, True])
def test_rows_of_zero_weight_are_as_if_absent(is_users):
    kept, model = ROWS % 5 != 0, Booster(n_estimators=5)
    whole, part = ([(np.flatnonzero(rows % 2), np.flatnonzero(rows % 2 == 0))] for rows in (ROWS, ROWS[kept]))
    junk = cross_validate(model, X, np.where(kept, Y, np.nan), sample_weight=kept, cv=whole if is_users else 3)
    clean = cross_validate(model, X[kept], Y[kept], cv=part if is_users else 3)
    np.testing.assert_array_equal(junk.out_of_fold[kept], clean.out_of_fold)
    assert np.isnan(junk.out_of_fold[~kept]).all()


def test_a_dataset_view_stands_for_its_rows():
    model = Booster(n_estimators=5, max_depth=1)
    of_view = cross_validate(model, Dataset(X, Y).subset(ROWS[40:]), cv=KFold(2))
    of_rows = cross_validate(model, X[40:], Y[40:], cv=KFold(2))
    np.testing.assert_allclose(of_view.out_of_fold, of_rows.out_of_fold, atol=1e-4)


def test_repeated_folds_are_averaged():
    cv = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    result = cross_validate(Booster(n_estimators=3), X, Y, cv=cv)
    judges = [model for model, (_, test) in zip(result.models, cv.split(X), strict=True) if 0 in test]
    assert result.out_of_fold[0] == pytest.approx(np.mean([model.predict(X[:1]) for model in judges]))


def test_test_labels_reach_neither_statistics_nor_early_stopping():
    table, cv = pd.DataFrame({"id": pd.Categorical(ROWS % 40), "x": X[:, 0]}), [(ROWS[:180], ROWS[180:])]
    y = Y > 5
    first, second = (cross_validate(Booster(), table, each, cv=cv).out_of_fold for each in (y, y ^ (ROWS >= 180)))
    np.testing.assert_array_equal(first, second)


def test_random_identifiers_score_an_auc_of_a_half():
    random = np.random.default_rng(1)
    table, y = pd.DataFrame({"id": pd.Categorical(random.integers(1500, size=3000))}), random.random(3000) < 0.5
    predicted = cross_validate(Booster(n_estimators=30), table, y).out_of_fold
    assert roc_auc_score(y, predicted[:, 1]) == pytest.approx(0.5, abs=0.04)  # three standard errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "2 or more folds"),
        ({"cv": "five"}, "2 or more folds"),
        ({"cv": []}, "no folds"),
        ({"cv": [(ROWS, ROWS[:3])]}, "tests 3 row"),
        ({"cv": [(ROWS, [])]}, "0 to test"),
        ({"cv": [([0], [N_ROWS])]}, "positions among the 240 rows"),
        ({"cv": KFold(3), "time": ROWS}, "later time"),
        ({"time": ROWS % 3}, "distinct times"),
        ({"model": KFold()}, "model must be"),
        ({"X": Dataset(X, Y)}, "its own y"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cross_validate(**{"model": Booster(), "X": X, "y": Y} | options)
