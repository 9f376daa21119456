"""The part of a job's page that says why it waits. It is fetched after the page shows."""

from collections.abc import Iterator
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from allocation.amounts import parse_amount
from cluster.console.access import SignedInRequest, page
from cluster.console.remedy_links import Link, remedy_links
from cluster.console.wording import brief_amount
from cluster.foresight.desk import Busy
from cluster.foresight.replies import HolderReply, HoldingReply, RemedyReply
from cluster.foresight.why import why_waiting
from cluster.foresight.wording import who_can
from cluster.workloads.models import Job

MOST_VICTIMS_NAMED = 3
HOLDER_TITLES = {"roles": "Roles", "owners": "Owners", "jobs": "Jobs", "frameworks": "Frameworks"}


class RemedyRow(NamedTuple):
    remedy: RemedyReply
    who: str
    links: list[Link]
    forms: int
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
            *remedy_links(remedy.steps, job, request.user),
            sum(victim.tasks for victim in remedy.evictions[MOST_VICTIMS_NAMED:]),
        )
        for remedy in record.remedies
    ]
    holdings = [(holding, list(_columns(holding))) for holding in record.holders]
    context = {"why": record, "remedies": remedies, "holdings": holdings, "most_victims": MOST_VICTIMS_NAMED}
    return render(request, "console/why/answer.html", context)


def _columns(holding: HoldingReply) -> Iterator[tuple[str, list[HolderRow]]]:
    name = holding.resource
    for kind, title in HOLDER_TITLES.items():
        if holders := getattr(holding, kind):
            amounts = (brief_amount(name, parse_amount(name, holder.amount)) for holder in holders)
            yield (
                title,
                [HolderRow(it, text, it.amount / holding.total) for it, text in zip(holders, amounts, strict=True)],
            )
