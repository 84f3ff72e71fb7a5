"""Dates that came as text, for `column.py` and for the `time` argument.

Each text is taken apart, and pandas parses the parts under each order of day, month and year that they might have.
The result under one order is a *reading*. A column is accepted only if it has exactly one.
"""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np

from fastgb.tables.cells import factorize_texts
from fastgb.tables.text import BLANK, show

_MONTH = re.compile(
    "january|february|march|april|may|june|july|august|september|october|november|december"
    "|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
)
_CLOCK = re.compile(r"(?:(?<=\d)[t:]|(?<!\d))(\d\d?:\d\d.*?)(?= \d{4}$|$)")  # the year may come after it
_FILLER = re.compile(r"\b((mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|of|at)\b|(?<=\d)(st|nd|rd|th)\b")
_NUMERIC = re.compile(r"\d\d?[-./] ?\d\d?[-./] ?\d{4}|\d{4}[-./] ?\d\d?[-./] ?\d\d?|\d\d?/\d\d?/\d\d")
_LIKE_AN_IDENTIFIER = re.compile(r"\d\d[-.]\d\d[-.]\d\d")  # as bank codes and versions are written too
_NAMED = re.compile(r"(\d\d? [a-z]{3}|[a-z]{3} \d\d?) (\d\d|\d{4})|\d{4} [a-z]{3} \d\d?")
LONGEST = 80  # characters: longer text is no date, and is not searched
DAYS_OF_SHORTEST_MONTH = 28  # a field with so many distinct values may be the day


def split_clock(text: str) -> tuple[str, str]:
    """The day in lower case, and the time of day as pandas reads it, which may be empty."""
    text = " ".join(text.split()).lower()
    clock = _CLOCK.search(text)
    if clock is None:
        return text, ""
    return text[: clock.start()] + text[clock.end() :], re.sub(" ?(utc|gmt)", "", clock[1]).upper()


def fields_of(day: str) -> str | None:
    """Such as "31 12 2024" or "dec 31 24", or None if the text is not shaped like a day."""
    day = _FILLER.sub(" ", day).strip(" ,")
    if _NUMERIC.fullmatch(day) or _LIKE_AN_IDENTIFIER.fullmatch(day):
        return " ".join(re.findall(r"\d+", day))
    words = re.findall(r"\d+|[^-./, \d]+", day)
    if not all(word.isdigit() or _MONTH.fullmatch(word) for word in words):
        return None
    fields = " ".join(word if word.isdigit() else word[:3] for word in words)
    return fields if _NAMED.fullmatch(fields) else None


def may_be_identifiers(days: list[str]) -> bool:
    """Whether all are like 10-04-01, and their fields do not run through months and days as those of dates do."""
    if not all(map(_LIKE_AN_IDENTIFIER.fullmatch, days)):
        return False
    first, second, third = ({int(day[start : start + 2]) for day in days} for start in (0, 3, 6))
    for day_numbers, months in (first, second), (second, first), (third, second):  # day, month or year first
        if max(months) <= 12 and max(day_numbers) <= 31 and len(day_numbers) >= DAYS_OF_SHORTEST_MONTH:
            return False
    return True


# Formats of the fields from `fields_of`. The plain ones can be read in only one way, so they serve under any order.
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %d %y")
ORDERS = {
    "year last": ("%d %b %y",),  # which leaves open how to read a month that is a number
    "day first": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "month first": ("%m %d %Y", "%m %d %y", "%d %b %y"),
    "year first": ("%y %m %d", "%y %b %d"),
}
_EPOCH = "1970-01-01"
_CLOCKS = ("%I:%M:%S %p", "%I:%M %p", "%I:%M:%S%p", "%I:%M%p")
_CLOCK_FORMATS = ("ISO8601", *(f"%Y-%m-%d {clock}" for clock in _CLOCKS))
_ISO = re.compile(r"\s*\d{4}-\d\d-\d\d([T ]\d\d:.*)?\s*")
_NO_DATE = np.datetime64("NaT", "us")

Readings = dict[str | None, np.ndarray]  # the instants, by the order under which they were read


class Dates(NamedTuple):
    instants: np.ndarray  # NaT for blank text
    order: str | None  # one of `ORDERS`, unless the spelling leaves no choice, as in 2024-12-31 or 31 Dec 2024


def in_utc(instant: dt.datetime) -> np.datetime64:
    """An instant with no zone is taken to be in UTC already."""
    return np.datetime64(instant.replace(tzinfo=None)) - np.timedelta64(instant.utcoffset() or dt.timedelta())


def parse_iso(texts: list[str]) -> np.ndarray | None:
    """The instants, or None if some text is not ISO 8601. For one row this is far quicker than pandas."""
    try:
        return np.array([in_utc(dt.datetime.fromisoformat(text.strip())) for text in texts])
    except ValueError:
        return None


