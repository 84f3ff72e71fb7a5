from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from fastgb import Booster

X = np.random.default_rng(0).normal(size=(300, 2))


def facts(model):
    return {row[0].text: row[1].text for row in ElementTree.fromstring(model._repr_html_()).iter("tr")}


def test_an_unfitted_model_leaves_the_notebook_to_its_repr():
    assert Booster()._repr_html_() is None


def test_the_summary_gives_the_score_of_the_kept_round():
    model = Booster(n_estimators=200, learning_rate=0.5, early_stopping_rounds=3).fit(X[:, :1], X.sum(axis=1))
    shown, (name,) = facts(model), model.history_.columns
    assert shown["Rounds"] == f"{model.n_rounds_}, ended by early_stopping"
    assert float(shown[name]) == pytest.approx(model.history_[name].min(), rel=1e-4)
    assert shown["Most gain"] == "0 (100%)"


def test_names_and_labels_stay_text():
    name, labels = "<b>R&D</b> $1 $2", np.where(X[:, 0] > 0, "<i>", "a & b")
    shown = facts(Booster(n_estimators=2).fit(pd.DataFrame({name: X[:, 0]}), labels))
    assert (shown["Most gain"], shown["Classes"]) == (f"{name} (100%)", "<i>, a & b")


def test_the_summary_stays_short():
    frame = pd.DataFrame(X, columns=["a" * 500 + "_first", "two\nlines"])
    shown = facts(Booster(loss="log_loss", n_estimators=1).fit(frame, np.arange(300) % 20))
    assert shown["Classes"] == "0, 1, 2, 3, 4 and 15 more"
    assert "_first" in shown["Most gain"]
    assert "two lines" in shown["Most gain"]
    assert len(shown["Most gain"]) < 80


def test_a_model_without_splits_lists_no_gain():
    assert "Most gain" not in facts(Booster(loss="squared_error", n_estimators=2).fit(X, np.ones(300)))
