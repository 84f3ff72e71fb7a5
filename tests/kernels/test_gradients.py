import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgb import Booster, Dataset
from tests.reference import losses
from tests.support import LENGTHS, TASKS, make_table, make_weights


def assert_derivatives_equal_the_twin(trees, model, X, y, weights):
    scores = model.predict_raw(X, n_rounds=model.n_rounds_ - 1).reshape(len(y), -1)
    gradients, hessians = losses.derivatives(model.params_["loss"], scores, y)
    for output, tree in enumerate(trees[-scores.shape[1] :]):
        expected = np.column_stack([hessians[:, output], gradients[:, output]]) * weights[:, None]
        assert_allclose(tree.derivatives, expected, rtol=1e-5, atol=1e-12)  # a float32 score, in an exponent


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("n_rows", LENGTHS)
def test_gradients_and_losses_equal_the_twin(internals, n_rows, task):
    X, y = make_table(n_rows, 3, task)
    y = y if task == "amounts" else np.unique(y, return_inverse=True)[1]
    weights = make_weights(n_rows) if n_rows % 2 else np.ones(n_rows)
    dataset = Dataset(X, y, sample_weight=weights)
    model = Booster(loss=TASKS[task], n_estimators=3, learning_rate=0.7).fit(dataset, eval_set=dataset)
    assert_derivatives_equal_the_twin(internals.trees, model, X, y, weights)
    assert_allclose(model.predict_raw(X[:1], n_rounds=0).ravel(), losses.start(TASKS[task], y, weights), atol=1e-12)
    expected = [losses.mean_loss(TASKS[task], model.predict_raw(X, n_rounds=n), y, weights) for n in (1, 2, 3)]
    assert_allclose(model.history_.iloc[:, 0], expected, rtol=1e-10)


@pytest.mark.parametrize("task", ["two classes", "four classes"])
def test_gradients_of_confident_rows_keep_their_precision(internals, task):
    X, y = make_table(400, 2, task)
    X[:, 0] = y
    model = Booster(loss="log_loss", n_estimators=18, learning_rate=1, reg_lambda=0, min_child_weight=0).fit(X, y)
    assert model.predict_proba(X).max(axis=1).min() > 1 - 1e-7
    assert_derivatives_equal_the_twin(internals.trees, model, X, y, np.ones(len(y)))
