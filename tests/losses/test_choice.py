import numpy as np
import pytest

from fastgb.data.examples import Examples
from fastgb.losses.choice import BUILDERS, make_loss
from fastgb.losses.links import LINKS
from fastgb.params import LOSSES, Params


def test_params_and_choice_list_the_same_losses():
    assert set(LOSSES) == {"log_loss", *BUILDERS}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_has_its_listed_name_and_a_link_that_suits_it(name):
    loss = make_loss(Params(loss=name), Examples(np.array([1.0, 2.0, 3.0])))
    assert loss.name == name
    assert LINKS[loss.link].suits(loss.n_outputs, None if loss.classes is None else len(loss.classes))
