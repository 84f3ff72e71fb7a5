"""Single values as text: spelling, tidying and parsing them, and showing them in error messages."""

import re
import unicodedata
from typing import Any

WHOLE_NUMBER = re.compile(r"\s*[+-]?[0-9]{1,100}\s*")
NUMBER = re.compile(r"\s*[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)\s*", re.I | re.A)
# What people write for a missing value: n/a  NULL  -  #DIV/0!
BLANK = re.compile(r"\W*(n[./]?a|n[./]?d|nan|nat|null|none|nil|missing|unknown|#\w+(/0)?)?\W*", re.I)
_BINARY = re.compile(r"[\x00-\x1f]|\\x[89a-f][0-9a-f]")  # control characters, and bytes that were not UTF-8
_TRUTH = {"true": 1, "false": 0}


def spell(value: Any) -> str:
    """A value as text, with 10.0 written like 10."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def spell_bytes(value: bytes) -> str:
    """Bytes as text, with an escape for each that is not UTF-8."""
    return value.decode(errors="backslashreplace")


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
    """An int if the text is whole, so that it stays exact. "true" is 1, and what is no number gives None."""
    if NUMBER.fullmatch(text):
        return int(text) if WHOLE_NUMBER.fullmatch(text) else float(text)
    return _TRUTH.get(fold(text))


def parse_numbers(items: list[Any]) -> list[Any] | None:
    """The items as numbers, or None if some are not."""
    numbers = []
    for item in items:
        if (number := parse_number(str(item))) is None:
            return None
        numbers.append(number)
    return numbers


def show(values: Any) -> str:
    """A few values, for an error message."""
    shown = [f"{str(value)!r:.40}" if isinstance(value, str) else str(value) for value in values[:3]]
    return ", ".join([*shown, "..."] if len(values) > 3 else shown)
