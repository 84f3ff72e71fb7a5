"""Forecast the peers' times on a job, so that the slow ones need not run in full."""

import math

from bench.case import Case
from bench.entrants import peers_for
from bench.equal_loss import noting_failure
from bench.timing import timed

WARM_ROWS = 500
SCREEN_CELLS, FEWEST_ROWS, MOST_ROWS = 3_000_000, 5_000, 1_000_000  # or a fifth of the rows, if that is more


def _forecast(case: Case, name: str) -> float:
    """Seconds for all the rounds on the first rows, foretold from two short fits that tell set-up from rounds."""
    case.head(WARM_ROWS).fitter(name, n_rounds=2)()
    (n_rows, n_columns), n_rounds = case.task.X.shape, case.task.n_rounds
    case = case.head(min(max(SCREEN_CELLS // n_columns, n_rows // 5, FEWEST_ROWS), MOST_ROWS))
    few = max(2, math.isqrt(n_rounds))
    first, longer = (timed(case.fitter(name, n_rounds=n)).seconds for n in (1, few))
    return longer + max(longer - first, 0) / (few - 1) * (n_rounds - few)


def forecast_peers(case: Case, notes: list[str]) -> dict[str, float]:
    forecasts = {}
    for name in peers_for(case.task):
        with noting_failure(name, notes):
            forecasts[name] = _forecast(case, name)
    return forecasts
