import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import fastgb
from fastgb import Booster, Dataset, FastGBClassifier, plot
from fastgb.errors import NotFittedError
from tests.mixed import LEVELS, SIZES, make_frame
from tests.paired import fit_with_pairs

FRAME, SIGNAL = make_frame(600)
FRAME.loc[::9, "x"] = np.nan
GRADES = np.array(["low", "middle", "top"])[np.digitize(SIGNAL, [-0.4, 0.4])]


@pytest.fixture(scope="module")
def numbers():
    return Booster(n_estimators=12, **LEVELS).fit(FRAME, SIGNAL)


@pytest.fixture(scope="module")
def classes():
    return FastGBClassifier(n_estimators=5, **LEVELS).fit(FRAME, GRADES)


@pytest.fixture(scope="module")
def search():
    space = {"learning_rate": [0.001, 0.01, 0.3], "grow_policy": ["symmetric", None]}
    model = Booster(n_estimators=5, eval_metric="auc")
    return fastgb.random_search(model, FRAME[["x", "when"]], SIGNAL > 0, space=space, n_trials=6, cv=3)


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


def texts_of(holder):
    return [text.get_text() for text in holder.texts]


def test_learning_curves_mark_the_kept_round():
    sets = [(FRAME[:400], SIGNAL[:400]), (FRAME[400:], SIGNAL[400:])]
    model = Booster(n_estimators=99, learning_rate=0.7, early_stopping_rounds=3, eval_metric=["loss", "mae"])
    history = model.fit(*sets[0], eval_set=sets).history_
    for metric, name in (None, "squared_error"), ("mae", "mae"):
        first, second, stop = plot.learning_curves(model, metric=metric).lines
        assert_allclose(first.get_ydata(), history[f"valid0_{name}"])
        assert_allclose(second.get_xydata(), history[f"valid1_{name}"].reset_index())
        assert stop.get_xdata()[0] == model.n_rounds_ < len(history)
    with pytest.raises(ValueError, match=r"one of \['squared_error', 'mae'\]"):
        plot.learning_curves(model, metric="auc")


def test_importances_are_ranked_and_add_up(numbers):
    ax, shares = plot.importances(numbers, top=2), pd.Series(numbers.feature_importances_, FRAME.columns).nlargest(2)
    assert rows_of(ax) == [*shares.index, "4 other columns"]
    assert_allclose(widths(ax), [*shares, 1 - shares.sum()])


def test_the_summary_has_a_dot_for_each_shap_value(classes):
    ax, values = plot.shap_summary(classes, FRAME, output="middle"), classes.shap_values(FRAME)[:, 1, :-1]
    values = pd.DataFrame(values, columns=FRAME.columns)
    assert rows_of(ax) == list(values.abs().mean().nlargest(6).index)
    dots = dict(zip(rows_of(ax), ax.collections, strict=True))
    for row, name in enumerate(dots):
        assert_allclose(dots[name].get_offsets()[:, 0], values[name])
        assert np.abs(dots[name].get_offsets()[:, 1] - row).max() < 0.5
    red, _, blue, _ = dots["x"].get_facecolors().T
    assert (red - blue)[FRAME["x"].idxmin()] < (red - blue)[0] == 0 < (red - blue)[FRAME["x"].idxmax()]


def test_the_summary_of_all_classes_is_their_mean_size(classes):
    sizes = np.abs(classes.shap_values(FRAME))[:, :, :-1].mean(axis=(0, 1))
    assert_allclose(widths(plot.shap_summary(classes, FRAME)), sorted(sizes, reverse=True))


def end_of(explanation):
    last = explanation.patches[-1]
    return last.get_x() + last.get_width()


def test_an_explanation_leads_from_the_base_to_the_score(numbers):
    ax = plot.explanation(numbers, FRAME, -2, top=3)
    assert ax.patches[0].get_x() == pytest.approx(numbers.shap_values(FRAME)[-2, -1])
    assert end_of(ax) == pytest.approx(numbers.predict(FRAME)[-2])
    assert rows_of(ax)[-2] == "3 other columns"


