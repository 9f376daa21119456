"""What the end of an executor means for its tasks, and the end of a task for its group and its executor."""

import signal
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from cluster.batches import batches
from cluster.cycles.services import current_policy
from cluster.cycles.wakeups import wake_agents
from cluster.fleet.ids import agent_id
from cluster.frameworks.executors.programs import SHUTDOWN_SECONDS
from cluster.frameworks.models import Executor, ExecutorMessage, ExecutorTask
from cluster.frameworks.notices import event, notify
from cluster.mesos_json.loose import wrapped
from cluster.workloads.lifecycle import Ending, cancel_jobs, end_attempts
from cluster.workloads.models import UNFINISHED, State, Task

_EXECUTOR_ENDED = "Its executor ended."


def after_ending(job_ids: Iterable[int], revision: int, now: datetime) -> None:
    """For jobs of frameworks that have just ended, by whatever road."""
    for ids in batches(job_ids):
        if executors := list(Executor.objects.filter(pk__in=ids).values_list("pk", flat=True)):
            _end_tasks_of(executors, revision, now)
            _tell_of_failures(executors)
            ExecutorMessage.objects.filter(executor__in=executors).delete()
        handed = ExecutorTask.objects.filter(pk__in=ids)
        if hosts := dict(handed.values_list("executor", "job__launch__agent_number")):
            _stop_broken_groups(handed, revision, now)
            _retire_if_idle(set(hosts), revision, now)
            wake_agents(hosts.values())  # an executor may have been waiting for one of these to start


def _end_tasks_of(executors: list[int], revision: int, now: datetime) -> None:
    """The agent has ended those that it held. The default executor's have processes, which must be stopped."""
    tasks = Task.objects.filter(job__handed__executor__in=executors, state__in=UNFINISHED).order_by()
    without_process = tasks.filter(state=State.RUNNING, job__handed__executor__is_default=False)
    endings = [
        Ending(id, attempt, stopped=bool(cause), message=_EXECUTOR_ENDED, reason="REASON_EXECUTOR_TERMINATED")
        for id, attempt, cause in without_process.values_list("id", "attempt", "stop_cause")
    ]
    end_attempts(endings, revision, now)
    _stop(tasks, _EXECUTOR_ENDED, revision, now)


def _tell_of_failures(executors: list[int]) -> None:
    ended = Task.objects.filter(job__in=executors).values_list(
        "job__executor__framework", "job__launch__agent_number", "job__executor__mesos_id", "exit_code"
    )
    events = []
    for framework, agent, id, exit_code in ended:
        member = {"agent_id": wrapped(agent_id(agent)), "executor_id": wrapped(id), "status": _wait_status(exit_code)}
        events.append((framework, event("FAILURE", member)))
    notify(events)


def _wait_status(exit_code: int | None) -> int:
    if exit_code is None:
        return int(signal.SIGKILL)
    return exit_code - 128 if 128 < exit_code < 128 + signal.NSIG else exit_code << 8


def _stop_broken_groups(ended: QuerySet[ExecutorTask], revision: int, now: datetime) -> None:
    """Once a custom executor has a group, what one task's failure means for the others is for it to say."""
    failed = ended.exclude(group=None).exclude(job__state=State.SUCCEEDED)
    if groups := set(failed.filter(Q(executor__is_default=True) | Q(last_heard=0)).values_list("group", flat=True)):
        others = Task.objects.filter(job__handed__group__in=groups, state__in=UNFINISHED)
        _stop(others, "Stopped because another task of its group failed or was killed.", revision, now)


def _retire_if_idle(executors: set[int], revision: int, now: datetime) -> None:
    """A custom executor outlives its tasks, unless they all ended before it had any."""
    tasks = ExecutorTask.objects.filter(executor=OuterRef("pk"))
    # Asked first, and by itself: the other question reads all the tasks that a long-lived executor has had.
    unused = Executor.objects.filter(~Exists(tasks.filter(last_heard__gt=0)), pk__in=executors)
    if not (ids := list(unused.values_list("pk", flat=True))):
        return
    idle = Executor.objects.live().filter(~Exists(tasks.filter(job__state__in=UNFINISHED)), pk__in=ids)
    done = Task.objects.filter(job__executor__in=idle.filter(is_default=True), state=State.RUNNING)
    end_attempts([Ending(id, attempt, exit_code=0) for id, attempt in done.values_list("id", "attempt")], revision, now)
    needless = list(idle.filter(job__cancelled_at=None).values_list("pk", flat=True))
    cancel_jobs(needless, SHUTDOWN_SECONDS, revision, now, "Its tasks ended before it had taken up any.")


def _stop(tasks: QuerySet[Task], message: str, revision: int, now: datetime) -> None:
    if jobs := list(tasks.filter(stop_cause="").values_list("job", flat=True)):
        cancel_jobs(jobs, current_policy().grace, revision, now, message)
