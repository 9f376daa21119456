"""What the views of charts' data share."""

from datetime import datetime

from django.http import HttpRequest, JsonResponse

from cluster.console.rows import by_name
from cluster.tenancy.models import Role


def compact(data: dict[str, object]) -> JsonResponse:
    return JsonResponse(data, json_dumps_params={"separators": (",", ":")})


def asked_role(request: HttpRequest) -> str | None:
    return by_name(Role.objects.all(), name).name if (name := request.GET.get("role")) else None


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)
