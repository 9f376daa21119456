from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from cluster.accounting.periods import period_named

PARIS = ZoneInfo("Europe/Paris")
NOW = datetime(2025, 12, 31, 23, 30, tzinfo=UTC)  # in Paris it is Thursday, the first of January


@pytest.mark.parametrize(
    ("name", "first", "after"),
    [
        ("today", "2026-01-01", "2026-01-02"),
        ("Yesterday", "2025-12-31", "2026-01-01"),
        ("this week", "2025-12-29", "2026-01-05"),
        ("last_week", "2025-12-22", "2025-12-29"),
        ("this-month", "2026-01-01", "2026-02-01"),
        ("last-month", "2025-12-01", "2026-01-01"),
        ("last-year", "2025-01-01", "2026-01-01"),
        ("7d", "2025-12-26", "2026-01-02"),
        ("2024", "2024-01-01", "2025-01-01"),
        ("2024/2", "2024-02-01", "2024-03-01"),
        ("2024.02.29", "2024-02-29", "2024-03-01"),
    ],
)
def test_a_period_runs_from_midnight_to_midnight_in_its_zone(name, first, after):
    period = period_named(name, PARIS, NOW)
    edges = [f"{edge.astimezone(PARIS):%Y-%m-%d %H:%M}" for edge in (period.since, period.until)]
    assert edges == [f"{first} 00:00", f"{after} 00:00"]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [("Europe/Paris", "2025-03-30", 23), ("Europe/Paris", "2025-10-26", 25), ("America/Santiago", "2025-09-07", 23)],
)
def test_a_day_on_which_the_clocks_change_has_its_real_hours(zone, day, hours):
    edges = period_named(day, ZoneInfo(zone), NOW).edges("hour")
    assert [later - earlier for earlier, later in pairwise(edges)] == [timedelta(hours=1)] * hours
