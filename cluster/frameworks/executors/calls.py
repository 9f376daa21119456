"""What a framework may ask of its executor. One that is not there is passed over in silence, as in Mesos."""

from datetime import datetime

from django.db.models import Count, Sum
from django.db.models.functions import Length

from cluster.cycles.wakeups import wake_agents
from cluster.frameworks.executors.programs import ExecutorInfo
from cluster.frameworks.models import Executor, Framework
from cluster.workloads.lifecycle import cancel_jobs
from cluster.workloads.models import Task

MOST_WAITING_MESSAGES = 1000
MOST_WAITING_BYTES = 64 * 1024**2


def send_message(framework: Framework, agent_pk: int, executor_id: str, data: bytes, revision: int) -> None:
    """Best effort: while too many wait for the agent, it is dropped."""
    executor = _find(framework, agent_pk, executor_id)
    if executor is None or executor.is_default:
        return
    waiting = executor.messages.aggregate(count=Count("id"), bytes=Sum(Length("data"), default=0))
    if waiting["count"] < MOST_WAITING_MESSAGES and waiting["bytes"] < MOST_WAITING_BYTES:
        executor.last_sent += 1
        executor.save(update_fields=["last_sent"])
        executor.messages.create(number=executor.last_sent, data=data)
        Task.objects.filter(job=executor.pk).update(revision=revision)  # for a server that misses the wake-up
        wake_agents([agent_pk])


def shut_down(framework: Framework, agent_pk: int, executor_id: str, revision: int, now: datetime) -> None:
    if executor := _find(framework, agent_pk, executor_id):
        grace = min(ExecutorInfo.parse(executor.info).shutdown_grace_period, 365 * 86_400)
        tasks = executor.tasks.filter(job__ended_at=None).values_list("job", flat=True) if executor.is_default else ()
        cancel_jobs(list(tasks) or [executor.pk], grace, revision, now, "Its framework shut the executor down.")


def _find(framework: Framework, agent_pk: int, executor_id: str) -> Executor | None:
    return Executor.objects.live().filter(framework=framework, agent=agent_pk, mesos_id=executor_id).first()
