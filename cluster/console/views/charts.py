"""The data of the charts of history and of GPUs."""

from django.http import JsonResponse
from django.utils import timezone
from django.views.decorators.gzip import gzip_page

from cluster.console.access import SignedInRequest, page
from cluster.console.charts.gpus import gpus
from cluster.console.charts.history import DEFAULT_PERIOD, history
from cluster.console.charts.replies import asked_role, compact
from cluster.console.rows import by_name
from cluster.fleet.models import Agent


@page
@gzip_page
def history_data(request: SignedInRequest) -> JsonResponse:
    return compact(history(asked_role(request), request.GET.get("period", DEFAULT_PERIOD), timezone.now()))


@page
@gzip_page
def gpus_data(request: SignedInRequest) -> JsonResponse:
    agent = by_name(Agent.objects.all(), name) if (name := request.GET.get("agent")) else None
    return compact(gpus(agent, request.GET.get("model") or None))
