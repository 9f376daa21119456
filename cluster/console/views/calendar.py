"""The calendar of windows, reservations and holds."""

from collections import Counter
from datetime import timedelta

from django.core.paginator import Paginator
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils import timezone

from cluster.console import schedule
from cluster.console.access import SignedInRequest, page
from cluster.console.charts import calendar as timeline
from cluster.console.charts.replies import compact
from cluster.console.listing import PAGE_SIZE

SPANS = {"day": timedelta(days=1), "week": timedelta(days=7), "month": timedelta(days=31)}
KINDS = {"": "All", "window": "Maintenance", "reservation": "Reservations", "hold": "Holds"}


@page
def calendar(request: SignedInRequest) -> HttpResponse:
    now, span, kind = timezone.now(), request.GET.get("span"), request.GET.get("kind")
    entries = schedule.folded(schedule.entries(now), now)
    counts = Counter(name for entry in entries for name in ("", entry.kind))
    kind = kind if kind in KINDS else ""
    shown = [entry for entry in entries if kind in ("", entry.kind)]
    context = {
        "page": Paginator(shown, PAGE_SIZE).get_page(request.GET.get("page")),
        "kinds": [(name, title, counts[name]) for name, title in KINDS.items()] if entries else [],
        "kind": kind,
        "spans": SPANS,
        "span": span if span in SPANS else "",
    }
    return render(request, "console/calendar.html", context)


@page
def calendar_data(request: SignedInRequest) -> JsonResponse:
    return compact(timeline.calendar(timezone.now(), SPANS.get(request.GET.get("span", ""))))
