"""One table, saved as people do and read by pandas. It gives the clean file's model, or an error names the column."""

import io
import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster

generator, N = np.random.default_rng(0), 300
TABLE = pd.DataFrame(
    {
        "price": generator.gamma(2, 700, N).round(2),
        "rooms": generator.integers(1, 6, N),
        "city": generator.choice(["Oslo", "New York", "Köln", None], N),
        "lift": generator.random(N) < 0.5,
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 300, N), "D"),
    }
)
SIGNAL = TABLE.price / 1000 + TABLE.rooms / 2 + TABLE.city.isna() + TABLE.lift + TABLE.sold.dt.month / 6
TABLE["deal"] = np.where(SIGNAL + generator.normal(size=N) > 4.5, "good", "bad")
CLEAN, CONTINENTAL = TABLE.to_csv(index=False), TABLE.to_csv(index=False, sep=";", decimal=",")


def respelled(column, spell, every=1):
    table = TABLE.astype(object)
    table.loc[::every, column] = table.loc[::every, column].map(spell, na_action="ignore")
    return table.to_csv(index=False)


def fit(text, **options):
    table = pd.read_csv(io.BytesIO(text.encode()), **options)
    return Booster(n_estimators=5).fit(table.iloc[:, :-1], table.iloc[:, -1]), table


HARMLESS = {
    "semicolons": (CONTINENTAL, {"sep": ";", "decimal": ","}),
    "blank rows": (CLEAN.replace("\n", "\n\n"), {}),
    "from a spreadsheet": ("\ufeff" + TABLE.to_csv(index=False, lineterminator="\r\n"), {}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "capitals": (CLEAN.upper(), {}),
    "empty text": (CLEAN, {"keep_default_na": False}),
    "nullable": (CLEAN, {"dtype_backend": "numpy_nullable"}),
    "arrow": (CLEAN, {"dtype_backend": "pyarrow"}),
    "some spaces": (respelled("lift", " {}".format, 3), {}),
    "days first": (respelled("sold", "{:%d/%m/%Y}".format), {}),
    "months by name": (respelled("sold", "{:%d-%b-%y}".format), {}),
    "padded names": (respelled("city", "{} ".format, 3), {}),
    "decomposed accents": (respelled("city", partial(unicodedata.normalize, "NFD"), 2), {}),
}
HARMFUL = {
    "decimal commas": (CONTINENTAL, {"sep": ";"}, "'price'"),
    "thousands": (respelled("price", "{:,.2f}".format), {}, "'price'"),
    "units": (respelled("price", "{} EUR".format), {}, "'price'"),
    "question marks": (respelled("rooms", lambda _: "?", 50), {}, "'rooms'"),
    "some capitals": (respelled("city", str.upper, 9), {}, "'city'"),
    "day or month first": (respelled("sold", "{:01/%m/%Y}".format), {}, "'sold'"),
    "the header twice": (CLEAN + CLEAN.splitlines()[0], {}, "'price'"),
    "rows of commas": (CLEAN + ",,,,,\n" * 3, {}, "y is missing.* 3 row"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_habit_changes_neither_the_fit_nor_the_predictions(name):
    (clean, rows), (model, table) = fit(CLEAN), fit(HARMLESS[name][0], **HARMLESS[name][1])
    assert_array_equal(model.predict_proba(table), clean.predict_proba(rows))
    assert_array_equal(clean.predict_proba(table.set_axis(rows.columns, axis=1)), clean.predict_proba(rows))


@pytest.mark.parametrize("name", HARMFUL)
def test_a_harmful_habit_names_its_column(name):
    text, options, column = HARMFUL[name]
    with pytest.raises(ValueError, match=column):
        fit(text, **options)


@pytest.mark.parametrize("spell", [str.title, "{} ".format])
def test_respelled_classes_are_not_kept_apart_silently(spell):
    with pytest.warns(UserWarning, match="y has classes that differ only"):
        fit(respelled("deal", spell, 9))
    assert len(fit(respelled("deal", spell, 9), dtype={"deal": "category"})[0].classes_) == 4
