"""The calls with which a framework keeps track of its tasks: KILL, ACKNOWLEDGE and RECONCILE."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from django.db import connection

from cluster.batches import batches
from cluster.cycles.services import current_policy
from cluster.cycles.wakeups import wake_frameworks
from cluster.fleet.ids import agent_id, agent_pk
from cluster.fleet.models import Agent
from cluster.frameworks.expendable import expendable_transaction
from cluster.frameworks.models import LIVE, Framework, FrameworkTask, TaskState, Update
from cluster.frameworks.news import FIRST_RETRY
from cluster.frameworks.statuses import answer_with, held_tasks, master_status
from cluster.frameworks.task_infos import KillPolicy
from cluster.mesos_json.loose import Json
from cluster.tenancy import audit
from cluster.workloads.lifecycle import cancel_jobs

BACKLOG = 20
"""With this many updates to work through, a framework does not miss the next until the server's round sends them."""

_REASON = "REASON_RECONCILIATION"
_STILL_TRUE = ("executor_id", "healthy", "check_status", "labels", "container_status")
# In plain SQL, because it is by far the commonest call.
_ACKNOWLEDGE = f"""
    DELETE FROM {Update._meta.db_table} WHERE uuid = %s AND task_id IN (
        SELECT job_id FROM {FrameworkTask._meta.db_table} WHERE framework_id = %s AND mesos_id = %s
    )
"""
_PUT_OFF = f"""
    UPDATE {Update._meta.db_table} SET due_at = %s WHERE framework_id = %s AND due_at < %s
    AND sent_at >= (SELECT MIN(sent_at) FROM {Update._meta.db_table} WHERE uuid = %s)
"""
_IS_BEHIND = f"SELECT 1 FROM {Update._meta.db_table} WHERE framework_id = %s AND times_sent > 0 LIMIT 1 OFFSET %s"


def kill(
    framework: Framework, task_id: str, agent: str | None, policy: KillPolicy, revision: int, now: datetime
) -> None:
    """Call it inside `change()`."""
    task = held_tasks(framework).filter(mesos_id=task_id).select_related("job").last()
    if task is None or task.state == TaskState.UNREACHABLE:
        reconcile(framework, {task_id: agent}, now)
    elif task.state in LIVE and agent in (None, agent_id(task.agent_number)):
        grace = policy.seconds_or(KillPolicy.parse(task.info.get("kill_policy", {})).seconds_or(current_policy().grace))
        cancel_jobs([task.pk], grace, revision, now, "Killed by its framework.")
        if not task.job.cancelled_at:
            audit.record(framework.owner, "job.cancel", task.job, before={"name": task.job.name, "task": task_id})


def acknowledge(framework: Framework, task_id: str, uuid: str, now: datetime) -> None:
    """What was sent after this update it has yet to read. To send that again would put it further behind still."""
    soon, later = (
        connection.ops.adapt_datetimefield_value(now + timedelta(seconds=wait))
        for wait in (FIRST_RETRY / 2, FIRST_RETRY)
    )
    with expendable_transaction(), connection.cursor() as cursor:
        cursor.execute(_PUT_OFF, [later, framework.pk, soon, uuid])
        cursor.execute(_ACKNOWLEDGE, [uuid, framework.pk, task_id])
        if cursor.rowcount:
            cursor.execute(_IS_BEHIND, [framework.pk, BACKLOG - 1])
            if cursor.fetchone() is None:
                wake_frameworks([framework.pk])


def reconcile(framework: Framework, asked: Mapping[str, str | None], now: datetime) -> None:
    """`asked` gives the agent, if it was named, of each task. Empty means all."""
    known = dict(_latest(framework, list(asked), now))
    agents = {pk for agent in asked.values() if agent and (pk := agent_pk(agent))}
    rows = Agent.objects.values_list("id", "reachable")
    reachable = {pk: state for some in batches(agents) for pk, state in rows.filter(id__in=some)}
    unknown = (
        master_status(framework, id, _fate(agent, reachable), _REASON, "Reconciliation: Task is unknown", now, agent)
        for id, agent in asked.items()
        if id not in known
    )
    answer_with(framework, [*known.values(), *unknown])


def _latest(framework: Framework, ids: list[str], now: datetime) -> Iterator[tuple[str, Json]]:
    """Of a task with updates on their way, it gives the state in the first, so that states never go backwards."""
    held = held_tasks(framework).order_by("pk")
    for tasks in [held.filter(mesos_id__in=some) for some in batches(ids)] or [held]:
        rows = list(tasks.values_list("pk", "mesos_id", "agent_number", "state", "statuses"))
        waiting = framework.updates.filter(task__in=tasks.order_by()).order_by("-id")
        next_states = dict(waiting.values_list("task", "status__state"))
        for job, id, agent, state, statuses in rows:
            said = "Reconciliation: Latest task state"
            status = master_status(framework, id, next_states.get(job, state), _REASON, said, now, agent_id(agent))
            yield id, status | {name: last[name] for last in statuses[-1:] for name in _STILL_TRUE if name in last}


def _fate(agent: str | None, reachable: Mapping[int, bool]) -> TaskState:
    if (pk := agent_pk(agent or "")) is None:
        return TaskState.UNKNOWN
    if pk not in reachable:
        return TaskState.GONE_BY_OPERATOR
    return TaskState.GONE if reachable[pk] else TaskState.UNREACHABLE
