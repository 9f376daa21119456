from datetime import UTC, datetime

import pytest

from allocation.resources import parse_resources
from allocation.specs import AgentSpec
from cluster.fleet.models import MaintenanceWindow, Reservation
from cluster.fleet.registration import register_simulated_agents
from cluster.fleet.services import (
    create_reservation,
    create_window,
    drain,
    reservation_fields,
    update_window,
    window_fields,
)
from cluster.tenancy.models import AuditEntry
from cluster.workloads.services import submit_job
from tests.support.attempts import run_pool_cycle

RESERVATIONS = "/admin/fleet/reservation/"
WINDOWS = "/admin/fleet/maintenancewindow/"

pytestmark = pytest.mark.usefixtures("agents")


def test_a_reservation_on_an_agent_is_made_changed_and_deleted(office):
    office.save(f"{RESERVATIONS}add/?role=default&agent=gpu-1", resources_gpus="2", resources_mem="8 GiB")
    reservation = Reservation.objects.get()
    office.save(f"{RESERVATIONS}{reservation.pk}/change/", resources_gpus="4")
    assert reservation_fields(Reservation.objects.get()) == {
        "role": "default",
        "resources": {"gpus": 4, "mem": 8192},
        "agent": "gpu-1",
        "count": 1,
        "start": None,
        "end": None,
    }
    office.act(RESERVATIONS, "delete_selected", [reservation])
    actions = AuditEntry.objects.filter(actor="admin").values_list("action", flat=True)
    assert list(actions) == ["reservation.delete", "reservation.update", "reservation.create"]


def test_a_booking_is_given_agents(office):
    listing = office.save(f"{RESERVATIONS}add/", role="default", resources_gpus="4", count="2")
    assert "2 slots of 4 GPUs on gpu-1, gpu-2" in listing.text


def test_a_booking_that_does_not_fit_is_refused_with_the_earliest_start_in_the_forms_zone(office, admin):
    create_reservation({"role": "default", "resources": "gpus:4", "count": 2, "end": "2099-01-01T12:00Z"}, by=admin)
    typed = {"time_zone": "Asia/Tokyo", "start": "2099-01-01T09:00", "end": "2099-01-01T10:00"}
    errors = office.refused(f"{RESERVATIONS}add/", role="default", resources_gpus="1", **typed)
    assert errors["start"].endswith("the earliest start that fits is 2099-01-01 21:00:00 Asia/Tokyo.")
    assert Reservation.objects.count() == 1

    later = office.send(f"{RESERVATIONS}add/", role="default", resources_gpus="1", **typed).context["form"].later
    assert later == {"start": "2099-01-01T21:00:00", "end": "2099-01-01T22:00:00"}
    office.save(f"{RESERVATIONS}add/", role="default", resources_gpus="1", **typed | later)


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({}, "resources_cpus", "Must ask for something"),
        ({"resources_cpus": "1", "resources_gpus": "1.5"}, "resources_gpus", "whole devices"),
        ({"resources_cpus": "1", "agent": "gpu-11"}, "agent", "did you mean 'gpu-1'"),
        ({"resources_cpus": "1", "count": "0"}, "count", "at least 1"),
        ({"resources_cpus": "1", "end": "2001-01-01T00:00"}, "end", "in the past"),
    ],
)
def test_a_wrong_reservation_marks_its_field(office, typed, field, cause):
    assert cause in office.refused(f"{RESERVATIONS}add/", role="default", **typed)[field]
    assert not Reservation.objects.exists()


def test_a_window_is_read_in_the_chosen_zone_and_listed_in_utc(office):
    typed = {"time_zone": "Europe/Berlin", "start": "2099-07-01T09:00", "end": "2099-07-01 11:30"}
    listing = office.save(f"{WINDOWS}add/", agents="gpu-*,\r\n gpu-1", reason="firmware", **typed)
    window = MaintenanceWindow.objects.get()
    assert window_fields(window)["agents"] == ["gpu-1", "gpu-2"]
    assert (window.start, window.end) == (datetime(2099, 7, 1, 7, tzinfo=UTC), datetime(2099, 7, 1, 9, 30, tzinfo=UTC))
    assert "2099-07-01 07:00 UTC" in listing.text


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"agents": "gpu-1 tpu-*"}, "agents", "'tpu-*' matches no agent"),
        ({"agents": "GPU-1"}, "agents", "did you mean 'gpu-1'"),
        ({"agents": ", ,"}, "agents", "Cannot be empty"),
        ({"agents": "gpu-1", "start": "2099-02-01T00:00", "end": "2099-01-01T00:00"}, "end", "after the start"),
        ({"agents": "gpu-1", "start": "tomorrow"}, "start", "Enter a date and a time"),
        ({"agents": "gpu-1", "start": "03/04/2099 10:00"}, "start", "Enter a date and a time"),
        ({"agents": "gpu-1", "start": "0001-01-01T00:00", "time_zone": "Asia/Tokyo"}, "start", "between the years"),
        ({"agents": "gpu-1", "start": "2031-10-26T02:30", "time_zone": "Europe/Berlin"}, "start", "ambiguous"),
        ({"agents": "gpu-1", "time_zone": "Mars/Olympus"}, "time_zone", "valid choice"),
    ],
)
def test_a_wrong_window_marks_its_field(office, typed, field, cause):
    assert cause in office.refused(f"{WINDOWS}add/", **typed)[field]
    assert not MaintenanceWindow.objects.exists()


def test_saving_an_untouched_drain_changes_nothing(office, agents, admin):
    window = drain([agents["cpu-1"]], "disk", by=admin)
    office.save(f"{WINDOWS}{window.pk}/change/")
    assert window_fields(MaintenanceWindow.objects.get()) == window_fields(window)


def test_a_window_takes_thousands_of_agents(office):
    register_simulated_agents(AgentSpec(f"node-{n}", parse_resources("cpus:1")) for n in range(2500))
    office.save(f"{WINDOWS}add/", agents="node-*")
    window = MaintenanceWindow.objects.get()
    assert "and 2,497 more" in office.save(f"{WINDOWS}{window.pk}/change/", reason="power").text
    assert window.agents.count() == 2500


def test_the_picker_completes_a_name_and_says_what_runs_there(office, admin):
    submit_job({"name": "survey", "command": "true", "resources": "licences:1"}, by=admin)
    run_pool_cycle()
    picked = office.client.post(f"{WINDOWS}picked/", {"agents": "cpu-1, nope gp"}).context
    assert picked["completions"] == ["gpu-1", "gpu-2"]
    assert "1 agent: cpu-1. Running there now: 1 task, of survey" in picked["summary"]
    assert picked["summary"].endswith("No such agent: nope.")


def test_another_admins_time_is_not_read_in_this_forms_zone(office, agents, admin):
    window = create_window({"agents": "cpu-1", "start": "2099-01-01T00:00Z"}, by=admin)
    url = f"/admin/fleet/maintenancewindow/{window.pk}/change/"
    opened = office.client.get(url)
    update_window(window, {"end": "2099-01-02T00:00Z", "reason": "fans"}, by=admin)
    told = office.press(opened, url, time_zone="Asia/Tokyo", start="2099-01-01T09:00")
    assert "Somebody changed this" in told.text
    assert [told.context["form"][name].value() for name in ("end", "reason")] == [None, "fans"]
    assert [str(field) for field in told.context["review"].changes[0].fields] == ["end: 2099-01-02 00:00 UTC → none"]
