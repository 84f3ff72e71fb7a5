import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastgb import classification_report

TRUE = ["cat", "cat", "cat", "cat", "dog", "dog", "owl"]
PREDICTED = ["cat", "cat", "dog", "dog", "dog", "dog", "cat"]


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_every_figure_of_a_small_case(kind):
    report = classification_report(kind(TRUE), kind(PREDICTED))
    assert (report.confusion.index.name, report.confusion.columns.name) == ("predicted", "true")
    assert list(report.confusion.index) == list(report.confusion.columns) == ["cat", "dog", "owl"]
    assert report.confusion.to_numpy().tolist() == [[2, 0, 1], [2, 2, 0], [0, 0, 0]]
    assert report.accuracy == 4 / 7
    assert list(report.per_class) == list(report.averages) == ["precision", "recall", "f_score", "support"]
    per_class = np.array([[2 / 3, 1 / 2, 4 / 7, 4], [1 / 2, 1, 2 / 3, 2], [0, 0, 0, 1]])
    np.testing.assert_allclose(report.per_class, per_class)
    np.testing.assert_allclose(report.averages.loc["macro"], [*per_class[:, :3].mean(axis=0), 7])
    np.testing.assert_allclose(report.averages.loc["weighted"], [*per_class[:, 3] @ per_class[:, :3] / 7, 7])


def test_beta_favours_recall():
    assert classification_report(TRUE, PREDICTED, beta=2).per_class.loc["dog", "f_score"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("classes", [[0, 1], [False, True], ["no", "yes"], [1.0, 2.0], [-1, 1]])
def test_probabilities_are_those_of_the_later_class(classes):
    y, chances = np.array(classes)[[1, 0, 1, 0]], np.array([0.9, 0.6, 0.5, 0.1])
    for given in (chances, np.column_stack([1 - chances, chances])):
        assert classification_report(y, given).confusion.to_numpy().tolist() == [[1, 0], [1, 2]]
        assert classification_report(y, given, threshold=0.7).confusion.to_numpy().tolist() == [[2, 1], [0, 1]]
    certain = classification_report(y, [1.0, 0.0, 1.0, 0.0])
    assert certain.accuracy == 1
    assert list(certain.per_class.index) == classes


def test_a_class_that_is_only_predicted_has_a_row():
    assert classification_report([1.0, 2.0, 2.0], [1.0, 2.0, 3.0]).per_class["support"].to_dict() == {1: 1, 2: 2, 3: 0}
    assert classification_report([0, 0], [0.2, 0.8]).per_class["support"].to_dict() == {0: 2, 1: 0}


def test_printing_shows_every_class_and_labels_stay_text():
    labels = ["<script>alert(1)</script>", *(f"class {number}" for number in range(70))]
    report = classification_report(labels * 3, labels * 3)
    assert all(repr(report).count(label) >= 3 for label in labels)
    assert "<script>" not in report._repr_html_()
    assert report._repr_html_().count("&lt;script&gt;") == 3


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([0, 1], [0, 1, 1], {}, "2 rows and y_pred has 3"),
        ([], [], {}, "0 rows"),
        ([0, 1], [0.2, np.nan], {}, "y_pred .* NaN"),
        (["a", None], ["a", "a"], {}, "y_true .* missing"),
        ([0, 1], [-1.5, 2.5], {}, "from 0 to 1"),
        ([0, 1, 2], [0.1, 0.5, 0.9], {}, "y_true has 3"),
        ([0, 1, 2], np.eye(3), {}, "3 columns"),
        (["a", "b"], [0, 1], {}, "one kind of label"),
        ([0, 1], [0, 1], {"beta": -1}, "beta"),
        ([0, 1], [0, 1], {"threshold": 50}, "threshold"),
    ],
)
def test_bad_input_names_its_cause(y_true, y_pred, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        classification_report(y_true, y_pred, **options)
