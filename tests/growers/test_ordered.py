import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster, Dataset
from tests.reference import losses
from tests.reference.prediction import route
from tests.support import POLICIES, TASKS, make_table, make_weights, stages_of


@pytest.mark.parametrize(("has_time", "subsample"), [(False, 1), (True, 1), (False, 0.6)])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("policy", POLICIES)
def test_ordered_boosting_equals_a_row_by_row_reference(internals, policy, task, has_time, subsample):
    (X, y), weights, loss = make_table(120, 3, task), make_weights(120), TASKS[task]
    time = np.arange(120) * 7 % 11 if has_time else None
    settings = {"n_estimators": 3, "max_depth": 2, "learning_rate": 0.5, "reg_lambda": 2, "subsample": subsample}
    model = Booster(loss=loss, boosting="ordered", grow_policy=policy, **settings)
    frame = model.fit(X, y, sample_weight=weights, time=time).trees_to_frame()
    place = time if has_time else stages_of(Dataset(X, y).turns.order(np.arange(120), 0))
    ordered, plain = (np.tile(losses.start(loss, y, weights), (120, 1)) for _ in range(2))
    limit = 3 if loss == "log_loss" else np.inf

    def step(pairs):
        return 0.5 * np.clip(-pairs[:, 0].sum() / (pairs[:, 1].sum() + 2), -limit, limit)

    for _, trees in frame.groupby("round"):
        choosing, valuing = (
            np.stack(losses.derivatives(loss, scores, y), -1) * weights[:, None, None] for scores in (ordered, plain)
        )
        for (number, output), tree in trees.groupby(["tree", "output"]):
            seen = internals.trees[number]
            assert_allclose(seen.derivatives[:, ::-1], choosing[:, output], atol=1e-5)  # stored as float32
            for leaf, rows in (each for each in route(tree, X) if each[0].is_leaf):
                assert_allclose(leaf.value, step(valuing[rows, output]), atol=1e-5)
                plain[rows, output] += leaf.value
                for row in rows:
                    earlier = rows[(place[rows] < place[row]) & seen.is_drawn[rows]]
                    ordered[row, output] += step(choosing[earlier, output])


@pytest.mark.parametrize("loss", ["quantile", "absolute_error"])
def test_ordered_boosting_refuses_quantiles(loss):
    with pytest.raises(ValueError, match=f"ordered.*{loss}"):
        Booster(loss=loss, boosting="ordered").fit(*make_table(50))
