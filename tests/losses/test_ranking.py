import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from fastgb import Booster, Dataset
from fastgb.losses.ranking import TOP
from tests.mixed import LEVELS, assert_travels, labels_for, make_frame


def lambdas(y, scores):
    """One group's hessians and gradients."""
    order, gains, pairs, total = np.argsort(-scores), 2.0**y - 1, np.zeros((len(y), 2)), 0.0
    discounts = 1 / np.log2(np.arange(len(y)) + 2)
    best = (np.sort(gains)[::-1] * discounts)[:TOP].sum()
    for i in range(min(TOP, len(y))):
        for j in range(i + 1, len(y)):
            better, worse = sorted((order[i], order[j]), key=lambda row: -y[row])
            if y[better] != y[worse]:
                lead = scores[better] - scores[worse]
                stake = (gains[better] - gains[worse]) * (discounts[i] - discounts[j]) / best / (abs(lead) + 0.01)
                pull, curve = stake * expit(-lead), stake * expit(-lead) * expit(lead)
                pairs[better] += curve, -pull
                pairs[worse] += curve, pull
                total += 2 * pull
    return pairs * (np.log1p(total) / np.log(2) / total if total else 1)


@pytest.mark.parametrize("spread", [1, 300])
def test_derivatives_equal_a_double_loop(internals, spread):
    generator = np.random.default_rng(0)
    groups = generator.permutation(np.repeat(np.arange(9), [70, 1, 2, 7, 8, 9, 17, 31, 5]))
    X, y, offset = generator.random((150, 2)), generator.integers(0, 4, 150), generator.normal(0, spread, 150)
    y[groups == 8] = 0
    model = Booster(loss="lambdarank", n_estimators=3).fit(X, y, groups=groups, offset=offset)
    for round_, tree in enumerate(internals.trees):
        scores = model.predict_raw(X, n_rounds=round_) + offset
        for rows in (groups == group for group in range(9)):
            assert_allclose(
                tree.derivatives[rows], lambdas(y[rows], scores[rows]), rtol=1e-3, atol=1e-6
            )  # float32 leads


def test_a_ranker_learns_from_text_columns_and_named_groups(tmp_path):
    (X, signal), (new, new_signal) = make_frame(2000), make_frame(1000, 1)
    rows = labels_for("lambdarank", signal)
    model = Booster(loss="lambdarank", n_estimators=30, eval_metric=["ndcg@3", "loss", "ndcg"], **LEVELS)
    valid = Dataset(new, **labels_for("lambdarank", new_signal))
    model.fit(X, rows["y"], groups=[f"query {group}" for group in rows["groups"]], eval_set=valid)
    last = model.history_.iloc[-1]
    assert last["valid_ndcg@3"] > 0.8
    assert_allclose(last["valid_lambdarank"], 1 - last["valid_ndcg"])
    assert_travels(model, new, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": None}, "needs groups"),
        ({"eval_set": (np.ones((4, 1)), [0, 1, 2, 0])}, "eval_set"),
        ({"y": [0, 1.5, -1, 32]}, "whole number.* 3 row"),
        ({"groups": [2, 2]}, "groups has 2 values"),
    ],
)
def test_bad_ranking_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        Booster(loss="lambdarank", n_estimators=1).fit(
            np.ones((4, 1)), **{"y": [0, 1, 2, 0], "groups": [0] * 4} | change
        )
