"""Periods, and their hours, days, weeks and months, on the clock of some time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from allocation.documents.times import time_in
from allocation.errors import BadInput, quoted, suggestion
from cluster.local_times import FIRST_YEAR, LAST_YEAR

Step = Literal["hour", "day", "week", "month"]
STEPS: tuple[Step, ...] = get_args(Step)
NAMED = ("today", "yesterday", "this-week", "last-week", "this-month", "last-month", "this-year", "last-year")
MOST_STEPS = 1000

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Period:
    """From `since` up to, but not including, `until`. Both are in UTC."""

    since: datetime
    until: datetime
    zone: ZoneInfo

    def edges(self, step: Step | None) -> list[datetime]:
        """Where its parts begin and end. The first and the last part may be cut short."""
        edges = [self.since]
        while step and (edge := self._next(step, edges[-1])) < self.until:
            if len(edges) == MOST_STEPS:
                raise BadInput(f"the period has more than {MOST_STEPS:,} {step}s; take longer steps", field="by")
            edges.append(edge)
        return [*edges, self.until]

    def _next(self, step: Step, after: datetime) -> datetime:
        clock = after.astimezone(self.zone)
        if step == "hour":
            return after.replace(second=0, microsecond=0) + timedelta(minutes=60 - clock.minute)
        return _midnight(_days_of(step, clock.date())[1], self.zone)


def period_named(written: str, zone: ZoneInfo, now: datetime) -> Period:
    """One of `NAMED`; a year, month or day such as `2031-03`; or the last days with today, such as `30d`."""
    name, today = re.sub("[ _]+", "-", written.strip().lower()), now.astimezone(zone).date()
    if name in NAMED:
        which, _, unit = {"today": "this-day", "yesterday": "last-day"}.get(name, name).partition("-")
        first, after = _days_of(unit, today)
        if which == "last":
            first, after = _days_of(unit, first - DAY)
    elif days := re.fullmatch("([1-9][0-9]{0,3})d", name):
        first, after = today - (int(days[1]) - 1) * DAY, today + DAY
    else:
        first, after = _dated(written.strip())
    return Period(_midnight(first, zone), _midnight(after, zone), zone)


def _dated(text: str) -> tuple[date, date]:
    parts = re.split("[-/.]", text)
    day = time_in("-".join([*parts, "1", "1"][:3])) if re.fullmatch("[0-9]{4}([-/.][0-9]{1,2}){0,2}", text) else None
    if day is None or not FIRST_YEAR <= day.year <= LAST_YEAR:
        advice = suggestion(text, NAMED) or "; write it like 2031, 2031-03, 2031-03-01, 30d, today or last-month"
        raise BadInput(f"{quoted(text)} is not a period{advice}", field="period")
    return _days_of(("year", "month", "day")[len(parts) - 1], day.date())


def _days_of(unit: str, day: date) -> tuple[date, date]:
    """The first day of the year, month, week or day that has this one, and of the next. Weeks begin on Monday."""
    match unit:
        case "year":
            return date(day.year, 1, 1), date(day.year + 1, 1, 1)
        case "month":
            return day.replace(day=1), (day.replace(day=1) + 31 * DAY).replace(day=1)
        case "week":
            return day - day.weekday() * DAY, day + (7 - day.weekday()) * DAY
        case _:
            return day, day + DAY


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