def test_an_explanation_shows_cells_as_the_user_knows_them(numbers):
    row = FRAME[:1].assign(city="Atlantis", colour=None, shop="shop001", when=pd.Timestamp("2024-02-03"))
    expected = {"x = (missing)", "city = (unseen)", "colour = (missing)", "shop = shop001", "when = 2024-02-03"}
    assert expected < set(rows_of(plot.explanation(numbers, row)))


def test_an_explanation_is_of_the_likeliest_class_or_the_named_one(classes):
    row = int(np.argmax(classes.predict(FRAME) == "top"))
    scores = classes.predict_raw(FRAME)[row]
    assert end_of(plot.explanation(classes, FRAME, row)) == pytest.approx(scores[2])
    assert end_of(plot.explanation(classes, FRAME, row, output="low")) == pytest.approx(scores[0])
    two = Booster(n_estimators=3).fit(FRAME, SIGNAL > 0)
    assert end_of(plot.explanation(two, FRAME)) == pytest.approx(two.predict_raw(FRAME)[0])
    assert end_of(plot.explanation(two, FRAME, output=False)) == pytest.approx(-two.predict_raw(FRAME)[0])


def test_dependence_on_a_number_is_the_mean_prediction(classes):
    curve, missing, *_ = plot.partial_dependence(classes, FRAME, "x", output="top").lines
    for x, mean in [*curve.get_xydata()[::20], (np.nan, missing.get_ydata()[0])]:
        assert mean == pytest.approx(classes.predict_proba(FRAME.assign(x=x))[:, 2].mean())
    legend = plot.partial_dependence(classes, FRAME, "x").get_legend()
    assert texts_of(legend) == ["class low", "class middle", "class top", "if missing"]


def test_dependence_on_levels(numbers):
    ax = plot.partial_dependence(numbers, FRAME, "shop", top=4)
    assert set(rows_of(ax)) == set(FRAME["shop"].value_counts().index[:4])
    means = [numbers.predict(FRAME.assign(shop=level)).mean() for level in rows_of(ax)]
    assert_allclose(ax.lines[0].get_xdata(), means)
    assert means == sorted(means, reverse=True)
    assert rows_of(plot.partial_dependence(numbers, FRAME, "size")) == SIZES


def test_dependence_on_times_and_booleans():
    frame = pd.DataFrame({"when": FRAME["when"], "wait": FRAME["when"] - FRAME["when"].min(), "is_high": SIGNAL > 0})
    model = Booster(loss="gamma", n_estimators=3).fit(frame, np.exp(SIGNAL), offset=SIGNAL / 2)
    assert plot.partial_dependence(model, frame, "when").lines[0].get_xdata()[0] == np.datetime64("2024-01-01")
    ax = plot.partial_dependence(model, frame, 1)
    assert (ax.get_xlabel(), ax.lines[0].get_xdata()[-1]) == ("wait (days)", 59)
    ax = plot.partial_dependence(model, frame, "is_high")
    assert rows_of(ax) == ["False", "True"]
    expected = model.predict(frame.assign(is_high=True), offset=np.zeros(len(frame))).mean()
    assert ax.lines[0].get_xdata()[1] == pytest.approx(expected)


@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: Dataset(X, X[:, 0])], ids=["sparse", "Dataset"])
def test_any_table_gives_the_same_picture(form):
    X = np.maximum(np.random.default_rng(0).normal(size=(1200, 4)), 0)
    model = Booster(loss="quantile", quantiles=[0.2, 0.8], n_estimators=4).fit(X, X[:, 0] * X[:, 1])
    curves = [plot.partial_dependence(model, table, 1, output=0.8).lines[0].get_xydata() for table in (X, form(X))]
    assert np.ptp(curves[0][:, 1]) > 0
    assert_allclose(*curves)
    assert_allclose(*(widths(plot.shap_summary(model, table)) for table in (X, form(X))))
    assert_allclose(*(widths(plot.explanation(model, table, 5)) for table in (X, form(X))))


