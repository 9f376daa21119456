"""Jobs: the list, and a job's page."""

from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from cluster.console.access import SignedInRequest, page
from cluster.console.job_rows import job_rows, listed_jobs
from cluster.console.job_timeline import timeline
from cluster.console.listing import ROLE_BOX, Box, Listing
from cluster.console.rows import by_id
from cluster.frameworks.models import ExecutorTask, FrameworkTask
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import has_level, may_cancel, may_run_in, may_see_private
from cluster.workloads.filters import JobFilter, TaskFilter
from cluster.workloads.models import Attempt, Job, Outcome, State

TASKS_A_PAGE = 20
MOST_SETBACKS = 8
BOXES = {"search": Box("Name", "Part of a name"), "within": ROLE_BOX, "owner": Box("Owner")}


@page
def job_list(request: SignedInRequest) -> HttpResponse:
    listing = Listing(request.GET, JobFilter, listed_jobs(), BOXES)
    jobs = listing.page()
    context = {
        "listing": listing,
        "tabs": listing.state_tabs(State.values),
        "page": jobs,
        "rows": job_rows(jobs, timezone.now()),
        "may_act": has_level(request.user, Level.MEMBER),
    }
    return render(request, "console/jobs/list.html", context, status=listing.status)


@page
def job_detail(request: SignedInRequest, id: int) -> HttpResponse:
    now, job = timezone.now(), by_id(Job.objects.select_related("owner"), id)
    listing = Listing(request.GET, TaskFilter, job.tasks.select_related("agent"), {})
    row, tasks = job_rows([job], now)[0], listing.page(size=TASKS_A_PAGE)
    private = may_see_private(request.user, job)
    # A failure is what people come to read; otherwise the first task, so that the output on view stays the same one.
    started = job.tasks.filter(attempt__gt=0).order_by("group", "index")
    setbacks = Attempt.objects.filter(task__job=job).exclude(outcome__in=(Outcome.SUCCEEDED, Outcome.CANCELLED))
    context = {
        "job": job,
        "row": row,
        "launch": row.launcher and FrameworkTask.objects.get(job=job),
        "executor": row.launcher and ExecutorTask.objects.filter(job=job).values_list("executor", flat=True).first(),
        "groups": job.groups.select_related("shape"),
        "listing": listing,
        "tabs": [tab for tab in listing.state_tabs(State.values) if tab.rows or tab.chosen],
        "page": tasks,
        "timeline": timeline(job, list(tasks), now),
        "setbacks": setbacks.select_related("task").order_by("-ended_at", "-id")[:MOST_SETBACKS],
        "outcomes": setbacks.values_list("outcome").annotate(Count("id")).order_by("outcome"),
        "may_change": row.is_open and may_cancel(request.user, job),
        "may_resubmit": private and not row.launcher and may_run_in(request.user, job.role_name),
        "may_see_private": private,
        "log_task": (started.filter(state=State.FAILED) if State.FAILED in row.counts else started).first(),
    }
    return render(request, "console/jobs/detail.html", context, status=listing.status)
