"""Acting on the rows of a list: those that were ticked, or all that match its filters.

The page that asks for confirmation lists their ids in its form, so the deed is done to just what was shown.
"""

import re
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django_filters import FilterSet

from allocation.errors import BadInput
from cluster.console.listing import Listing

MOST_PICKED = 30_000
MOST_SHOWN = 10
_ID = re.compile(r"[0-9]{1,18}")


def picked(request: HttpRequest, filter_set: type[FilterSet], rows: QuerySet[Any]) -> QuerySet[Any]:
    if request.method != "POST" and "all" in request.GET:
        listing = Listing(request.GET, filter_set, rows, {})
        if not listing.valid:
            raise BadInput("a filter cannot be read, so nothing matches")
        return listing.rows
    written = request.POST.get("ids", "").split() if request.method == "POST" else request.GET.getlist("id")
    _check_count(len(written))
    if not all(map(_ID.fullmatch, written)):
        raise BadInput("must be whole numbers", field="id")
    return rows.filter(pk__in=written)


def pinned(rows: QuerySet[Any]) -> list[int]:
    ids = list(rows.order_by().values_list("pk", flat=True)[: MOST_PICKED + 1])
    _check_count(len(ids))
    return sorted(ids)


def list_url(request: HttpRequest, page: str) -> str:
    """The list that the rows were picked from, with its filters."""
    query = request.GET.copy()
    for name in ("id", "all"):
        query.pop(name, None)
    return reverse(f"console:{page}") + (f"?{query.urlencode()}" if query else "")


def _check_count(count: int) -> None:
    if count > MOST_PICKED:
        raise BadInput(f"at most {MOST_PICKED:,} rows can be changed at once; narrow the filters")
