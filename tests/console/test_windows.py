"""Changing the calendar through its forms."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from cluster.fleet.models import MaintenanceWindow, Reservation
from cluster.fleet.services import create_reservation, create_window, drain, update_window
from cluster.fleet.services.rolling import create_rolling
from cluster.moments import iso
from cluster.tenancy.models import AuditEntry
from cluster.workloads.models import Task
from tests.console.pages import chart, markup, words

NEW = "/ui/calendar/windows/new/"


@pytest.fixture
def browser_in_paris(signed_in, operator, lab):
    lab.agent("gpu-1", "cpus:4", "rack:r1")
    lab.agent("gpu-2", "cpus:4", "rack:r2")
    lab.agent("cpu-1", "cpus:1", "rack:r1")
    client = signed_in(operator)
    client.cookies["time_zone"] = "Europe/Paris"
    return client


def save(client, url, **typed):
    """As a person does: on the form as it was shown, first to preview. Gives that preview's words, and where it led."""
    shown = client.get(url)
    form = shown.context.get("form")
    typed = {field.name: field.value() or "" for field in form or ()} | shown.context["review"].hidden_fields | typed
    entries = AuditEntry.objects.count()
    previewed = client.post(url, typed | {"preview": ""}) if form else shown
    assert AuditEntry.objects.count() == entries
    preview = words(previewed)
    saved = client.post(url, typed | previewed.context["review"].hidden_fields | {"save": ""})
    assert saved.status_code == 302, words(saved, saved.status_code)
    return preview, saved.url


def names(window):
    return [agent.name for agent in window.agents.all()]


def test_a_window_is_typed_in_the_viewers_zone_across_a_change_of_the_clocks(browser_in_paris):
    typed = {"agents": "gpu-*\ncpu-1", "constraints": "rack == r1;", "start": "2131-03-25 01:00"}
    _, url = save(browser_in_paris, NEW, **typed, end="2131-03-25 04:00")
    window = MaintenanceWindow.objects.get()
    assert (url, names(window)) == (f"/ui/calendar/windows/{window.pk}/", ["cpu-1", "gpu-1"])
    assert (window.start, window.end - window.start) == (datetime(2131, 3, 25, tzinfo=UTC), timedelta(hours=2))
    assert 'value="2131-03-25 04:00"' in markup(browser_in_paris.get(f"{url}edit/"))

    save(browser_in_paris, f"{url}edit/", end="4h", agents="gpu-2")
    window.refresh_from_db()
    assert (iso(window.start), iso(window.end), names(window)) == (
        "2131-03-25T00:00:00Z",
        "2131-03-25T04:00:00Z",
        ["gpu-2"],
    )
    assert AuditEntry.objects.values_list("actor", "door", "action")[0] == ("operator", "console", "maintenance.update")


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"start": "2131-03-25 02:30"}, "start", "the clocks go forward"),
        ({"start": "2131-03-25", "end": "2131-03-24"}, "end", "after the start"),
        ({"end": "4 fortnights"}, "end", "is not a duration"),
        ({"agents": "<b>-*"}, "agents", "no agent matches"),
        ({"agents": ""}, "agents", "name some agents"),
        ({"constraints": "rack =="}, "constraints", "rack"),
        ({"constraints": "rack == r9"}, "constraints", "such attributes"),
        ({"reason": "x" * 300}, "reason", "at most 255"),
    ],
)
def test_a_refused_form_keeps_what_was_typed_and_marks_the_field(browser_in_paris, typed, field, cause):
    response = browser_in_paris.post(NEW, {"agents": "gpu-1", "reason": "fans"} | typed)
    form = response.context["form"]
    assert list(form.errors) == [field]
    assert cause in form.errors[field][0]
    assert 'aria-invalid="true"' in markup(response, 400)
    assert "<b>" not in markup(response, 400)
    assert all(form[name].value() == text for name, text in typed.items())


def test_a_drain_is_previewed_watched_and_ended(browser_in_paris, lab):
    lab.job(name="long", resources="cpus:4", constraints=["agent == gpu-1"])
    lab.cycle()
    preview, url = save(browser_in_paris, NEW, agents="gpu-*")
    assert "long" in preview
    lab.cycle()
    watching = words(browser_in_paris.get(url))
    assert "Agents empty 1 of 2" in watching
    assert "Tasks left 1" in watching
    assert "Stopping killed in" in watching

    save(browser_in_paris, f"{url}end/")
    assert MaintenanceWindow.objects.get().end <= timezone.now()
    assert "is over already" in words(browser_in_paris.get(f"{url}end/"), 400)


def test_a_coming_window_says_which_tasks_end_in_time(browser_in_paris, lab):
    lab.job(name="short", resources="cpus:2", time_limit="1h", constraints=["agent == gpu-1"])
    lab.job(name="long", resources="cpus:2", constraints=["agent == gpu-1"])
    lab.cycle()
    _, url = save(browser_in_paris, NEW, agents="gpu-1", start="+3h", end="1h")
    watching = words(browser_in_paris.get(url))
    assert "short default 1 Done by their time limit" in watching
    assert "long default 1 Evicted 20" in watching
    assert save(browser_in_paris, f"{url}cancel/")[1] == "/ui/calendar/"
    assert not MaintenanceWindow.objects.exists()


