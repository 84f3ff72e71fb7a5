"""What text means: levels, or numbers that were never converted."""

import re
import unicodedata
import warnings
from collections.abc import Collection
from itertools import takewhile
from typing import Any

import numpy as np

_WHOLE = re.compile(r"\s*[+-]?[0-9]{1,100}\s*")
_NUMBER = re.compile(r"\s*[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)\s*", re.I | re.A)
# Numbers as people write them: 1,5  1.234,5  1 234  1'234.5  $12  7%
_WRITTEN = re.compile(r"\s*[+\u2212-]?[$€£]?\s?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+(e[+-]?\d+)?)?\s?[%$€£]?\s*", re.I)
_MEASURED = re.compile(r"\s*(\D{1,4}\s|\W)?-?[\d,.']*\d[.,]\d+\D{0,6}")  # 12.5 kg  EUR 1,5  (7.25)
BLANK = re.compile(r"\W*(n[./]?a|n[./]?d|nan|nat|null|none|nil|missing|unknown|#\w+(/0)?)?\W*", re.I)
_CODE = re.compile(r"\s*[A-Za-z]\D*\d")  # V57, E909, PC 17599
_PADDED = re.compile(r"\s*0\d")  # 01234
_BINARY = re.compile(r"[\x00-\x1f]|\\x[89a-f][0-9a-f]")  # control characters, and bytes that were not UTF-8
_TRUTH = {"true": 1, "false": 0}
OVERRIDE = "or list it in categorical_features to use the text as levels"


def spell(value: Any) -> str:
    """A value as text, with 10.0 written like 10."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _normal_form(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def tidy(text: str) -> str:
    """Without padding, with single spaces and with composed accents. Bytes that are no text stay as they are."""
    tidied = _normal_form(text)
    return text if tidied == text or _BINARY.search(tidied) else tidied


def fold(text: str) -> str:
    """What is left of a level when spacing, the form of accents and letter case are set aside."""
    return _normal_form(text).casefold()


def parse_number(text: str) -> float | None:
    if _NUMBER.fullmatch(text):
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    return _TRUTH.get(fold(text))


def parse_numbers(items: list[Any]) -> list[Any] | None:
    """The items as numbers, or None if some are not."""
    numbers = list(takewhile(lambda number: number is not None, (parse_number(str(item)) for item in items)))
    return numbers if len(numbers) == len(items) else None


def show(values: Any) -> str:
    """A few values, for an error message."""
    shown = [f"{str(value)!r:.40}" if isinstance(value, str) else str(value) for value in values[:3]]
    return ", ".join(shown + ["..."] * (len(values) > 3))


def text_kind(texts: list[str], counts: np.ndarray, what: str) -> str:
    """Whether text that holds no dates is a "number" or a "category", from its distinct values and their counts."""
    if all(map(_WHOLE.fullmatch, texts)):
        # No reader leaves clean whole numbers as text unless told to: these are postcodes or identifiers.
        if len(texts) > 100 and len(set(map(len, texts))) > 1 and not any(map(_PADDED.match, texts)):
            warnings.warn(
                f"{what} holds whole numbers as text ({show(texts)}) and is read as a category of {len(texts)} "
                f"levels. Convert it to numbers if it is a quantity, {OVERRIDE} without this warning.",
                stacklevel=2,
            )
        return "category"
    if all(map(_NUMBER.fullmatch, texts)):
        return "category" if any(map(_PADDED.match, texts)) else "number"
    _refuse_broken_numbers(texts, what)
    _refuse_respellings(texts, counts, what)
    return "category"


def _refuse_broken_numbers(texts: list[str], what: str) -> None:
    numbers = [text for text in texts if _NUMBER.fullmatch(text) or _WRITTEN.fullmatch(text)]
    if len(texts) > 100 and 2 * sum(1 for text in texts[:1000] if _MEASURED.fullmatch(text)) > len(texts[:1000]):
        numbers = texts  # a few, such as the sizes of engines, may well be levels
    if not numbers or any(map(_PADDED.match, numbers)):
        return
    if words := [text for text in set(texts).difference(numbers) if not BLANK.fullmatch(text)]:
        codes = sum(1 for word in words if _CODE.match(word))
        if codes >= max(2, len(numbers) / 100) or len(numbers) <= 2 * len(words):
            return  # 250.01 beside V57 and E909, or a few numbers among names
        if len(numbers) <= 10 and all(map(_WHOLE.fullmatch, numbers)):
            return  # a scale such as 0, 1, 2, 3+
    odd = [text for text in texts if not _NUMBER.fullmatch(text)]
    raise ValueError(
        f"{what} looks like numbers, but is text because of cells such as {show(odd)}. Convert it to numbers "
        f"(see na_values, decimal and thousands in pandas.read_csv, or pandas.to_numeric), {OVERRIDE}."
    )


def _refuse_respellings(texts: list[str], counts: np.ndarray, what: str) -> None:
    """Text such as "red" beside "Red" may be one level or two. Ask, unless under 1% of the rows are at stake."""
    if len(texts) > 1000:  # free text, or identifiers in which case counts
        return
    usual: dict[str, str] = {}
    odd = [i for i in np.argsort(-counts, kind="stable") if usual.setdefault(texts[i].casefold(), texts[i]) != texts[i]]
    if odd and 100 * counts[odd].sum() >= counts.sum():
        raise ValueError(
            f"{what} has levels that differ only in letter case, such as {usual[texts[odd[0]].casefold()]!r:.40} "
            f"and {texts[odd[0]]!r:.40}. Spell them alike, {OVERRIDE} as it is."
        )


def warn_of_respelled_classes(texts: set[str]) -> None:
    """Single letters are left alone, since "a" and "A" are often two classes."""
    usual: dict[str, str] = {}
    for text in sorted(texts) if len(texts) <= 1000 else ():
        if len(text) > 1 and (other := usual.setdefault(fold(text), text)) != text:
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
