"""Executors at a launch: one for each framework, agent and id, which is handed all later tasks with that id."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from django.db.models import F

from allocation.errors import BadInput, quoted
from cluster.batches import batches
from cluster.fleet.models import Agent
from cluster.frameworks.executors.programs import ExecutorInfo
from cluster.frameworks.models import Executor, ExecutorTask, Framework
from cluster.mesos_json.loose import Json, wrapped
from cluster.workloads.logs import Piece, append_logs
from cluster.workloads.models import Job, Task


class ExecutorEnding(Exception):
    """The id is free again once it has gone."""


def running_executor(framework: Framework, agent: Agent, written: Json) -> Executor | None:
    """With None, its resources have yet to be charged. Raises `BadInput` or `ExecutorEnding`."""
    info = ExecutorInfo.parse(written)
    if info.framework_id not in (None, framework.mesos_id):
        raise BadInput("is another framework's", field="executor.framework_id")
    executor = Executor.objects.live().filter(framework=framework, agent=agent, mesos_id=info.executor_id).first()
    if executor is None:
        return None
    if differences := info.differences(ExecutorInfo.parse(executor.info)):
        running = f"the executor {quoted(executor.mesos_id)} that runs on this agent"
        raise BadInput(f"differs in {', '.join(differences)} from {running}; give it another id", field="executor")
    if Task.objects.filter(job=executor.pk).exclude(stop_cause="").exists():
        raise ExecutorEnding(f"The executor {quoted(executor.mesos_id)} is being shut down.")
    return executor


def first_gpus(framework: Framework, agent: Agent, executor_id: str) -> set[int]:
    """Those of the tasks that a running custom executor was started for. Its environment names them for good."""
    executors = Executor.objects.live().filter(framework=framework, agent=agent, mesos_id=executor_id, is_default=False)
    tasks = Task.objects.filter(
        job__handed__executor__in=executors, job__submitted_at=F("job__handed__executor__job__submitted_at")
    )
    return set().union(*tasks.values_list("gpus", flat=True))


def add_executor(job: Job, framework: Framework, agent: Agent, written: Json) -> Executor:
    info = ExecutorInfo.parse(written)
    return Executor.objects.create(
        job=job,
        framework=framework,
        agent=agent,
        mesos_id=info.executor_id,
        info=written | {"executor_id": wrapped(info.executor_id), "framework_id": wrapped(framework.mesos_id)},
        is_default=info.is_default,
    )


def hand_over(executor: Executor, jobs: Sequence[Job], as_group: bool) -> None:
    group = jobs[0].pk if as_group else None
    ExecutorTask.objects.bulk_create(ExecutorTask(job=job, executor=executor, group=group) for job in jobs)
    if executor.is_default:
        _begin_logs([executor.pk], "this only holds the resources of a default executor; each task has its own log")
    else:
        where = f"this task runs in the executor {quoted(executor.mesos_id)}, whose output is the log of job"
        _begin_logs([job.pk for job in jobs], f"{where} {executor.pk}: evenhand logs {executor.pk}")


def executor_ids(framework: Framework, agent_pks: Collection[int]) -> dict[int, list[str]]:
    found, wanted = defaultdict(list), set(agent_pks)
    for agent, id in Executor.objects.live().filter(framework=framework).values_list("agent", "mesos_id"):
        if agent in wanted:
            found[agent].append(id)
    return found


def _begin_logs(job_ids: list[int], words: str) -> None:
    """No process writes to these."""
    for ids in batches(job_ids):
        tasks = Task.objects.filter(job__in=ids).values_list("id", flat=True)
        append_logs(Piece(task, 1, 0, f"[evenhand: {words}]\n".encode()) for task in tasks)
