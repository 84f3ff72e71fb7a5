"""When a trial of a search is hopeless, so that `trial.py` can drop it.

Costs are scores signed so that lower is better, one for each fold.
"""

import math
from collections.abc import Sequence

import numpy as np

_FIRST_JUDGED_ROUND = 20  # a shorter curve saves more time, but shows its trend less surely


def ceiling(finished: Sequence[Sequence[float]], costs: Sequence[float]) -> float:
    """The cost on its next fold above which a trial trails the best one, on the same folds, by more than luck.

    `finished` is [trial][fold], for the trials that got through every fold, and `costs` are this trial's so far.
    The gaps between the two best trials measure the luck, so a small, noisy table drops fewer trials.
    """
    n_seen = len(costs) + 1
    if len(finished) < 2 or n_seen == len(finished[0]):  # the last fold completes a score
        return math.inf
    best, second = np.array(sorted(finished, key=sum)[:2])
    luck = np.std(second - best, ddof=1) * math.sqrt(n_seen * (1 - n_seen / len(best)))  # a standard error of the sum
    return float(best[:n_seen].sum() + luck - sum(costs))


def hoped_loss(curve: Sequence[float], n_rounds: int) -> float:
    """A hopeful guess at the loss after `n_rounds`, from the loss after each round so far."""
    n_done = len(curve)
    if n_done < _FIRST_JUDGED_ROUND:
        return -math.inf
    n_recent = n_done * 3 // 4
    at_quarter = curve[n_done // 4 - 1]
    at_half = curve[n_done // 2 - 1]
    now = curve[-1]
    recent_gain = max(0.0, curve[n_recent - 1] - now)
    is_slowing = at_quarter - at_half > at_half - now
    if is_slowing:  # no later doubling of the rounds will gain more than at the recent pace
        return now - recent_gain * math.log(n_rounds / n_done) / math.log(n_done / n_recent)
    return now - recent_gain * (n_rounds - n_done) / (n_done - n_recent)
