from datetime import timedelta

import pytest
from django.utils import timezone

from cluster.fleet.models import MaintenanceWindow
from cluster.fleet.services import create_reservation, create_window
from tests.console.pages import chart, words


def test_the_calendar_has_windows_reservations_and_holds(console, lab):
    now = timezone.now()
    start, end = now + timedelta(days=2), now + timedelta(days=3)
    lab.agent("node-1", "cpus:4")
    lab.agent("node-2", "cpus:1")
    lab.role("eng")
    lab.job(resources="cpus:2", time_limit="2h", preemptible=False)
    lab.cycle()
    lab.job(name="big", role="eng", resources="cpus:4")
    lab.cycle(now + timedelta(minutes=10))
    create_window({"agents": ["node-2"], "start": start.isoformat(), "end": end.isoformat()}, by=lab.admin)
    create_reservation({"role": "eng", "agent": "node-2", "resources": "cpus:1"}, by=lab.admin)
    MaintenanceWindow.objects.create(start=now - timedelta(days=3), end=now - timedelta(days=2))

    drawn = chart(console, "calendar")
    hold, reservation, window = drawn["rows"]
    assert [row["label"] for row in drawn["rows"]] == ["Hold for big", "Reservation for eng", "Maintenance on node-2"]
    assert hold["end"] - hold["start"] == pytest.approx(2 * 3_600_000, abs=120_000)
    assert (reservation["start"], reservation["end"]) == (None, None)
    assert window["start"] == pytest.approx(start.timestamp() * 1000, abs=1)
    assert drawn["start"] < drawn["now"] < window["end"] < drawn["end"]
    assert "3 items" in words(console.get("/ui/calendar/"))


def test_a_far_window_is_drawn_only_while_nothing_nearer_changes(console, lab):
    def plan(agent, days):
        lab.agent(agent, "cpus:1")
        start = timezone.now() + timedelta(days=days)
        create_window({"agents": [agent], "start": start.isoformat()}, by=lab.admin)
        drawn = chart(console, "calendar")
        return (
            [row["label"] for row in drawn["rows"]],
            round((drawn["end"] - drawn["now"]) / 86_400_000),
            drawn["remark"],
        )

    assert plan("far", 1000) == (["Drain on far"], 1080, "")
    assert plan("near", 1) == (["Drain on near"], 1, "The timeline has the nearest 1 of 2.")
