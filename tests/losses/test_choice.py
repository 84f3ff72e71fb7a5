import numpy as np
import pytest

from fastgb import Booster
from fastgb.data.examples import Examples
from fastgb.losses.base import Loss
from fastgb.losses.choice import BUILDERS, make_loss
from fastgb.losses.links import LINKS
from fastgb.params import LOSSES, Params
from tests.support import make_table


def test_params_and_choice_list_the_same_losses():
    assert set(LOSSES) == {"log_loss", *BUILDERS}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_has_its_listed_name_and_a_link_that_suits_it(name):
    loss = make_loss(Params(loss=name), Examples(np.array([1.0, 2.0, 3.0])))
    assert loss.name == name
    assert LINKS[loss.link].suits(loss.n_outputs, None if loss.classes is None else len(loss.classes))


@pytest.mark.parametrize("name", ["squared_error", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_the_default_start_is_the_one_that_a_formula_gives(name, size):
    generator = np.random.default_rng(0)
    examples = Examples(size * generator.gamma(2, size=500), generator.random(500), generator.random(500))
    loss = make_loss(Params(loss=name), examples)
    assert Loss.start(loss, examples) == pytest.approx(loss.start(examples), rel=1e-6)


@pytest.mark.parametrize("name", ["squared_error", "absolute_error", "huber"])
def test_labels_of_any_size_are_learnt_alike(name):
    X, y = make_table(1000)
    small, large = (Booster(loss=name, n_estimators=20).fit(X, y * size).predict(X) / size for size in (1, 2**23))
    assert small == pytest.approx(large)
