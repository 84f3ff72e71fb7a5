"""What a column of text means: levels, or numbers that were never converted.

A likely mistake in reading a file gets an error or a warning. Each threshold trades misses against false alarms.
"""

import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from fastgb.tables.text import BLANK, NUMBER, WHOLE_NUMBER, fold, show

OVERRIDE = "or list it in categorical_features to use the text as levels"

# Numbers as people write them: 1,5  1.234,5  1 234  1'234.5  $12  7%
_WRITTEN = re.compile(r"\s*[+\u2212-]?[$€£]?\s?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+(e[+-]?\d+)?)?\s?[%$€£]?\s*", re.I)
_MEASURED = re.compile(r"\s*(\D{1,4}\s|\W)?-?[\d,.']*\d[.,]\d+\D{0,6}")  # 12.5 kg  EUR 1,5  (7.25)
_IDENTIFIER = re.compile(r"\s*[A-Za-z]\D*\d")  # V57, E909, PC 17599
_PADDED = re.compile(r"\s*0\d")  # 01234

_MANY_LEVELS = 100  # more distinct numbers suggest a quantity. A few, such as sizes of engines, may be levels.
_N_SAMPLED = 1000  # texts that are searched for units of measure
_LONGEST_SCALE = 10  # whole numbers in a scale such as 0, 1, 2, 3+
_MOST_LEVELS_TO_COMPARE = 1000  # more are free text, or identifiers in which case counts


def text_kind(texts: list[str], counts: np.ndarray, what: str) -> str:
    """Whether text that holds no dates is a "number" or a "category", from its distinct values and their counts."""
    if all(map(WHOLE_NUMBER.fullmatch, texts)):
        # No reader leaves clean whole numbers as text unless told to: these are postcodes or identifiers.
        if len(texts) > _MANY_LEVELS and len(set(map(len, texts))) > 1 and not any(map(_PADDED.match, texts)):
            warnings.warn(
                f"{what} holds whole numbers as text ({show(texts)}) and is read as a category of {len(texts)} "
                f"levels. Convert it to numbers if it is a quantity, {OVERRIDE} without this warning.",
                stacklevel=2,
            )
        return "category"
    if all(map(NUMBER.fullmatch, texts)):
        return "category" if any(map(_PADDED.match, texts)) else "number"
    if _look_like_numbers(texts):
        odd = [text for text in texts if not NUMBER.fullmatch(text)]
        raise ValueError(
            f"{what} looks like numbers, but is text because of cells such as {show(odd)}. Convert it to numbers "
            f"(see na_values, decimal and thousands in pandas.read_csv, or pandas.to_numeric), {OVERRIDE}."
        )
    _refuse_respellings(texts, counts, what)
    return "category"


def _look_like_numbers(texts: list[str]) -> bool:
    """Whether the texts are numbers, but for the way they are written or a few stray words."""
    sample = texts[:_N_SAMPLED]
    if len(texts) > _MANY_LEVELS and 2 * sum(1 for text in sample if _MEASURED.fullmatch(text)) > len(sample):
        numbers = texts
    else:
        numbers = [text for text in texts if NUMBER.fullmatch(text) or _WRITTEN.fullmatch(text)]
    if not numbers or any(map(_PADDED.match, numbers)):
        return False
    words = [text for text in set(texts).difference(numbers) if not BLANK.fullmatch(text)]
    if not words:
        return True
    n_identifiers = sum(1 for word in words if _IDENTIFIER.match(word))
    are_identifiers = n_identifiers >= max(2, len(numbers) / 100)  # 250.01 beside V57 and E909
    are_few_among_names = len(numbers) <= 2 * len(words)
    are_a_scale = len(numbers) <= _LONGEST_SCALE and all(map(WHOLE_NUMBER.fullmatch, numbers))
    return not (are_identifiers or are_few_among_names or are_a_scale)


def _refuse_respellings(texts: list[str], counts: np.ndarray, what: str) -> None:
    """Text such as "red" beside "Red" may be one level or two. Ask, unless under 1% of the rows are at stake."""
    if len(texts) > _MOST_LEVELS_TO_COMPARE:
        return
    commonest: dict[str, str] = {}  # by the text without its case
    rarer = []
    for i in np.argsort(-counts, kind="stable"):
        if commonest.setdefault(texts[i].casefold(), texts[i]) != texts[i]:
            rarer.append(i)
    if rarer and 100 * counts[rarer].sum() >= counts.sum():
        example = texts[rarer[0]]
        raise ValueError(
            f"{what} has levels that differ only in letter case, such as {commonest[example.casefold()]!r:.40} "
            f"and {example!r:.40}. Spell them alike, {OVERRIDE} as it is."
        )


def warn_of_respelled_classes(texts: set[str]) -> None:
    """Warn of labels such as "yes" beside "Yes". Single letters are left alone: "a" and "A" are often two classes."""
    if len(texts) > _MOST_LEVELS_TO_COMPARE:
        return
    first_spellings: dict[str, str] = {}
    for text in sorted(text for text in texts if len(text) > 1):
        other = first_spellings.setdefault(fold(text), text)
        if other != text:
            warnings.warn(
                f"y has classes that differ only in spacing or letter case, such as {other!r:.40} and {text!r:.40}. "
                "Spell them alike, or give y a category dtype to keep them apart without this warning.",
                stacklevel=2,
            )
            return


def refuse_unsplit_lines(name: Any, levels: Collection[Any]) -> None:
    """A table's only column may be whole lines of a file that was read with the wrong separator."""
    for separator in ";\t|,":
        if separator in str(name) and len(levels) and all(separator in str(level) for level in levels):
            raise ValueError(
                f"Column {name!r} is the only one, and its name and cells all hold {separator!r}. "
                f"Read the file with sep={separator!r}, {OVERRIDE}."
            )
