"""How many rounds a run gets if the user has not said, and how long it waits for a better one.

An automatic fit, the trials of a search and a fit on Dask all ask here.
"""

import math
from dataclasses import replace

from fastgb.params import Params
from fastgb.training.settings import DEFAULT_LEARNING_RATE

MOST_ROUNDS = 3000
FEWEST_ROUNDS = 200
MOST_SCORE_UPDATES = 1e9  # rows times outputs times rounds: this bounds the time of a run on a large table
SHARED_ROUNDS = 2.5  # rounds of shared trees that learn as much as one of separate trees
ROUNDS_WITHOUT_HOLDOUT = 100  # as in LightGBM
# A run waits for so much learning, in rounds times its rate, and for a number of rounds between these.
PATIENT_LEARNING = 6
LEAST_PATIENCE = 20
MOST_PATIENCE = 300


def round_limit(n_rows: int, n_outputs: int, has_given_rate: bool = False, is_shared: bool = False) -> int:
    """`n_estimators` for a run that stops early. A rate that the user gave may be low, and so gets more."""
    affordable = max(MOST_SCORE_UPDATES / (n_rows * n_outputs), FEWEST_ROUNDS)
    if is_shared:
        affordable *= SHARED_ROUNDS
    n_rounds = int(min(affordable, MOST_ROUNDS))
    return 4 * n_rounds if has_given_rate else n_rounds


def patience(learning_rate: float) -> int:
    """`early_stopping_rounds` for such a run."""
    return min(max(math.ceil(PATIENT_LEARNING / learning_rate), LEAST_PATIENCE), MOST_PATIENCE)


def as_one_stopped_run(params: Params) -> Params:
    """For callers that cannot afford an automatic fit's many runs: without `n_estimators`, one run that stops early.

    Its rate does not rise with the size of the table, so its limit does not fall.
    """
    if params.n_estimators:
        return params
    rounds_to_wait = params.early_stopping_rounds or patience(params.learning_rate or DEFAULT_LEARNING_RATE)
    return replace(params, n_estimators=MOST_ROUNDS, early_stopping_rounds=rounds_to_wait)