def look_like_dates(texts: list[str]) -> bool:
    """Whether the texts are shaped like dates, apart from any such as "n/a"."""
    days = set()
    for text in texts:
        if len(text) > LONGEST:
            return False
        day = text.strip()[:10] if _ISO.fullmatch(text) else split_clock(text)[0]
        if day in days or BLANK.fullmatch(text):
            continue
        if fields_of(day) is None:
            return False
        days.add(day)
    return bool(days) and not may_be_identifiers(list(days))


def read_dates(texts: list[str], what: str, order: str | None = None, or_else: str = "") -> Dates:
    """The texts as dates, in `order` if that is known. Any doubt is a ValueError, whose advice ends with `or_else`."""
    is_filled = np.array([bool(text.strip()) for text in texts])
    filled = np.array(texts, object)[is_filled].tolist()
    readings = _readings(filled, order)
    if len(readings) == 1:
        ((found, parsed),) = readings.items()
        instants = np.full(len(texts), _NO_DATE)
        instants[is_filled] = parsed
        return Dates(instants, found)
    fault = f"{show(filled)} could be {' or '.join(map(str, readings))}" if readings else _fault(filled, order)
    raise ValueError(
        f"{what} should hold dates, but {fault}. Convert it with pandas.to_datetime and a format{or_else}."
    )


def _fault(texts: list[str], order: str | None) -> str:
    """Why the texts have no reading. Halving finds a culprit in about the time that two readings take."""
    suspects = texts
    while len(suspects) > 1:
        halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = next((half for half in halves if not _readings(half, order)), [])
    if not suspects:
        return "no one order of day, month and year, or no one century, fits them all"
    as_in_training = f" with the {order}, as in training" if order else ""
    return f"{show(suspects)} is no date{as_in_training}, or leaves its century or time zone in doubt"


def _readings(texts: list[str], order: str | None) -> Readings:
    """The instants under each order that fits all the texts. If the order makes no difference, it is None."""
    instants = parse_iso(texts) if all(map(_ISO.fullmatch, texts)) else None
    if instants is not None:
        return {order: instants}
    parts = [split_clock(text[: LONGEST + 1]) for text in texts]
    days, day_of_text = factorize_texts([day for day, _ in parts])
    clocks, clock_of_text = factorize_texts([clock for _, clock in parts])
    times = _parse([f"{_EPOCH} {clock}".strip() for clock in clocks], _CLOCK_FORMATS) - np.datetime64(_EPOCH)
    if np.isnat(times).any():
        return {}
    found = _readings_of_days([fields_of(day) or "" for day in days], order)
    return {name: dates[day_of_text] + times[clock_of_text] for name, dates in found.items()}


def _readings_of_days(days: list[str], order: str | None) -> Readings:
    """As `_readings`, for days as `fields_of` gives them."""
    if order is None:
        dates = _parse(days, _PLAIN_FORMATS)
        if not np.isnat(dates).any():
            return {None: dates}
    found: Readings = {}
    candidates = [order] if order else list(ORDERS)
    for candidate in candidates:
        if "year last" in found and candidate != "year first":
            continue  # no month is a number
        dates = _parse(days, (*ORDERS[candidate], *_PLAIN_FORMATS))
        if not np.isnat(dates).any():
            found[candidate] = dates
    if len(found) > 1 and len({dates.tobytes() for dates in found.values()}) == 1:  # all agree
        return {None: next(iter(found.values()))}
    if order is None and "year first" in found:
        return _tell_days_from_years(found)
    return found


def _tell_days_from_years(found: Readings) -> Readings:
    """13/02/24 may be in 2013. But days run through a whole month, and years of two digits seldom take 28 values."""
    n_days = {order: len(np.unique(dates - dates.astype("M8[M]"))) for order, dates in found.items()}
    likely = {order: dates for order, dates in found.items() if n_days[order] >= DAYS_OF_SHORTEST_MONTH}
    if likely:
        return likely
    # An impossible day, as in 31/02/24, rules out the other readings. That alone must not put the year first.
    if len(found) == 1 and found["year first"].min() >= np.datetime64("2000"):
        return {}
    return found


def _parse(texts: list[str], formats: tuple[str, ...]) -> np.ndarray:
    """Each text by the first format that fits it, or else NaT."""
    import pandas

    given = np.array(texts, object)
    instants = np.full(len(texts), _NO_DATE)
    for pattern in formats:
        is_left = np.isnat(instants)
        if not is_left.any():
            break
        parsed = np.asarray(pandas.to_datetime(given[is_left], format=pattern, errors="coerce", utc=True), "M8[us]")
        instants[is_left] = _in_sure_century(parsed) if "%y" in pattern else parsed
    return instants


def _in_sure_century(dates: np.ndarray) -> np.ndarray:
    """pandas reads years of two digits as 1969 to 2068, but the last of those may well be years of birth."""
    has_last_century = (dates < np.datetime64("2000")).any()
    first_in_doubt = np.datetime64("2030" if has_last_century else "2040")
    return np.where(dates < first_in_doubt, dates, _NO_DATE)
