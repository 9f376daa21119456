"""/api/usage/"""

from datetime import datetime
from typing import Any

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from allocation.errors import BadInput, quoted
from cluster.accounting.questions import PARAMETERS, read_question
from cluster.accounting.reports import csv_response, figures_of, span_of
from cluster.accounting.usage import RESOURCES, Account, Line, Usage, account_of
from cluster.rest.queries import MOST_LIMIT, Paging, flag, refuse_unknown
from cluster.rest.views import Reply, Route


class Figures(Reply):
    cpu_hours: float
    gpu_hours: float
    mem_gib_hours: float
    lost_cpu_hours: float
    """The part of `cpu_hours` that went into runs which were evicted."""
    lost_gpu_hours: float
    lost_mem_gib_hours: float
    evictions: int
    starts: int
    wait_seconds: float
    """How long the tasks that started had waited, in all."""
    mean_wait_seconds: float | None
    longest_wait_seconds: float | None
    exact: dict[str, int]
    """What was used, without rounding: thousandths of a CPU, GPU or MiB, times milliseconds."""


class UsageLine(Figures):
    since: datetime
    until: datetime
    role: str | None
    """Without the roles below it, which have their own lines."""
    owner: str | None


class UsageReply(Reply):
    since: datetime
    until: datetime
    tz: str
    by: list[str]
    total: Figures
    count: int
    next: str | None
    previous: str | None
    results: list[UsageLine]


class UsageRoute(Route):
    reply = UsageReply

    def check_query(self, request: Request) -> None:
        refuse_unknown(request, [*PARAMETERS, "format", "all", "limit", "offset"])

    @extend_schema(
        parameters=[
            *(OpenApiParameter(name, str, description=meaning) for name, meaning in PARAMETERS.items()),
            OpenApiParameter("format", str, enum=["json", "csv"], description="CSV has every line, with no pages."),
            OpenApiParameter("all", bool, description="Every line. Pages are each added up at their own moment."),
            OpenApiParameter("limit", int, description=f"Lines a page, up to {MOST_LIMIT}."),
            OpenApiParameter("offset", int),
        ],
        responses={(200, "application/json"): UsageReply, (200, "text/csv"): str},
    )
    def get(self, request: Request) -> HttpResponse:
        """CPU-, GPU- and memory-hours in a period, with waits and the work lost to eviction."""
        accepted = "csv" if request.headers.get("Accept", "").startswith("text/csv") else "json"
        if (form := request.GET.get("format", accepted).lower()) not in ("json", "csv"):
            raise BadInput(f"must be json or csv, not {quoted(form)}", field="format")
        now = timezone.now()
        account = account_of(read_question(request.GET.dict(), now), now)
        if form == "csv":
            return csv_response(account)
        paging, period = Paging(), account.question.period
        is_paged = not flag(request, "all")
        page = paging.paginate_queryset(account.lines, request) if is_paged else account.lines
        reply = UsageReply(
            since=period.since.astimezone(period.zone),
            until=period.until.astimezone(period.zone),
            tz=period.zone.key,
            by=account.question.by,
            total=Figures(**_figures(account.total)),
            count=len(account.lines),
            next=paging.get_next_link() if is_paged else None,
            previous=paging.get_previous_link() if is_paged else None,
            results=[_line(account, line) for line in page or ()],
        )
        return Response(reply)


def _line(account: Account, line: Line) -> UsageLine:
    since, until = span_of(account, line)
    return UsageLine(since=since, until=until, role=line.role or None, owner=line.owner or None, **_figures(line.usage))


def _figures(usage: Usage) -> dict[str, Any]:
    return {**figures_of(usage), "exact": {resource: getattr(usage, resource) for resource in RESOURCES}}