@pytest.mark.parametrize(
    ("cells", "question", "answers"),
    [
        ([1.0, 2, 2, 2], "a ≤ 1.5", ["yes", "no, NaN"]),
        ([1.0, 2, 2, None], "a ≤ 1.5", ["yes", "no, NaN"]),
        ([None, 2.0, 2, 2], "a is not missing", ["yes", "no, NaN"]),
        ([False, True, True, True], "a = False", ["yes", "no, NaN"]),
        (["red", "blue", "green", "pink"], "a = red", ["yes", "no"]),
        ([None, "blue", "green", "pink"], "a is missing", ["yes", "no"]),
        (pd.to_datetime(["2024-01-01", *["2024-01-03"] * 3]), "a ≤ 2024-01-02", ["yes", "no, NaN"]),
        (pd.to_timedelta([2, 4, 4, 4], "h"), "a ≤ 3 hours", ["yes", "no, NaN"]),
    ],
)
def test_a_split_reads_as_a_question(cells, question, answers):
    frame = pd.concat([pd.DataFrame({"a": cells})] * 10)
    model = Booster(loss="squared_error", n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0)
    model.fit(frame, [4, 0, 0, 0] * 10)
    root, yes, no, *leaves = texts_of(plot.tree(model))
    assert (root, [yes, no]) == (f"{question}\n40 rows", answers)
    assert leaves[:: -1 if "not" in question else 1] == ["value 3\n10 rows", "value -1\n30 rows"]


