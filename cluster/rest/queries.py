"""Query strings. A parameter that cannot be honoured is refused, since ignoring it would give the wrong rows."""

import re
from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.pagination import LimitOffsetPagination
from rest_framework.request import Request

from allocation.errors import BadInput, Problem, quoted, suggestion
from cluster.filtering import LARGEST_ID

DEFAULT_LIMIT = 100
MOST_LIMIT = 1000


def refuse_unknown(request: Request, known: Collection[str], *, repeatable: Collection[str] = ()) -> None:
    for name, values in request.query_params.lists():
        if (name, values) == ("format", ["json"]):  # a habit from other APIs, and what they get anyway
            continue
        if name not in known:
            choices = f"; the parameters are {', '.join(known)}" if known else "; this route takes none"
            field = name if name.isidentifier() and len(name) < 60 else quoted(name)
            raise BadInput(f"unknown parameter{suggestion(name, known) or choices}", field=field)
        if len(values) > 1 and name not in repeatable:
            raise BadInput("is given twice", field=name)


def whole_number(request: Request, name: str, *, least: int = 0, most: int = LARGEST_ID) -> int | None:
    if not (text := request.query_params.get(name, "").strip()):
        return None
    if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
        bounds = f"of {least} or more" if most == LARGEST_ID and len(text) < 19 else f"from {least} to {most}"
        raise BadInput(f"must be a whole number {bounds}, not {quoted(text)}", field=name)
    return int(text)


def flag(request: Request, name: str) -> bool:
    """`?prune` alone is true, since taking `?dry_run` for false would do harm."""
    text = request.query_params.get(name, "false").strip().lower()
    if text not in ("", "true", "1", "false", "0"):
        raise BadInput(f"must be true or false, not {quoted(text)}", field=name)
    return text not in ("false", "0")


class Paging(LimitOffsetPagination):
    default_limit = DEFAULT_LIMIT
    max_limit = MOST_LIMIT

    def get_limit(self, request: Request) -> int:
        return whole_number(request, "limit", least=1, most=MOST_LIMIT) or DEFAULT_LIMIT

    def get_offset(self, request: Request) -> int:
        return whole_number(request, "offset") or 0

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        limit, offset = super().get_schema_operation_parameters(view)
        limit["schema"] |= {"minimum": 1, "maximum": MOST_LIMIT, "default": DEFAULT_LIMIT}
        offset["schema"] |= {"minimum": 0, "default": 0}
        return [limit, offset]


class Filtering(DjangoFilterBackend):
    def filter_queryset(self, request: HttpRequest, queryset: QuerySet[Any], view: Any) -> QuerySet[Any]:
        filters = view.filterset_class(request.GET, queryset)
        if not filters.is_valid():
            first, *more = (Problem(name, message) for name, messages in filters.errors.items() for message in messages)
            raise BadInput(first.message, field=first.field, more=more)
        rows: QuerySet[Any] = filters.qs
        return rows
