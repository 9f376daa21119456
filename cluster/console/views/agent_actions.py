"""Draining and resuming agents: one, or those picked from the list."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from allocation.amounts import counted
from allocation.errors import BadInput
from cluster.configuration.review import Review
from cluster.console import bulk
from cluster.console.access import SignedInRequest, action, page
from cluster.console.asking import ConsoleForm, line
from cluster.console.rows import by_name
from cluster.cycles.services import current_policy
from cluster.fleet import services
from cluster.fleet.filters import AgentFilter
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.states import not_over
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import require
from cluster.workloads.models import Job, State, Task

PREVIEW = "preview"
LONGEST_ADDRESS = 8000  # what proxies commonly let through


class DrainForm(ConsoleForm):
    reason = line("Reason (optional)", "It is shown on the calendar and on each agent's page.")


@action
def drain(request: SignedInRequest, name: str | None = None) -> HttpResponse:
    require(request.user, Level.OPERATOR, "drain agents")
    agents, back = _chosen(request, name)
    if PREVIEW in request.GET:
        return _preview(request, lambda: services.drain(agents.only("name"), by=request.user))
    form = DrainForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with form.marking():
            window = services.drain(agents.only("name"), form.cleaned_data["reason"], by=request.user)
            messages.success(request, f"{_subject(agents, name)} {'being' if window else 'already'} drained.")
            return redirect(back)
    tasks = Task.objects.filter(agent__in=agents.order_by().values("pk"), state=State.RUNNING).order_by()
    by_job = Counter(dict(tasks.values_list("job").annotate(Count("id"))))
    largest = dict(by_job.most_common(bulk.MOST_SHOWN))
    jobs = Job.objects.defer("request").in_bulk(list(largest))
    context = {
        **_shown(agents, name, back),
        "form": form,
        "jobs": [(jobs[id], by_job[id]) for id in largest if id in jobs],
        "running": sum(by_job.values()),
        "job_count": len(by_job),
        "grace": current_policy().grace,
    }
    return render(request, "console/agents/drain.html", context, status=form.status)


@action
def resume(request: SignedInRequest, name: str | None = None) -> HttpResponse:
    require(request.user, Level.OPERATOR, "resume agents")
    agents, back = _chosen(request, name)
    if PREVIEW in request.GET:
        return _preview(request, lambda: services.resume(agents.only("name"), by=request.user))
    if request.method == "POST":
        services.resume(agents.only("name"), by=request.user)
        messages.success(request, f"{_subject(agents, name)} resumed.")
        return redirect(back)
    now = timezone.now()
    closed = MaintenanceWindow.objects.filter(not_over(now), start__lt=now).values("agents")
    resting = agents.filter(Q(pk__in=closed) | Q(deactivated=True))
    return render(request, "console/agents/resume.html", _shown(resting, name, back))


@page
def schedule(request: SignedInRequest) -> HttpResponse:
    """Leads to the calendar's form, with the agents filled in."""
    require(request.user, Level.OPERATOR, "schedule maintenance")
    names = _chosen(request, None)[0].values_list("name", flat=True)
    url = f"{reverse('console:schedule')}?{urlencode({'agents': ','.join(names)})}"
    if len(url) > LONGEST_ADDRESS:
        raise BadInput(f"{len(names):,} agents are too many to name; pick them by pattern or attribute instead")
    return redirect(url)


def _preview(request: SignedInRequest, act: Callable[[], object]) -> HttpResponse:
    """It is fetched after the page shows, so that an urgent drain need not wait for it."""
    review = Review(QueryDict())
    review.run(act)
    return render(request, "console/agents/outlook.html", {"review": review})


def _chosen(request: SignedInRequest, name: str | None) -> tuple[QuerySet[Agent], str]:
    """The agents, and the page to go back to."""
    if name is None:
        return bulk.picked(request, AgentFilter, Agent.objects.all()), bulk.list_url(request, "agents")
    return Agent.objects.filter(pk=by_name(Agent.objects.all(), name).pk), reverse("console:agent", args=[name])


def _shown(agents: QuerySet[Agent], name: str | None, back: str) -> dict[str, Any]:
    ids, names = bulk.pinned(agents), agents.values_list("name", flat=True)[: bulk.MOST_SHOWN]
    return {"name": name, "ids": ids, "names": names, "unnamed": len(ids[bulk.MOST_SHOWN :]), "back": back}


def _subject(agents: QuerySet[Agent], name: str | None) -> str:
    count = agents.count()
    return f"{name or counted(count, 'agent')} {'is' if count == 1 else 'are'}"
