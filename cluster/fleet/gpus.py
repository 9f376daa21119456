"""An agent's GPUs as it reports them. Call what changes them inside `change()`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple

from allocation.amounts import GPUS
from cluster.agent.protocol import GpuFacts, GpuNews, GpuProcess
from cluster.fleet.models import Agent
from cluster.frameworks import offers
from cluster.tenancy import audit
from cluster.workloads.models import State, Task

Health = Literal["healthy", "failed", "declared"]


class Stray(NamedTuple):
    """A process on a GPU that it was not given."""

    gpu: int
    pid: int
    account: str
    job: int | None  # none if it is no task's
    task: int | None


class Gpu(NamedTuple):
    number: int
    name: str
    model: str
    uuid: str
    memory: int  # MiB
    health: Health
    fault: str
    strays: list[Stray]


def gpus_of(agent: Agent) -> list[Gpu]:
    strays = [Stray(*stored) for stored in agent.gpu_strays]
    return [
        Gpu(
            number,
            facts.name,
            facts.model,
            facts.uuid,
            facts.memory,
            "failed" if facts.fault else "declared" if facts.declared else "healthy",
            facts.fault,
            [stray for stray in strays if stray.gpu == number],
        )
        for number, facts in enumerate(GpuFacts(**stored) for stored in agent.gpus)
    ]


def take_inventory(agent: Agent, gpus: Sequence[GpuFacts], revision: int) -> None:
    """For an agent that registers, whose row the caller saves. Its `resources` are the new ones."""
    gpus = gpus[: int(agent.resources.get(GPUS, 0))] if gpus else ()
    if agent.gpus and gpus:
        _renumber_tasks(agent, [stored["uuid"] for stored in agent.gpus], [gpu.uuid for gpu in gpus], revision)
    agent.gpus = [{name: getattr(gpu, name) for name in gpu.__struct_fields__} for gpu in gpus]
    agent.withdrawn_gpus, agent.gpu_strays = [number for number, gpu in enumerate(gpus) if gpu.fault], []


def is_news(agent: Agent, news: GpuNews) -> bool:
    return _faults(agent) != news.faults or agent.gpu_strays != _strays(agent, news.processes)


def record_gpu_news(agent: Agent, news: GpuNews, revision: int) -> None:
    before, known_strays = _faults(agent), agent.gpu_strays
    agent.gpus = [stored | {"fault": news.faults.get(number, "")} for number, stored in enumerate(agent.gpus)]
    after = _faults(agent)
    agent.withdrawn_gpus, agent.gpu_strays, agent.revision = list(after), _strays(agent, news.processes), revision
    agent.save(update_fields=["gpus", "withdrawn_gpus", "gpu_strays", "revision"])
    if before.keys() != after.keys():
        offers.rescind(agent.offers.all())
        action = "agent.withdraw_gpu" if after.keys() - before.keys() else "agent.restore_gpu"
        audit.record(audit.SYSTEM, action, agent, before=_audited(before), after=_audited(after))
    known = {Stray(*stored)._replace(pid=0, task=None) for stored in known_strays}  # a loop must not fill the trail
    strays = (Stray(*stored) for stored in agent.gpu_strays)
    if new := [stray._asdict() for stray in strays if stray._replace(pid=0, task=None) not in known]:
        audit.record(audit.SYSTEM, "agent.stray_process", agent, after={"processes": new})


def failed_under(agent_id: int, task_ids: Sequence[int]) -> dict[int, str]:
    """For those of these tasks that hold a GPU which has failed, what to tell their owners."""
    agent = Agent.objects.filter(pk=agent_id).exclude(withdrawn_gpus=[]).first() if task_ids else None
    if agent is None:
        return {}
    faults = _faults(agent)
    return {
        task: f"Lost because GPU {number} of its agent failed: {faults[number]}."
        for task, numbers in Task.objects.filter(id__in=task_ids).values_list("id", "gpus")
        for number in numbers
        if number in faults
    }


def _faults(agent: Agent) -> dict[int, str]:
    return {number: stored["fault"] for number, stored in enumerate(agent.gpus) if stored["fault"]}


def _audited(faults: Mapping[int, str]) -> dict[str, str]:
    return {f"GPU {number}": fault for number, fault in faults.items()}


def _strays(agent: Agent, processes: Iterable[GpuProcess]) -> list[list[Any]]:
    """As they are stored. An executor may use the devices of its tasks."""
    running = agent.tasks.filter(state=State.RUNNING).order_by()
    jobs, own, of_its_tasks = {}, {}, defaultdict[int | None, list[int]](list)
    for task, job, executor, numbers in running.values_list("id", "job", "job__handed__executor", "gpus"):
        jobs[task], own[task] = job, numbers
        of_its_tasks[executor] += numbers
    given = {task: own[task] + of_its_tasks[job] for task, job in jobs.items()}
    taken = set[int]().union(*own.values())
    strays = []
    for one in processes:
        if one.attempt is None:
            if one.account or one.gpu not in taken:  # one that the agent cannot see may be the holder's
                strays.append(Stray(one.gpu, one.pid, one.account, None, None))
        elif one.attempt.task in jobs and one.gpu not in given[one.attempt.task]:
            strays.append(Stray(one.gpu, one.pid, one.account, jobs[one.attempt.task], one.attempt.task))
    return [list(stray) for stray in strays if stray.gpu < len(agent.gpus)]


def _renumber_tasks(agent: Agent, old: list[str], new: list[str], revision: int) -> None:
    """Tasks follow their devices, by UUID. One that has gone gets a number past the last, so its tasks are evicted."""
    spare = count(max(len(old), len(new)))
    moves = {}
    for number, uuid in enumerate(old):
        if uuid and uuid in new:
            moves[number] = new.index(uuid)
        elif number < len(new) and new[number] and (uuid or new[number] in old):
            moves[number] = next(spare)
    if all(number == moved for number, moved in moves.items()):
        return
    offers.rescind(agent.offers.all())
    for task, numbers in agent.tasks.filter(state=State.RUNNING).values_list("id", "gpus"):
        if (moved := [moves.get(number, number) for number in numbers]) != numbers:
            Task.objects.filter(pk=task).update(gpus=moved, revision=revision)
