"""The limits in docs/running.md. The tables past them are views or sparse, so a late refusal would exhaust memory."""

import numpy as np
import pytest
from scipy import sparse

from fastgb import Booster
from tests.support import ROOT

STATED = (ROOT / "docs" / "running.md").read_text(encoding="utf-8")


def zeros(*shape):
    return np.broadcast_to(0.0, shape)


PAST = {
    "rows": (500_000_000, lambda n: Booster().fit(zeros(n, 100), zeros(n))),
    "columns": (100_000_000, lambda n: Booster().fit(sparse.csr_array((2, n)), [0, 1])),
    "classes": (10_000, lambda n: Booster(loss="log_loss").fit(zeros(n, 1), np.arange(n))),
    "`quantiles`": (1000, lambda n: Booster(quantiles=np.linspace(0.1, 0.9, n))),
    "rows in a ranking group": (
        10_000,
        lambda n: Booster(loss="lambdarank").fit(zeros(n, 1), zeros(n), groups=[0] * n),
    ),
    "`max_bins`": (255, lambda n: Booster(max_bins=n)),
    "`max_leaves`": (131_072, lambda n: Booster(max_leaves=n)),
    "`max_depth`": (1000, lambda n: Booster(max_depth=n)),
    "`max_depth` of symmetric trees": (16, lambda n: Booster(max_depth=n, grow_policy="symmetric")),
    "`n_jobs`": (1024, lambda n: Booster(n_jobs=n)),
}


@pytest.mark.parametrize("name", PAST)
def test_one_past_a_stated_limit_is_refused_with_the_limit(name):
    limit, attempt = PAST[name]
    assert f"| {name} | {limit:,} |" in STATED
    with pytest.raises(ValueError, match=f"{limit:,}|{limit}"):
        attempt(limit + 1)
