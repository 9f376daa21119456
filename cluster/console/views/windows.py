"""Maintenance windows: watching one drain, and every change to them, each previewed first."""

from datetime import datetime

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from allocation.errors import BadInput
from cluster.console.access import SignedInRequest, action, page
from cluster.console.calendar_forms import RollingForm, WindowForm
from cluster.console.rows import by_id
from cluster.console.schedule import place_of
from cluster.console.spans import ask, confirm, phase_of
from cluster.fleet import services
from cluster.fleet.draining import jobs_left, progress_of
from cluster.fleet.machines import machines_in
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.picking import patterns_in
from cluster.fleet.services.rolling import cancel_rolling, create_rolling
from cluster.fleet.states import with_state
from cluster.moments import iso
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import require

AGENTS_A_PAGE, MOST_JOBS, STEPS_EITHER_SIDE = 20, 20, 5


@page
def window_detail(request: SignedInRequest, id: int) -> HttpResponse:
    now, window = timezone.now(), by_id(MaintenanceWindow.objects.all(), id)
    progress = progress_of(window, now)
    agents = Paginator(list(progress.tasks_by_agent.items()), AGENTS_A_PAGE).get_page(request.GET.get("page"))
    shown = with_state(Agent.objects.filter(name__in=[name for name, _ in agents]), now).in_bulk(field_name="name")
    context = {
        "window": window,
        "phase": phase_of(window, now),
        "now": now,
        "place": place_of(sorted(progress.tasks_by_agent) or machines_in(window)),
        "progress": progress,
        "emptied": progress.empty / max(1, len(progress.tasks_by_agent)),
        "page": agents,
        "agents": [(shown[name], tasks) for name, tasks in agents if name in shown],
        "jobs": jobs_left(window, now, MOST_JOBS) if progress.tasks else [],
        **(_steps_around(window, now) if window.series else {}),
    }
    return render(request, "console/calendar/window.html", context)


def _steps_around(window: MaintenanceWindow, now: datetime) -> dict[str, object]:
    series = MaintenanceWindow.objects.filter(series=window.series)
    ids = list(series.values_list("id", flat=True))
    here = ids.index(window.pk)
    first = max(0, here - STEPS_EITHER_SIDE)
    near = series.annotate(size=Count("agents")).order_by("start", "id")[first : here + STEPS_EITHER_SIDE + 1]
    return {
        "step": here + 1,
        "step_count": len(ids),
        "steps": [(number, step, phase_of(step, now)) for number, step in enumerate(near, first + 1)],
        "steps_to_come": series.filter(start__gt=now).exists(),
    }


@action
def schedule(request: SignedInRequest) -> HttpResponse:
    require(request.user, Level.OPERATOR, "schedule maintenance")
    form = WindowForm(request, _linked(request))
    words = {"heading": "Schedule maintenance", "verb": "Schedule", "done": "The window is scheduled."}
    return ask(request, form, lambda: services.create_window(form.document(), by=request.user), words)


@action
def rolling(request: SignedInRequest) -> HttpResponse:
    require(request.user, Level.OPERATOR, "schedule maintenance")
    form = RollingForm(request, _linked(request))
    words = {"heading": "Plan rolling maintenance", "verb": "Schedule", "done": "The steps are scheduled."}
    return ask(request, form, lambda: create_rolling(form.document(), by=request.user)[0], words)


@action
def edit(request: SignedInRequest, id: int) -> HttpResponse:
    window = _to_change(request, id)
    agents = ", ".join(window.agents.values_list("name", flat=True))
    form = WindowForm(request, {"agents": agents, "start": window.start, "end": window.end, "reason": window.reason})

    def update() -> MaintenanceWindow:
        return services.update_window(window, form.document(may_be_empty=bool(window.machines)), by=request.user)

    words = {"heading": f"Move or change window {id}", "verb": "Save", "done": "The window is changed."}
    return ask(request, form, update, words, window)


@action
def end(request: SignedInRequest, id: int) -> HttpResponse:
    window, now = _to_change(request, id), timezone.now()
    if phase_of(window, now) == "coming":
        return redirect("console:window-cancel", id)
    if phase_of(window, now) == "over":
        raise BadInput(f"{window} is over already")
    words = {"heading": f"End window {id} now?", "verb": "End it now", "done": "The window is over."}
    return confirm(request, window, lambda: services.update_window(window, {"end": iso(now)}, by=request.user), words)


@action
def cancel(request: SignedInRequest, id: int) -> HttpResponse:
    window = _to_change(request, id)
    words = {"heading": f"Cancel window {id}?", "verb": "Cancel the window", "done": "The window is cancelled."}
    return confirm(request, window, lambda: services.delete_window(window, by=request.user), words, deletes=True)


@action
def cancel_rest(request: SignedInRequest, id: int) -> HttpResponse:
    window = _to_change(request, id)
    words = {"heading": "Cancel the steps to come?", "verb": "Cancel the steps", "done": "The steps are cancelled."}
    return confirm(request, window, lambda: cancel_rolling(window, by=request.user), words, deletes=True)


def _to_change(request: SignedInRequest, id: int) -> MaintenanceWindow:
    require(request.user, Level.OPERATOR, "change maintenance")
    return by_id(MaintenanceWindow.objects.all(), id)


def _linked(request: SignedInRequest) -> dict[str, str]:
    names = (name for text in request.GET.getlist("agents") for name in patterns_in(text))
    return {"agents": ", ".join(names), "constraints": request.GET.get("constraints", "")}
