"""Dates that came as text. pandas parses them, under each order of day, month and year that they might have."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np

from fastgb.tables.text import BLANK, show

ORDERS = {"day first": "%d %m {year}", "month first": "%m %d {year}", "year first": "%y %m %d"}
_DOUBTFUL_YEAR = np.datetime64("2040")  # pandas reads the years 40 to 68 as future ones, but they may be of birth
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"

_ISO = re.compile(r"\s*\d{4}-\d\d-\d\d([T ]\d\d:.*)?\s*")
_CLEARLY_A_DAY = (
    r"\d\d?[-./]\d\d?[-./]\d{4}|\d{4}[-./]\d\d?[-./]\d\d?|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[-/ ]{MONTH}[-/ ]\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}}"
)
_PERHAPS_A_DAY = r"\d\d[-.]\d\d[-.]\d\d"  # or a code, such as a bank's
_CLOCK = r"(?:(?:T|,? +)(\d\d?:.*))?"
_CLEARLY_A_DATE = re.compile(rf"\s*(?:{_CLEARLY_A_DAY}){_CLOCK}\s*", re.I)
_DAY_AND_CLOCK = re.compile(rf"({_CLEARLY_A_DAY}|{_PERHAPS_A_DAY}){_CLOCK}", re.I)
_SEPARATORS = re.compile(r"[-./, ]+")

# These can be read in only one way.
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%d %b %y", "%d %B %y")
_EPOCH = "1970-01-01"
_CLOCKS = ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %H:%M:%S %Z")


class Dates(NamedTuple):
    instants: np.ndarray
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


def read_dates(texts: list[str], what: str, order: str | None = None, or_else: str = "") -> Dates | None:
    """The texts as dates, in `order` if that is known. None if they are something else, and an error if in doubt."""
    readings = _readings(texts, order)
    if len(readings) == 1:
        ((found, instants),) = readings.items()
        return Dates(instants, found)
    if readings:
        fault = f"{show(texts)} could be {' or '.join(map(str, readings))}"
    elif _look_like_dates(texts):
        fault = _fault(texts, order)
    else:
        return None
    raise ValueError(f"{what} looks like dates, but {fault}. Convert it with pandas.to_datetime and a format{or_else}.")


def _look_like_dates(texts: list[str]) -> bool:
    others = (text for text in texts if not _CLEARLY_A_DATE.fullmatch(text))
    return all(map(BLANK.fullmatch, others)) and any(map(_CLEARLY_A_DATE.fullmatch, texts))


def _fault(texts: list[str], order: str | None) -> str:
    """Why texts that look like dates have no reading. Halving finds a culprit in the time that one reading takes."""
    suspects = texts
    while len(suspects) > 1:
        halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = next((half for half in halves if not _readings(half, order)), [])
    if not suspects:
        return "no one order of day, month and year fits them all"
    as_in_training = f" with the {order}, as in training" if order else ""
    return f"{show(suspects)} is no date{as_in_training}, or leaves its century or time zone in doubt"


def _readings(texts: list[str], order: str | None) -> dict[str | None, np.ndarray]:
    """The instants under each order that fits all the texts. If the order makes no difference, it is None."""
    if all(map(_ISO.fullmatch, texts)) and (instants := parse_iso(texts)) is not None:
        return {None: instants}
    days, clocks = _split(texts)
    if len(days) < len(texts):
        return {}
    clocks, clock_of_text = _distinct(clocks)
    times = _parse([f"{_EPOCH} {clock}".strip().upper() for clock in clocks], _CLOCKS) - np.datetime64(_EPOCH)
    if np.isnat(times).any():
        return {}
    days, day_of_text = _distinct(days)
    found = _readings_of_days([_SEPARATORS.sub(" ", day) for day in days], order)
    return {each: dates[day_of_text] + times[clock_of_text] for each, dates in found.items()}


def _split(texts: list[str]) -> tuple[list[str], list[str]]:
    """The days and the times of day, up to the first text that is no date."""
    days = []
    clocks = []
    for text in texts:
        match = _DAY_AND_CLOCK.fullmatch(text.strip())
        if match is None:
            break
        days.append(match[1])
        clocks.append(match[2] or "")
    return days, clocks


def _distinct(texts: list[str]) -> tuple[list[str], list[int]]:
    places: dict[str, int] = {}
    index = [places.setdefault(text, len(places)) for text in texts]
    return list(places), index


def _readings_of_days(days: list[str], order: str | None) -> dict[str | None, np.ndarray]:
    found: dict[str | None, np.ndarray] = {}
    for each in [order] if order else ORDERS:
        dates = _parse(days, (ORDERS[each].format(year="%Y"), ORDERS[each].format(year="%y"), *_PLAIN_DAYS))
        if not np.isnat(dates).any():
            found[each] = dates
    # 13/02/24 may be in 2013, and one impossible day, as in 31/02/24, must not decide that it is.
    if order is None and "year first" in found and "month first" not in found:
        if _fills_a_month(found.get("day first")) != _fills_a_month(found["year first"]):
            return {each: dates for each, dates in found.items() if _fills_a_month(dates)}
        if "day first" not in found and found["year first"].min() >= np.datetime64("2000"):
            return {}
    if len(found) > 1 and len({dates.tobytes() for dates in found.values()}) == 1:
        return {None: found.popitem()[1]}
    return found


def _fills_a_month(dates: np.ndarray | None) -> bool:
    """Whether the dates fall on as many days of the month as real ones do, and years of two digits do not."""
    return dates is not None and len(np.unique(dates - dates.astype("M8[M]"))) >= 28


def _parse(texts: list[str], formats: tuple[str, ...]) -> np.ndarray:
    """Each text by the first format that fits it, or else NaT."""
    import pandas

    given = np.array(texts, object)
    instants = np.full(len(texts), "NaT", "M8[us]")
    for each in formats:
        left = np.isnat(instants)
        if not left.any():
            break
        parsed = np.asarray(pandas.to_datetime(given[left], format=each, errors="coerce", utc=True), "M8[us]")
        if "%y" in each:
            parsed = np.where(parsed < _DOUBTFUL_YEAR, parsed, np.datetime64("NaT", "us"))
        instants[left] = parsed
    return instants
