"""The pages about the cluster as a whole."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from allocation.amounts import DISK, GPUS, PORTS, UNIT
from allocation.standing import cluster_standing
from cluster.console.access import SignedInRequest, page
from cluster.console.attention import findings
from cluster.console.devices import gpu_models, held_by_role
from cluster.console.usage import Gauge, gauges, role_uses
from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.cycles.reader import current_books
from cluster.fleet.models import Agent
from cluster.workloads.models import Job

MOST_GAUGES = 4


@page
def overview(request: SignedInRequest) -> HttpResponse:
    pool = Pool.objects.defer("memory").get(name=DEFAULT_POOL)
    with current_books() as books:
        cluster, uses, policy = cluster_standing(books), role_uses(books), books.configuration.policy
        in_use = gauges(cluster.allocated, cluster.totals)
    has_agents = Agent.objects.exists()
    context = {
        "pool": pool,
        "cluster": cluster,
        "gauges": [gauge for gauge in in_use if gauge.allocated or gauge.resource not in (DISK, PORTS)][:MOST_GAUGES],
        "findings": findings(pool, uses, policy.scarce, timezone.now()),
        "has_agents": has_agents,
        "has_gpus": has_agents and Agent.objects.filter(resources__has_key=GPUS).exists(),
        "has_teams": len(uses) > 1,
        "has_jobs": Job.objects.exists(),
    }
    return render(request, "console/overview.html", context)


@page
def gpus(request: SignedInRequest) -> HttpResponse:
    models = gpu_models()
    chosen = [model for model in models if model.name == request.GET.get("model")]
    total = sum(model.total for model in chosen or models)
    context = {
        "models": [(model, Gauge(GPUS, model.allocated, model.total)) for model in models],
        "chosen": chosen[0].name if chosen else "",
        "devices": sum(model.total for model in models) // UNIT,
        "holders": [(role, Gauge(GPUS, held, total)) for role, held in held_by_role(chosen or models).most_common(20)],
    }
    return render(request, "console/gpus.html", context)
