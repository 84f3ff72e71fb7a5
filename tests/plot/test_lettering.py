"""Warnings are errors here, so drawing fails on a missing glyph as it does on text that is read as mathematics."""

import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text

import fastgb
from fastgb import Booster, plot
from fastgb.plot import lettering


def assert_every_plot_shows(text):
    generator = np.random.default_rng(0)
    level, x = generator.integers(0, 3, 90), generator.normal(size=90)
    labels = np.array([f"{text}{each}" for each in "abc"])
    frame, y = pd.DataFrame({text: labels[level], f"{text}x": x}), labels[(level + (x > 1)) % 3]
    metric = fastgb.Metric(lambda *_: 1.0, False, text)
    model = Booster(n_estimators=1, max_depth=2, eval_metric=metric).fit(frame, y, eval_set=(frame, y))
    for ax in (
        plot.learning_curves(model),
        plot.importances(model),
        plot.shap_summary(model, frame, output=labels[0]),
        plot.explanation(model, frame),
        plot.partial_dependence(model, frame, 0),
        plot.partial_dependence(model, frame, 1),
        plot.tree(model),
        plot.confusion(fastgb.classification_report(y, model.predict(frame))),
    ):
        ax.figure.draw_without_rendering()
        assert any(text in each.get_text() for each in ax.figure.findobj(Text))


def test_dollars_and_underscores_are_drawn_as_they_are():
    assert_every_plot_shows(r"_$\no{$ цена")


@pytest.fixture
def _a_new_font(tmp_path, monkeypatch):
    """One with a letter that no other has, installed after matplotlib listed the fonts."""
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((400, 700))
    pen.lineTo((800, 0))
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "letter"])
    builder.setupCharacterMap({0x2A6D6: "letter"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "letter": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (800, 0), "letter": (800, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "One Letter", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(tmp_path / "one.ttf")
    (tmp_path / "broken.ttf").write_bytes(b"not a font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, tmp_path.iterdir())))
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    lettering._installed_fonts.cache_clear()
    yield
    lettering._installed_fonts.cache_clear()


@pytest.mark.usefixtures("_a_new_font")
def test_an_installed_font_supplies_missing_letters():
    assert_every_plot_shows("\U0002a6d6")


def test_long_names_leave_room_for_the_picture():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["W" * 300 + end for end in "12"])
    ax = plot.explanation(Booster(n_estimators=2).fit(frame, frame.sum(axis=1)), frame)
    ax.figure.draw_without_rendering()
    assert ax.get_position().width > 0.3
    assert {label.get_text().split(" = ")[0][-1] for label in ax.get_yticklabels()[1:3]} == {"1", "2"}
