"""Take the text of a date apart, into three fields of a day and a time of day, so that few formats cover them all."""

import re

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
