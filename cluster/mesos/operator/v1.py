"""The calls that are posted to /api/v1."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from allocation.errors import BadInput, quoted
from cluster.fleet import services
from cluster.fleet.ids import agent_pk
from cluster.fleet.models import GoneAgent
from cluster.gateway.wire import Refused
from cluster.mesos.master import STARTED_AT, VERSION_INFO, master_info
from cluster.mesos.operator import calls, maintenance, metrics, sharing, state
from cluster.mesos.operator.agents import find_agent, with_id
from cluster.mesos.operator.calls import Caller
from cluster.mesos.operator.frameworks import executors_v1, frameworks_v1
from cluster.mesos.operator.maintenance import Machines
from cluster.mesos.operator.requests import Call
from cluster.mesos.operator.survey import Survey, surveying
from cluster.mesos.streams import check_media_types
from cluster.mesos_json.loose import AnyId, Int64, Json, Message, Text, pruned
from cluster.mesos_json.maintenance import WrittenSchedule
from cluster.mesos_json.roles import RoleName
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import require

_UNBUILT = {
    "volumes": ("CREATE_VOLUMES", "DESTROY_VOLUMES", "GROW_VOLUME", "SHRINK_VOLUME"),
    "browsing files": ("LIST_FILES", "READ_FILE"),
    "changing the logging level": ("GET_LOGGING_LEVEL", "SET_LOGGING_LEVEL"),
    "listing operations, which all end at once": ("GET_OPERATIONS",),
}


class Envelope(Message):
    type: Text


def _from_text(written: object) -> object:
    """Protobuf also writes a duration as `1.5s`."""
    return {"seconds": written.removesuffix("s")} if isinstance(written, str) else written


class _Duration(Message):
    seconds: float = Field(0, ge=0, le=10**9)
    nanos: Annotated[Int64, Field(ge=0)] = 0
    nanoseconds: Annotated[Int64, Field(ge=0)] = 0


class _OfAgent(Message):
    agent_id: AnyId


class _Drain(_OfAgent):
    max_grace_period: Annotated[_Duration, BeforeValidator(_from_text)] | None = None
    mark_gone: bool = False


class _Reserve(_OfAgent):
    resources: Any = ()


class _Teardown(Message):
    framework_id: AnyId


class _SetQuota(Message):
    quota_request: sharing.QuotaRequest


class _RemoveQuota(Message):
    role: RoleName


class _NewSchedule(Message):
    schedule: WrittenSchedule


def _surveyed(read: Callable[[Survey], Json]) -> Callable[[Call], Json]:
    def handle(call: Call) -> Json:
        with surveying(call.caller.user) as survey:
            return read(survey)

    return handle


def _named_values(values: Json) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]


def _master(call: Call) -> Json:
    info = master_info(str(call.address)) | {"capabilities": [{"type": name} for name in state.CAPABILITIES]}
    return {"master_info": info, "start_time": STARTED_AT, "elected_time": STARTED_AT}


READS: dict[str, Callable[[Call], Json]] = {
    "GET_HEALTH": lambda call: {"healthy": True},
    "GET_VERSION": lambda call: {"version_info": VERSION_INFO},
    "GET_FLAGS": lambda call: {"flags": _named_values(state.flags())},
    "GET_METRICS": lambda call: {"metrics": _named_values(metrics.snapshot())},
    "GET_MASTER": _master,
    "GET_AGENTS": _surveyed(state.agents_v1),
    "GET_FRAMEWORKS": _surveyed(frameworks_v1),
    "GET_TASKS": _surveyed(state.tasks_v1),
    "GET_EXECUTORS": _surveyed(executors_v1),
    "GET_STATE": _surveyed(state.state_v1),
    "GET_ROLES": lambda call: {"roles": sharing.roles_v1()},
    "GET_WEIGHTS": lambda call: pruned({"weight_infos": sharing.weights()}),
    "GET_QUOTA": lambda call: {"status": sharing.quotas()},
    "GET_MAINTENANCE_STATUS": lambda call: {"status": maintenance.status_json()},
    "GET_MAINTENANCE_SCHEDULE": lambda call: {"schedule": maintenance.schedule_json()},
}


def _drain(caller: Caller, drain: _Drain) -> None:
    grace = drain.max_grace_period
    seconds = None if grace is None else grace.seconds + (grace.nanos + grace.nanoseconds) / 10**9
    services.empty_agent(find_agent(drain.agent_id), by=caller.user, most_grace=seconds, mark_gone=drain.mark_gone)


def _mark_gone(caller: Caller, member: _OfAgent) -> None:
    require(caller.user, Level.ADMIN, "remove agents")
    if agent := with_id(member.agent_id).first():
        services.mark_agent_gone(agent, by=caller.user)
    elif not GoneAgent.objects.filter(pk=agent_pk(member.agent_id) or 0).exists():
        raise Refused(HTTPStatus.NOT_FOUND, f"No agent found with the id {quoted(member.agent_id)}")


# Each has the kind of its member, and what is done with that.
WRITES: dict[str, tuple[type[Message], Callable[[Caller, Any], HTTPStatus | None]]] = {
    "UPDATE_WEIGHTS": (sharing.Weights, lambda caller, it: sharing.set_weights(it.weight_infos, caller.user)),
    "SET_QUOTA": (_SetQuota, lambda caller, it: sharing.set_quota(it.quota_request, caller.user)),
    "REMOVE_QUOTA": (_RemoveQuota, lambda caller, it: sharing.remove_quota(it.role, caller.user)),
    "UPDATE_QUOTA": (sharing.QuotaUpdate, lambda caller, it: sharing.update_quotas(it, caller.user)),
    "RESERVE_RESOURCES": (_Reserve, lambda caller, it: calls.reserve(caller, it.agent_id, it.resources)),
    "UNRESERVE_RESOURCES": (_Reserve, lambda caller, it: calls.unreserve(caller, it.agent_id, it.resources)),
    "UPDATE_MAINTENANCE_SCHEDULE": (
        _NewSchedule,
        lambda caller, it: maintenance.set_schedule(it.schedule, caller.user),
    ),
    "START_MAINTENANCE": (Machines, lambda caller, it: services.take_down(it.listed(), by=caller.user)),
    "STOP_MAINTENANCE": (Machines, lambda caller, it: services.bring_up(it.listed(), by=caller.user)),
    "DEACTIVATE_AGENT": (
        _OfAgent,
        lambda caller, it: services.deactivate_agent(find_agent(it.agent_id), by=caller.user),
    ),
    "REACTIVATE_AGENT": (
        _OfAgent,
        lambda caller, it: services.reactivate_agent(find_agent(it.agent_id), by=caller.user),
    ),
    "DRAIN_AGENT": (_Drain, _drain),
    "MARK_AGENT_GONE": (_OfAgent, _mark_gone),
    "TEARDOWN": (_Teardown, lambda caller, it: calls.tear_down(caller, it.framework_id)),
}


def handle(call: Call) -> object:
    check_media_types(call.request.headers.get("Content-Type", ""), call.request.headers.get("Accept", ""))
    written: Any = call.json()
    kind = Envelope.parse(written).type
    if kind in READS:
        return {"type": kind, kind.lower(): READS[kind](call)}
    if kind in WRITES:
        if (member := written.get(kind.lower())) is None:
            raise BadInput(f"Expecting '{kind.lower()}' to be present")
        form, act = WRITES[kind]
        return act(call.caller, form.parse(member))
    for what, kinds in _UNBUILT.items():
        if kind in kinds:
            raise calls.unbuilt(what)
    if kind == "SUBSCRIBE":
        raise BadInput("SUBSCRIBE takes nothing but its type")
    raise BadInput(f"{quoted(kind)} is not a call of the operator API", field="type")
