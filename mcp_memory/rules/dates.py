"""The days that a text speaks of: "on 8 May 2023", "in July", "last week". English and ISO forms, in UTC days."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {"a": 1, "an": 1, "couple of": 2, "few": 3} | {word: at + 1 for at, word in enumerate(_NUMBERS)}
_STEPS = {"last": -1, "past": -1, "previous": -1, "this": 0, "next": 1}
_NEAR_DAYS = {
    "day before yesterday": -2,
    **dict.fromkeys(("yesterday", "last night"), -1),
    **dict.fromkeys(("today", "tonight", "this morning", "this afternoon", "this evening"), 0),
    "tomorrow": 1,
    "day after tomorrow": 2,
}

_MONTH = rf"(?P<month>{'|'.join(_MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?)"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)[0-9][0-9])"
_COUNT = rf"(?P<count>[0-9]{{1,3}}|{'|'.join(_COUNTS)})"
_STEP = rf"(?P<step>{'|'.join(_STEPS)})"
_UNIT = r"(?P<unit>day|weekend|week|month|year)"
# Alone, "may", "march" and "2048" are more often something else than a date.
_LEAD = r"(?:in|during|since|of|early|late|mid|until|before|after|spring|summer|autumn|fall|winter)[ -]"
# Every form has one of these, and looking for them is far quicker than trying each form.
_CUES = frozenset(
    {*_MONTHS, *(month[:3] for month in _MONTHS), "sept", *_WEEKDAYS, *_STEPS, "ago"}
    | {phrase.split()[-1] for phrase in _NEAR_DAYS}
)
_WORD = re.compile(r"[a-z]+|[0-9]{4}")


class Period(NamedTuple):
    first: date
    last: date
    any_year: bool = False
    """The text gave no year, and the dates have the nearest one."""


def periods(text: str, today: date) -> list[Period]:
    """What the text names, as said on `today`. Beside a calendar date, "last week" is not counted from today."""
    text = text.lower()
    if not any(word in _CUES or word.isdigit() for word in _WORD.findall(text)):
        return []
    return list(_found(_CALENDAR_FORMS, text, today)) or list(_found(_RELATIVE_FORMS, text, today))


_Reader = Callable[[dict[str, str], date], Period]


def _found(forms: list[tuple[re.Pattern[str], _Reader]], text: str, today: date) -> Iterator[Period]:
    """Each form takes its words out, so that "8 May 2023" is not also "May 2023"."""
    for pattern, read in forms:
        for match in pattern.finditer(text):
            with suppress(ValueError, OverflowError):  # Such as 31 February, which names no day.
                yield read({name: part for name, part in match.groupdict().items() if part}, today)
        text = pattern.sub("|", text)


def _calendar_date(parts: dict[str, str], today: date) -> Period:
    unit = next(each for each in ("day", "month", "year") if each in parts)
    month, day = _month_number(parts.get("month", "1")), int(parts.get("day", 1))
    if "year" in parts:
        return _whole(unit, date(int(parts["year"]), month, day))
    leap_day = date(2000, month, day)
    options = (leap_day + relativedelta(year=today.year + step) for step in (-1, 0, 1))
    return _whole(unit, min(options, key=lambda each: abs(each - today)))._replace(any_year=True)


def _near_day(parts: dict[str, str], today: date) -> Period:
    return _whole("day", today + timedelta(days=_NEAR_DAYS[parts["phrase"]]))


def _ago(parts: dict[str, str], today: date) -> Period:
    return _whole(parts["unit"], _moved(today, parts["unit"], -_count(parts["count"])))


def _up_to_today(parts: dict[str, str], today: date) -> Period:
    return Period(_moved(today, parts["unit"], -_count(parts.get("count", "1"))), today)


def _stepped_unit(parts: dict[str, str], today: date) -> Period:
    return _whole(parts["unit"], _moved(today, parts["unit"], _STEPS[parts["step"]]))


def _stepped_weekday(parts: dict[str, str], today: date) -> Period:
    ahead = _WEEKDAYS.index(parts["weekday"]) - today.weekday()
    return _whole("day", today + timedelta(days=_steps_to(ahead, 7, parts["step"])))


def _stepped_month(parts: dict[str, str], today: date) -> Period:
    ahead = _month_number(parts["month"]) - today.month
    return _whole("month", _moved(today, "month", _steps_to(ahead, 12, parts["step"])))


def _steps_to(ahead: int, cycle: int, step: str) -> int:
    """How far the last, this or the next weekday or month is, given how far it is within the present cycle."""
    direction = _STEPS[step]
    return direction * (direction * ahead % cycle or cycle) if direction else ahead


def _whole(unit: str, day: date) -> Period:
    """The day, week, month or year that holds `day`, or the weekend of its week. A week starts on Monday."""
    monday = day - timedelta(days=day.weekday())
    match unit:
        case "week" | "weekend":
            return Period(monday + timedelta(days=5 if unit == "weekend" else 0), monday + timedelta(days=6))
        case "month":
            return Period(day.replace(day=1), day + relativedelta(day=31))
        case "year":
            return Period(date(day.year, 1, 1), date(day.year, 12, 31))
        case _:
            return Period(day, day)


def _moved(day: date, unit: str, count: int) -> date:
    if unit in ("month", "year"):
        return day + relativedelta(months=count * (12 if unit == "year" else 1))
    return day + timedelta(days=count * (1 if unit == "day" else 7))


def _count(word: str) -> int:
    return _COUNTS.get(word) or int(word)


def _month_number(word: str) -> int:
    return int(word) if word.isdigit() else [month[:3] for month in _MONTHS].index(word[:3]) + 1


def _form(pattern: str, read: _Reader) -> tuple[re.Pattern[str], _Reader]:
    return re.compile(rf"(?<![a-z0-9]){pattern}(?![a-z0-9'’])"), read


_CALENDAR_FORMS = [
    _form(rf"{_YEAR}[-/年](?P<month>[01]?[0-9])(?:[-/月](?P<day>[0-3]?[0-9])t?[0-9]*)?", _calendar_date),
    _form(rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar_date),
    _form(rf"{_MONTH} (?:the )?{_DAY}(?:, ?| )?{_YEAR}?", _calendar_date),
    _form(rf"{_MONTH}(?:,| of)? {_YEAR}", _calendar_date),
    _form(rf"{_LEAD}{_MONTH}", _calendar_date),
    _form(rf"{_LEAD}{_YEAR}", _calendar_date),
]
_RELATIVE_FORMS = [
    _form(rf"(?P<phrase>{'|'.join(_NEAR_DAYS)})(?:['’]s)?", _near_day),
    _form(rf"{_COUNT} {_UNIT}s? ago", _ago),
    _form(rf"(?:the last|past) (?:{_COUNT} )?{_UNIT}s?(?! of)", _up_to_today),
    _form(rf"last {_COUNT} {_UNIT}s", _up_to_today),
    _form(rf"{_STEP} {_UNIT}(?! of)(?:['’]s)?", _stepped_unit),
    _form(rf"{_STEP} (?P<weekday>{'|'.join(_WEEKDAYS)})(?:['’]s)?", _stepped_weekday),
    _form(rf"(?!this ma[yr]){_STEP} {_MONTH}", _stepped_month),
]
