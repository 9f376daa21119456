"""The calendar of windows, reservations and holds."""

from django.core.paginator import Paginator
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils import timezone

from cluster.console import schedule
from cluster.console.access import SignedInRequest, page
from cluster.console.charts import calendar as timeline
from cluster.console.charts.replies import compact
from cluster.console.listing import PAGE_SIZE


@page
def calendar(request: SignedInRequest) -> HttpResponse:
    entries = Paginator(schedule.entries(timezone.now()), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "console/calendar.html", {"page": entries})


@page
def calendar_data(request: SignedInRequest) -> JsonResponse:
    return compact(timeline.calendar(timezone.now()))
