"""Dates and times as people spell them. The client reads them too, so this needs no pydantic."""

import re
from datetime import datetime

_DATE = re.compile(r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])")
_HOUR_OF_ONE_DIGIT = re.compile(r"(?<=[T ])(?=[0-9]:)")
_PLUS_LOST_IN_A_URL = re.compile(r"(?<=[0-9]T)([0-9:.]+) (?=[0-9]{2}:?[0-9]{2}$)")


def time_in(written: str) -> datetime | None:
    """ISO 8601, also with `/` or `.` in the date, without leading zeros, or ending in UTC. It may have no zone."""
    text = re.sub(r" ?(UTC|GMT)$", "Z", " ".join(written.upper().split()))
    text = _DATE.sub(lambda date: "{}-{:0>2}-{:0>2}".format(*date.groups()), text)
    text = _PLUS_LOST_IN_A_URL.sub(r"\1+", text)
    try:
        return datetime.fromisoformat(_HOUR_OF_ONE_DIGIT.sub("0", text))
    except ValueError:
        return None
