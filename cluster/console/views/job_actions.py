"""Cancelling jobs and changing their priority: one job, or those picked from the list."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.db.models import Count, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from allocation.amounts import counted
from cluster.console import bulk
from cluster.console.access import SignedInRequest, action
from cluster.console.asking import ConsoleForm, line
from cluster.console.job_rows import job_rows, listed_jobs
from cluster.console.rows import by_id
from cluster.cycles.services import current_policy
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import may_operate, require, require_cancel
from cluster.workloads.filters import JobFilter
from cluster.workloads.models import UNFINISHED, Job, State, Task
from cluster.workloads.services.cancelling import cancel_jobs
from cluster.workloads.services.priority import require_prioritise, set_priorities


class PriorityForm(ConsoleForm):
    priority = line(
        "Priority", "A whole number. Higher goes first; the usual is 0.", required=True, autofocus="", size="12"
    )


@dataclass(frozen=True)
class Choice:
    """The jobs that a deed is for."""

    job: Job | None  # where the address names one
    picked: QuerySet[Job]
    allowed: QuerySet[Job]  # those that have not ended, and that the visitor may change
    back: str

    def to_change(self) -> list[Job]:
        return list(self.allowed.select_related(None).only("name", "pool", "owner", "role_name", "state"))

    def shown(self) -> dict[str, Any]:
        ids = bulk.pinned(self.allowed)
        return {
            "job": self.job,
            "back": self.back,
            "ids": ids,
            "passed_over": self.picked.count() - len(ids),
            "rows": job_rows(listed_jobs().filter(pk__in=ids[-bulk.MOST_SHOWN :]), timezone.now(), with_reasons=False),
        }


@action
def cancel(request: SignedInRequest, id: int | None = None) -> HttpResponse:
    require(request.user, Level.MEMBER, "cancel jobs")
    choice = _choice(request, id)
    if job := choice.job:
        require_cancel(request.user, job)
        if not choice.allowed.exists():
            messages.info(request, f"Job {job.pk} had already {'been cancelled' if job.cancelled_at else 'ended'}.")
            return redirect(choice.back)
    if request.method == "POST":
        count = cancel_jobs(choice.to_change(), by=request.user)
        messages.success(request, f"Job {job.pk} is cancelled." if job else f"Cancelled {counted(count, 'job')}.")
        return redirect(choice.back)
    tasks = Task.objects.filter(job__in=choice.allowed.order_by().values("pk"), state__in=UNFINISHED).order_by()
    counts = dict(tasks.values_list("state").annotate(Count("id")))
    context = {
        **choice.shown(),
        "running": counts.get(State.RUNNING),
        "waiting": counts.get(State.WAITING),
        "owners": choice.allowed.order_by().values("owner").distinct().count(),
        "grace": current_policy().grace,
    }
    return render(request, "console/jobs/cancel.html", context)


@action
def priority(request: SignedInRequest, id: int | None = None) -> HttpResponse:
    require(request.user, Level.MEMBER, "change a priority")
    choice = _choice(request, id)
    if job := choice.job:
        require_prioritise(request.user, job)
        if not choice.allowed.exists():
            messages.info(request, f"Job {job.pk} has {'been cancelled' if job.cancelled_at else 'ended'}.")
            return redirect(choice.back)
    initial = {"priority": request.GET.get("priority", job.priority if job else "")}
    form = PriorityForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        with form.marking():
            count = set_priorities(choice.to_change(), form.cleaned_data["priority"], by=request.user)
            messages.success(request, f"Changed the priority of {counted(count, 'job')}.")
            return redirect(choice.back)
    return render(request, "console/jobs/priority.html", {**choice.shown(), "form": form}, status=form.status)


def _choice(request: SignedInRequest, id: int | None) -> Choice:
    if id is None:
        job, picked, back = None, bulk.picked(request, JobFilter, Job.objects.all()), bulk.list_url(request, "jobs")
    else:
        job, picked, back = by_id(listed_jobs(), id), Job.objects.filter(pk=id), reverse("console:job", args=[id])
    allowed = picked.filter(state__in=UNFINISHED, cancelled_at=None)
    return Choice(job, picked, allowed if may_operate(request.user) else allowed.filter(owner=request.user), back)
