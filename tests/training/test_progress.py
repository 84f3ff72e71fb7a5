import sys
import threading

import pytest

from fastgb import Booster
from fastgb.training import progress
from tests.support import assert_same_model, make_table

X, y = make_table(300)


@pytest.mark.parametrize(
    ("place", "verbose", "is_long", "is_shown"),
    [
        ("terminal", None, True, True),
        ("notebook", None, True, True),
        ("terminal", None, False, False),
        ("terminal", False, True, False),
        ("log file", None, True, False),
        ("log file", True, False, True),
    ],
)
def test_when_the_bar_appears(monkeypatch, capsys, place, verbose, is_long, is_shown):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0 if is_long else 1000)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    Booster(n_estimators=7, verbose=verbose).fit(X, y)
    printed = capsys.readouterr()
    assert not printed.out
    assert ("7/7" in printed.err) == is_shown


@pytest.mark.parametrize("eval_set", [None, make_table(100, seed=1)])
def test_the_bar_shows_the_loss_and_leaves_no_trace(capsys, eval_set):
    threads = set(threading.enumerate())
    model = Booster(n_estimators=7, verbose=True).fit(X, y, eval_set=eval_set)
    shown_X, shown_y = eval_set or (X, y)
    printed = capsys.readouterr().err
    assert f"squared_error={((model.predict(shown_X) - shown_y) ** 2).mean():.5g}" in printed
    assert "learning_rate" in printed
    assert set(threading.enumerate()) == threads
    assert_same_model(model, Booster(n_estimators=7).fit(X, y, eval_set=eval_set), X)
