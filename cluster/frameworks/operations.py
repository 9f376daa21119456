"""The statuses of operations that ask for them by having an id. Each is kept until it is acknowledged."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

from cluster.cycles.wakeups import wake_frameworks
from cluster.frameworks.models import Framework, Update
from cluster.frameworks.notices import event, notify
from cluster.frameworks.statuses import new_uuid
from cluster.mesos_json.loose import Json, pruned, wrapped


class OperationState(StrEnum):
    FINISHED = "OPERATION_FINISHED"
    FAILED = "OPERATION_FAILED"
    ERROR = "OPERATION_ERROR"  # it was not valid, and nothing was tried
    UNKNOWN = "OPERATION_UNKNOWN"


def report(
    framework: Framework, id: str, state: OperationState, agent: str | None, now: datetime, **details: object
) -> None:
    status = _status(id, state, agent) | pruned(details)
    if state == OperationState.ERROR:
        _tell(framework, [status])
    else:
        uuid = new_uuid()
        status["uuid"] = wrapped(uuid)
        Update.objects.create(framework=framework, operation_id=id, uuid=uuid, status=status, due_at=now)
        wake_frameworks([framework.pk])


def is_in_use(framework: Framework, id: str) -> bool:
    return framework.updates.filter(task=None, operation_id=id).exists()


def acknowledge(framework: Framework, id: str, uuid: str) -> None:
    framework.updates.filter(task=None, operation_id=id, uuid=uuid).delete()


def reconcile(framework: Framework, asked: Mapping[str, str | None]) -> None:
    """`asked` gives the agent, if it was named, of each operation. Empty means all."""
    held = dict(framework.updates.filter(task=None).values_list("operation_id", "status"))
    statuses = [held.get(id) or _status(id, OperationState.UNKNOWN, asked[id]) for id in asked or held]
    _tell(framework, [pruned(status | {"uuid": None}) for status in statuses])


def _status(id: str, state: OperationState, agent: str | None) -> Json:
    return pruned({"operation_id": wrapped(id), "state": state, "agent_id": None if agent is None else wrapped(agent)})


def _tell(framework: Framework, statuses: list[Json]) -> None:
    notify((framework.pk, event("UPDATE_OPERATION_STATUS", {"status": status})) for status in statuses)
