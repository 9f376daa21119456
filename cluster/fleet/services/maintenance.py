"""Maintenance windows, and drains, which are windows with no end."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from django.utils import timezone

from allocation.documents.base import placed
from allocation.documents.calendar import MaintenanceDocument
from allocation.errors import BadInput
from cluster.cycles.changes import configuration_change
from cluster.fleet.machines import machine_fields, take_machines
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.services.agents import end_deactivation
from cluster.fleet.states import not_over
from cluster.lookups import afresh, named, some_of
from cluster.moments import iso, time_at
from cluster.tenancy import audit
from cluster.tenancy.documents import amended
from cluster.tenancy.models import Level, User
from cluster.tenancy.permissions import require


def create_window(written: object, *, by: User) -> MaintenanceWindow:
    require(by, Level.OPERATOR, "schedule maintenance")
    document = MaintenanceDocument.parse(written)
    if document.end is not None and document.end <= timezone.now().timestamp():
        raise BadInput("is in the past", field="end")
    with configuration_change():
        window = _store(MaintenanceWindow(), document)
        audit.record(by, "maintenance.create", window, after=window_fields(window))
    return window


def create_windows(entries: Mapping[str, object], *, by: User) -> None:
    """As `create_reservations`."""
    with configuration_change():
        for place, written in entries.items():
            with placed(place):
                create_window(written, by=by)


def update_window(window: MaintenanceWindow, written: object, *, by: User) -> MaintenanceWindow:
    """An `end` in the past closes it early."""
    require(by, Level.OPERATOR, "change maintenance")
    with configuration_change():
        window = afresh(window)
        before = window_fields(window)
        _store(window, amended(MaintenanceDocument, before, written))
        audit.record_change(by, "maintenance.update", window, before, window_fields(window))
    return window


def delete_window(window: MaintenanceWindow, *, by: User) -> None:
    require(by, Level.OPERATOR, "cancel maintenance")
    with configuration_change():
        window = afresh(window)
        audit.record(by, "maintenance.delete", window, before=window_fields(window))
        window.delete()


def drain(agents: Iterable[Agent], reason: str = "", *, by: User) -> MaintenanceWindow | None:
    """Empties the agents until they are resumed. None if all were drained already."""
    require(by, Level.OPERATOR, "drain agents")
    with configuration_change():
        drains = MaintenanceWindow.objects.filter(start__lte=timezone.now(), end=None)
        names = sorted({agent.name for agent in agents} - set(drains.values_list("agents__name", flat=True)))
        if not names:
            return None
        window = _store(MaintenanceWindow(), MaintenanceDocument.parse({"agents": names, "reason": reason}))
        audit.record(by, "agent.drain", some_of(names), after=window_fields(window))
    return window


def resume(agents: Iterable[Agent], *, by: User) -> None:
    """Ends, for these agents only, every drain and window that is open now. Coming windows stay."""
    require(by, Level.OPERATOR, "resume agents")
    ids = {agent.pk for agent in agents}
    with configuration_change():
        now = timezone.now()
        for window in MaintenanceWindow.objects.filter(not_over(now), start__lt=now).prefetch_related("agents"):
            if leaving := [agent for agent in window.agents.all() if agent.pk in ids]:
                names = [agent.name for agent in leaving]
                before = window_fields(window) | {"agents": names}
                audit.record(by, "agent.resume", some_of(names), before=before, after=before | {"end": iso(now)})
                _close_for(window, leaving, now)
        end_deactivation(ids, by=by)


def window_fields(window: MaintenanceWindow) -> dict[str, object]:
    """The window as its document. Prefetch `agents` when there are many."""
    return {
        "agents": _names_in(window),
        "start": iso(window.start),
        "end": iso(window.end),
        "reason": window.reason,
    } | machine_fields(window)


def _names_in(window: MaintenanceWindow) -> list[str]:
    if "agents" in getattr(window, "_prefetched_objects_cache", ()):
        return [agent.name for agent in window.agents.all()]
    return list(window.agents.values_list("name", flat=True))  # whole rows of thousands of agents take far longer


def _close_for(window: MaintenanceWindow, leaving: Collection[Agent], now: datetime) -> None:
    if len(leaving) == len(window.agents.all()):
        window.end = now
        window.save()
        return
    window.agents.remove(*leaving)
    # The calendar still shows the time that they were out.
    MaintenanceWindow.objects.create(start=window.start, end=now, reason=window.reason).agents.set(leaving)


def _store(window: MaintenanceWindow, document: MaintenanceDocument) -> MaintenanceWindow:
    agents = named(Agent.objects.only("name"), document.agents, field="agents")
    window.start, window.end = time_at(document.start) or timezone.now(), time_at(document.end)
    if window.end and window.end <= window.start:
        raise BadInput("must be after the start", field="end")
    window.reason = document.reason
    joining = take_machines(window, document)
    window.save()
    window.agents.set({agent.pk for agent in agents.values()} | joining)
    return window
