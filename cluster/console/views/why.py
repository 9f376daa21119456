"""The part of a job's page that says why it waits. It is fetched after the page shows."""

import json
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils import timezone

from allocation.amounts import exact_text, parse_amount, short_text
from cluster.console.access import SignedInRequest, page
from cluster.fleet.models import MaintenanceWindow
from cluster.foresight.desk import Busy
from cluster.foresight.replies import HolderReply, HoldingReply, RemedyReply, StepReply
from cluster.foresight.why import why_waiting
from cluster.foresight.wording import who_can
from cluster.tenancy.models import User
from cluster.tenancy.permissions import may_administer, may_cancel, may_operate, may_run_in, may_see_private
from cluster.workloads.models import Job

MOST_VICTIMS_NAMED = 3
HOLDER_TITLES = {"roles": "Roles", "owners": "Owners", "jobs": "Jobs", "frameworks": "Frameworks"}


class Link(NamedTuple):
    text: str
    url: str


class RemedyRow(NamedTuple):
    remedy: RemedyReply
    who: str
    links: list[Link]
    unnamed_victims: int  # tasks


class HolderRow(NamedTuple):
    holder: HolderReply
    amount: str
    part: float


@page
def why(request: SignedInRequest, id: int) -> HttpResponse:
    job = get_object_or_404(Job.objects.defer("request"), pk=id)
    try:
        record = why_waiting(job)
    except Busy as busy:
        return HttpResponse(str(busy), "text/plain", status=busy.status_code)
    remedies = [
        RemedyRow(
            remedy,
            who_can(step.who for step in remedy.steps),
            [link for step in remedy.steps for link in _links(step, job, request.user)],
            sum(victim.tasks for victim in remedy.evictions[MOST_VICTIMS_NAMED:]),
        )
        for remedy in record.remedies
    ]
    holdings = [(holding, list(_columns(holding))) for holding in record.holders]
    context = {"why": record, "remedies": remedies, "holdings": holdings, "most_victims": MOST_VICTIMS_NAMED}
    return render(request, "console/why/answer.html", context)


def _links(step: StepReply, job: Job, user: User) -> Iterator[Link]:
    """To the forms that the user may save, filled in."""
    change, back = step.preview or {}, reverse("console:job", args=[job.pk])
    if step.resubmit and may_run_in(user, job.role_name) and may_see_private(user, job):
        yield Link("Submit like this…", _url("job-resubmit", job.pk, change=json.dumps(step.resubmit)))
    if step.priority is not None and may_cancel(user, job):
        yield Link("Change priority…", _url("job-priority", job.pk, priority=step.priority))
    for section, ids in change.get("delete", {}).items() if may_operate(user) else ():
        yield from (Link("Preview this", _url(_ending(section, id), id)) for id in ids)
    if "policy" in change and may_administer(user):
        settings = {name: json.dumps(value) for name, value in change["policy"].items()}
        yield Link("Preview this", _url("policy", edit="", **settings, next=back))
    for role in change.get("roles", ()) if may_administer(user) else ():
        value = role[step.kind]
        fields = {"weight": value} if step.kind == "weight" else _quota_fields(step.kind, value)
        text = "Preview this" if len(change["roles"]) == 1 else f"Preview for {role['name']}"
        yield Link(text, _url("role", role["name"], edit="", **fields, next=back))


def _ending(section: str, id: int) -> str:
    if section == "reservations":
        return "reservation-cancel"
    return (
        "window-cancel" if MaintenanceWindow.objects.filter(pk=id, start__gt=timezone.now()).exists() else "window-end"
    )


def _quota_fields(kind: str, amounts: dict[str, float]) -> dict[str, str]:
    return {f"{kind}.{name}": exact_text(name, parse_amount(name, amount)) for name, amount in amounts.items()}


def _url(name: str, /, *arguments: object, **query: object) -> str:
    return reverse(f"console:{name}", args=arguments) + (f"?{urlencode(query)}" if query else "")


def _columns(holding: HoldingReply) -> Iterator[tuple[str, list[HolderRow]]]:
    name = holding.resource
    for kind, title in HOLDER_TITLES.items():
        if holders := getattr(holding, kind):
            amounts = (short_text(name, parse_amount(name, holder.amount)) for holder in holders)
            yield (
                title,
                [HolderRow(it, text, it.amount / holding.total) for it, text in zip(holders, amounts, strict=True)],
            )
