"""When a trial is hopeless. Costs are scores signed so that lower is better, one for each fold."""

import math
from collections.abc import Sequence

import numpy as np

_FIRST_JUDGED_ROUND = 20


def ceiling(finished: Sequence[Sequence[float]], costs: Sequence[float]) -> float:
    """The cost on its next fold above which a trial trails the best one, on the same folds, by more than luck.

    The gaps between the two best trials measure the luck, so a small, noisy table drops fewer trials.
    """
    if len(finished) < 2 or len(costs) + 1 == len(finished[0]):  # the last fold completes a score
        return math.inf
    best, second = np.array(sorted(finished, key=sum)[:2])
    n_seen = len(costs) + 1
    luck = np.std(second - best, ddof=1) * math.sqrt(n_seen * (1 - n_seen / len(best)))  # a standard error of the sum
    return float(best[:n_seen].sum() + luck - sum(costs))


def hoped_loss(curve: Sequence[float], n_rounds: int) -> float:
    """A hopeful guess at the loss after `n_rounds`, from the loss after each round so far."""
    n_done = len(curve)
    if n_done < _FIRST_JUDGED_ROUND:
        return -math.inf
    quarter, half, recent, now = (curve[n_done * quarters // 4 - 1] for quarters in (1, 2, 3, 4))
    gain, n_recent = max(0.0, recent - now), n_done * 3 // 4
    if quarter - half > half - now:  # once each doubling of the rounds gains less than the last, that goes on
        return now - gain * math.log(n_rounds / n_done) / math.log(n_done / n_recent)
    return now - gain * (n_rounds - n_done) / (n_done - n_recent)
