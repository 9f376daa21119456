from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from allocation.errors import BadInput
from cluster.local_times import clock_text, read_time

PARIS = ZoneInfo("Europe/Paris")
NOW = datetime(2031, 3, 29, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2031-03-30 01:59", "2031-03-30 00:59"),
        ("2031/3/30 3:00", "2031-03-30 01:00"),
        ("2031-03-30", "2031-03-29 23:00"),
        ("2031-10-26T02:30+01:00", "2031-10-26 01:30"),
        ("2031-10-26T02:30:00.5 01:00", "2031-10-26 01:30"),  # a URL's + reads as a space
        ("2031-03-30 02:30 utc", "2031-03-30 02:30"),
        (" Now ", "2031-03-29 12:00"),
        ("+1d", "2031-03-30 12:00"),
        ("-90m", "2031-03-29 10:30"),
    ],
)
def test_a_time_is_read_on_the_zones_clock(typed, meant):
    assert f"{read_time(typed, PARIS, NOW):%Y-%m-%d %H:%M%Z}" == f"{meant}UTC"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("2031-03-30 02:30", "there is no 02:30 on 2031-03-30 in Europe/Paris"),
        ("2031-10-26 02:30", "write 2031-10-26 02:30+02:00 for the first, or 2031-10-26 02:30+01:00"),
        ("2031-03-01 09:00 10:00", "is not a time"),
        ("30/03/2031", "is not a time"),
        ("0001-01-01", "within the years"),
    ],
)
def test_a_time_that_is_unclear_is_refused(typed, cause):
    with pytest.raises(BadInput) as refusal:
        read_time(typed, PARIS, NOW)
    assert cause in str(refusal.value)


def test_what_is_shown_reads_back_the_same_through_the_repeated_hour():
    for minutes in range(0, 240, 15):
        time = datetime(2031, 10, 25, 23, tzinfo=UTC) + timedelta(minutes=minutes)
        assert read_time(clock_text(time, PARIS), PARIS, NOW) == time
