import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgb.inference.coding import code_tile, coding_of
from fastgb.inference.feature_plan import plan_features
from fastgb.inference.planes import PREDICTION_TILE, TO_SIGNED
from fastgb.inference.predictor import Predictor
from fastgb.kernels.bins import MAX_CODES
from fastgb.model.derived import Derived
from fastgb.model.forest import Forest
from fastgb.model.model import Model
from fastgb.tables import Matrix, Schema
from tests.reference import binning

TINY, HUGE = 5e-324, np.finfo(float).max
SPREADS = {
    "normal": lambda normal: normal,
    "skewed": lambda normal: np.exp(9 * normal),
    "seconds": lambda normal: 1.7e9 + np.arange(len(normal)),
    "neighbours": lambda normal: 1 + np.arange(len(normal)) * 2.0**-52,
    "clusters": lambda normal: normal + 1e12 * np.rint(normal),
    "subnormal": lambda normal: (np.arange(len(normal)) - 6) * TINY,
    "minus zero": lambda normal: -(np.arange(len(normal)) - len(normal) + 7.0),
    "huge": lambda normal: np.tanh(normal) * HUGE,
    "all sizes": lambda normal: np.sign(normal) * 10.0 ** np.linspace(-300, 300, len(normal)),
    "infinite": lambda normal: np.append(normal[2:], [-np.inf, np.inf]),
}


def stumps(edges):
    """A model whose score counts the edges below a value, and is 0 for a missing one."""
    nodes = {"feature": [0, -1, -1], "left": [1, 0, 0], "depth": [0, 1, 1], "value": [0, 0, 1]}
    nodes |= dict.fromkeys(("missing_left", "gain", "cover", "count"), (1, 1, 1))
    forest = Forest.of(
        **{name: np.full(len(edges), value) for name, value in {"size": 3, "output": 0, "round": 0}.items()},
        **{name: np.tile(values, len(edges)) for name, values in nodes.items()},
        threshold=edges.repeat(3),
    )
    return Predictor(Model(Schema(1), Derived(1), forest, np.zeros(1), "identity", None, False))


@pytest.mark.parametrize("n_edges", [2, 15, 16, 17, 100, 254])
@pytest.mark.parametrize("spread", SPREADS)
def test_codes_are_exact_however_the_edges_lie(spread, n_edges):
    generator = np.random.default_rng(n_edges)
    edges = np.unique(SPREADS[spread](generator.normal(size=n_edges)))
    special = [np.nan, -np.nan, 0.0, -0.0, TINY, -TINY, HUGE, -HUGE, np.inf, -np.inf]
    with np.errstate(all="ignore"):
        near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), edges[1:] / 2 + edges[:-1] / 2]
    values = generator.permutation(np.concatenate([*near, special]))[:, None]
    expected = binning.codes(values[:, 0], edges)
    padded = np.pad(edges, (0, MAX_CODES - len(edges)), constant_values=np.inf)[None]
    coding = coding_of(plan_features(Derived(1), np.zeros(1, np.int64), padded, 2), Matrix(values), 1)
    for tile, some in enumerate(np.split(expected, range(PREDICTION_TILE, len(values), PREDICTION_TILE))):
        code_tile(coding, tile, 0)
        assert_array_equal(coding.planes[0, PREDICTION_TILE:][: len(some)] - TO_SIGNED, some)
    predictor = stumps(edges)
    assert_array_equal([predictor.predict_one(row, None) for row in values], np.maximum(expected, 1) - 1)
