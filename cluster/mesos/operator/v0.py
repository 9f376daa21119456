"""The routes that are each a path of their own."""

import re
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import parse_qsl

from django.http import HttpResponse

from allocation.errors import BadInput
from cluster.cycles.views import health
from cluster.fleet import services
from cluster.fleet.machines import Machine
from cluster.mesos.master import VERSION_INFO
from cluster.mesos.operator import calls, maintenance, metrics, sharing, state
from cluster.mesos.operator.frameworks import frameworks_v0
from cluster.mesos.operator.maintenance import Machines
from cluster.mesos.operator.requests import Call, Handler
from cluster.mesos.operator.survey import Survey, surveying
from cluster.mesos_json.loose import Json, Message, Text, read_json
from cluster.mesos_json.maintenance import WrittenSchedule
from cluster.mesos_json.roles import role_in

TASKS_A_PAGE = 100
MOST_FIELDS = 100


class _Teardown(Message):
    frameworkId: Text  # noqa: N815


class _Reservation(Message):
    slaveId: Text  # noqa: N815
    resources: str


def _form(call: Call) -> dict[str, str]:
    try:
        return dict(parse_qsl(call.body.decode(), max_num_fields=MOST_FIELDS, errors="strict"))
    except ValueError:
        raise BadInput(f"the body must be a form of at most {MOST_FIELDS} fields, in UTF-8") from None


def _reservation(call: Call) -> tuple[calls.Caller, str, object]:
    form = _Reservation.parse(_form(call))
    return call.caller, form.slaveId, read_json(form.resources)


def _machines(call: Call) -> list[Machine]:
    return Machines.parse({"machines": call.json()}).listed()


def _surveyed(read: Callable[[Survey, Call], Json]) -> dict[str, Handler]:
    def handle(call: Call) -> Json:
        with surveying(call.caller.user) as survey:
            return read(survey, call)

    return {"GET": handle}


def _number(call: Call, name: str, default: int) -> int:
    written = (call.query(name) or "").strip()
    return int(written) if re.fullmatch(r"[+-]?[0-9]{1,15}", written) else default


def _tasks(survey: Survey, call: Call) -> Json:
    first, limit = max(_number(call, "offset", 0), 0), _number(call, "limit", TASKS_A_PAGE)
    return state.tasks_v0(
        survey,
        slice(first, None if limit < 0 else first + limit),
        ascending=call.query("order") == "asc",
        framework=call.query("framework_id"),
        task=call.query("task_id"),
    )


def _redirect(call: Call) -> HttpResponse:
    return HttpResponse(status=HTTPStatus.TEMPORARY_REDIRECT, headers={"Location": f"//{call.address}"})


def _set_weights(call: Call) -> None:
    sharing.set_weights(sharing.Weights.parse({"weight_infos": call.json()}).weight_infos, call.caller.user)


def _unbuilt(what: str) -> dict[str, Handler]:
    def refuse(call: Call) -> None:
        raise calls.unbuilt(what)

    return {"GET": refuse, "POST": refuse}


OPEN_ROUTES: dict[str, dict[str, Handler]] = {
    "health": {"GET": lambda call: health(call.request)},
    "version": {"GET": lambda call: VERSION_INFO},
    "redirect": {"GET": _redirect},
}
ROUTES: dict[str, dict[str, Handler]] = {
    "state": _surveyed(lambda survey, call: state.state_v0(survey, call.address)),
    "state-summary": _surveyed(lambda survey, call: state.summary(survey, call.address)),
    "slaves": _surveyed(lambda survey, call: state.slaves(survey, call.query("slave_id"))),
    "frameworks": _surveyed(lambda survey, call: frameworks_v0(survey, call.query("framework_id"))),
    "tasks": _surveyed(_tasks),
    "roles": {"GET": lambda call: {"roles": sharing.roles_v0()}},
    "weights": {"GET": lambda call: sharing.weights(), "PUT": _set_weights},
    "quota": {
        "GET": lambda call: sharing.quotas(),
        "POST": lambda call: sharing.set_quota(sharing.QuotaRequest.parse(call.json()), call.caller.user),
        "DELETE": lambda call: sharing.remove_quota(role_in(call.tail), call.caller.user),
    },
    "reserve": {"POST": lambda call: calls.reserve(*_reservation(call))},
    "unreserve": {"POST": lambda call: calls.unreserve(*_reservation(call))},
    "teardown": {"POST": lambda call: calls.tear_down(call.caller, _Teardown.parse(_form(call)).frameworkId)},
    "maintenance/schedule": {
        "GET": lambda call: maintenance.schedule_json(),
        "POST": lambda call: maintenance.set_schedule(WrittenSchedule.parse(call.json()), call.caller.user),
    },
    "maintenance/status": {"GET": lambda call: maintenance.status_json()},
    "machine/down": {"POST": lambda call: services.take_down(_machines(call), by=call.caller.user)},
    "machine/up": {"POST": lambda call: services.bring_up(_machines(call), by=call.caller.user)},
    "metrics/snapshot": {"GET": lambda call: metrics.snapshot()},
    "flags": {"GET": lambda call: {"flags": state.flags()}},
    "create-volumes": _unbuilt("volumes"),
    "destroy-volumes": _unbuilt("volumes"),
    "files": _unbuilt("browsing files; a task's output is at /api/tasks/ID/log/"),
    "logging/toggle": _unbuilt("changing the logging level"),
}
# Their names before Mesos 1.0, which scripts still use.
ROUTES |= {f"{name}.json": ROUTES[name] for name in ("state", "tasks", "roles")}
