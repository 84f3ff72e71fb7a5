"""The benchmarks' rules of comparison, on made-up entrants whose times and losses are known."""

import numpy as np
import pytest

from bench import equal_loss, menu, tables
from bench.case import Case
from bench.entrants import Entrant, Task, ours_for, peers_for
from bench.equal_loss import Contest, Curve, Side
from bench.timing import Timed
from bench.wide.jobs import JOBS

N_ROUNDS = 100


def side(seconds, loss_at=lambda n: 1.0, shape="depthwise"):
    """It takes `seconds` for 100 rounds."""
    return Side(shape, lambda n: lambda: (seconds * n / N_ROUNDS, n), lambda result: Curve(loss_at, result[1]))


def falling(n_needed):
    """A loss that comes within 1% of 1 after so many rounds."""
    return lambda n: 1.0 if n >= n_needed else 1.1 + 1 / n


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr(equal_loss, "timed", lambda call, _: Timed(call()[0], call()))

    def judge(ours, symmetric=None, **peers):
        sides = {"fastgb depthwise": ours} | peers
        if symmetric:
            sides["fastgb symmetric"] = symmetric
        return Contest(sides, N_ROUNDS, repeats=2).judge("depthwise")

    return judge


def test_at_equal_loss_the_fastest_peer_counts(judge):
    outcome = judge(side(1), slow=side(4), fast=side(3, lambda n: 1.009))
    assert (outcome.pair.peer.name, outcome.lead, outcome.notes) == ("fast", 3, [])


def test_either_side_pays_the_same_for_being_behind(judge):
    assert judge(side(1), peer=side(4, falling(200))).lead == 4 * 2
    assert judge(side(1, falling(200)), peer=side(4)).lead == 4 / 2


def test_a_peer_whose_next_round_overshoots_makes_no_miss(judge):
    assert judge(side(1), peer=side(2, lambda n: 0.9 if n >= 150 else 1.1)).lead == 3


def test_a_peer_that_cannot_catch_up_is_dropped_and_named(judge):
    outcome = judge(side(1), poor=side(2, falling(301)), good=side(5))
    assert outcome.lead == 5
    assert outcome.notes[0].startswith("poor (2.00x) stays behind")


@pytest.mark.parametrize(("seconds", "lead"), [(4, 1), (0.5, 0.5)])
def test_a_miss_is_never_a_win(judge, seconds, lead):
    outcome = judge(side(1, falling(301)), peer=side(seconds))
    assert outcome.pair.is_miss
    assert outcome.lead == lead
    assert "`job`" in equal_loss.misses({"job": outcome})


def test_dropping_all_peers_of_our_shape_gains_nothing(judge):
    assert judge(side(1), poor=side(2, falling(301)), slow=side(50, shape="symmetric")).lead == 2


def test_a_better_peer_counts_unless_it_is_far_slower_than_an_equal_one(judge):
    assert judge(side(1), equal=side(2), better=side(2.9, lambda n: 0.9)).pair.is_miss
    assert judge(side(1), equal=side(2), better=side(3.1, lambda n: 0.9)).lead == 2


def test_a_better_peer_of_another_shape_is_met_in_that_shape(judge):
    outcome = judge(side(1), side(2, lambda n: 0.9, "symmetric"), peer=side(3, lambda n: 0.9, "symmetric"))
    assert (outcome.pair.ours.name, outcome.lead) == ("fastgb symmetric", 1.5)


def test_a_peer_that_overfits_is_judged_by_its_best_round(judge):
    assert judge(side(1), overfit=side(2, lambda n: 1 + abs(n - 40) / 100), good=side(3)).lead == 2


def test_without_a_peer_there_is_no_outcome(judge):
    assert judge(side(1)) is None


def test_a_library_picks_what_reaches_the_level_soonest(monkeypatch):
    def clocked(entrant, task, n_rounds):
        """Few bins are quicker, and sampling is quickest but never gets there."""
        seconds = n_rounds * task.depth * task.n_bins * task.subsample * (9 if task.max_leaves else 1)
        return seconds, Curve(falling(30 if task.subsample == 1 else 10**6), n_rounds)

    monkeypatch.setattr(menu, "_clocked", clocked)
    monkeypatch.setattr(menu, "curve_of", lambda curve, *_: curve)
    problem = menu.Problem(Task(None, None, 1), None, None, level=1.0)
    modes = {"only": Entrant("library", "depthwise", None, None)}
    assert menu.pick(modes, {"numbers": problem}, 1e6, []).items == ("depth 6", "63 bins", "all rows")


def test_at_least_half_of_the_wide_jobs_are_real():
    assert 2 * sum(map(tables.is_real, JOBS)) >= len(JOBS)


@pytest.mark.parametrize(("loss", "n_classes"), [("log_loss", 2), ("log_loss", 3), ("poisson", 2)])
def test_the_first_rounds_of_a_model_predict_as_a_shorter_fit_does(loss, n_classes):
    X, y = tables.synthetic(1000, 5)
    if n_classes == 3:
        y += X[:, 4] > 0
    case = Case(Task(X, y, 5, n_classes=n_classes, loss=loss, n_threads=1), X, y)
    for name in [*(f"fastgb {shape}" for shape in ours_for(case.task)), *peers_for(case.task)]:
        shorter = case.fitter(name, 3)().predict(X)
        first = case.fitter(name)().predict_at(X, 3)
        if first.shape != shorter.shape:
            shorter = shorter[:, 1]
        np.testing.assert_allclose(first, shorter, rtol=1e-5, err_msg=name)  # some peers predict in float32