def test_a_change_keeps_what_was_left_alone_and_notices_anothers(browser_in_paris, lab):
    window = drain([lab.agent("odd[1]*")], "fans", by=lab.admin)
    url = f"/ui/calendar/windows/{window.pk}/edit/"
    seen = browser_in_paris.get(url).context["review"].hidden_fields
    save(browser_in_paris, url, reason="pumps")
    changed = MaintenanceWindow.objects.get()
    assert (changed.start, changed.reason, names(changed)) == (window.start, "pumps", ["odd[1]*"])

    update_window(window, {"reason": "valves"}, by=lab.admin)
    assert "valves" in words(browser_in_paris.post(url, {"agents": "gpu-1", "save": "", **seen}))
    assert MaintenanceWindow.objects.get().reason == "valves"


def test_rolling_maintenance_is_one_row_and_its_rest_can_be_cancelled(browser_in_paris):
    _, url = save(browser_in_paris, "/ui/calendar/windows/rolling/", agents="*", at_a_time="1", each="1h")
    (row,) = chart(browser_in_paris, "calendar")["rows"]
    assert (row["url"], row["end"] - row["start"], len(row["steps"])) == (url, 3 * 3_600_000, 3)
    assert "Rolling maintenance3 steps left" in words(browser_in_paris.get("/ui/calendar/"))
    assert "step 1 of 3" in words(browser_in_paris.get(url))
    save(browser_in_paris, f"{url}cancel-rest/")
    assert names(MaintenanceWindow.objects.get()) == ["cpu-1"]


def test_a_booking_is_made_changed_ended_and_cancelled(browser_in_paris, lab):
    lab.role("eng")
    _, url = save(browser_in_paris, "/ui/calendar/reservations/new/", role="eng", cpus="3", count="2", end="2h")
    assert "gpu-1 1 gpu-2 1" in words(browser_in_paris.get(url))
    save(browser_in_paris, f"{url}edit/", count="1")
    assert Reservation.objects.values_list("count", "amounts").get() == (1, {"cpus": 3000})
    save(browser_in_paris, f"{url}end/")
    assert Reservation.objects.get().end <= timezone.now()
    save(browser_in_paris, f"{url}cancel/")
    assert not Reservation.objects.exists()


def test_a_reservations_amounts_have_fields_of_their_own(browser_in_paris, lab):
    lab.agent("big", "cpus:8;mem:64GiB;licences:2")
    new = "/ui/calendar/reservations/new/"
    for typed, marked in (
        ({}, "cpus"),
        ({"mem": "lots"}, "mem"),
        ({"gpus": "1.5"}, "gpus"),
        ({"resources": "2"}, "resources"),
    ):
        assert list(browser_in_paris.post(new, {"role": "default", **typed}).context["form"].errors) == [marked]
    lab.role("small", limit="mem:1GiB")
    assert list(browser_in_paris.post(new, {"role": "small", "cpus": 1, "mem": "2GiB"}).context["form"].errors) == [
        "mem"
    ]
    _, url = save(browser_in_paris, new, role="default", cpus="2", mem="16 GiB", resources="licences:1")
    save(browser_in_paris, f"{url}edit/", cpus="")
    assert Reservation.objects.get().amounts == {"mem": 16_384_000, "licences": 1000}


def test_long_rolling_maintenance_shows_its_end_and_is_one_thing_to_attend_to(browser_in_paris, lab):
    for number in range(5):
        lab.agent(f"more-{number}")
    preview, url = save(browser_in_paris, "/ui/calendar/windows/rolling/", agents="*", start="+1h", each="1h")
    assert "4 more, and then Add maintenance window on more-4" in preview
    assert "1\N{EN DASH}6 of 8 steps" in words(browser_in_paris.get(url))
    overview = words(browser_in_paris.get("/ui/"))
    assert (overview.count("opens in"), "Maintenance on cpu-1 opens in" in overview) == (1, True)


def test_a_task_that_only_moves_is_not_shown_as_a_gain(browser_in_paris, lab):
    lab.job(name="mover", resources="cpus:4")
    lab.cycle()
    preview, _ = save(browser_in_paris, NEW, agents=Task.objects.get().agent.name)
    assert "1 task would start over" in preview
    assert "Starts over after its eviction 1 task of 1 job" in preview


def test_a_refused_booking_offers_a_start_on_the_viewers_clock(browser_in_paris, lab):
    start = (timezone.now() + timedelta(days=1)).replace(microsecond=0, second=0)
    taken = {"role": "default", "resources": "cpus:4", "agent": "gpu-1"}
    create_reservation({**taken, "start": iso(start), "end": iso(start + timedelta(hours=2))}, by=lab.admin)
    response = browser_in_paris.post("/ui/calendar/reservations/new/", {**taken, "start": iso(start), "end": "1h"})
    free = (start + timedelta(hours=2)).astimezone(response.context["form"].zone)
    assert f"the earliest start that fits is {free:%Y-%m-%d %H:%M}" in words(response, 400)


def test_the_queries_do_not_grow_with_the_rows(browser_in_paris, lab):
    def grow(number):
        lab.agent(f"more-{number}")
        lab.job(count=number + 1, resources="cpus:1", constraints=[f"agent == more-{number}"])
        lab.cycle()
        create_rolling({"agents": "more-*", "each": "1h", "start": "2131-01-01T00:00Z"}, by=lab.admin)
        create_reservation({"role": "default", "agent": f"more-{number}", "resources": "mem:1"}, by=lab.admin)
        agents = [f"more-{each}" for each in range(number + 1)]
        window = create_window({"agents": agents, "start": "2130-01-01T00:00Z"}, by=lab.admin)
        pages = ["calendar/", "charts/calendar/", f"calendar/windows/{window.pk}/", "audit/", "accounting/"]
        with CaptureQueriesContext(connection) as queries:
            for page in [*pages, "charts/hours/", "tokens/"]:
                markup(browser_in_paris.get(f"/ui/{page}"))
        return len(queries)

    first, *_, last = map(grow, range(4))
    assert last == first
