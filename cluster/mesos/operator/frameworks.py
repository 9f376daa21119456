"""Frameworks as Mesos shows them, with one more that stands for Evenhand's own jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import TypeVar

from allocation.errors import BadInput, quoted
from cluster.fleet.ids import agent_id
from cluster.frameworks.ids import offer_id
from cluster.frameworks.models import Capability, Framework
from cluster.frameworks.offer_json import inverse_offers_json
from cluster.mesos.master import STARTED_AT
from cluster.mesos.operator.holdings import flat_sum, full_sum
from cluster.mesos.operator.survey import OpenOffer, RunningExecutor, Survey
from cluster.mesos.operator.tasks import jobs_framework_id, with_bare_labels
from cluster.mesos_json.loose import Json, nanoseconds, pruned, wrapped
from cluster.mesos_json.roles import ANY_ROLE

T = TypeVar("T")
K = TypeVar("K")

JOBS = "Evenhand jobs"


def find_framework(id: str) -> Framework:
    if framework := Framework.objects.filter(mesos_id=id, removed_at=None).first():
        return framework
    advice = "; cancel jobs one by one" if id == jobs_framework_id() else ""
    raise BadInput(f"No framework found with the id {quoted(id)}{advice}")


def jobs_framework() -> Framework:
    """Never saved."""
    info = {"id": wrapped(jobs_framework_id()), "name": JOBS, "user": "", "role": ANY_ROLE, "checkpoint": True}
    return Framework(
        mesos_id=jobs_framework_id(),
        name=JOBS,
        connected=True,
        info=info,
        registered_at=datetime.fromtimestamp(STARTED_AT, UTC),
    )


def frameworks_in(survey: Survey) -> list[Framework]:
    return [*survey.frameworks, jobs_framework()] if survey.has_jobs else survey.frameworks


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _standing(framework: Framework) -> Json:
    connected = framework.connected and not framework.removed_at
    return {"active": connected, "connected": connected, "recovered": False}


def brief(framework: Framework, survey: Survey) -> Json:
    return {
        "id": framework.mesos_id,
        "name": framework.name,
        "hostname": framework.info.get("hostname", ""),
        "webui_url": framework.info.get("webui_url", ""),
        **_standing(framework),
        "capabilities": framework.capabilities,
        "used_resources": flat_sum(survey.used.of[framework.mesos_id]),
        "offered_resources": flat_sum(survey.offered.of[framework.mesos_id]),
    }


def frameworks_v0(survey: Survey, only: str | None = None) -> Json:
    tasks = grouped(survey.tasks, lambda task: (task.framework, task.section))
    offers = grouped(survey.offers, lambda offer: offer.framework)
    executors = grouped(survey.executors, lambda executor: executor.framework)
    answer: Json = {"frameworks": [], "completed_frameworks": [], "unregistered_frameworks": []}
    for framework in frameworks_in(survey):
        if only in (None, id := framework.mesos_id):
            sections = ("tasks", "unreachable_tasks", "completed_tasks")
            answer["completed_frameworks" if framework.removed_at else "frameworks"].append(
                {
                    **brief(framework, survey),
                    **_particulars(framework),
                    "resources": flat_sum(survey.used.of[id], survey.offered.of[id]),
                    **{section: [task.v0() for task in tasks[id, section]] for section in sections},
                    "offers": [_offer_v0(offer) for offer in offers[id]],
                    "executors": [_executor_v0(executor) for executor in executors[id]],
                }
            )
    return answer


def _particulars(framework: Framework) -> Json:
    info = framework.info
    many = framework.can(Capability.MULTI_ROLE)
    optional = {name: info.get(name) for name in ("principal", "labels")}
    return {
        "user": info.get("user", ""),
        **({"roles": info.get("roles", [])} if many else {"role": info.get("role", ANY_ROLE)}),
        "failover_timeout": framework.failover_timeout,
        "checkpoint": info.get("checkpoint", False),
        "registered_time": _seconds(framework.registered_at),
        "unregistered_time": _seconds(framework.removed_at) or 0,
        **with_bare_labels(pruned(optional | {"reregistered_time": _seconds(framework.reregistered_at)})),
    }


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def _offer_v0(offer: OpenOffer) -> Json:
    return {
        "id": offer_id(offer.number),
        "framework_id": offer.framework,
        "slave_id": agent_id(offer.agent),
        "allocation_info": {"role": offer.holding.role},
        "resources": offer.holding.flat,
    }


def _executor_v0(executor: RunningExecutor) -> Json:
    shown: Json = {
        name: executor.info[name] for name in ("command", "container", "labels", "type") if name in executor.info
    }
    return {
        "executor_id": executor.info["executor_id"]["value"],
        "name": executor.info.get("name", ""),
        "framework_id": executor.framework,
        "slave_id": agent_id(executor.agent),
        "role": executor.holding.role,
        "resources": executor.holding.flat,
        **with_bare_labels(shown),
    }


def each_v1(frameworks: Iterable[Framework], survey: Survey) -> list[Json]:
    offers = grouped(survey.offers, lambda offer: offer.framework)
    inverse = grouped(survey.inverse_offers, lambda offer: offer.framework_id)
    return [
        pruned(
            {
                "framework_info": framework.info,
                **_standing(framework),
                "registered_time": nanoseconds(framework.registered_at),
                "reregistered_time": framework.reregistered_at and nanoseconds(framework.reregistered_at),
                "unregistered_time": framework.removed_at and nanoseconds(framework.removed_at),
                "offers": [_offer_v1(offer) for offer in offers[framework.mesos_id]],
                "inverse_offers": inverse_offers_json(framework, inverse[framework.pk]),
                "allocated_resources": full_sum(survey.used.of[framework.mesos_id]),
                "offered_resources": full_sum(survey.offered.of[framework.mesos_id]),
            }
        )
        for framework in frameworks
    ]


def frameworks_v1(survey: Survey) -> Json:
    sections = grouped(each_v1(frameworks_in(survey), survey), lambda framework: "unregistered_time" in framework)
    return pruned({"frameworks": sections[False], "completed_frameworks": sections[True]})


def _offer_v1(offer: OpenOffer) -> Json:
    return {
        "id": wrapped(offer_id(offer.number)),
        "framework_id": wrapped(offer.framework),
        "agent_id": wrapped(agent_id(offer.agent)),
        "hostname": offer.hostname,
        "resources": offer.holding.full,
        "allocation_info": {"role": offer.holding.role},
    }


def executors_v1(survey: Survey) -> Json:
    executors = [
        {
            "executor_info": pruned(info | {"framework_id": wrapped(framework), "resources": holding.full}),
            "agent_id": wrapped(agent_id(agent)),
        }
        for framework, agent, holding, info in survey.executors
    ]
    return pruned({"executors": executors})
