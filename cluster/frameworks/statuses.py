"""The states of frameworks' tasks, and the updates that tell of them. Call everything here inside `change()`."""

import base64
import uuid
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from cluster.batches import batches
from cluster.cycles.wakeups import wake_frameworks
from cluster.fleet.ids import agent_id
from cluster.frameworks.models import TERMINAL, Capability, Framework, FrameworkTask, TaskState, Update
from cluster.frameworks.notices import event, notify
from cluster.mesos_json.loose import Json, pruned, wrapped

STATUSES_KEPT = 10

_ONLY_IF_PARTITION_AWARE = frozenset(
    (TaskState.DROPPED, TaskState.UNREACHABLE, TaskState.GONE, TaskState.GONE_BY_OPERATOR, TaskState.UNKNOWN)
)


class Source(StrEnum):
    MASTER = "SOURCE_MASTER"  # its updates have no uuid, and are sent once
    AGENT = "SOURCE_AGENT"
    EXECUTOR = "SOURCE_EXECUTOR"


class Status(NamedTuple):
    job: int
    state: TaskState
    source: Source = Source.EXECUTOR
    reason: str = ""  # such as REASON_TASK_INVALID
    message: str = ""
    more: Mapping[str, Any] = {}  # of an executor's status, passed on as it is: uuid, timestamp, data, labels, …


class _Row(NamedTuple):
    job: int
    framework: int
    framework__capabilities: list[str]
    mesos_id: str
    agent_number: int
    executor_id: str
    state: str
    statuses: list[Json]


def own_tasks() -> QuerySet[FrameworkTask]:
    """Executors have such rows too, for the books' sake."""
    return FrameworkTask.objects.filter(job__executor=None)


def held_tasks(framework: Framework) -> QuerySet[FrameworkTask]:
    """Those that have not ended, or whose end it has yet to acknowledge."""
    unheard = Exists(Update.objects.filter(task=OuterRef("pk")))
    return own_tasks().filter(~Q(state__in=TERMINAL) | unheard, framework=framework)


def new_uuid() -> str:
    return base64.b64encode(uuid.uuid4().bytes).decode()


def record_statuses(statuses: Iterable[Status], revision: int, now: datetime) -> None:
    """Drops a repeated uuid, whatever follows a task's first terminal state, and whatever is said of an executor."""
    for some in batches(statuses):
        tasks = own_tasks().filter(pk__in={status.job for status in some}).values_list(*_Row._fields)
        rows = {row.job: row for row in map(_Row._make, tasks)}
        updates = []
        for status in some:
            if (row := rows.get(status.job)) and _is_news(status, row):
                told = _status_json(status, row, now)
                rows[row.job] = row._replace(state=told["state"], statuses=_history(row.statuses, told))
                updates.append((row, told))
        _store([rows[job] for job in {row.job for row, _ in updates}], revision)
        _queue(updates, now)


def master_status(
    framework: Framework, task_id: str, state: str, reason: str, message: str, now: datetime, agent: str | None = None
) -> Json:
    """A status that is only an answer to a call, and is not recorded."""
    return pruned(
        {
            "task_id": wrapped(task_id),
            "state": _as_understood(state, framework.capabilities),
            "source": Source.MASTER,
            "reason": reason,
            "message": message,
            "timestamp": now.timestamp(),
            "agent_id": None if agent is None else wrapped(agent),
        }
    )


def answer_with(framework: Framework, statuses: Iterable[Json]) -> None:
    notify((framework.pk, event("UPDATE", {"status": status})) for status in statuses)


def _as_understood(state: str, capabilities: Collection[str]) -> str:
    is_foreign = state in _ONLY_IF_PARTITION_AWARE and Capability.PARTITION_AWARE not in capabilities
    return str(TaskState.LOST if is_foreign else state)


def _is_news(status: Status, row: _Row) -> bool:
    if row.state in TERMINAL or (row.state == TaskState.UNREACHABLE and status.state not in TERMINAL):
        return False
    if "uuid" in status.more:
        return all(earlier.get("uuid") != status.more["uuid"] for earlier in row.statuses)
    return status.state != TaskState.KILLING or Capability.TASK_KILLING_STATE in row.framework__capabilities


def _status_json(status: Status, row: _Row, now: datetime) -> Json:
    return pruned(
        {
            "timestamp": now.timestamp(),
            "uuid": None if status.source == Source.MASTER else new_uuid(),
            "reason": status.reason or None,
            "message": status.message or None,
            **status.more,
            "task_id": wrapped(row.mesos_id),
            "state": _as_understood(status.state, row.framework__capabilities),
            "source": status.source,
            "agent_id": wrapped(agent_id(row.agent_number)),
            "executor_id": wrapped(row.executor_id or row.mesos_id),  # Mesos names a command's executor after its task
        }
    )


def _history(earlier: list[Json], status: Json) -> list[Json]:
    """As in Mesos, a status takes the place of the one before it if their states are the same."""
    if earlier and earlier[-1]["state"] == status["state"]:
        earlier = earlier[:-1]
    return [*earlier, {name: value for name, value in status.items() if name != "data"}][-STATUSES_KEPT:]


def _store(rows: list[_Row], revision: int) -> None:
    """An upsert, which is many times faster than `bulk_update`."""
    FrameworkTask.objects.bulk_create(
        (
            FrameworkTask(
                job_id=row.job,
                framework_id=row.framework,
                parcel=[],
                state=row.state,
                statuses=row.statuses,
                revision=revision,
            )
            for row in rows
        ),
        update_conflicts=True,
        unique_fields=["job"],
        update_fields=["state", "statuses", "revision"],
    )


def _queue(updates: list[tuple[_Row, Json]], now: datetime) -> None:
    """The master's word replaces what is still unacknowledged, which would otherwise hold it back or contradict it."""
    if overruled := [row.job for row, status in updates if "uuid" not in status]:
        Update.objects.filter(task__in=overruled).exclude(uuid="").delete()
    alive = Framework.objects.filter(id__in={row.framework for row, _ in updates}, removed_at=None)
    ids = set(alive.values_list("id", flat=True))
    Update.objects.bulk_create(
        Update(framework_id=row.framework, task_id=row.job, uuid=status.get("uuid", ""), status=status, due_at=now)
        for row, status in updates
        if row.framework in ids
    )
    wake_frameworks(ids)