def test_derived_features_name_their_columns(numbers):
    paired = fit_with_pairs(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"]))[0]
    drawn = [(paired, index) for index in range(3)] + [(numbers, 0)]
    texts = [text for model, index in drawn for text in texts_of(plot.tree(model, index, max_depth=6))]
    assert {"a - 0.3 * b", "a * b", "a / b"} <= {text.partition(" ≤")[0] for text in texts}
    assert any(text.startswith("statistic of") and "\nwith " in text for text in texts)


def test_an_ordered_category_is_cut_at_a_level():
    model = Booster(n_estimators=1, monotone_constraints={"size": 1}).fit(FRAME[["size"]], FRAME["size"] > "L")
    assert texts_of(plot.tree(model))[0] == "size ≤ L\n600 rows"


@pytest.mark.parametrize("is_cramped", [False, True])
def test_a_deep_tree_is_cut_and_its_boxes_never_overlap(is_cramped):
    model = Booster(n_estimators=1, max_leaves=90).fit(FRAME.add_suffix(" with a long, wide name WMW" * 3), SIGNAL)
    ax = plot.tree(model, max_depth=4, ax=Figure().subplots() if is_cramped else None)
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts if text.get_bbox_patch()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    cut = [text.split() for text in texts_of(ax) if text.startswith("node")]
    assert sum(int(each[2]) for each in cut) + sum(text.startswith("value") for text in texts_of(ax)) == 90
    below = plot.tree(model, node=int(cut[0][1].rstrip(":")), max_depth=90)
    assert sum(text.startswith("value") for text in texts_of(below)) == int(cut[0][2])


def test_a_set_is_drawn_by_its_first_levels():
    codes = np.arange(2400) % 12
    frame = pd.DataFrame({"shop": [f"${'abcdefghijkl'[code]}$" for code in codes]})
    model = Booster(n_estimators=1, max_depth=1).fit(frame, (codes < 5) + 0.5)
    ax = plot.tree(model)
    ax.figure.draw_without_rendering()
    assert "shop is one of\n$a$, $b$, $c$, $d$ and 1 more\n2,400 rows" in texts_of(ax)


def test_confusion_keeps_the_reports_orientation():
    ax = plot.confusion(fastgb.classification_report(list("aaab"), list("abbb")))
    assert (ax.get_xlabel(), ax.get_ylabel(), texts_of(ax)) == ("true", "predicted", ["1", "0", "2", "1"])
    assert_allclose(ax.images[0].get_array(), [[1 / 3, 0], [2 / 3, 1]])


def test_confusion_of_many_classes_thins_its_labels():
    labels = np.arange(600) % 120
    ax = plot.confusion(fastgb.classification_report(labels, labels))
    assert not ax.texts
    assert rows_of(ax) == [str(tick) for tick in ax.get_yticks()] == [str(each) for each in range(0, 120, 3)]


def test_search_trials(search):
    finished = search.trials[~search.trials["dropped"]]
    dots, best, so_far, *_ = plot.search_trials(search).lines
    assert_allclose(dots.get_xydata(), finished["score"].reset_index())
    assert best.get_ydata()[0] == so_far.get_ydata()[-1] == finished["score"].max()
    ax = plot.search_trials(search, "learning_rate")
    assert ax.get_xscale() == "log"
    assert_allclose(ax.lines[0].get_xdata(), finished["learning_rate"])
    labels = plot.search_trials(search, "grow_policy").get_xticklabels()
    assert [label.get_text() for label in labels] == ["symmetric", "unset"]
    with pytest.raises(ValueError, match="one that was searched"):
        plot.search_trials(search, "score")


def test_each_searched_setting_has_its_own_place_and_numbers_rise():
    pairs = [[("sum", 0, 1), (kind, 0, 2), ("sum", 1, 2)] for kind in ("ratio", "product")]  # alike once shortened
    X, space = np.random.default_rng(0).normal(size=(600, 3)), {"pair_features": pairs, "max_depth": [10, None, 2]}
    result = fastgb.random_search(Booster(n_estimators=1), X, SIGNAL, space=space, cv=2)
    assert len(plot.search_trials(result, "pair_features").get_xticks()) == 2
    labels = plot.search_trials(result, "max_depth").get_xticklabels()
    assert [label.get_text() for label in labels] == ["2", "10", "unset"]


def test_the_kernel_profile_covers_the_whole_fit():
    profile = fastgb.profile(Booster(n_estimators=3), FRAME, SIGNAL)
    ax = plot.kernel_profile(profile, top=3)
    assert rows_of(ax) == [*profile["seconds"].nlargest(3).index, f"{len(profile) - 3} others"]
    assert sum(widths(ax)) == pytest.approx(profile["seconds"].sum())


def test_each_plot_draws_on_the_given_axes_alone(search):
    model = Booster(loss="log_loss", n_estimators=2).fit(FRAME, np.ones(600), eval_set=(FRAME, np.ones(600)))
    arguments = {
        "confusion": [fastgb.classification_report([0, 1], [0, 0])],
        "explanation": [model, FRAME],
        "kernel_profile": [fastgb.profile(Booster(n_estimators=1), FRAME, SIGNAL)],
        "partial_dependence": [model, FRAME, "x"],
        "search_trials": [search],
        "shap_summary": [model, FRAME],
    }
    figure = Figure()
    for name, ax in zip(plot.__all__, figure.subplots(3, 3).flat, strict=True):
        assert getattr(plot, name)(*arguments.get(name, [model]), ax=ax) is ax
        assert ax.has_data() or ax.texts
    figure.draw_without_rendering()
    assert len(figure.axes) == 9 + 2  # and two colour bars
    assert not sys.modules["matplotlib.pyplot"].get_fignums()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: plot.importances(Booster()), NotFittedError, "not fitted"),
        (lambda model: plot.importances(FRAME), TypeError, "is a DataFrame"),
        (lambda model: plot.importances(model, top=0), ValueError, "top must be a whole number from 1 up"),
        (lambda model: plot.importances(model, ax=Figure()), TypeError, "one matplotlib Axes"),
        (lambda model: plot.learning_curves(model), ValueError, "no validation scores"),
        (lambda model: plot.shap_summary(model, FRAME[:0]), ValueError, "no rows"),
        (lambda model: plot.shap_summary(model, FRAME, output=0), ValueError, "classes .'low', 'middle', 'top'"),
        (lambda model: plot.explanation(model, FRAME, 600), ValueError, "row must be .* to 599"),
        (lambda model: plot.partial_dependence(model, FRAME, "y"), ValueError, "no column 'y'"),
        (lambda model: plot.partial_dependence(model, FRAME[:1], "x"), ValueError, "no finite value"),
        (lambda model: plot.tree(model, 15), ValueError, "index must be .* to 14"),
        (lambda model: plot.confusion(model), TypeError, "classification_report"),
        (lambda model: plot.search_trials(model), TypeError, "random_search"),
        (lambda model: plot.kernel_profile(FRAME), TypeError, "fastgb.profile"),
    ],
)
def test_bad_input_is_named(call, error, message, classes):
    with pytest.raises(error, match=message):
        call(classes)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "fastgb.plot")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        importlib.import_module("fastgb.plot")
